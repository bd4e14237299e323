"""The random terms of a formula: effects for each level of a factor, and penalised splines."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline

from adatap.formulas.columns import INTERCEPT, Columns
from adatap.formulas.functions import basis_size
from adatap.formulas.syntax import Group, Smooth, columns_of
from adatap.formulas.table import Levels, Table, suggestion, whole
from adatap.numerics.arrays import Array
from adatap.numerics.matrices.grouped import ABSENT, NEW, Effects
from adatap.numerics.text import listing

MOST_SLOPES = 12  # columns of one group. Correlated, they have 78 hyperparameters
_SPLINES = 20  # follow about five bends, and the penalty removes those that are not needed


class Part(NamedTuple):
    """Columns of a term with a covariance of their own; `shared` if that is a single deviation."""

    names: list[str]
    shared: bool = False


class Grouping:
    """All the terms `(... | g)` of one grouping factor.

    Attributes:
        name: of the factor.
        names: of its columns, which `parts` divides up.
        fitted: its effects at the fitted rows.
    """

    def __init__(self, groups: Sequence[Group], table: Table) -> None:
        self._factors = groups[0].factors
        self.name = ":".join(own.name for own in self._factors)
        self.keys = columns_of(self._factors)
        self.reads = columns_of(*(term for group in groups for term in group.terms))
        self._levels = [Levels(own.column(table)) for own in self._factors]
        self._pairs: list[Levels] = []  # of the factors so far with the next
        codes = self._levels[0].codes
        for levels in self._levels[1:]:
            self._pairs.append(Levels(codes * len(levels) + levels.codes))
            codes = self._pairs[-1].codes
        self._columns = [Columns(group.terms, table) for group in groups]
        self.names = [name for own in self._columns for name in own.names]
        self.parts = [
            Part(names)
            for group, own in zip(groups, self._columns, strict=True)
            for names in ([own.names] if group.correlated else [[name] for name in own.names])
        ]
        columns = np.hstack([own.fitted for own in self._columns])
        self.fitted = Effects(codes, int(codes.max()) + 1, columns)
        self._check()

    @cached_property
    def labels(self) -> pd.Index:
        """Of the levels. Those of g:h are joined by colons."""
        labels = [whole(own.labels) for own in self._levels]
        if len(labels) == 1:
            return labels[0]
        rows = np.unique(self.fitted.levels, return_index=True)[1]
        each = (x[own.codes[rows]].astype(str) for x, own in zip(labels, self._levels, strict=True))
        return pd.Index(map(":".join, zip(*each, strict=True)))

    def effects(self, table: Table, level: int | None) -> Effects:
        """At these rows: all at one `level`, or else each at its own, which is NEW if unseen."""
        if level == ABSENT:
            columns = np.zeros((len(table), len(self.names)))
        else:
            columns = np.hstack([own(table) for own in self._columns])
        codes = self._codes(table) if level is None else np.full(len(table), level)
        return Effects(codes, self.fitted.n_levels, columns)

    def _codes(self, table: Table) -> Array:
        pairs = zip(self._levels, self._factors, strict=True)
        codes, *others = (levels.find(own.column(table)) for levels, own in pairs)
        for own, levels, joint in zip(others, self._levels[1:], self._pairs, strict=True):
            codes = joint.find(np.where((codes < 0) | (own < 0), -1, codes * len(levels) + own))
        return np.where(codes < 0, NEW, codes)

    def _check(self) -> None:
        if self.fitted.n_levels == 1:
            raise ValueError(
                f"the group {self.name} has only one level, {listing(self.labels)}, so nothing "
                "shows how its levels vary: remove its term"
            )
        if repeated := [name for name in self.names if self.names.count(name) > 1]:
            raise ValueError(
                f"the group {self.name} has {repeated[0]} twice. For a slope with no "
                f"{INTERCEPT}, write (0 + x | {self.name})"
            )
        if len(self.names) > MOST_SLOPES:
            raise ValueError(
                f"the group {self.name} has {len(self.names)} columns, and the limit is "
                f"{MOST_SLOPES}. For a factor f with many levels, write (1 | {self.name}:f)"
            )
        if self.names != [INTERCEPT]:
            columns = self.fitted.columns / np.maximum(np.abs(self.fitted.columns).max(0), 1e-300)
            if np.linalg.matrix_rank(columns) < len(self.names):
                raise ValueError(
                    f"the columns of the group {self.name} are collinear, or 0 in every row: "
                    f"{listing(self.names)}. Remove one"
                )


class Spline:
    """`s(x)`: cubic B-splines on equal intervals, whose second differences are the effects.

    That is Eilers and Marx's P-spline (1996), as a mixed model. Beyond the fitted range it goes on
    straight. With `by`, it is multiplied by a number, or there is one for each level of a factor.
    """

    def __init__(self, smooth: Smooth, table: Table) -> None:
        self._x, given, self._by = smooth
        self.name = f"s({self._x.name}{f', by={self._by.name}' if self._by else ''})"
        self.reads = columns_of((self._x, self._by))
        count, x = basis_size(given(table), "k", 4) if given else _SPLINES, self._x.numbers(table)
        self.range = low, high = x.min(), x.max()
        if not np.any((low < x) & (x < high)):
            raise ValueError(f"{self.name} needs at least three distinct values of {self._x.name}")
        knots = np.arange(-3, count + 1) / (count - 3)
        self._curve = BSpline(knots, np.linalg.pinv(np.diff(np.eye(count), 2, axis=0)), 3)
        by = self._by and self._by.column(table)
        self._levels = Levels(by) if isinstance(by, pd.Categorical) else None
        self.labels = self._levels.labels if self._levels else None
        self.names = [f"z{k}" for k in range(1, count - 1)]
        self.parts = [Part(self.names, shared=True)]
        self.fitted = self.effects(table)
        # The second differences of one random curve grow as the intervals to the power 3/2.
        self.roughness = float(((_SPLINES - 3) / (count - 3)) ** 1.5)
        if self._by and not self._levels:
            self.roughness /= float(np.sqrt(np.mean(self._by.numbers(table) ** 2))) or 1.0

    def effects(self, table: Table) -> Effects:
        """At these rows."""
        low, high = self.range
        x = (self._x.numbers(table) - low) / (high - low)
        columns = self._curve(inside := np.clip(x, 0, 1))
        beyond = np.flatnonzero(x != inside)
        columns[beyond] += self._curve(inside[beyond], 1) * (x - inside)[beyond, None]
        if self._by and self._levels:
            codes = self._levels.require(self._by.column(table), self._by.name)
            return Effects(codes, len(self._levels), columns)
        if self._by:
            columns *= self._by.numbers(table)[:, None]
        return Effects(np.zeros(len(x), dtype=int), 1, columns)


def position_of(name: str, terms: Sequence[Grouping | Spline]) -> int:
    """Of the term with this name, which there must be."""
    if name not in (names := [term.name for term in terms]):
        raise ValueError(f"the model has no group {name!r}. {suggestion(name, names)}")
    return names.index(name)
