"""The columns of a user's table as numbers or categories, and the levels of a factor."""

import difflib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api import types

from adatap.numerics.arrays import Array
from adatap.numerics.text import listing

Values: TypeAlias = Array | pd.Categorical  # numbers or booleans, or else categories
LINE = "line"
_FEW_CODES = 20  # distinct numbers in a text column that may well be the names of levels
_NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")


def as_frame(data: object) -> pd.DataFrame:
    """A DataFrame whose columns are named by text."""
    if hasattr(data, "to_pandas"):  # Polars and Arrow
        data = data.to_pandas()
    if isinstance(data, Mapping):
        one_row = all(np.ndim(value) == 0 for value in data.values())
        data = pd.DataFrame(dict(data), index=[0] if one_row else None)
    if not isinstance(data, pd.DataFrame):
        raise ValueError(
            f"data must be a DataFrame or a dict of columns, but it is a {type(data).__name__}"
        )
    if not len(data):
        raise ValueError("data has no rows")
    return data if all(isinstance(name, str) for name in data) else data.rename(columns=str)


def spelled(label: object) -> str:
    """A level as text: 7 for 7.0."""
    return str(label).removesuffix(".0") if isinstance(label, float) else str(label)


def suggestion(name: object, known: Collection[str]) -> str:
    """The nearest of the known names, or a list of them."""
    folded = {own.casefold(): own for own in known}
    if near := difflib.get_close_matches(str(name).casefold(), folded, 1):
        return f"Did you mean {folded[near[0]]!r}?"
    return f"The choices are {listing(known, 20)}" if known else "There are none"


@dataclass(frozen=True)
class Table:
    """Columns by name, and the label of each row."""

    columns: dict[str, Values]
    index: pd.Index

    @classmethod
    def of(cls, frame: pd.DataFrame, names: Iterable[str]) -> "Table":
        """Some columns of a frame."""
        columns = {}
        for name in names:
            if name not in frame:
                raise ValueError(f"data has no column {name!r}. {suggestion(name, list(frame))}")
            if (column := frame[name]).ndim > 1:
                raise ValueError(f"data has several columns named {name!r}")
            columns[name] = column_values(column)
        return cls(columns, frame.index)

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: Array | slice) -> "Table":
        """Some rows."""
        return Table({name: own[rows] for name, own in self.columns.items()}, self.index[rows])

    def setting(self, changes: Mapping[str, object]) -> "Table":
        """With some columns set to one value, or to one for each row."""
        changed = {
            name: column_values(pd.Series(np.broadcast_to(np.asarray(value), len(self)), name=name))
            for name, value in changes.items()
        }
        return Table(self.columns | changed, self.index)

    def gaps(self) -> dict[str, Array]:
        """For each column that misses a value, where it does."""
        return {name: gap for name, own in self.columns.items() if (gap := pd.isna(own)).any()}

    def lacks(self, names: Iterable[str]) -> Array:
        """For each row, whether it misses a value in any of these columns."""
        gaps = (pd.isna(self.columns[name]) for name in names)
        return np.any([np.zeros(len(self), dtype=bool), *gaps], axis=0)

    def require_ordinary_sizes(self) -> None:
        """Refuse a column whose products and squares would leave floating point."""
        for name, own in self.columns.items():
            if isinstance(own, np.ndarray) and own.dtype.kind == "f":
                size = float(np.max(np.abs(own), initial=0, where=np.isfinite(own)))
                if size and not 1e-70 < size < 1e70:
                    raise ValueError(f"column {name!r} has values of size {size:.0e}: rescale it")

    def row(self, position: int | np.integer) -> str:
        """A row, as a message names it. The command labels the rows by their lines."""
        return f"{LINE if self.index.name == LINE else 'row'} {listing([self.index[position]])}"


def holds_dates(column: pd.Series) -> bool:
    """Whether a formula takes it as days since 1970."""
    return types.infer_dtype(column, skipna=True) in ("datetime64", "datetime", "date")


def column_values(column: pd.Series) -> Values:
    """Dates become days since 1970, durations days, and text categories in sorted order."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array.copy()
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return column.to_numpy(copy=True)
    kind = types.infer_dtype(column, skipna=True)
    if holds_dates(column):
        column, kind = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC"), "timedelta"
    if kind.startswith("timedelta"):
        return np.asarray(pd.to_timedelta(column) / pd.Timedelta(days=1), dtype=float)
    if kind == "complex":
        raise ValueError(f"column {column.name!r} holds complex numbers")
    if kind in _NUMERIC:
        if kind in ("integer", "boolean") and not column.hasnans:
            return column.to_numpy(dtype=bool if kind == "boolean" else np.int64)
        return column.to_numpy(dtype=float, na_value=np.nan, copy=True)
    return pd.Categorical(column if kind == "string" else column.map(str, na_action="ignore"))


class Levels:
    """The distinct `labels` of some values, sorted or in their categories' order."""

    def __init__(self, values: Values) -> None:
        self.codes, labels = pd.factorize(values, sort=True)
        self.labels = pd.Index(np.asarray(labels))

    def __len__(self) -> int:
        return len(self.labels)

    def find(self, values: Values) -> Array:
        """The position of each value, or -1. The text "3" and the number 3 are one level."""
        codes, distinct = pd.factorize(values)
        others = pd.Index(np.asarray(distinct))
        if others.dtype == self.labels.dtype:
            return self.labels.get_indexer(others)[codes]
        known = {_spelling(label): k for k, label in enumerate(self.labels)}
        return np.array([known.get(_spelling(label), -1) for label in others])[codes]

    def require(self, values: Values, name: str) -> Array:
        """As `find`, where every value must be a level."""
        if (codes := self.find(values)).min() < 0:
            unseen = pd.unique(np.asarray(values)[codes < 0])
            raise ValueError(
                f"{name} has the level {listing(unseen)}, which the fit has not seen. Its levels "
                f"are {listing(self.labels)}"
            )
        return codes

    def refuse_stray_words(self, name: str) -> None:
        """Where a column is text only because of a few cells."""
        if len(self) > _FEW_CODES and types.is_string_dtype(self.labels):
            words = self.labels[np.isnan(pd.to_numeric(self.labels, errors="coerce"))]
            if 0 < len(words) < len(self) / 10:
                raise ValueError(
                    f"column {name!r} holds numbers, but also {listing(words)}, which makes it "
                    f"text. Correct those cells, or write factor({name}) if each value is a level"
                )


def _spelling(label: Any) -> str:
    whole = isinstance(label, bool) or (isinstance(label, float) and label.is_integer())
    return str(int(label) if whole else label)


def whole(labels: pd.Index) -> pd.Index:
    """As integers if they can be. One missing value makes floats of a column of codes."""
    exact = labels.dtype.kind == "f" and np.all((labels % 1 == 0) & (abs(labels) < 2**53))
    return labels.astype(int) if exact else labels
