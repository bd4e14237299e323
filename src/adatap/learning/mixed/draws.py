"""Draws of the variables at one node."""

from functools import cache

import numpy as np
from scipy.special import softmax

from adatap.inference.groups import Corrected, GroupCorrection, grouped_gaussian
from adatap.inference.posterior import Posterior
from adatap.numerics.arrays import Array

_SOFTNESS = 1.5  # deviations over which a bent variable goes from one tail's width to the other's


def draw_variables(part: Posterior, n: int, rng: np.random.Generator) -> Array:
    """From its Gaussian, but with the covariance and the skew of each corrected group."""
    if (gaussian := grouped_gaussian(part)) is None:
        return part.sample_gaussian(n, seed=rng)
    plain = gaussian.system.deviations(rng.standard_normal((len(part.mean), n)))
    draws = plain.T * part._rescaling()
    for index, own in part.corrections.items() if isinstance(part, Corrected) else ():
        run, spreads = gaussian.design.runs[index], gaussian.system.level_covariances(index)
        levels = plain[run].reshape(len(spreads), -1, n)
        scores = np.linalg.inv(np.linalg.cholesky(spreads)) @ levels
        draws[:, run] = _skewed(scores, own).reshape(-1, n).T
    return part.mean + draws


def _skewed(scores: Array, correction: GroupCorrection) -> Array:
    """Standard normal `scores` (level, effect, draw), bent along each level's most skewed line."""
    roots = np.linalg.cholesky(correction.covariances)
    inverses = np.linalg.inv(roots)
    third = np.einsum("gai,gbj,gck,gijk->gabc", *[inverses] * 3, correction.third, optimize=True)
    lines = np.linalg.svd(third.reshape(*roots.shape[:2], -1), full_matrices=False)[0][:, :, :1]
    skewness = np.einsum("ga,gb,gc,gabc->g", *[lines[:, :, 0]] * 3, third)[:, None, None]
    table, *columns = _bends()  # it ends at a skewness of 1.26, and half a Gaussian has 1
    bend, mean, std = (np.interp(skewness, table, column) for column in columns)
    along = lines.mT @ scores
    return roots @ (scores + lines * ((_bent(along, bend) - mean) / std - along))


def _bent(scores: Array, bend: Array) -> Array:
    """Both tails stay Gaussian, with the widths 1 - bend and 1 + bend."""
    return scores + bend * np.hypot(scores, _SOFTNESS)


@cache
def _bends() -> tuple[Array, Array, Array, Array]:
    """The skewness of a bent normal variable, and its bend, mean and deviation."""
    bends, scores = np.linspace(-1, 1, 201), np.linspace(-8, 8, 161)
    values, weights = _bent(scores, bends[:, None]), softmax(-(scores**2) / 2)
    centred = values - (mean := values @ weights)[:, None]
    std = np.sqrt(centred**2 @ weights)
    return centred**3 @ weights / std**3, bends, mean, std
