"""A target column as two classes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from adatap.formats.cells import MISSING, number
from adatap.formats.table import Table, find_name, fold, is_text, level_indices, levels, listing
from adatap.numerics.arrays import Array


class Classes(NamedTuple):
    """`signs` is +1 in the rows of the positive class and -1 in the others."""

    signs: Array
    negative: str
    positive: str


def blank_missing_labels(table: Table, target: str) -> Table:
    """Where a text target has two labels beside markers such as NA, those mean missing."""
    name = find_name(target, table.columns)
    column = table.columns[name]
    if not is_text(column):
        return table
    labels = [label for label in levels(column) if fold(label) not in MISSING]
    if len(labels) != 2:
        return table
    column = np.where(level_indices(column, labels) < 0, "", column)
    return replace(table, columns=table.columns | {name: column})


def two_classes(table: Table, target: str, *, positive: str | None = None) -> Classes:
    """The classes of a target with no missing cell.

    By default the positive one is the larger number, or the later word in the alphabet (which
    is yes, true, positive), or + against -.
    """
    labels, indices = _labels(table, target)
    if len(labels) != 2:
        rarest = int(np.bincount(indices).argmin())
        where = f"; {labels[rarest]!r} is on line {table.lines[indices == rarest][0]}"
        raise ValueError(
            f"the target {target!r} must have two classes, but it has {len(labels)}: "
            f"{listing(labels, 6)}{where if len(labels) > 2 else ''}"
        )
    chosen = 0 if labels == ["+", "-"] else 1
    if positive is not None:
        matches = [index for index, label in enumerate(labels) if _same(label, positive)]
        if not matches:
            raise ValueError(f"--positive {positive!r} is neither of the classes {listing(labels)}")
        chosen = matches[0]
    return Classes(np.where(indices == chosen, 1.0, -1.0), labels[1 - chosen], labels[chosen])


def _labels(table: Table, target: str) -> tuple[list[str], Array]:
    """The sorted labels, and the position of each row's among them."""
    column = table[target]
    if is_text(column):
        labels = levels(column)
        indices = level_indices(column, labels)
        bad = indices < 0
    else:
        values, indices = np.unique(column, return_inverse=True)
        labels = [f"{value + 0.0:.0f}" for value in values]
        bad = column != np.round(column)
    for row in np.flatnonzero(bad)[:1]:
        raise ValueError(
            f"line {table.lines[row]}, column {target!r}: {str(column[row])!r} is not a class. "
            "The target must hold two whole numbers or two words"
        )
    return labels, indices


def _same(label: str, given: str) -> bool:
    value = number(given, ".")
    return fold(label) == fold(given) if value is None else value == number(label, ".")
