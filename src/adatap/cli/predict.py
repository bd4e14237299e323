"""`adatap predict`: a saved model's predictions for a table, as CSV."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from adatap.cli.options import Decimal, Encoding, NoHeader, Separator, Sheet, SkipRows
from adatap.cli.status import end_unconverged, plain_warnings, tell

Saved = Annotated[Path, Argument(metavar="MODEL", help="A model saved by fit --save.")]
File = Annotated[
    Path, Argument(metavar="FILE", help="A table with the model's columns, or - for stdin.")
]
Groups = Annotated[
    list[str] | None,
    Option(
        metavar="[FACTOR=]WHICH",
        help="For a formula: each row is in its own group (default), in a new one, or in the "
        "population: own, new or population. Repeatable.",
    ),
]


class Kind(StrEnum):
    OBSERVATION = "observation"
    MEAN = "mean"
    LINK = "link"


def predict(
    model: Saved,
    file: File,
    separator: Separator = None,
    decimal: Decimal = None,
    skip_rows: SkipRows = None,
    encoding: Encoding = None,
    no_header: NoHeader = False,
    sheet: Sheet = None,
    groups: Groups = None,
    kind: Annotated[Kind | None, Option(help="For a formula: what to predict.")] = None,
) -> None:
    """Write predictions with uncertainties as CSV, one row for each row of FILE."""
    from adatap.cli.formula.predictions import formula_predictor
    from adatap.cli.predictions import estimator_predictor, write_predictions
    from adatap.formats import load
    from adatap.formats.tables.reader import read_table
    from adatap.formulas.result import Regression

    reading: dict[str, Any] = {"separator": separator, "decimal": decimal, "skip_rows": skip_rows}
    reading |= {"encoding": encoding, "no_header": no_header, "sheet": sheet}
    read = partial(read_table, file, only_required=True, **reading)
    with plain_warnings():
        if isinstance(fit := load(model), Regression):
            predictor = formula_predictor(fit, read, groups or [], kind)
        elif groups or kind:
            option = "--groups" if groups else "--kind"
            raise ValueError(f"{option} is for the fit of a formula, and {model} holds another")
        else:
            predictor = estimator_predictor(fit, model, read)
        write_predictions(predictor)
    table, usable, faults, *_ = predictor
    if table.n_empty:
        tell("note", f"{table.n_empty:,} wholly empty row(s) were skipped, and have no output row")
    if faults:
        left = f"{len(table) - usable.sum():,} of {len(table):,} output rows are left empty"
        tell("warning", f"{left}: {'; '.join(faults)}")
    if not predictor.converged:
        end_unconverged(f"the fit in {model}", "these predictions")
