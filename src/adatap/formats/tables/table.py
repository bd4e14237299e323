"""A table of typed columns, and how names and labels are matched."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from adatap.numerics.arrays import Array
from adatap.numerics.text import listing


@dataclass(frozen=True)
class Table:
    """Columns by name, the line of the file on which each row starts, and the names left unread.

    A column of numbers is float64, with NaN for a missing cell. A column of text is an object
    array of strings, with "" for a missing cell. `n_empty` counts the empty rows that were
    skipped between the others. The columns in `dates` hold days since 1970-01-01, and `notes`
    tell the user how the file was read.
    """

    columns: dict[str, Array]
    lines: Array
    dropped: tuple[str, ...] = ()
    n_empty: int = 0
    dates: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, name: str) -> Array:
        return self.columns[find_name(name, self.columns)]

    @property
    def date_notes(self) -> list[str]:
        """One for each column of dates."""
        return [f"column {x!r} holds dates, taken as days since 1970-01-01" for x in self.dates]

    def select(self, keep: Array | slice) -> "Table":
        """The rows where `keep` is true, or in that slice."""
        columns = {name: column[keep] for name, column in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[keep])

    def numbers(self, name: str) -> Array:
        """A column that must not be text."""
        column = self[name]
        if is_text(column):
            row = int(np.argmax(column != ""))
            cell = f"line {self.lines[row]}, column {name!r}: {column[row][:80]!r}"
            raise ValueError(f"{cell} is not a number")
        return column


def is_text(column: Array) -> bool:
    return column.dtype == object


def missing(column: Array) -> Array:
    return column == "" if is_text(column) else np.isnan(column)


def fold(text: str) -> str:
    """The form in which names and labels are compared: without letter case or padding."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def tally(column: Array) -> dict[str, int]:
    """How often each text of a column occurs."""
    codes, texts = pd.factorize(column)
    return dict(zip(texts.tolist(), np.bincount(codes).tolist(), strict=True))


def levels(counts: Mapping[str, int]) -> list[str]:
    """The labels of a tally in alphabetical order, each in its commonest spelling."""
    spellings: dict[str, str] = {}
    for label, _ in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
        spellings.setdefault(fold(label), label)
    return [spellings[key] for key in sorted(spellings) if key]


def level_indices(column: Array, labels: Iterable[str]) -> Array:
    """The position of each cell among `labels`, or -1."""
    positions = {fold(label): index for index, label in enumerate(labels)}
    codes, texts = pd.factorize(column)
    return np.array([positions.get(fold(text), -1) for text in texts], dtype=int)[codes]


def find_name(name: str, names: Iterable[str]) -> str:
    """The one of `names` that is `name`, or else the only one that differs in letter case."""
    names = list(names)
    if name in names:
        return name
    matches = [other for other in names if fold(other) == fold(name)]
    if not matches:
        raise ValueError(f"there is no column {name!r}; the columns are {listing(names)}")
    if len(matches) > 1:
        raise ValueError(f"{name!r} could be any of {listing(matches)}; match the letter case")
    return matches[0]


def drop_remedy(name: str) -> str:
    return f"Leave the column out with --drop {name!r}"
