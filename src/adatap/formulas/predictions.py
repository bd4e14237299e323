"""Predictions at new rows: of the latent value, of the mean response and of a new observation."""

from dataclasses import replace

import numpy as np
import pandas as pd

from adatap.estimators.checks.ranges import check_inputs
from adatap.formulas import classes
from adatap.formulas.design import Design, Groups, Rows
from adatap.formulas.problem import Problem
from adatap.formulas.scenario import Scenario, check_tail, mean_response, warn
from adatap.formulas.syntax import columns_of
from adatap.formulas.table import Table
from adatap.learning.mixed.posterior import Estimates, HierarchyPosterior
from adatap.likelihoods import Gaussian, Likelihood
from adatap.likelihoods.latent import LatentLaw
from adatap.likelihoods.predictive import tail_probability
from adatap.numerics.arrays import Array
from adatap.numerics.text import listing

KINDS = ("mean", "observation", "link", "probabilities")
_PARTS = 200_000  # Gaussians at a time, one for each row and node; their quadrature takes 100 MB
# The trapezoid rule, which stays accurate where a wide Gaussian makes the link a near step.
_NODES = np.linspace(-6, 6, 61)[:, None]
_WEIGHTS = np.exp(-(_NODES[:, 0] ** 2) / 2) / np.exp(-(_NODES**2) / 2).sum()


