"""The rows of a text file or a workbook, before any header or type is known."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

SEPARATORS = (",", ";", "\t", "|")


class Row(NamedTuple):
    line: int
    cells: list[str]


class Reading(NamedTuple):
    """One way to see a file as rows: under a separator, or as one sheet of a workbook.

    `empty` has the lines of empty rows, which are left out. `fault` says why the rows end early.
    """

    rows: list[Row]
    separator: str | None = None
    sheet: str | None = None
    fault: str | None = None
    empty: Sequence[int] = ()


class StoredNumber(str):
    """A workbook's numeric cell, whose value depends on no decimal mark."""


def text_readings(
    path: Path, *, separator: str | None, skip_rows: int, encoding: str | None
) -> Iterator[Reading]:
    """The file under the given separator, the one that a `sep=` line states, or each usual one."""
    lines = read_lines(path, encoding or "utf-8-sig")
    if separator in ("tab", r"\t"):
        separator = "\t"
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise ValueError(f"--separator must be one character or 'tab', not {separator!r}")
    if lines and (stated := re.fullmatch(r'"?sep=([^"\r\n])"?[,;\s]*', lines[0], re.IGNORECASE)):
        separator, skip_rows = separator or stated[1], max(skip_rows, 1)
    for candidate in separator or SEPARATORS:
        yield _split(lines, candidate, skip_rows)


def read_lines(path: Path, encoding: str) -> list[str]:
    remedy = "Save it as UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16"
    try:
        text = path.read_text(encoding=encoding)
    except LookupError:
        raise ValueError(f"--encoding {encoding!r} is not a known text encoding") from None
    except UnicodeError:
        raise ValueError(f"{path} is not {encoding.removesuffix('-sig')} text. {remedy}") from None
    if "\0" in text:
        raise ValueError(f"{path} holds zero bytes, so it is not plain text. {remedy}")
    return io.StringIO(text.removeprefix("\ufeff")).readlines()


def _split(lines: list[str], separator: str, skip_rows: int) -> Reading:
    reader = csv.reader(lines[skip_rows:], delimiter=separator, skipinitialspace=True, strict=True)
    rows, empty, line = [], [], skip_rows + 1
    try:
        for fields in reader:
            cells = list(map(str.strip, fields))
            if any(cells):
                rows.append(Row(line, cells))
            else:
                empty.append(line)
            line = skip_rows + reader.line_num + 1
    except csv.Error as error:
        return Reading(rows, separator, fault=f"line {line} has a stray or open quote ({error})")
    return Reading(rows, separator, empty=empty)


def sheet_readings(path: Path, *, skip_rows: int) -> list[Reading]:
    """Each sheet of an xlsx workbook. A formula counts as the value that was saved with it."""
    import openpyxl

    readings = []
    with path.open("rb") as file, warnings.catch_warnings():
        # openpyxl warns of styles and extensions that it would not write back; we only read.
        warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
        try:
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some writers state a range smaller than the data
                readings.append(_sheet_reading(sheet, skip_rows))
        except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
            raise ValueError(f"{path} is not a readable xlsx workbook ({error})") from None
    return readings


def _sheet_reading(sheet: Any, skip_rows: int) -> Reading:
    rows = [
        Row(line, [_cell(value) for value in values])
        for line, values in enumerate(sheet.iter_rows(values_only=True), start=1)
        if line > skip_rows
    ]
    width = max((len(row.cells) for row in rows), default=0)
    filled = [Row(line, cells + [""] * (width - len(cells))) for line, cells in rows if any(cells)]
    empty = [line for line, cells in rows if not any(cells)]
    return Reading(filled, sheet=sheet.title, empty=empty)


def _cell(value: object) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return StoredNumber(value)
    return "" if value is None else str(value).strip()
