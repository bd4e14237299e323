"""A target column as classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from adatap.formats.tables.cells import MISSING, number
from adatap.formats.tables.table import fold, is_text, level_indices, levels
from adatap.numerics.arrays import Array
from adatap.numerics.text import listing

MOST_CLASSES = 1000
MARKERS = MISSING - {"none"}  # beside mild and severe, none is a class


def missing_labels(counts: Mapping[str, int]) -> list[str]:
    """Where a text target has two or more labels beside markers such as NA, those mean missing."""
    found = levels(counts)
    markers = [label for label in found if fold(label) in MARKERS]
    return markers if len(found) - len(markers) >= 2 else []


def class_labels(target: str, counts: Mapping[Any, int], positive: str | None) -> list[str]:
    """The classes in a tally of words or whole numbers, sorted. Of two, the second is positive.

    By default that is the larger number, or the later word in the alphabet (which is yes, true,
    positive), or + against -.
    """
    words, size = isinstance(next(iter(counts)), str), sum(counts.values())
    labels = levels(counts) if words else [_label(value) for value in sorted(counts)]
    if not 2 <= len(labels) <= min(max(3, size / 2), MOST_CLASSES):
        found = f"{len(labels)} in {size} rows" if len(labels) <= MOST_CLASSES else "too many"
        raise ValueError(
            f"the target {target!r} must have 2 to {MOST_CLASSES:,} classes that recur, but it "
            f"has {found}: {listing(labels, 6)}"
        )
    flip = labels == ["+", "-"]
    if positive is not None:
        matches = [index for index, label in enumerate(labels) if _same(label, positive)]
        if len(labels) > 2:
            raise ValueError(f"--positive needs two classes, but there are {listing(labels)}")
        if not matches:
            raise ValueError(f"--positive {positive!r} is neither of the classes {listing(labels)}")
        flip = matches[0] == 0
    return labels[::-1] if flip else labels


def class_indices(column: Array, labels: list[str]) -> Array:
    """The position of each row's class among the labels."""
    if is_text(column):
        return level_indices(column, labels)
    values, codes = np.unique(column, return_inverse=True)
    return level_indices(np.array([_label(value) for value in values], dtype=object), labels)[codes]


def _label(value: float) -> str:
    return f"{value + 0.0:.0f}"


def _same(label: str, given: str) -> bool:
    value = number(given, ".")
    return fold(label) == fold(given) if value is None else value == number(label, ".")
