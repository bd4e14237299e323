"""Figures with a row for each feature."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from adatap.formulas.columns import INTERCEPT
from adatap.formulas.result import Regression
from adatap.inference.blocks import as_shown
from adatap.inference.layers.solver import LayeredPosterior
from adatap.inference.posterior import Posterior
from adatap.likelihoods.predictive import tail_probability
from adatap.model import KernelModel
from adatap.numerics.arrays import Array
from adatap.numerics.counts import check_count
from adatap.numerics.matrices import as_matrix
from adatap.numerics.matrices.sparse import Sparse
from adatap.plots.shared import GUIDE, dodged, groups_of, named_rows, posteriors_of, with_legend


def coefficients(
    fit: Any,
    ax: Axes | None = None,
    *,
    level: float = 0.95,
    max_features: int = 25,
    standardize: bool = False,
) -> Axes:
    """Posterior means with their intervals, without the intercept of an estimator or a formula.

    Past `max_features`, it keeps those that lie the most standard deviations from zero. With
    `standardize` the values are per standard deviation of the column, not per unit.
    """
    tail_probability(level)
    tables, posterior = _tables(fit, level), next(iter(posteriors_of(fit).values()))
    strength = np.max([(t["mean"].abs() / t["std"]).fillna(0) for t in tables], axis=0)
    shown = _strongest(strength, max_features)
    ax = named_rows(ax, tables[0].index[shown], len(tables))
    handles = []
    scale = _column_scale(fit, posterior)[shown] if standardize else 1
    for k, table in enumerate(tables):
        if isinstance(fit, Posterior | LayeredPosterior):
            ends = np.transpose([fit.marginal(i).interval(level) for i in shown])
        else:
            ends = table[["lower", "upper"]].to_numpy()[shown].T
        rows, mean = dodged(len(shown), k, len(tables)), table["mean"].to_numpy()[shown]
        # Not errorbar: under a sparse prior the mean can lie outside the central interval.
        ax.hlines(rows, ends[0] * scale, ends[1] * scale, color=f"C{k}", linewidth=1.6)
        handles += ax.plot(mean * scale, rows, "o", color=f"C{k}", markersize=4.5)
    ax.axvline(0, **GUIDE)
    per = " per s.d. of the column" if standardize else ""
    ax.set_xlabel(f"Mean and {100 * level:g}% interval{per}")
    cut = f": the {len(shown)} clearest of {len(strength):,}" if len(shown) < len(strength) else ""
    ax.set_title(f"Coefficients{cut}")
    return with_legend(ax, handles, groups_of(fit))


def inclusion(fit: Any, ax: Axes | None = None, *, max_features: int = 25) -> Axes:
    """The probability that each coefficient is not zero, for the likeliest `max_features`."""
    tables = _tables(fit, 0.95)
    if "inclusion_probability" not in tables[0]:
        raise ValueError("fit has no inclusion probabilities: use a spike-and-slab prior")
    values = np.array([table["inclusion_probability"] for table in tables])
    largest = values.max(axis=0)
    shown = _strongest(largest, max_features)
    shown = shown[np.argsort(-largest[shown], kind="stable")]
    ax = named_rows(ax, tables[0].index[shown], len(tables))
    handles = [
        ax.barh(dodged(len(shown), k, len(values)), row[shown], 0.7 / len(values), color=f"C{k}")
        for k, row in enumerate(values)
    ]
    ax.axvline(0.5, **GUIDE)
    cut = f": the top {len(shown)} of {len(largest):,}" if len(shown) < len(largest) else ""
    ax.set(xlim=(0, 1), xlabel="Probability of not being zero", title=f"Inclusion{cut}")
    return with_legend(ax, handles, groups_of(fit))


def _tables(fit: Any, level: float) -> list[pd.DataFrame]:
    """For each set of coefficients, a table with a row for each feature."""
    count, parts = len(groups_of(fit)), posteriors_of(fit)
    if any(isinstance(posterior.model, KernelModel) for posterior in parts.values()):
        raise ValueError("fit is a Gaussian process, which has no coefficients")
    if isinstance(fit, Posterior | LayeredPosterior):
        table = pd.DataFrame({"mean": fit.mean, "std": np.sqrt(fit.variance)})
        return [table.assign(inclusion_probability=fit.inclusion_probability)]
    table = fit.summary(level=level)
    if isinstance(fit, Regression):
        table = table.iloc[_slopes(fit)]
        sparse = fit._problem.prior.has_exact_zeros
        return [table.assign(inclusion_probability=fit.inclusion_probability) if sparse else table]
    if count > 1:
        table = table.droplevel(0)
    starts = range(0, len(table), len(table) // count)
    return [table.iloc[start : start + fit.n_features_in_] for start in starts]


def _slopes(fit: Regression) -> Array:
    """The positions of the coefficients other than the intercept."""
    slopes = [name != INTERCEPT for name in fit._problem.design.fixed.names]
    if not len(found := np.flatnonzero(np.repeat(slopes, len(fit._problem.contrasts)))):
        raise ValueError("fit has no coefficient beside an intercept")
    return found


def _column_scale(fit: Any, posterior: Any) -> Array:
    """The standard deviation of each column, in the user's units."""
    if isinstance(fit, Regression):
        return fit._problem.design.deviations.repeat(len(fit._problem.contrasts))[_slopes(fit)]
    if posterior.model.design is None or isinstance(fit, LayeredPosterior):
        raise ValueError("standardize needs columns, and this model has no design of its variables")
    units = getattr(fit, "_scales", np.ones(len(posterior.mean)))  # an estimator divides by these
    design, weights = as_shown(posterior).model.design[:, : len(units)], posterior.loo.weights
    shares = weights / weights.sum()
    if isinstance(matrix := as_matrix(design), Sparse):
        return units * matrix.column_moments(shares)[1]
    # By operators alone, as the rows may be on a cluster.
    return units * np.sqrt(shares @ (design - shares @ design) ** 2)


def _strongest(strength: Array, max_features: int) -> Array:
    """The positions of the largest values, in their original order."""
    check_count(max_features, "max_features")
    return np.sort(np.argsort(-strength, kind="stable")[:max_features])
