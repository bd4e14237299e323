"""An xlsx workbook. Only the cells that exist are visited, whatever size a sheet declares."""

import re
import warnings
from bisect import bisect_right
from pathlib import Path
from typing import IO, Any

import numpy as np

from adatap.formats.tables.layout import find_layout, observations
from adatap.formats.tables.request import Block, Cells, Request
from adatap.formats.tables.rows import Reading, Row
from adatap.formats.tables.table import fold
from adatap.numerics.text import listing


class _Number(str):
    """A numeric cell, whose value depends on no decimal mark."""


class _Uncalculated(str):
    """A formula that was saved without its value."""


def workbook_cells(path: Path, request: Request) -> Cells:
    with path.open("rb") as file, warnings.catch_warnings():
        # openpyxl warns of styles and extensions that it would not write back; we only read.
        warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
        try:
            titles, readings = _readings(file, request)
        except Exception as error:  # any layer may trip over damage, each with its own error
            cause = str(error).partition("\n")[0] or type(error).__name__
            raise ValueError(f"{path} is not a readable xlsx workbook ({cause})") from None
    if request.sheet is not None and not readings:
        raise ValueError(f"there is no sheet {request.sheet!r}; the sheets are {listing(titles)}")
    layout = find_layout(readings, request)
    columns, body = request.columns(layout.names), layout.body
    lines, arrays = np.array([row.line for row in body]), {}
    for index in range(layout.width):
        cells = [row.cells[index] if index < len(row.cells) else "" for row in body]
        kinds = list(map(type, cells))
        if _Uncalculated in kinds and (name := columns.used.get(index)):
            raise ValueError(
                f"line {lines[kinds.index(_Uncalculated)]}, column {name!r}: the formula was never "
                f"calculated. Recalculate and save it in a spreadsheet, or use --drop {name!r}"
            )
        arrays[index] = np.array([float(x) if type(x) is _Number else x for x in cells], object)
    blocks = observations([Block(lines, arrays)], columns, headed=not request.no_header)
    return Cells(columns, blocks, n_empty=int(lines[-1] - lines[0] + 1 - len(lines)))


def _readings(file: IO[bytes], request: Request) -> tuple[list[str], list[Reading]]:
    """The titles of all sheets, and the rows of those that may hold the table."""
    from openpyxl.reader.excel import ExcelReader

    reader = ExcelReader(file, read_only=True, data_only=True, keep_links=False)
    reader.read()
    # Where the attribute is absent openpyxl reports it as set, so it is looked up here.
    settings = reader.archive.read(reader.parser.workbook_part_name)
    stale = bool(re.search(rb"fullCalcOnLoad=.(1|true)", settings))
    readings = []
    for sheet in reader.wb.worksheets:
        if request.sheet is None or fold(request.sheet) == fold(sheet.title):
            rows = [
                Row(line, [cells.get(index, "") for index in range(1, max(cells) + 1)])
                for line, cells in sorted(_cells(sheet, stale).items())
                if line > (request.skip_rows or 0)
            ]
            readings.append(Reading(rows, sheet=sheet.title))
    return reader.wb.sheetnames, readings


def _cells(sheet: Any, stale: bool) -> dict[int, dict[int, str]]:
    """The filled cells by row and column.

    A program that writes a formula stores no value for it. Or it stores 0 for each, and marks
    the workbook as `stale`: to be calculated on opening.
    """
    from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

    class Parser(WorkSheetParser):  # the public readers visit every row up to the last declared
        def parse_cell(self, element: Any) -> dict[str, Any]:
            formula = element.find(FORMULA_TAG) is not None and element.get("t") != "str"
            return super().parse_cell(element) | {"formula": formula}

    book = sheet.parent
    rows: dict[int, dict[int, str]] = {}
    formulas: dict[int, dict[int, object]] = {}
    with sheet._get_source() as source:
        formats = book._date_formats, book._timedelta_formats
        parser = Parser(source, sheet._shared_strings, True, book.epoch, *formats)
        for line, cells in parser.parse():
            for cell in cells:
                if text := _text(cell["value"]):
                    rows.setdefault(line, {})[cell["column"]] = text
                if cell["formula"]:
                    formulas.setdefault(cell["column"], {})[line] = cell["value"]
    for column, values in formulas.items():
        zeros = stale and not any(values.values())
        for line in (line for line, value in values.items() if zeros or value is None):
            rows.setdefault(line, {})[column] = _Uncalculated("=")
    # A merged cell fills its rows but not its columns, where it would make a title look a header.
    lines = sorted(rows)
    for merged in parser.merged_cells.mergeCell if parser.merged_cells else ():
        if text := rows.get(merged.min_row, {}).get(merged.min_col, ""):
            below = slice(bisect_right(lines, merged.min_row), bisect_right(lines, merged.max_row))
            for line in lines[below]:
                rows[line][merged.min_col] = text
    return rows


def _text(value: object) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _Number(value)
    return "" if value is None else str(value).strip()