def predict(
    problem: Problem,
    posterior: HierarchyPosterior,
    data: object,
    kind: str,
    groups: Groups,
    level: float,
) -> pd.DataFrame:
    """See `Regression.predict`."""
    tail_probability(level)
    if kind not in KINDS:
        raise ValueError(f"kind must be one of {listing(KINDS)}, but it is {kind!r}")
    design = problem.design
    scenario = Scenario.of(design, data, groups)
    rows, columns = scenario.rows(problem, check=groups is None), Estimates._fields
    for finding in check_inputs(_ranges(design, scenario.table), scenario.table.columns):
        warn(finding.message)
    sizes = _sizes(design, scenario) if kind == "observation" else None
    if problem.classes is not None:
        columns = classes.columns(problem.classes, kind)
    elif kind == "probabilities":
        values, columns = _classes(problem)
    parts, chunk = [], max(_PARTS // len(posterior.mixture.weights) // problem.contrasts.size, 1)
    for start in range(0, len(rows.offsets), chunk):
        own = slice(start, start + chunk)
        some = Rows(rows.matrix[own], rows.offsets[own])
        if problem.classes is not None:
            parts.append(classes.predicted(problem, posterior, some.matrix, kind, level))
        elif kind == "probabilities":
            parts.append(_probabilities(posterior.latent(*some), posterior.likelihood, values))
        elif kind == "observation":
            their_sizes = None if sizes is None else sizes[own]
            parts.append(_observation(problem, posterior, some, their_sizes, level))
        else:
            parts.append(_mean(posterior, some, level, kind == "link"))
    found, result = np.hstack(parts), np.full((len(scenario.frame), len(columns)), np.nan)
    if kind in ("mean", "observation"):  # a rare count's mean is rightly above an interval of 0
        check_tail(posterior.likelihood, rows, found[:2], found[3] + (kind == "observation"))
    result[scenario.complete] = found.T
    return pd.DataFrame(result, scenario.frame.index, columns)


def _ranges(design: Design, table: Table) -> dict[str, tuple[float, float]]:
    """Of the fitted values of the numeric columns that have a slope."""
    slopes = columns_of(*design.formula.fixed) + [x for term in design.terms for x in term.reads]
    pairs = ((name, design.table.columns[name], table.columns.get(name)) for name in slopes)
    return {
        name: (float(old.min()), float(old.max()))
        for name, old, new in pairs
        if isinstance(old, np.ndarray) and isinstance(new, np.ndarray)
    }


def _mean(posterior: HierarchyPosterior, rows: Rows, level: float, link: bool) -> Array:
    mean, std, lower, upper = posterior.combinations(rows.matrix, level)
    likelihood, ends = posterior.likelihood, np.array([lower, upper]) + rows.offsets
    if link or likelihood.target_link == "identity":
        return np.array([mean + rows.offsets, std, *ends])
    latent = posterior.latent(*rows)
    if likelihood.target_link == "log":
        once, twice = (
            latent.log_average(k * latent.means + k * k * latent.variances / 2) for k in (1, 2)
        )
        with np.errstate(over="ignore"):
            mean = np.exp(once)
            std = mean * np.sqrt(np.abs(np.expm1(twice - 2 * once)))
            return np.array([mean, std, *np.exp(ends)])
    values = latent.means + np.sqrt(latent.variances) * _NODES
    for parts, law in (laws := latent.by_likelihood(likelihood)):
        values[:, parts] = mean_response(law, values[:, parts])
    mean = latent.average(_WEIGHTS @ values)
    std = np.sqrt(latent.average(_WEIGHTS @ (values - mean[latent.rows]) ** 2))
    if len(laws) == 1:  # the mean response then grows with the latent value alone
        return np.array([mean, std, *mean_response(likelihood, ends)])
    return np.array([mean, std, *_ends_of_parts(latent, values, level)])


def _ends_of_parts(latent: LatentLaw, values: Array, level: float) -> Array:
    """The interval of a function that increases in each part, from its `values` at the nodes."""
    tail, ends = tail_probability(level), np.empty((2, latent.size))
    order = np.argsort(latent.rows, kind="stable")
    for row, parts in enumerate(np.split(order, np.cumsum(np.bincount(latent.rows))[:-1])):
        own, masses = values[:, parts].ravel(), np.outer(_WEIGHTS, latent.weights[parts]).ravel()
        ends[:, row] = np.quantile(own, [tail, 1 - tail], weights=masses, method="inverted_cdf")
    return ends


def _sizes(design: Design, scenario: Scenario) -> Array | None:
    """The trials or the standard error of each new row, where the left side has them."""
    form, needed = design.formula.left.form, design.formula.left.sizes
    if not needed:
        return None
    for name in (name for name in columns_of(needed) if name not in scenario.frame):
        what = "standard error" if form == "se" else "number of trials"
        raise ValueError(f"a new observation needs its {what}, but data has no column {name!r}")
    table = Table.of(scenario.frame, columns_of(needed)).take(scenario.complete)
    sizes = np.sum([own.numbers(table) for own in needed], axis=0)
    if len(bad := np.flatnonzero((sizes < 0) | ((sizes % 1 > 0) & (form != "se")))):
        raise ValueError(
            f"{form}() cannot have the size {sizes[bad[0]]:g}, as in {table.row(bad[0])}"
        )
    return sizes


def _observation(
    problem: Problem, posterior: HierarchyPosterior, rows: Rows, sizes: Array | None, level: float
) -> Array:
    latent, likelihood = posterior.latent(*rows), posterior.likelihood
    if likelihood.target_kind == "labels":
        chance, tail = _probabilities(latent, likelihood, np.ones(1))[0], tail_probability(level)
        return np.array([chance, np.sqrt(chance * (1 - chance)), chance > 1 - tail, chance > tail])
    if sizes is not None and problem.design.formula.left.form == "se":
        latent = replace(latent, variances=latent.variances + sizes[latent.rows] ** 2, laws=())
        likelihood, sizes = Gaussian(0), None
    elif not likelihood.same_at_every_site:
        raise ValueError(f"{likelihood!r} differs from row to row, so new rows have none")
    law = latent.predictive(likelihood, sizes)
    return np.array([law.mean(), law.std(), *law.interval(level)])


def _classes(problem: Problem) -> tuple[Array, pd.Index]:
    """The targets that a row can have, and their labels."""
    likelihood, labels = problem.response.likelihood, problem.response.labels
    binary = likelihood.target_kind == "labels"
    values = np.array([-1.0, 1.0]) if binary else likelihood.target_levels
    if values is None:
        raise ValueError("kind='probabilities' is for labels and ordered levels: use kind='mean'")
    return values, pd.Index(values) if labels is None else labels


def _probabilities(latent: LatentLaw, likelihood: Likelihood, values: Array) -> Array:
    chances = np.empty((len(values), len(latent.rows)))
    for parts, law in latent.by_likelihood(likelihood):
        found = law.response(values[:, None], latent.means[parts], latent.variances[parts])
        chances[:, parts] = np.exp(found.log_partition)
    return np.array([latent.average(own) for own in chances])
