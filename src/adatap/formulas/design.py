"""A formula applied to a table: the rows that can be fitted, and the matrices of any rows."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from adatap.estimators.columns import ColumnMoments
from adatap.formulas.columns import Columns
from adatap.formulas.groups import Grouping, Spline, position_of
from adatap.formulas.response import Outcome
from adatap.formulas.syntax import Group, columns_of, parse
from adatap.formulas.table import Table, as_frame
from adatap.numerics.arrays import Array, real_array
from adatap.numerics.matrices.grouped import ABSENT, NEW, Grouped
from adatap.numerics.text import listing

Groups = str | Mapping[str, str] | None
CHOICES = {"own": None, "new": NEW, "population": ABSENT}


class Rows(NamedTuple):
    """The matrix of some rows, and their offsets."""

    matrix: Grouped
    offsets: Array


class Design:
    """Everything that a formula and a table settle, before any prior or likelihood.

    Attributes:
        data: the columns that the formula and the weights name, with every row.
        kept: the positions there of the fitted rows, which `table` holds.
        terms: the grouping factors, and then the splines.
        notes: sentences on what was left out.
        missing: how many values each column lacks, of those that lack any.
    """

    def __init__(self, formula: str, data: object, weights: str | ArrayLike | None) -> None:
        frame = as_frame(data)
        named = [weights] if isinstance(weights, str) else []
        self.text, self.formula = formula, (parsed := parse(formula, list(frame), named))
        random = [term for group in parsed.groups for term in (*group.terms, group.factors)]
        self.inputs = columns_of(*parsed.fixed, *random, parsed.offsets)
        read = columns_of(parsed.left.arguments) + self.inputs + named
        table = Table.of(frame, dict.fromkeys(read))
        mentioned = {*parsed.mentioned, *named}
        self.data = frame[[name for name in frame if name in mentioned]].copy()
        self.notes: list[str] = []
        complete, every = self._complete(table), _weights(weights, table)
        self.n_dropped = int(np.sum(~complete))
        if len(bad := np.flatnonzero(complete & ~(np.isfinite(every) & (every >= 0)))):
            raise ValueError(
                f"weights must be finite and not negative, but {table.row(bad[0])} has "
                f"{every[bad[0]]:g}"
            )
        self.kept = np.flatnonzero(complete & (every > 0))
        if not len(self.kept):
            raise ValueError("every weight is 0")
        self.table, self.weights = table.take(self.kept), every[self.kept]
        self.table.require_ordinary_sizes()
        self.outcome = Outcome(parsed.left, self.table)
        self.fixed = Columns(parsed.fixed, self.table)
        by_factor: dict[frozenset[object], list[Group]] = {}
        for group in parsed.groups:
            by_factor.setdefault(frozenset(group.factors), []).append(group)
        self.groupings = [Grouping(groups, self.table) for groups in by_factor.values()]
        self.splines = [Spline(smooth, self.table) for smooth in parsed.smooths]
        self.terms: list[Grouping | Spline] = [*self.groupings, *self.splines]
        if not self.fixed.names and not self.terms:
            raise ValueError("the formula has no term with a coefficient")
        effects = [term.fitted for term in self.terms]
        self.fitted = Rows(Grouped(self.fixed.fitted, effects), self._offsets(self.table))

    @property
    def deviations(self) -> Array:
        """Of the coefficients' columns."""
        return ColumnMoments.of(self.fixed.fitted, self.weights).deviation

    def levels(self, groups: Groups) -> list[int | None]:
        """For each grouping factor, the one level that `groups` puts every row at, or None."""
        names = [term.name for term in self.groupings]
        chosen = groups if isinstance(groups, Mapping) else dict.fromkeys(names, groups or "own")
        for name in chosen:
            position_of(name, self.groupings)
        for choice in chosen.values():
            if not isinstance(choice, str) or choice not in CHOICES:
                raise ValueError(
                    f"groups must be one of {listing(CHOICES)}, or a dict of them by group, but "
                    f"it has {choice!r}"
                )
        return [CHOICES[chosen.get(name, "own")] for name in names]

    def needed(self, levels: list[int | None]) -> list[str]:
        """The columns that new rows need at these `levels`."""
        names = columns_of(*self.formula.fixed, self.formula.offsets)
        for term, level in zip(self.groupings, levels, strict=True):
            names += (term.keys if level is None else []) + (term.reads if level != ABSENT else [])
        return list(dict.fromkeys(names))

    def read(self, frame: pd.DataFrame, levels: list[int | None], apart: Collection[str]) -> Table:
        """The `needed` columns, but for those that are set `apart`."""
        for term, level in zip(self.groupings, levels, strict=True):
            for key in term.keys if level is None else ():
                if key not in frame and key not in apart:
                    raise ValueError(
                        f"data has no column {key!r}. To predict without knowing the group, give "
                        "groups='new' or groups='population'"
                    )
        return Table.of(frame, [name for name in self.needed(levels) if name not in apart])

    def rows(self, table: Table, levels: list[int | None]) -> Rows:
        """Of a table with no missing value."""
        effects = [t.effects(table, own) for t, own in zip(self.groupings, levels, strict=True)]
        effects += [spline.effects(table) for spline in self.splines]
        return Rows(Grouped(self.fixed(table), effects), self._offsets(table))

    def is_stepwise(self, column: str) -> bool:
        """Whether a column makes a factor, a group or a comparison, which have no slope."""
        keys = (key for term in self.groupings for key in term.keys)
        return column in self.fixed.stepwise or column in keys

    def _offsets(self, table: Table) -> Array:
        return sum((own.numbers(table) for own in self.formula.offsets), np.zeros(len(table)))

    def _complete(self, table: Table) -> Array:
        gaps, left = table.gaps(), self.formula.left
        if left.form == "interval":  # one empty end is open, and only two are a missing value
            ends = [table.lacks(end.columns) for end in left.arguments]
            bounds = set(columns_of(left.arguments)) - set(self.inputs)
            gaps = {name: gap for name, gap in gaps.items() if name not in bounds}
            gaps |= {left.name: both} if (both := ends[0] & ends[1]).any() else {}
            if count := np.sum(ends[0] != ends[1]):
                self.notes.append(
                    f"An empty end of {left.name} is taken as open, in {count:,} row(s)."
                )
        self.missing = {name: int(gap.sum()) for name, gap in gaps.items()}
        complete = complete_rows(gaps, len(table))
        if gaps:
            self.notes.append(
                f"Dropped {np.sum(~complete):,} of {len(table):,} rows for missing values: "
                f"{missing_values(gaps)}."
            )
        return complete


