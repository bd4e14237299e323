"""Stable fixed points of a map of positive order parameters."""

from collections.abc import Callable

import numpy as np

from adatap.numerics.arrays import Array

_TINY, _DIFFERENCE, _MAX_STEPS = 1e-300, 1e-6, 150


def settle(update: Callable[[Array], Array | None], start: Array) -> Array | None:
    """Follow d ln x / dt = ln(update(x) / x) to rest; None if it does not get there.

    Implicit steps of growing length begin as damped iteration, which picks the branch, and end as
    Newton's method, which has no critical slowing down. In logarithms x = 0 is no root, and small
    values keep their digits. `update` returns None outside its domain.
    """

    def drift(logs: Array) -> Array:
        image = update(np.exp(logs)) if logs.max() < 200 else None
        return logs * np.nan if image is None else np.log(np.maximum(image, _TINY)) - logs

    logs = np.log(np.maximum(start, _TINY))
    velocity, duration, previous = drift(logs), 1.0, np.inf
    unit = np.eye(len(logs))
    for _ in range(_MAX_STEPS):
        residual = np.abs(velocity).max()
        # The second test is for a residual that has sunk into the rounding of the update.
        if residual < 1e-13 or previous <= residual < 1e-10:
            return np.exp(logs)
        slopes = np.transpose([velocity - drift(logs - _DIFFERENCE * e) for e in unit])
        slopes /= _DIFFERENCE
        if not np.isfinite(slopes).all():
            return None
        growth = np.linalg.eigvals(slopes).real.max()
        # A longer step would run against the flow, towards an unstable root.
        step = np.linalg.solve(max(1 / duration, 2 * growth) * unit - slopes, velocity)
        step *= min(1, max(1, residual / 2) / np.abs(step).max())
        for _ in range(30):
            trial = drift(logs + step)
            if np.abs(trial).max() < 2 * residual + 0.1:
                break
            step, duration = step / 2, duration / 2
        else:
            return None
        overshot = trial @ velocity < -0.5 * (velocity @ velocity)
        duration *= 0.25 if overshot else 4
        logs, velocity, previous = logs + step, trial, residual
    return None
