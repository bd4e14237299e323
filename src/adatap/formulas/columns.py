"""The matrix of a list of terms. Formulaic codes the factors and forms their products."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from formulaic import SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.materializers import PandasMaterializer
from formulaic.parser import types
from formulaic.transforms import C

from adatap.formulas.expressions import Expression
from adatap.formulas.functions import Coded
from adatap.formulas.syntax import Term, columns_of
from adatap.formulas.table import Levels, Table
from adatap.numerics.arrays import Array
from adatap.numerics.text import listing

INTERCEPT = "Intercept"
MOST_COLUMNS, MOST_CELLS = 5000, 250_000_000  # of a dense design: 2 GB, which is copied twice


class Run(NamedTuple):
    """The `places` of one term's columns, and the table's columns that it `reads`."""

    places: list[int]
    reads: frozenset[str]
    has_factor: bool


class Columns:
    """Terms with the levels and the state that the fitted rows give them.

    Attributes:
        fitted: the matrix of those rows.
        names: of its columns.
        runs: the columns of each term.
        stepwise: the table's columns that make a factor or a comparison.
    """

    def __init__(self, terms: list[Term], table: Table) -> None:
        self._terms = terms = sorted(terms, key=len)
        self._levels: dict[Expression, Levels | None] = {}
        self.stepwise: set[str] = set()
        self._spec = SimpleFormula([_formulaic_term(term) for term in terms])
        self.names, self._places = [INTERCEPT], [[0]]
        self.fitted = self(table)
        self.runs = [
            Run(places, frozenset(columns_of(term)), any(self._levels[x] for x in term))
            for term, places in zip(terms, self._places, strict=True)
        ]

    def __call__(self, table: Table) -> Array:
        """The matrix of these rows."""
        if self._terms == [()]:  # as in (1 | g), where formulaic would take much of a small fit
            return np.ones((len(table), 1))
        first = isinstance(self._spec, SimpleFormula)
        distinct = dict.fromkeys(own for term in self._terms for own in term)
        values = {own.name: self._evaluated(own, table) for own in distinct}
        if first:
            self._check_size(values, len(table))
        # Formulaic is given values to look up, and so evaluates nothing.
        builder = PandasMaterializer(pd.DataFrame(index=pd.RangeIndex(len(table))), values)
        try:
            matrix = builder.get_model_matrix(self._spec, output="numpy", na_action="ignore")
        except FormulaicError as error:
            raise ValueError(f"cannot build the design: {error}") from None
        if first:
            self._spec = spec = matrix.model_spec
            self.names, self._places = list(spec.column_names), list(spec.term_indices.values())
        return np.asarray(matrix, dtype=np.float64)

    def _evaluated(self, expression: Expression, table: Table) -> object:
        values, name = expression(table), expression.name
        values, contrasts = values if isinstance(values, Coded) else (values, None)
        if expression not in self._levels:
            is_factor = isinstance(values, pd.Categorical)
            self._levels[expression] = _factor_levels(expression, values) if is_factor else None
            if is_factor or getattr(values, "dtype", None) == np.dtype(bool):
                self.stepwise.update(expression.columns)
        if levels := self._levels[expression]:
            coded = pd.Categorical.from_codes(levels.require(values, name), levels.labels)
            return C(pd.Series(coded), contrasts)
        if isinstance(values, pd.Categorical):
            raise ValueError(f"{name} held numbers in the fit, but now holds text or is a factor")
        entries = np.transpose(list(values.values())) if isinstance(values, dict) else values
        if not isinstance(entries, np.ndarray) or entries.shape[:1] != (len(table),):
            raise ValueError(f"{name} must have a value for each row")
        expression.require_finite(np.asarray(entries), table)
        return values.astype(np.float64) if entries.ndim == 1 else values

    def _check_size(self, values: dict[str, object], n_rows: int) -> None:
        def width(expression: Expression) -> int:
            if levels := self._levels[expression]:
                return len(levels)
            own = values[expression.name]
            return len(own) if isinstance(own, dict) else np.asarray(own)[0].size

        widths = {":".join(x.name for x in t): math.prod(map(width, t)) for t in self._terms}
        if (total := sum(widths.values())) > MOST_COLUMNS or total * n_rows > MOST_CELLS:
            widest = max(widths, key=widths.__getitem__)
            raise ValueError(
                f"the design has {n_rows:,} rows and up to {total:,} columns, {widths[widest]:,} "
                f"of them for {widest}. The limits are {MOST_COLUMNS:,} columns and "
                f"{MOST_CELLS:,} cells. A factor with many levels belongs in a group: (1 | g)"
            )


def _formulaic_term(term: Term) -> types.Term:
    factors = [types.Factor(own.name, eval_method="lookup") for own in term]
    return types.Term(factors or [types.Factor("1", eval_method="literal")])


def _factor_levels(expression: Expression, values: pd.Categorical) -> Levels:
    levels, name = Levels(values), expression.name
    if len(levels) == 1:
        raise ValueError(f"{name} has only the level {listing(levels.labels)}: remove it")
    for label in levels.labels[levels.labels.astype(str).str.startswith("__")]:
        raise ValueError(f"{name} has the level {label!r}, which formulaic would skip: rename it")
    if expression.columns == [name]:
        levels.refuse_stray_words(name)
    return levels
