"""The options that more than one command takes."""

from typing import Annotated

from typer import Option

Separator = Annotated[str | None, Option(metavar="C", help="The field separator, or 'tab'.")]
Decimal = Annotated[str | None, Option(metavar="C", help="The decimal mark, '.' or ','.")]
SkipRows = Annotated[int | None, Option(metavar="N", help="The number of lines above the header.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The text encoding, if not UTF-8.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
