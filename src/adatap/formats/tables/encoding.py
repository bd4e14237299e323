"""How the columns of a table become the columns of a design matrix."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from adatap.formats.tables.labels import MARKERS
from adatap.formats.tables.table import (
    Table,
    drop_remedy,
    find_name,
    fold,
    is_text,
    level_indices,
    levels,
    missing,
)
from adatap.numerics.arrays import Array
from adatap.numerics.text import listing

MAX_LEVELS = 10_000  # the fit factorises a matrix of this size, which takes 0.8 GB
_SPARSE = 100  # features, from which a design that is nine tenths zeros is held sparsely


@dataclass(frozen=True)
class ColumnEncoding:
    """Plain data that encodes any table with these columns, matched by name.

    `columns` maps a name to None for numbers, or to its levels for categories. The first level
    is the reference; each other level has a 0/1 feature. `dropped` records what was left out,
    and `dates` which numbers are days.
    """

    columns: dict[str, list[str] | None]
    dropped: list[str]
    dates: list[str] = field(default_factory=list)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "ColumnEncoding":
        return cls(dict(data["columns"]), list(data["dropped"]), list(data.get("dates", [])))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def feature_names(self) -> list[str]:
        names = []
        for name, labels in self.columns.items():
            names += [name] if labels is None else [f"{name}={label}" for label in labels[1:]]
        return names

    @property
    def level_positions(self) -> list[list[int]]:
        """For each category, the positions of its features."""
        ends = np.cumsum(self._widths).tolist()
        pairs = zip(ends, self.columns.values(), strict=True)
        return [list(range(end + 1 - len(labels), end)) for end, labels in pairs if labels]

    @property
    def notes(self) -> list[str]:
        """One for each category that its author may have meant as a missing value."""
        return [
            f"column {name!r} holds text, so its {label!r} is a category. If that means missing, "
            "empty those cells, and their rows are left out"
            for name, labels in self.columns.items()
            for label in labels or ()
            if fold(label) in MARKERS
        ]

    @property
    def _widths(self) -> list[int]:
        return [1 if labels is None else len(labels) - 1 for labels in self.columns.values()]

    @property
    def is_sparse(self) -> bool:
        return sum(self._widths) >= max(_SPARSE, 10 * len(self.columns))

    def apply(self, table: Table, *, sparse: bool = False) -> Array | csr_array:
        """The design matrix, rows x features. Missing cells and unknown levels are refused."""
        *starts, width = np.cumsum([0, *self._widths])
        design = np.zeros((0 if sparse else len(table), width), order="F")
        every, entries = np.arange(len(table)), []
        for start, (name, labels) in zip(starts, self.columns.items(), strict=True):
            column = _checked(table, name, labels)
            rows = every if labels is None else np.flatnonzero(column)
            places = start + (0 * rows if labels is None else column[rows] - 1)
            values = column if labels is None else np.ones(len(rows))
            if sparse:
                entries.append((values, rows, places))
            else:
                design[rows, places] = values
        if not sparse:
            return design
        values, rows, places = map(np.concatenate, zip(*entries, strict=True))
        return csr_array((values, (rows, places)), shape=(len(table), width))

    def check_dates(self, table: Table) -> None:
        """Refuse numbers in the place of dates, and dates in the place of numbers."""
        for name in (name for name, labels in self.columns.items() if labels is None):
            dated = find_name(name, table.columns) in table.dates
            if dated != (name in self.dates) and not missing(table[name]).all():
                then, now = ("numbers", "dates") if dated else ("dates", "none")
                raise ValueError(f"column {name!r} held {then} in the fit, but here holds {now}")


def categories(name: str, counts: Mapping[str, int], *, whole: bool = True) -> list[str]:
    """The levels of a text feature, from the tally of the `whole` column or of a part."""
    labels, size = levels(counts), sum(counts.values())
    if len(labels) > max(2 if whole else MAX_LEVELS, size / 2):
        cause = "so it looks like an identifier"
    elif len(labels) > MAX_LEVELS:
        cause = f"but at most {MAX_LEVELS:,} can be fitted"
    else:
        return labels
    raise ValueError(
        f"column {name!r} has {len(labels):,} different texts in {size:,} rows "
        f"({listing(labels, 2)}), {cause}. {drop_remedy(name)}"
    )


def _checked(table: Table, name: str, labels: list[str] | None) -> Array:
    """A column's numbers, or the positions of its levels."""
    column = table[name]

    def refuse(bad: Array, cause: str) -> None:
        for row in np.flatnonzero(bad)[:1]:
            cell = "the cell" if missing(column)[row] else repr(str(column[row]))
            raise ValueError(f"line {table.lines[row]}, column {name!r}: {cell} is {cause}")

    refuse(missing(column), "missing")
    if labels is None:
        refuse(np.full(len(column), is_text(column)), "not a number")
        return column
    indices = level_indices(column, labels) if is_text(column) else np.full(len(column), -1)
    refuse(indices < 0, f"none of the known categories {listing(labels)}")
    return indices