def complete_rows(gaps: Mapping[str, Array], size: int) -> Array:
    """Which rows are in none of the gaps. Some must be."""
    complete = ~np.any([np.zeros(size, dtype=bool), *gaps.values()], axis=0)
    if not complete.any():
        raise ValueError(f"every row has a missing value: {missing_values(gaps)}")
    return complete


def missing_values(gaps: Mapping[str, Array]) -> str:
    """How many each column has, the worst first."""
    counts = sorted(((-gap.sum(), name) for name, gap in gaps.items()))
    return ", ".join(f"{-count:,} in {name!r}" for count, name in counts[:8])


def _weights(given: str | ArrayLike | None, table: Table) -> Array:
    if given is None:
        return np.ones(len(table))
    values = table.columns[given] if isinstance(given, str) else given
    if isinstance(values, pd.Categorical):
        raise ValueError(f"the weights {given!r} must be numbers, but they are text or a factor")
    if (weights := real_array(values, "weights")).shape != (len(table),):
        raise ValueError(
            f"weights must be a column's name, or a number for each of the {len(table):,} rows, "
            f"but its shape is {weights.shape}"
        )
    if isinstance(given, pd.Series) and not given.index.equals(table.index):
        raise ValueError("weights has another index than data: align them, or give an array")
    return weights
