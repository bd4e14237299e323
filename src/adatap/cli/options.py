"""The options that more than one command takes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from typer import Option

Separator = Annotated[
    str | None, Option(metavar="C", help="The field separator, 'tab' or 'space'.")
]
Decimal = Annotated[str | None, Option(metavar="C", help="The decimal mark, '.' or ','.")]
SkipRows = Annotated[int | None, Option(metavar="N", help="The number of lines above the header.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The text encoding, if not UTF-8.")]
NoHeader = Annotated[bool, Option("--no-header", help="The columns are named 1, 2, 3, ...")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Evidence = Annotated[Path | None, Option(metavar="FILE", help="UAI evidence, if not FILE.evid.")]
NoEvidence = Annotated[bool, Option("--no-evidence", help="Ignore a neighbouring .evid file.")]


def chosen_evidence(evidence: Path | None, no_evidence: bool) -> Path | bool:
    """The two options as the readers' one argument."""
    if evidence and no_evidence:
        raise ValueError("give --evidence or --no-evidence, not both")
    return evidence or not no_evidence


def as_options(advice: str, options: Mapping[str, str]) -> str:
    """The library's advice, with the command's `options` in place of the arguments it names."""
    for argument, option in options.items():
        advice = advice.replace(argument, option)
    return advice
