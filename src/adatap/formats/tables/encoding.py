"""How the columns of a table become the columns of a design matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from adatap.formats.tables.table import (
    Table,
    drop_remedy,
    find_name,
    is_text,
    level_indices,
    levels,
    listing,
    missing,
)
from adatap.numerics.arrays import Array

MAX_LEVELS = 1000


@dataclass(frozen=True)
class ColumnEncoding:
    """Plain data that encodes any table with these columns, matched by name.

    `columns` maps a name to None for numbers, or to its levels for categories. The first level
    is the reference; each other level has a 0/1 feature. `dropped` records what was left out.
    """

    columns: dict[str, list[str] | None]
    dropped: list[str]

    @classmethod
    def from_table(cls, table: Table, *, exclude: Sequence[str] = ()) -> "ColumnEncoding":
        """The encoding of every column but those in `exclude`, such as the target."""
        excluded = {find_name(name, table.columns) for name in exclude}
        columns = {
            name: _categories(name, column) if is_text(column) else None
            for name, column in table.columns.items()
            if name not in excluded
        }
        return cls(columns, list(table.dropped))

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "ColumnEncoding":
        return cls(dict(data["columns"]), list(data["dropped"]))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def feature_names(self) -> list[str]:
        names = []
        for name, labels in self.columns.items():
            names += [name] if labels is None else [f"{name}={label}" for label in labels[1:]]
        return names

    def apply(self, table: Table) -> Array:
        """The design matrix, rows x features. Missing cells and unknown levels are refused."""
        blocks = [_encode(table, name, labels) for name, labels in self.columns.items()]
        return np.column_stack([np.empty((len(table), 0)), *blocks])


def _categories(name: str, column: Array) -> list[str]:
    labels = levels(column)
    if len(labels) > min(MAX_LEVELS, max(2, len(column) / 2)):
        raise ValueError(
            f"column {name!r} has {len(labels)} different texts in {len(column)} rows "
            f"({listing(labels, 2)}), so it looks like an identifier. {drop_remedy(name)}"
        )
    return labels


def _encode(table: Table, name: str, labels: list[str] | None) -> Array:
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
    return indices[:, None] == np.arange(1, len(labels))
