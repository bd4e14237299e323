"""Newton's steps uphill from slopes alone, for hyperparameters while the cavities are held."""

from collections.abc import Callable

import numpy as np

from adatap.numerics.arrays import Array

Slope = Callable[[Array], Array]

_NUDGE = 1e-4  # of a coordinate, for the second derivatives
_FLATTEST = 0.001  # the least curvature of a coordinate
_STRIDE = 2.0  # the longest step of a coordinate
_MOST_STEPS = 40
_STALE = 0.1  # a distance over which second derivatives change by a tenth or so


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


def summit(
    slope_at: Slope, vector: Array, bounds: Array, gain: float, slope: Array | None
) -> Array | None:
    """The end of the first step that promises under `gain` nats; None if there is no such step.

    `slope` is that at `vector`, if it is known.
    """
    if not len(vector):
        return vector
    measured = vector + np.inf
    for _ in range(_MOST_STEPS):
        slope = slope_at(vector) if slope is None else slope
        if np.abs(vector - measured).max() > _STALE:
            measured, stiffness = vector, curvature(slope_at, vector, slope)
        if not np.isfinite(stiffness + slope).all():
            return None
        move = newton_move(
            slope, stiffness, 1 * (vector >= bounds[:, 1]) - (vector <= bounds[:, 0])
        )
        vector = np.clip(vector + move, *bounds.T)
        if slope @ move < 2 * gain:
            return vector
        slope = None
    return None
