"""Means, deviations and central intervals of mixtures and of weighted points."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from adatap.likelihoods.predictive import tail_probability
from adatap.marginal import mixed_moments
from adatap.numerics.arrays import Array
from adatap.numerics.products import row_blocks
from adatap.numerics.quantiles import quantiles_between
from adatap.numerics.tails import quiet

_MOST_SKEW = 1.5  # that of an exponential law is 2. Beyond this the first-order shift overshoots


class Estimates(NamedTuple):
    """The posterior mean and deviation, and the ends of a central interval."""

    mean: Array
    std: Array
    lower: Array
    upper: Array


def of_points(values: Array, weights: Array, level: float) -> Estimates:
    """Of each column of `values`, whose rows have these probabilities."""
    tail = tail_probability(level)
    mean, variance = mixed_moments(weights[:, None], values, 0 * values)
    ends = np.empty((2, values.shape[1]))
    for k, column in enumerate(values.T):
        order = np.argsort(column)
        levels = np.cumsum(weights[order]) - weights[order] / 2
        ends[:, k] = np.interp([tail, 1 - tail], levels, column[order])
    return Estimates(mean, np.sqrt(variance), *ends)


@quiet
def of_mixture(
    weights: Array, means: Array, variances: Array, skewness: Array, level: float
) -> Estimates:
    """Of mixtures whose parts lie along the first axis, and are Gaussian but for `skewness`.

    That moves each part's ends by Cornish and Fisher's first term.
    """
    shape, tail = means.shape[1:], tail_probability(level)
    score, levels = ndtri(tail), np.array([[tail], [1 - tail]])
    means, variances = (part.reshape(len(weights), -1) for part in (means, variances))
    mean, variance = mixed_moments(weights[:, None], means, variances)
    widths, ends = np.sqrt(np.maximum(variances, 1e-300)), np.empty((2, len(mean)))
    skewness = np.clip(np.nan_to_num(skewness), -_MOST_SKEW, _MOST_SKEW).ravel()
    means = means + widths * skewness * (score**2 - 1) / 6
    for block in row_blocks(len(mean), len(weights)):
        ends[:, block] = _quantiles(weights, means[:, block], widths[:, block], levels)
    return Estimates(*(part.reshape(shape) for part in (mean, np.sqrt(variance), *ends)))


def _quantiles(weights: Array, means: Array, widths: Array, levels: Array) -> Array:
    """Each lies between the least and the greatest of the parts' own. `levels` is a column."""

    def cdf(values: Array) -> Array:
        return weights @ ndtr((values[:, None] - means) / widths)

    own = means + ndtri(levels)[:, None] * widths
    return quantiles_between(cdf, levels, own.min(axis=1), own.max(axis=1))
