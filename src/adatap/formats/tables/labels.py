"""A target column as classes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from adatap.formats.tables.cells import MISSING, number
from adatap.formats.tables.table import (
    Table,
    find_name,
    fold,
    is_text,
    level_indices,
    levels,
    listing,
)
from adatap.numerics.arrays import Array

_MARKERS = MISSING - {"none"}  # beside mild and severe, none is a class


class Classes(NamedTuple):
    """The labels, and the position of each row's among them. Of two, the second is positive."""

    labels: list[str]
    indices: Array


def blank_missing_labels(table: Table, target: str) -> Table:
    """Where a text target has two or more labels beside markers such as NA, those mean missing."""
    name = find_name(target, table.columns)
    column = table.columns[name]
    if not is_text(column):
        return table
    labels = [label for label in levels(column) if fold(label) not in _MARKERS]
    if len(labels) < 2:
        return table
    column = np.where(level_indices(column, labels) < 0, "", column)
    return replace(table, columns=table.columns | {name: column})


def read_classes(table: Table, target: str, *, positive: str | None = None) -> Classes:
    """The classes of a target with no missing cell, in sorted order.

    Of two, the positive one is by default the larger number, or the later word in the alphabet
    (which is yes, true, positive), or + against -.
    """
    labels, indices = _labels(table, target)
    if not 2 <= len(labels) <= max(3, len(indices) / 2):
        raise ValueError(
            f"the target {target!r} must have two or more classes that recur, but it has "
            f"{len(labels)} in {len(indices)} rows: {listing(labels, 6)}"
        )
    flip = labels == ["+", "-"]
    if positive is not None:
        matches = [index for index, label in enumerate(labels) if _same(label, positive)]
        if len(labels) > 2:
            raise ValueError(f"--positive needs two classes, but there are {listing(labels)}")
        if not matches:
            raise ValueError(f"--positive {positive!r} is neither of the classes {listing(labels)}")
        flip = matches[0] == 0
    return Classes(labels[::-1], 1 - indices) if flip else Classes(labels, indices)


def _labels(table: Table, target: str) -> Classes:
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
            "Classes are whole numbers or words"
        )
    return Classes(labels, indices)


def _same(label: str, given: str) -> bool:
    value = number(given, ".")
    return fold(label) == fold(given) if value is None else value == number(label, ".")
