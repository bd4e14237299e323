"""`adatap compare`: saved fits of the same data, ranked."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from adatap.cli.options import Json
from adatap.cli.status import end_unconverged

Saved = Annotated[list[Path], Argument(metavar="MODEL...", help="Two or more saved models.")]


def compare(models: Saved, as_json: Json = False) -> None:
    """Rank saved fits of the same data by leave-one-out and by evidence."""
    if len(models) < 2:
        raise ValueError("compare needs two or more saved models")

    from adatap.cli.ranking import rank
    from adatap.cli.terminal import print_json, print_ranking
    from adatap.formats import load

    ranking = rank([(str(path), load(path)) for path in models])
    (print_json if as_json else print_ranking)(ranking)
    if failed := [row["name"] for row in ranking["models"] if not row["converged"]]:
        end_unconverged(", ".join(failed), "this ranking")
