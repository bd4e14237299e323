"""Cheap guides to the evidence's maximum, from which a few of Newton's steps reach it.

With many rows the hyperparameters hardly move the cavities, so the values that predict one
solve's cavities best are nearly the maximum. A large sparse recovery is first searched by the
spectral method, whose steps cost only products, and whose maximum is within a fraction of a nat.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from adatap.estimators.linear.fit import LinearObjective
from adatap.forms.spectral import spectral_form
from adatap.inference.auto import is_large_recovery
from adatap.inference.driver import Driver
from adatap.inference.matching import MANY_ROWS
from adatap.inference.posterior import Posterior
from adatap.inference.self_averaging.spectral import Spectral
from adatap.learning.climb import approach, climb
from adatap.learning.newton import Summit, curvature, summit
from adatap.learning.objective import Gradient, Objective, Optimum
from adatap.learning.parameters import FactorParameters
from adatap.learning.search import better
from adatap.model import KernelModel, Model
from adatap.numerics.arrays import Array

_TOL, _MOST_STEPS = 1e-4, 400  # near the threshold of recovery the error falls slowly
_MOST_FAILURES = 1
_GAIN = 0.01  # nats that the spectral search may leave
_FEWEST_ROWS = 2000  # a solve of fewer costs little more than a step with the cavities held
_ROUGH = 1e-3  # the tolerance of a solve that only gives cavities
_REACH, _RENEWALS = 2.5, 10  # how far one solve's cavities serve a likelihood, and how many may
_SAME = 0.1  # of each coordinate: a guide so near to a maximum leads to that one
_NUDGE = 0.02  # of a coordinate: far above the error of a solve


class _Lost(Exception):
    """The spectral method keeps failing, as at the threshold of recovery."""


class _Pooled(Objective):
    """The models of `objective`, solved by the spectral method."""

    def __init__(self, objective: LinearObjective, model: Model) -> None:
        super().__init__(objective.bounds, _TOL, _MOST_STEPS)
        self.objective, self.form = objective, spectral_form(model)
        self.hyperprior, self.sharpness = objective.hyperprior, objective.sharpness
        self._failures = 0

    def build(self, vector: Array) -> tuple[Sequence[Model], Gradient]:
        return self.objective.build(vector)

    def solve_quickly(
        self, model: Model | KernelModel, tol: float, max_iter: int | None, init: Posterior | None
    ) -> Posterior:
        assert isinstance(model, Model)
        scheme = Spectral(model, self.form, init._solution if init else None)
        outcome = Driver(tol, _MOST_STEPS).run([scheme])
        self._failures += outcome.status != "converged"
        if self._failures > _MOST_FAILURES:
            raise _Lost
        return Posterior(model, "spectral", outcome)

    solve_fully = solve_quickly


def guided(
    objective: LinearObjective, starts: list[Array], pilot: Posterior | None
) -> Optimum | None:
    """The best maximum near these starts, or None where no guide serves.

    `pilot` is a solve of the same rows under any hyperparameters.
    """
    if not len(objective.bounds) or objective.width > 1:
        return None
    starts = [np.clip(start, *objective.bounds.T) for start in starts]
    if objective.sizes.weight >= max(MANY_ROWS * objective.size, _FEWEST_ROWS):
        pilot = pilot or objective.solve(starts[0], tol=_ROUGH, quick=True)[0].posteriors[0]
        guides = [_by_cavities(objective, start, pilot) for start in starts]
    else:
        guides = [_by_spectrum(objective, start) for start in starts]
    ends: list[Optimum] = []
    for guide in guides:
        if guide is None:
            return None
        (vector, stiffness), posterior = guide
        if not any(np.abs(vector - end.vector).max() < _SAME for end in ends):
            ends.append(climb(objective, vector, [posterior], stiffness))
    best = reduce(better, ends)
    return best if best.converged else None


def _by_cavities(
    objective: LinearObjective, start: Array, pilot: Posterior
) -> tuple[Summit, Posterior] | None:
    """The cavities' widths follow the likelihood's noise, so after a long way they are renewed."""
    split = len(objective.prior.names)
    for _ in range(_RENEWALS):
        if not (pilot.converged and pilot._proper_rows):
            return None
        bounds = objective.bounds.copy()
        bounds[split:] = np.clip(start[:, None] + [-_REACH, _REACH], *bounds.T[..., None])[split:]
        if (found := _held_summit(objective, start, pilot, bounds)) is None:
            return None
        if np.abs(found.vector - start)[split:].max(initial=0) < 0.99 * _REACH:
            return found, pilot
        start = found.vector
        (pilot,) = objective.solve(start, [pilot], tol=_ROUGH, quick=True)[0].posteriors
    return None


def _held_summit(
    objective: LinearObjective, start: Array, pilot: Posterior, bounds: Array
) -> Summit | None:
    """The prior's and the likelihood's parameters are apart then, and the former cost no pass."""

    def slope(parameters: FactorParameters[Any], part: slice, own: Array) -> Array:
        vector = start.copy()
        vector[part] = own
        from_prior = objective.hyperprior(vector)[1][part] if objective.hyperprior else 0.0
        return parameters.held_slope(pilot, own) + from_prior

    split, summits = len(objective.prior.names), []
    for own, part in (objective.prior, slice(split)), (objective.likelihood, slice(split, None)):
        if (found := summit(partial(slope, own, part), start[part], bounds[part])) is None:
            return None
        summits.append(found)
    vectors, blocks = zip(*summits, strict=True)
    return Summit(np.concatenate(vectors), block_diag(*blocks))


def _by_spectrum(objective: LinearObjective, start: Array) -> tuple[Summit, Posterior] | None:
    model = objective.model(start)
    if type(model) is not Model or not is_large_recovery(model):
        return None
    try:
        pooled = _Pooled(objective, model)
        near = approach(pooled, start, _GAIN)

        def slope(vector: Array) -> Array:
            return pooled.solve(vector, near.posteriors)[1]()

        stiffness = curvature(slope, near.vector, slope(near.vector), nudge=_NUDGE)
    except (_Lost, ValueError):  # or no single decomposition exists, or no proper start
        return None
    return (Summit(near.vector, stiffness), near.posteriors[0]) if near.solved else None
