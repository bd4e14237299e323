"""Find the separator (or sheet) and the header row from names that the table must have."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from adatap.formats.tables.cells import are_row_names, number
from adatap.formats.tables.request import Block, Columns, Request
from adatap.formats.tables.rows import Reading, Row
from adatap.formats.tables.table import fold, is_text
from adatap.numerics.text import listing

SEARCHED = 1000  # rows in which the header is sought
_TOTAL_WORDS = (
    "total, totals, grand total, sum, summe, gesamt, insgesamt, gesamtergebnis, total général, "
    "total general, totale, totaal, suma, summa, razem, celkem"
)
_TOTALS = [word + end for word in _TOTAL_WORDS.split(", ") for end in ("", ":")]


class Layout(NamedTuple):
    """A reading, its header, and the position of the first row below that."""

    reading: Reading
    header: Row
    start: int

    @property
    def body(self) -> list[Row]:
        return self.reading.rows[self.start :]

    @property
    def width(self) -> int:
        """The number of columns up to the last named one."""
        return max(index for index, cell in enumerate(self.header.cells) if cell) + 1

    @property
    def names(self) -> Row:
        return Row(self.header.line, self.header.cells[: self.width])

    @property
    def fields(self) -> int:
        """The length of most rows. Empty fields may trail every row alike."""
        return max(self.width, Counter(len(row.cells) for row in self.body).most_common(1)[0][0])


def find_layout(readings: list[Reading], request: Request) -> Layout:
    """The only layout whose header holds the required names above rows of equal width."""
    found = [layout for reading in readings for layout in _headers(reading, request)]
    if not found:
        raise ValueError(_no_header(readings, request))
    # Under a wrong separator any file is one column wide, and spaces stand in names and labels.
    usual = [layout for layout in found if layout.reading.separator != " "]
    narrow = [] if request.no_header else usual
    candidates = _wide(usual) or narrow or _wide(found) or found
    if request.no_header and any(map(_has_spaced_numbers, candidates)):
        candidates = _wide(found)  # no names show which separator is meant
    candidates.sort(key=lambda layout: -_filled(layout.header))
    faults = [_fault(layout) for layout in candidates]
    sound = [layout for layout, fault in zip(candidates, faults, strict=True) if not fault]
    if not sound:
        raise ValueError(faults[0])
    if any(layout.body != sound[0].body for layout in sound[1:]):
        raise ValueError(_ambiguity(sound))
    return sound[0]


def _wide(layouts: list[Layout]) -> list[Layout]:
    return [layout for layout in layouts if layout.width > 1]


def _has_spaced_numbers(layout: Layout) -> bool:
    """Whether a cell of the first row is no number, but several with spaces between them."""
    return any(
        len(parts := cell.split()) > 1
        and number(cell, ".") is None
        and all(number(part, ".") is not None for part in parts)
        for cell in layout.body[0].cells
    )


def _filled(row: Row) -> int:
    return len(row.cells) - row.cells.count("")


def _headers(reading: Reading, request: Request) -> Iterator[Layout]:
    """Rows that hold the names and are fuller than any such row above.

    A later row that is no fuller is data: a column `spam` may well hold the label `spam`.
    """
    wanted, rows = {fold(name) for name in request.required}, reading.rows
    if request.no_header and rows:
        width = max(len(row.cells) for row in (rows if reading.sheet else rows[:1]))
        if wanted <= set(names := [str(index + 1) for index in range(width)]):
            yield Layout(reading, Row(rows[0].line, names), 0)
        return
    fullest = 0
    for start, row in enumerate(rows[: SEARCHED if request.skip_rows is None else 1], start=1):
        if _filled(row) > fullest and wanted <= set(map(fold, row.cells)):
            fullest, layout = _filled(row), Layout(reading, row, start)
            if _lacks_first_name(layout):
                layout = layout._replace(header=Row(row.line, ["", *row.cells]))
            elif _is_commented(layout):
                layout = layout._replace(header=Row(row.line, row.cells[1:]))
            yield layout


def _is_commented(layout: Layout) -> bool:
    """Whether the header opens with a # that heads no column, as NumPy's savetxt has it."""
    first, *names = layout.header.cells
    spaced = layout.reading.separator == " " and first == "#" and any(names)
    return spaced and all(len(row.cells) == len(names) for row in layout.body)


def _lacks_first_name(layout: Layout) -> bool:
    """Whether each row opens with a name that has no heading, as R's write.table has it.

    A decimal comma also adds a field, so beside commas and the like the names must be quoted.
    """
    reading, body, size = layout.reading, layout.body, len(layout.header.cells)
    return (
        all(len(row.cells) == size + 1 for row in body)
        and any(row.cells[-1] for row in body)
        and (reading.separator in (" ", "\t") or all(row.line in reading.quoted for row in body))
        and are_row_names(np.array([row.cells[0] for row in body], dtype=object))
    )


