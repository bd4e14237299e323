"""Find the separator (or sheet) and the header row from names that the table must have."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from adatap.formats.tables.rows import Reading, Row
from adatap.formats.tables.table import fold, listing

_TOTALS = {"total", "totals", "grand total", "sum"}


class Layout(NamedTuple):
    """A reading, and the position of the header among its rows."""

    reading: Reading
    start: int

    @property
    def header(self) -> Row:
        return self.reading.rows[self.start]

    @property
    def body(self) -> list[Row]:
        return self.reading.rows[self.start + 1 :]

    @property
    def width(self) -> int:
        """The number of columns up to the last named one."""
        return max(index for index, cell in enumerate(self.header.cells) if cell) + 1


def find_layout(readings: Iterable[Reading], required: Sequence[str], *, search: bool) -> Layout:
    """The only layout whose header holds `required` above rows of equal width.

    Without `search` the header is the first row.
    """
    candidates: list[Layout] = []
    openings = []
    for reading in readings:
        openings.append(reading._replace(rows=reading.rows[:20]))
        candidates.extend(_headers(reading, required, search))
    if not candidates:
        raise ValueError(_no_header(openings, required))
    # Under a wrong separator any file is one column wide, so that reading comes last.
    candidates = [layout for layout in candidates if layout.width > 1] or candidates
    candidates.sort(key=lambda layout: -_filled(layout.header))
    faults = [_fault(layout) for layout in candidates]
    sound = [layout for layout, fault in zip(candidates, faults, strict=True) if not fault]
    if not sound:
        raise ValueError(faults[0])
    if any(layout.reading.rows != sound[0].reading.rows for layout in sound[1:]) or (
        sum(layout.reading is sound[0].reading for layout in sound) > 1
    ):
        raise ValueError(_ambiguity(sound))
    return sound[0]


def _filled(row: Row) -> int:
    return len(row.cells) - row.cells.count("")


def _headers(reading: Reading, required: Sequence[str], search: bool) -> Iterator[Layout]:
    """Rows that hold the names and are fuller than any such row above.

    A later row that is no fuller is data: a column `spam` may well hold the label `spam`.
    """
    wanted = {fold(name) for name in required}
    fullest = 0
    for start, row in enumerate(reading.rows[: 1000 if search else 1]):
        if _filled(row) > fullest and wanted <= set(map(fold, row.cells)):
            fullest = _filled(row)
            yield Layout(reading, start)


def _fault(layout: Layout) -> str | None:
    """Why this layout is not the table, if it is not."""
    header, body = layout.header, layout.body
    if layout.reading.fault:
        return layout.reading.fault
    for above in layout.reading.rows[: layout.start]:
        if _filled(above) >= _filled(header):
            return (
                f"line {header.line} holds the column names asked for, but line {above.line} also "
                f"looks like a header: {listing(above.cells)}. If the header is line "
                f"{header.line}, give --skip-rows {header.line - 1}"
            )
    if not body:
        return f"there are no rows below the header on line {header.line}"
    return _uneven_row(layout) or _foreign_row(layout)


def _uneven_row(layout: Layout) -> str | None:
    header, body, width = layout.header, layout.body, layout.width
    # Empty fields may trail every row alike; on some rows only, they mean a shifted row.
    usual = max(width, Counter(len(row.cells) for row in body).most_common(1)[0][0])
    for line, cells in body:
        if surplus := [index for index in range(width, len(cells)) if cells[index]]:
            return (
                f"line {line}, column {surplus[0] + 1}: {cells[surplus[0]]!r} lies beyond the "
                f"{width} columns named on line {header.line}. Name the column, quote cells that "
                "hold the separator, or give --separator or --skip-rows"
            )
        if len(cells) not in (usual, len(header.cells), width):
            return (
                f"line {line} ({listing(cells, 3)}) has {len(cells)} field(s), but the header on "
                f"line {header.line} has {width}. Mend or remove the line, or give --separator"
            )
    return None


def _foreign_row(layout: Layout) -> str | None:
    """A second header, as in joined files, or a closing row of totals."""
    names = [fold(cell) for cell in layout.header.cells[: layout.width]]
    body = layout.body
    for line, cells in body if len(names) > 1 else []:
        if fold(cells[-1]) in (names[-1], "") and list(map(fold, cells[: len(names)])) == names:
            return f"line {line} repeats the header of line {layout.header.line}. Remove it"
    index, word = next((i, fold(cell)) for i, cell in enumerate(body[-1].cells) if cell)
    if word.rstrip(":") in _TOTALS and all(fold(row.cells[index]) != word for row in body[:-1]):
        return f"line {body[-1].line} is a row of totals, not an observation. Remove it"
    return None


def _no_header(readings: list[Reading], required: Sequence[str]) -> str:
    wanted = {fold(name) for name in required}
    rows = [row for reading in readings for row in reading.rows]
    if not rows:
        return next((reading.fault for reading in readings if reading.fault), "the table is empty")
    best = max(rows, key=lambda row: (len(wanted & set(map(fold, row.cells))), _filled(row)))
    absent = [name for name in required if fold(name) not in map(fold, best.cells)]
    return (
        f"found no header with the column {listing(absent or required)}; line {best.line} has "
        f"{listing(best.cells)}. Check the name, or give --separator or --skip-rows"
    )


def _ambiguity(layouts: list[Layout]) -> str:
    if sheets := [layout.reading.sheet for layout in layouts if layout.reading.sheet]:
        return f"the sheets {listing(sheets)} each hold such a table. Save one on its own"
    choices = " or ".join(
        f"--separator {layout.reading.separator!r} --skip-rows {layout.header.line - 1}"
        for layout in layouts
    )
    return f"the table can be read in more than one way. Give {choices}"
