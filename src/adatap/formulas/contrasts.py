"""Contrasts and marginal effects, as the settings of columns that they compare."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from adatap.formulas.averages import Comparison, Options, Setting, compare
from adatap.formulas.design import Design
from adatap.formulas.problem import Problem
from adatap.formulas.scenario import Scenario
from adatap.formulas.table import Levels, as_frame, suggestion
from adatap.learning.mixed.posterior import HierarchyPosterior
from adatap.numerics.errors import restated

MOST_LEVELS = 30  # of a column that is compared in pairs, which are then 435
_JUMP = 1e-3  # of a term's range: a smooth one changes by a hundredth of that over the step
_STEP = 1e-5  # of a column's deviation: a central difference then errs by about its square


def contrast(
    problem: Problem,
    posterior: HierarchyPosterior,
    first: str | Setting,
    second: Setting | None,
    options: Options,
) -> pd.DataFrame:
    """See `Regression.contrast`."""
    design = problem.design
    if isinstance(first, str) and second is None:
        comparison = _between_levels(design, first, every_pair=True)
    elif isinstance(first, Mapping) and isinstance(second, Mapping) and (first or second):
        for name in (*first, *second):
            _require_input(design, name)
        words = (
            ", ".join(f"{k}={x}" for k, x in own.items()) or "as observed"
            for own in (first, second)
        )
        comparison = Comparison([first, second], {" vs ".join(words): (0, 1)})
    else:
        raise ValueError("contrast takes a column's name, or two dicts such as {'x': 1}, {'x': 0}")
    first, second = comparison.settings[:2]
    apart = [name for name in first if name in second]
    scenario = _scenario(design, options, [*first, *second], apart)
    return compare(problem, posterior, scenario, comparison, options)


def marginal_effect(
    problem: Problem, posterior: HierarchyPosterior, column: str, options: Options
) -> pd.DataFrame:
    """See `Regression.marginal_effect`."""
    design = problem.design
    _require_input(design, column)
    fitted = design.table.columns[column]
    stepwise = isinstance(fitted, pd.Categorical) or design.is_stepwise(column)
    if stepwise or np.isin(fitted, (0, 1)).all():
        scenario = _scenario(design, options, [column], [column])
        comparison = _between_levels(design, column, every_pair=False)
    else:
        if options.kind == "ratio":
            raise ValueError(f"a slope has no ratio: use contrast() with two values of {column}")
        scenario = _scenario(design, options, [column], [])
        values = np.asarray(scenario.table.columns.get(column, 0.0), dtype=float)
        step = np.full(len(scenario.table), _STEP * (fitted.std() or 1.0))
        if fitted.min() > 0:  # a logarithm or a root bends on the scale of the value itself
            step = np.where(values > 0, np.minimum(step, _STEP * values), step)
        moved: list[Setting] = [{column: values + step}, {column: values - step}]
        comparison = Comparison(moved, {column: (0, 1)}, 2 * step)
        _require_smooth(problem, scenario, column, moved)
    return compare(problem, posterior, scenario, comparison, options)


def _scenario(design: Design, options: Options, changed: list[str], apart: list[str]) -> Scenario:
    """Where groups have their own slopes, the default is the average of all, not of those seen."""
    by, data = options.by or [], design.data if options.data is None else as_frame(options.data)
    named, default = {*changed, *([by] if isinstance(by, str) else by)}, {}
    for term in design.groupings:
        general = set(term.reads) & set(changed) or not set(term.keys) <= {*data, *changed}
        default[term.name] = "new" if general and not named >= set(term.keys) else "own"
    groups = options.groups or {}
    groups = default | dict(groups) if isinstance(groups, Mapping) else groups
    return Scenario.of(design, options.data, groups, apart)


def _require_smooth(problem: Problem, scenario: Scenario, name: str, moved: list[Setting]) -> None:
    scenario.rows(problem)  # whose faults are not the slope's
    with restated(f"{name} has no slope at some rows, so use contrast() with two values: "):
        above, below = (problem.design.fixed(scenario.table.setting(own)) for own in moved)
        jumps = np.abs(above - below).max(axis=0) > _JUMP * np.ptp(problem.design.fixed.fitted, 0)
        for k in np.flatnonzero(jumps):
            raise ValueError(f"{problem.design.fixed.names[k]} jumps")


def _require_input(design: Design, name: str) -> None:
    if name not in design.inputs:
        raise ValueError(
            f"the formula's right side has no column {name!r}. {suggestion(name, design.inputs)}"
        )


def _between_levels(design: Design, name: str, *, every_pair: bool) -> Comparison:
    _require_input(design, name)
    labels = Levels(design.table.columns[name]).labels
    if not 2 <= len(labels) <= MOST_LEVELS:
        raise ValueError(
            f"{name} has {len(labels):,} distinct value(s), and 2 to {MOST_LEVELS} can be "
            f"compared. Name two, as in contrast({{{name!r}: a}}, {{{name!r}: b}})"
        )
    pairs = [(b, a) for a, b in combinations(range(len(labels)), 2) if every_pair or a == 0]
    named = {f"{name}={labels[b]} vs {name}={labels[a]}": (b, a) for b, a in pairs}
    return Comparison([{name: label} for label in labels], named)