def _fault(layout: Layout) -> str | None:
    """Why this layout is not the table, if it is not."""
    header = layout.header
    if layout.reading.fault:
        return layout.reading.fault
    for above in layout.reading.rows[: layout.start][:-1]:
        # Split at its spaces, a title has any number of fields.
        excess = _filled(above) - _filled(header)
        if excess == 0 or (excess > 0 and layout.reading.separator != " "):
            return (
                f"line {header.line} holds the column names asked for, but line {above.line} also "
                f"looks like a header: {listing(above.cells)}. If the header is line "
                f"{header.line}, give --skip-rows {header.line - 1}"
            )
    if not layout.body:
        return f"there are no rows below the header on line {header.line}"
    return uneven_row(layout, layout.body)


def uneven_row(layout: Layout, rows: list[Row]) -> str | None:
    """What is wrong with the first of the rows that is shifted against the header."""
    header, width = layout.header, layout.width
    lengths = (layout.fields, len(header.cells), width)
    for line, cells in rows:
        if surplus := [index for index in range(width, len(cells)) if cells[index]]:
            return (
                f"line {line}, column {surplus[0] + 1}: {cells[surplus[0]][:80]!r} lies beyond the "
                f"{width} columns of line {header.line}. Name the column, quote cells that "
                "hold the separator, or give --separator or --skip-rows"
            )
        if len(cells) not in lengths and not layout.reading.sheet:
            return (
                f"line {line} ({listing(cells, 3)}) has {len(cells)} field(s), but line "
                f"{header.line} has {width}. Mend or remove the line, or give --separator"
            )
    return None


def observations(blocks: Iterable[Block], columns: Columns, *, headed: bool) -> list[Block]:
    """The columns in use. A second header, as in joined files, or closing totals are refused."""
    kept, totals = [], Counter[tuple[int, str]]()
    header, spellings = columns.header, _spellings(_TOTALS)
    names = [fold(cell) for cell in header.cells]
    for block in blocks:
        texts = {index: pd.Index(x, object) for index, x in block.columns.items() if is_text(x)}
        if headed and len(texts) == len(names) > 1:
            for row in np.flatnonzero(texts[len(names) - 1].isin(_spellings(header.cells[-1:]))):
                if [fold(str(cells[row])) for cells in texts.values()] == names:
                    raise ValueError(
                        f"line {block.lines[row]} repeats the header of line {header.line}. "
                        "Remove it"
                    )
        for index, cells in texts.items():
            totals.update((index, fold(cell)) for cell in cells[cells.isin(spellings)])
        kept.append(Block(block.lines, {index: block.columns[index] for index in columns.used}))
    last = [(index, fold(str(cells[-1]))) for index, cells in block.columns.items()]
    if totals[next((pair for pair in last if pair[1] not in ("", "nan")), last[0])] == 1:
        raise ValueError(
            f"line {block.lines[-1]} is a row of totals, not an observation. Remove it"
        )
    return kept


def _spellings(words: Sequence[str]) -> list[str]:
    cases = (str, str.lower, str.upper, str.title, str.capitalize)
    return [case(word) for word in words for case in cases]


def _no_header(readings: list[Reading], request: Request) -> str:
    required = request.required
    wanted = {fold(name) for name in required}
    usual = [reading for reading in readings if reading.separator != " "] or readings
    rows = [row for reading in usual for row in reading.rows[:20]]
    if not rows:
        return next((reading.fault for reading in readings if reading.fault), "the table is empty")
    best = max(rows, key=lambda row: (len(wanted & set(map(fold, row.cells))), _filled(row)))
    if request.no_header:
        return f"with --no-header the columns are numbered from 1, and {listing(required)} is none"
    absent = [name for name in required if fold(name) not in map(fold, best.cells)]
    return (
        f"found no header with the column {listing(absent or required)}; line {best.line} has "
        f"{listing(best.cells)}. Check the name, or give --separator, --skip-rows or --no-header"
    )


def _ambiguity(layouts: list[Layout]) -> str:
    sheets = dict.fromkeys(layout.reading.sheet for layout in layouts)
    if len(sheets) > 1:
        return f"the sheets {listing(sheets)} each hold such a table. Choose one with --sheet"
    choices = " or ".join(
        f"--separator {layout.reading.separator!r} " * (None in sheets)
        + f"--skip-rows {layout.header.line - 1}"
        for layout in layouts
    )
    return f"the table can be read in more than one way. Give {choices}"
