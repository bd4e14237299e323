"""`adatap fit`: its options, and the steps from a table to a printed summary."""

import json
import sys
import warnings
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from adatap.cli.status import NOT_CONVERGED


class Example(StrEnum):
    BREAST_CANCER = "breast-cancer"


File = Annotated[Path | None, Argument(metavar="FILE", help="A CSV, TSV or xlsx table.")]
Target = Annotated[str | None, Option(metavar="COLUMN", help="The column of two classes.")]
Bundled = Annotated[Example | None, Option(help="Fit bundled data instead of a file.")]
Drop = Annotated[list[str] | None, Option(metavar="COLUMN", help="Leave out a column; repeatable.")]
Positive = Annotated[str | None, Option(metavar="LABEL", help="The class to predict.")]
Separator = Annotated[str | None, Option(metavar="C", help="The field separator, or 'tab'.")]
Decimal = Annotated[str | None, Option(metavar="C", help="The decimal mark, '.' or ','.")]
SkipRows = Annotated[int | None, Option(metavar="N", help="The number of lines above the header.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The text encoding, if not UTF-8.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


def fit(
    file: File = None,
    target: Target = None,
    example: Bundled = None,
    drop: Drop = None,
    positive: Positive = None,
    separator: Separator = None,
    decimal: Decimal = None,
    skip_rows: SkipRows = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Fit a Bayesian probit classifier to a table."""
    from adatap.cli.examples import breast_cancer
    from adatap.cli.summary import summarise
    from adatap.cli.terminal import print_summary
    from adatap.formats import read_table

    if example is not None:
        if any(x is not None for x in (file, target, separator, decimal, skip_rows, encoding)):
            raise ValueError("--example takes no FILE, --target or option for reading a file")
        table, target = breast_cancer(drop or ())
    elif file is None or not (target and target.strip()):
        raise ValueError("give FILE --target COLUMN, or --example breast-cancer")
    else:
        table = read_table(
            file,
            [target],
            drop=drop or (),
            separator=separator,
            decimal=decimal,
            skip_rows=skip_rows,
            encoding=encoding,
        )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        summary = summarise(table, target, positive=positive)
    if as_json:
        print(json.dumps(summary, indent=2, allow_nan=False))
    else:
        print_summary(summary)
    for warning in caught:
        print("adatap: warning:", warning.message, file=sys.stderr)
    if not summary["converged"]:
        raise typer.Exit(NOT_CONVERGED)
