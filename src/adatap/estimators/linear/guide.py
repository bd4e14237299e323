"""A first search under the spectral method, where every adaptive step is a large factorisation.

One eigendecomposition serves all its solves, whose steps cost only products. Its maximum lies
within a fraction of a nat of the adaptive one, which a few Newton's steps then reach.
"""

from collections.abc import Sequence

from adatap.estimators.linear.fit import LinearObjective
from adatap.forms.spectral import spectral_form
from adatap.inference.auto import is_large_recovery
from adatap.inference.driver import Driver
from adatap.inference.posterior import Posterior
from adatap.inference.self_averaging.spectral import Spectral
from adatap.learning.climb import approach, climb
from adatap.learning.newton import curvature
from adatap.learning.objective import Gradient, Objective, Optimum
from adatap.model import KernelModel, Model
from adatap.numerics.arrays import Array

_TOL, _MOST_STEPS = 1e-4, 400  # near the threshold of recovery the error falls slowly
_MOST_FAILURES = 1
_GAIN = 0.01  # nats that the spectral search may leave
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


def guided(objective: LinearObjective, start: Array) -> Optimum | None:
    """The maximum near `start`, or None if this is no way to find it."""
    model = objective.model(start)
    if type(model) is not Model or not is_large_recovery(model):
        return None
    try:
        pooled = _Pooled(objective, model)
        near = approach(pooled, start, _GAIN)
        if not near.solved:
            return None

        def slope(vector: Array) -> Array:
            return pooled.solve(vector, near.posteriors)[1]()

        stiffness = curvature(slope, near.vector, slope(near.vector), nudge=_NUDGE)
    except (_Lost, ValueError):  # or no single decomposition exists, or no proper start
        return None
    found = climb(objective, near.vector, near.posteriors, stiffness)
    return found if found.converged else None
