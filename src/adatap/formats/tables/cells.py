"""Turn columns of cells into numbers or text, under one decimal mark for the whole file."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from adatap.formats.tables.rows import StoredNumber
from adatap.formats.tables.table import fold
from adatap.numerics.arrays import Array

# Missing among numbers. Among words they are labels: NA may be North America.
MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", ".", "-"})

_OTHER = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}(?P<group>[{other} '\u2019])\d{{3}}((?P=group)\d{{3}})*)"
        rf"([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?"
    )
    for mark, other in _OTHER.items()
}
_PLAIN = {mark: re.compile(rf"[0-9eE+\-{mark}]*") for mark in _OTHER}
_INFINITY = re.compile(r"[+-]?(inf|infinity|∞)", re.IGNORECASE)
# An amount with a currency, a unit or a percent sign, or a date or time.
_AMOUNT = re.compile(
    r"[-+(' ]*([$€£¥₹]|usd|eur|gbp|chf)?[-+ ]*[.,]?\d[\d.,' ]*(?P<unit>[^\d()]*)\)?"
)
_DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}.*|\d{1,2}:\d\d.*")


def number(cell: str, mark: str) -> float | None:
    """The value of a cell under a decimal mark, or None if it is no number."""
    if isinstance(cell, StoredNumber):
        return float(cell)
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    if match := _NUMBER[mark].fullmatch(cell):
        return float(cell.replace(match["group"] or " ", "").replace(mark, "."))
    return np.inf if _INFINITY.fullmatch(cell) else None


def decimal_mark(
    columns: Mapping[str, Sequence[str]], lines: Sequence[int], separator: str | None
) -> str:
    """The mark shown by the first cell that is a number under one mark only."""
    doubt = None
    for name, cells in columns.items():
        for line, cell in zip(lines, cells, strict=True):
            if "." not in cell and "," not in cell:
                continue
            point, comma = number(cell, "."), number(cell, ",")
            if (point is None) != (comma is None):
                return "." if comma is None else ","
            # Where commas separate the fields, 1.234 has a decimal point.
            if point != comma and not doubt and not (separator == "," and "." in cell):
                doubt = (
                    f"line {line}, column {name!r}: {cell!r} is {point:g} with --decimal '.' and "
                    f"{comma:g} with --decimal ','. Give one of them"
                )
    if doubt:
        raise ValueError(doubt)
    return "."


def typed_column(name: str, cells: Sequence[str], lines: Sequence[int], mark: str) -> Array:
    """Numbers if any cell is a number, and then all must be; otherwise text."""
    values = _plain_numbers(cells, mark)
    if values is None:
        parsed = [number(cell, mark) for cell in cells]
        words = [
            row
            for row, value in enumerate(parsed)
            if value is None and fold(cells[row]) not in MISSING
        ]
        for row in words:
            if number(cells[row], _OTHER[mark]) is not None:
                raise ValueError(
                    f"line {lines[row]}, column {name!r}: {cells[row]!r} does not fit the decimal "
                    f"mark {mark!r}. Use one mark in the whole file; --decimal names it"
                )
        numeric = [row for row, value in enumerate(parsed) if value is not None]
        if words and not numeric:
            _refuse_quantities(name, {cells[row] for row in words}, lines[words[0]])
            return np.array(cells, dtype=object)
        if words:
            raise ValueError(
                f"line {lines[words[0]]}, column {name!r}: {cells[words[0]][:80]!r} is not a "
                f"number, but {cells[numeric[0]]!r} on line {lines[numeric[0]]} is. Mend or empty "
                f"the cell, or use --drop {name!r}"
            )
        values = np.array(parsed, dtype=float)
    for row in np.flatnonzero(np.isinf(values))[:1].tolist():
        raise ValueError(
            f"line {lines[row]}, column {name!r}: {cells[row]!r} is infinite. Mend or empty it"
        )
    return values


def _plain_numbers(cells: Sequence[str], mark: str) -> Array | None:
    """The usual column, of digits and marks alone, converted with no pattern match a cell."""
    if _PLAIN[mark].fullmatch("".join(cells)):
        with suppress(ValueError):
            return np.array([float(cell.replace(mark, ".") or "nan") for cell in cells])
    return None


def _refuse_quantities(name: str, words: set[str], line: int) -> None:
    """Amounts and dates are text to the reader, but as categories they would be misread."""
    folded = [fold(word) for word in words]
    units = [match["unit"] for word in folded if (match := _AMOUNT.fullmatch(word))]
    if 2 * sum(bool(_DATE.fullmatch(word)) for word in folded) > len(words):
        kind = "dates or times. Turn them into numbers"
    elif 2 * len(units) > len(words) and (len(set(units)) == 1 or len(units) > 2 * len(set(units))):
        kind = "numbers with a unit or symbol. Write them as plain numbers"
    else:
        return
    raise ValueError(
        f"column {name!r} (such as {min(words)[:80]!r}), from line {line} on, holds {kind}, "
        f"or use --drop {name!r}"
    )
