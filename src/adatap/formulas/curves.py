"""A fit as a function of one column, with the others at typical values."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from adatap.formulas.design import Design, Groups
from adatap.formulas.groups import Spline
from adatap.formulas.predictions import predict
from adatap.formulas.problem import Problem
from adatap.formulas.scenario import Scenario
from adatap.formulas.syntax import Smooth, columns_of
from adatap.formulas.table import Levels, suggestion
from adatap.learning.mixed.posterior import Estimates, HierarchyPosterior
from adatap.numerics.arrays import Array
from adatap.numerics.matrices.grouped import Grouped
from adatap.numerics.text import listing

_POINTS = 200  # of a curve: two to each interval of the finest spline
_MOST_LEVELS, _MOST_CURVES = 25, 6  # that one figure can show
_QUANTILES = (0.1, 0.5, 0.9)  # at which a number with more values than curves is shown


class Axis(NamedTuple):
    """The `values` shown of a column. `n_levels` counts those it has, or is 0 for a number."""

    name: str
    values: Array
    n_levels: int


class Curves(NamedTuple):
    """`estimates` have a row for each value of `by`, and a column for each of `x`.

    With `classes`, each of those rows is one for each class in turn.
    """

    x: Axis
    by: Axis | None
    estimates: Estimates
    classes: pd.Index | None

    @classmethod
    def of(cls, problem: Problem, x: Axis, by: Axis | None, found: Array) -> "Curves":
        """From the four estimates, each by the values of `by`, then of `x`, then by class."""
        found = found.reshape(len(found), -1, len(x.values), len(problem.contrasts)).mT
        return cls(x, by, Estimates(*found.reshape(len(found), -1, len(x.values))), problem.classes)


def shared_inputs(design: Design) -> list[str]:
    """The columns of the terms that all groups share, but for the offsets."""
    return columns_of(*design.formula.fixed)


def axes(design: Design, column: str, by: str | None) -> tuple[Axis, Axis | None]:
    """Those of an `effect`."""
    return _axis(design, column), None if by is None else _by(design, by)


def effect(
    problem: Problem,
    posterior: HierarchyPosterior,
    column: str,
    by: str | None,
    groups: Groups,
    level: float,
) -> Curves:
    """Of the mean response."""
    design = problem.design
    known = shared_inputs(design)
    for name in (name for name in (column, by) if name is not None and name not in known):
        raise ValueError(f"no coefficient belongs to a column {name!r}. {suggestion(name, known)}")
    if by == column:
        raise ValueError(f"by must be another column than {column!r}")
    if groups not in ("population", "new"):
        raise ValueError(f"groups must be 'population' or 'new', but it is {groups!r}")
    x, second = axes(design, column, by)
    each = [{}] if second is None else [{second.name: value} for value in second.values]
    frame = pd.concat([_frame(design, {column: x.values} | own) for own in each])
    found = predict(problem, posterior, frame, "mean", groups, level).to_numpy()
    found = found.reshape(len(found), len(Estimates._fields), -1)
    return Curves.of(problem, x, second, found.swapaxes(0, 1))


def smooth(problem: Problem, posterior: HierarchyPosterior, index: int, level: float) -> Curves:
    """Of the latent value, through every term in the column of one spline.

    A curve is measured from its own mean over the fitted rows, so that the intercept's uncertainty
    does not widen its band. With a number as `by`, the curve is that number's coefficient.
    """
    design = problem.design
    spline, term = design.splines[index], design.formula.smooths[index]
    reads = [list(dict.fromkeys(own.columns)) for own in (term.x, term.by) if own]
    if any(len(own) != 1 for own in reads) or len(spline.reads) < len(reads):
        raise ValueError(f"{spline.name} mixes the columns {listing(spline.reads)}: plot each")
    name, *rest = spline.reads
    x, second = _axis(design, name, smooth=True), None
    if rest and spline.labels is None:
        rows = [_slopes(problem, term, x, rest[0])]
    elif rest:
        second = _by(design, rest[0], spline)
        fitted = design.table.columns[second.name]
        rows = [_centred(problem, x, {second.name: v}, fitted == v) for v in second.values]
    else:
        rows = [_centred(problem, x, {}, slice(None))]
    found = np.array([posterior.combinations(problem.contrasted(own), level) for own in rows])
    return Curves.of(problem, x, second, found.swapaxes(0, 1))


def _centred(problem: Problem, x: Axis, setting: dict[str, object], rows: Array | slice) -> Grouped:
    design = problem.design
    values, codes = np.unique(design.table.columns[x.name][rows], return_inverse=True)
    shares = np.bincount(codes, design.weights[rows]) / design.weights[rows].sum()
    grid, seen = (_matrix(problem, setting | {x.name: own}) for own in (x.values, values))
    pairs = zip(grid.terms, seen.terms, strict=True)
    terms = [a._replace(columns=a.columns - shares @ b.columns) for a, b in pairs]
    return Grouped(grid.fixed - shares @ seen.fixed, terms)


def _slopes(problem: Problem, term: Smooth, x: Axis, by: str) -> Grouped:
    assert term.by is not None
    table = problem.design.table
    values = term.by.numbers(table)
    ends, span = np.asarray(table.columns[by])[[values.argmax(), values.argmin()]], np.ptp(values)
    high, low = (_matrix(problem, {x.name: x.values, by: end}) for end in ends)
    pairs = zip(high.terms, low.terms, strict=True)
    terms = [a._replace(columns=(a.columns - b.columns) / span) for a, b in pairs]
    return Grouped((high.fixed - low.fixed) / span, terms)


def _matrix(problem: Problem, setting: dict[str, object]) -> Grouped:
    frame = _frame(problem.design, setting)
    return Scenario.of(problem.design, frame, "population").rows(problem).matrix


def _frame(design: Design, setting: dict[str, object]) -> pd.DataFrame:
    """A column that is not set is at its commonest level, or its median, which is a seen value."""
    typical = {
        name: _levels(design, name, 1).values[0]
        if _has_levels(design, name)
        else _quantiles(design, name, [0.5])[0]
        for name in design.inputs
        if name not in setting
    }
    return pd.DataFrame(typical | setting)


def _has_levels(design: Design, name: str) -> bool:
    """A number that is cut or compared has too many values for each to be a level."""
    if isinstance(values := design.table.columns[name], pd.Categorical):
        return True
    stepwise = name in design.fixed.stepwise
    count = len(np.unique(values))
    return count <= 2 or (stepwise and (count <= _MOST_LEVELS or not np.any(values % 1)))


def _axis(design: Design, name: str, *, smooth: bool = False) -> Axis:
    values = design.table.columns[name]
    if isinstance(values, pd.Categorical) and smooth:
        raise ValueError(f"{name} is a factor, which has no curve")
    if _has_levels(design, name) and not smooth:
        return _levels(design, name, _MOST_LEVELS)
    if name in design.fixed.stepwise:  # it may have no meaning between the values seen
        return Axis(name, _quantiles(design, name, np.linspace(0, 1, _POINTS)), 0)
    return Axis(name, np.linspace(values.min(), values.max(), _POINTS), 0)


def _by(design: Design, name: str, spline: Spline | None = None) -> Axis:
    levels = _levels(design, name, _MOST_CURVES)
    if spline or levels.n_levels <= _MOST_CURVES or _has_levels(design, name):
        return levels
    return Axis(name, _quantiles(design, name, _QUANTILES), 0)


def _levels(design: Design, name: str, most: int) -> Axis:
    """The commonest, in their own order."""
    levels = Levels(design.table.columns[name])
    order = np.argsort(-np.bincount(levels.codes, design.weights), kind="stable")
    return Axis(name, np.asarray(levels.labels)[np.sort(order[:most])], len(levels))


def _quantiles(design: Design, name: str, shares: Array | list[float] | tuple[float, ...]) -> Array:
    values = np.asarray(design.table.columns[name])
    return np.unique(np.quantile(values, shares, weights=design.weights, method="inverted_cdf"))
