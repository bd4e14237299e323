"""Newton's steps uphill from slopes alone."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from adatap.numerics.arrays import Array

Slope = Callable[[Array], Array]

_NUDGE = 1e-4  # of a coordinate, for the second derivatives
_FLATTEST = 0.001  # the least curvature of a coordinate
_STRIDE = 2.0  # the longest step of a coordinate
_MOST_STEPS = 40
_SHORT = 0.03  # such a step leaves about its square to go, and barely changes the curvature


class Summit(NamedTuple):
    """A point near a maximum, and about minus the second derivatives there."""

    vector: Array
    stiffness: Array


def curvature(
    slope_at: Slope,
    vector: Array,
    slope: Array,
    together: Array | None = None,
    nudge: float = _NUDGE,
) -> Array:
    """Minus the second derivatives, with any negative eigenvalue turned; NaN if they fail.

    `together` says which pairs of coordinates interact. One nudge serves all that do not.
    """
    result = np.zeros((len(vector), len(vector)))
    together = np.ones(result.shape, bool) if together is None else together
    ranks = np.tril(together, -1).sum(axis=1)
    for rank in range(ranks.max() + 1):
        nudged = ranks == rank
        change = slope - slope_at(vector + nudge * nudged)
        result += together * np.outer(change / nudge, nudged)
    if not np.isfinite(result).all():
        return result * np.nan
    values, axes = np.linalg.eigh(result + result.T)
    return axes * np.abs(values / 2) @ axes.T


def newton_move(slope: Array, stiffness: Array, sides: Array) -> Array:
    """A step of `_STRIDE` at most. `sides` is -1 or +1 where a coordinate is on a bound."""
    free, move = sides * slope <= 0, np.zeros(len(slope))
    stiffness = stiffness + np.diag(_FLATTEST + np.abs(slope) / _STRIDE)
    move[free] = np.linalg.solve(stiffness[np.ix_(free, free)], slope[free])
    return np.clip(move, -_STRIDE, _STRIDE)


def corrected(stiffness: Array, move: Array, fall: Array) -> Array:
    """By the rule of BFGS, given that the slope fell by `fall` over `move`."""
    expected = stiffness @ move
    if not (fall @ move > 0 and expected @ move > 0):
        return stiffness
    seen = np.outer(fall, fall) / (fall @ move)
    return stiffness + seen - np.outer(expected, expected) / (expected @ move)


def summit(slope_at: Slope, vector: Array, bounds: Array) -> Summit | None:
    """The end of the first short step; None if the steps do not shorten."""
    if not len(vector):
        return Summit(vector, np.empty((0, 0)))
    for _ in range(_MOST_STEPS):
        stiffness = curvature(slope_at, vector, slope := slope_at(vector))
        if not np.isfinite(stiffness).all():
            return None
        sides = 1 * (vector >= bounds[:, 1]) - (vector <= bounds[:, 0])
        before, vector = vector, np.clip(vector + newton_move(slope, stiffness, sides), *bounds.T)
        if np.abs(vector - before).max() < _SHORT:
            return Summit(vector, stiffness)
    return None
