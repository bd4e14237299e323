"""`adatap compare`: saved fits of the same data, ranked."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from adatap.cli.options import Json
from adatap.cli.status import NOT_CONVERGED, tell

Saved = Annotated[list[Path], Argument(metavar="MODEL...", help="Two or more saved models.")]


def compare(models: Saved, as_json: Json = False) -> None:
    """Rank saved fits of the same data by leave-one-out and by evidence."""
    if len(models) < 2:
        raise ValueError("compare needs two or more saved models")

    from adatap.cli.ranking import rank
    from adatap.cli.terminal import print_json, print_ranking
    from adatap.formats import load

    ranking = rank([(str(path), load(path)) for path in models])
    if as_json:
        print_json(ranking)
    else:
        print_ranking(ranking)
    if failed := [row["name"] for row in ranking["models"] if not row["converged"]]:
        tell("warning", f"{', '.join(failed)} did not converge: do not rely on this ranking")
        raise typer.Exit(NOT_CONVERGED)
