"""The climb from one start to a local maximum of the evidence, each solve starting from the last.

L-BFGS-B takes the steps. It expects a value everywhere, so where the models are singular or have
no fixed point it is given one that turns it back.
"""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from adatap.inference.posterior import Posterior
from adatap.learning.newton import corrected, newton_move
from adatap.learning.objective import HASTY_TOL, Fit, Objective, Optimum
from adatap.learning.progress import announce
from adatap.numerics.arrays import Array

Optimizer = Callable[..., tuple[Array, float]]

_FLAT = 1e-3  # nats for a unit step of a coordinate: the search stops here
_NEARLY_FLAT = 5e-2  # and is repeated, then reported as unconverged, if it stalls above this
_REACHED = 1e-6  # nats that a step promises, as at a slope of _FLAT and a curvature of 1/2
_CLOSING = 10  # Newton's steps go on while each promises this many times less
_ROUNDS = 3  # of L-BFGS-B, each with fresh curvature
# Where there may be no fixed point, a failure is slow to establish. So a long step gets only a
# few more solver steps than the best point took, or more in a second climb if one was cut short.
_LONG_STEP, _SPARE_STEPS, _PATIENT_STEPS = 0.5, 10, 50
_REACH = 2.5  # and a longer step than this is not even tried
_LEAP = 10.0  # any model is hurried past this: it is to a corner of the bounds, seldom worth a wait
# There, and from so many operations a factorisation, all but short steps are solved roughly.
# Other searches stay exact, so that equivalent inputs take the same path over a flat evidence.
_COSTLY, _SHORT_STEP, _ROUGH_TOL = 1e7, 0.05, 1e-3
_TOL_A_NAT = 1e-3  # of slope. A solve to this tolerance leaves the slope right to a tenth or so
_TRAPEZOID = 1.01  # a step over which the mean of two slopes gives the rise
_FAILURES, _WORTHWHILE = 4, 1.0  # the search ends if so many failed solves buy fewer nats


@dataclass(frozen=True)
class _Point(Fit):
    gradient: Array
    drift: float = 0.0  # added to the height, so that it follows the gradient

    @property
    def height(self) -> float:
        return super().height + self.drift

    def seen_from(self, other: "_Point") -> "_Point":
        """Where values and slopes agree only roughly, the slopes judge all but long steps."""
        laws = (posterior.model.likelihood for posterior in self.posteriors)
        if not (other.solved and any(law and law.has_rough_slopes for law in laws)):
            return self
        if self.distance(other.vector) > _TRAPEZOID:
            return replace(self, drift=other.drift)
        rise = (self.gradient + other.gradient) @ (self.vector - other.vector) / 2
        return replace(self, drift=other.height + rise - self.height)

    @classmethod
    def at(cls, fit: Fit, gradient: Array) -> "_Point":
        return cls(fit.vector, fit.posteriors, gradient, log_prior=fit.log_prior)

    @property
    def is_risky(self) -> bool:
        """Whether a long step may land where no fixed point exists."""
        return self.solved and not all(p.model._log_concave for p in self.posteriors)

    def distance(self, vector: Array) -> float:
        return float(np.abs(vector - self.vector).max())

    def refusal(self, vector: Array) -> tuple[float, Array]:
        """For a point with no known evidence, a value and slope that send the line search back."""
        move = vector - self.vector
        drop = abs(self.gradient @ move) + 1
        return self.height - drop, -2 * drop * move / (move @ move)


class _Edge(Exception):
    """The evidence rises only where the solver finds no fixed point, or too little to go on."""


class _Climb:
    """The best point so far, and what earlier failures say of how far to step from it."""

    def __init__(
        self, objective: Objective, start: Array, init: Sequence[Posterior], *, rough: bool = False
    ) -> None:
        self.objective, self.hurried = objective, False
        self._failures: list[float] = []  # the best log evidence at each
        self._spare_steps, self._reach, self._least_gain = _SPARE_STEPS, _REACH, 0.0
        self._rough_tol = max(objective.tol, min(1000 * objective.tol, _ROUGH_TOL))
        tol = max(objective.tol, HASTY_TOL * (objective.is_hasty and not init))
        self._begin(start, init, self._rough_tol if rough else tol)

    def _begin(self, vector: Array, init: Sequence[Posterior], tol: float | None = None) -> None:
        fit, gradient = self.objective.solve(vector, init, tol=tol, quick=True)
        announce(fit.log_z)
        self.best = self._last = self._point(fit, gradient)

    def _point(self, fit: Fit, gradient: Callable[[], Array]) -> _Point:
        known = self.objective.has_gradient(fit)
        return _Point.at(fit, gradient() if known else 0 * fit.vector)

    def evidence(self, vector: Array) -> tuple[float, Array]:
        """The log evidence and its gradient, or a refusal."""
        best = self.best
        if np.array_equal(vector, best.vector):
            return best.height, best.gradient
        if abs(best.gradient @ (vector - best.vector)) < self._least_gain:
            raise _Edge
        if best.is_risky and best.distance(vector) > self._reach:
            return best.refusal(vector)
        try:
            fit, gradient = self._solve(vector)
        except ValueError:  # the start was valid, so the matrix is singular or indefinite here
            return best.refusal(vector)
        if fit.height == np.inf:  # singular too, with targets that happen to agree
            return best.refusal(vector)
        announce(fit.log_z)
        if best.solved and not fit.solved:
            self._reach = max(best.distance(vector) / 2, 1.0)
            self._note_failure()
            return best.refusal(vector)
        if _has_bounded_sites(fit) and fit.height < best.height:
            self._note_failure()
        self._last = last = self._point(fit, gradient).seen_from(best)
        if (last.solved, last.height) >= (best.solved, best.height):
            self.best = last
        return last.height, last.gradient

    def _solve(self, vector: Array) -> tuple[Fit, Callable[[], Array]]:
        best, objective = self.best, self.objective
        step, limit = best.distance(vector), objective.max_iter
        if best.solved and step > (_LONG_STEP if best.is_risky else _LEAP):
            usual = max(posterior.n_iter for posterior in best.posteriors)
            limit = min(usual + self._spare_steps, limit or sys.maxsize)
        if not best.is_risky:
            init, tol = self._last.posteriors, objective.tol
            if objective.is_hasty:
                slope = max(np.abs(best.gradient).max(), _NEARLY_FLAT)
                tol = max(tol, min(_TOL_A_NAT * slope, HASTY_TOL))
            return objective.solve(vector, init, tol=tol, max_iter=limit, quick=True)
        rough = step > _SHORT_STEP and best.posteriors[0].model._step_cost > _COSTLY
        tol = self._rough_tol if rough else objective.tol
        fit, gradient = objective.solve(
            vector, best.posteriors, tol=tol, max_iter=limit, quick=True
        )
        cut_short = any(posterior.status == "max_iter" for posterior in fit.posteriors)
        self.hurried |= cut_short and limit != objective.max_iter
        return fit, gradient

    def _note_failure(self) -> None:
        self._failures.append(self.best.height)
        allowed = _FAILURES + len(self.best.vector)
        recent = self._failures[-allowed:]
        if len(recent) == allowed and recent[-1] < recent[0] + _WORTHWHILE:
            raise _Edge

    def be_patient(self) -> None:
        """Give long steps more solver steps from now on."""
        self._spare_steps, self._failures = _PATIENT_STEPS, []

    def ascend(self) -> Optimum:
        """Go on until the evidence is flat, or stops rising."""
        sharpness = self.objective.sharpness
        for done in range(_ROUNDS):
            before = self.best.height
            at_edge = not self._round(sharpness if done else 1.0)
            self._sharpen()
            best = self.best
            uphill = np.clip(best.vector + best.gradient / sharpness, *self.objective.bounds.T)
            # An unknown gradient is held as zero, which must not pass for a maximum.
            flat = best.distance(uphill) < _NEARLY_FLAT and self.objective.has_gradient(best)
            stalled = at_edge or best.height < before + _FLAT
            if flat or (stalled and (done or np.all(sharpness == 1))):
                break
        if not best.solved:
            fit = self.objective.solve(best.vector, self._last.posteriors)[0]
            return Optimum.at(fit, False)
        return Optimum.at(best, flat or (stalled and _has_bounded_sites(best)))

    def approach(self, gain: float) -> Optimum:
        """Go on until a step promises less than so many nats."""
        self._least_gain = gain
        if len(self.best.vector):
            self._round(1.0)
        return Optimum.at(self.best, True) if self.best.solved else self.ascend()

    def follow(self, stiffness: Array) -> bool:
        """Take Newton's steps while they close in. True if they reach the maximum."""
        promised, objective = np.inf, self.objective
        while (best := self.best).solved and objective.has_gradient(best):
            move = newton_move(best.gradient, stiffness, objective.on_bounds(best.vector))
            vector = np.clip(best.vector + move, *objective.bounds.T)
            before, promised = promised, abs(best.gradient @ (vector - best.vector)) / 2
            if promised < _REACHED:
                self._sharpen()
                if self.best is best:
                    return True
                promised = np.inf
            elif promised < before / _CLOSING:
                with suppress(_Edge):
                    fall = best.gradient - self.evidence(vector)[1]
                    stiffness = corrected(stiffness, vector - best.vector, fall)
            else:
                break
        return False

    def _round(self, stretch: Array | float) -> bool:
        """One run of L-BFGS-B on the coordinates times `stretch`; False if it met an edge."""
        # Within a box L-BFGS-B first steps by the whole gradient. This makes that step at most 1.
        start, level = self.best.vector * stretch, self.best.height
        unit = max(float(np.linalg.norm(self.best.gradient / stretch)), 1.0)

        def loss(vector: Array) -> tuple[float, Array]:
            value, gradient = self.evidence(vector / stretch)
            return (level - value) / unit, -gradient / stretch / unit

        flat = _NEARLY_FLAT / 2 if self.objective.is_hasty else _FLAT
        options = {"gtol": flat / unit, "ftol": 1e-8 / unit, "maxiter": 500, "maxls": 10}
        bounds = (self.objective.bounds.T * stretch).T
        try:
            minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        except _Edge:
            return False
        return True

    def _sharpen(self) -> None:
        """Solve to the full tolerance from now on, and the best point again if it was rough."""
        self._rough_tol, best = self.objective.tol, self.best
        if best.solved and any(p.residual > self.objective.tol for p in best.posteriors):
            self._begin(best.vector, best.posteriors)


def _has_bounded_sites(fit: Fit) -> bool:
    """Whether some site is held at a bound. The gradient is then rough, and the values decide."""
    counts = (pair for posterior in fit.posteriors for pair in posterior.safeguards.items())
    return any(count and name.startswith("bounded") for name, count in counts)


def climb(
    objective: Objective,
    start: Array,
    init: Sequence[Posterior] = (),
    stiffness: Array | None = None,
) -> Optimum:
    """The local maximum within the objective's bounds. `init` warms the first solve.

    For a start near the maximum, `stiffness` is an estimate of minus the second derivatives.
    """
    search = _Climb(
        objective, np.clip(start, *objective.bounds.T), init, rough=stiffness is not None
    )
    if stiffness is not None and search.follow(stiffness):
        return Optimum.at(search.best, True)
    optimum = search.ascend()
    if optimum.converged or not search.hurried:
        return optimum
    search.be_patient()
    return search.ascend()


def approach(
    objective: Objective, start: Array, gain: float, init: Sequence[Posterior] = ()
) -> Optimum:
    """A centre for an integral: a climb that ends once a step promises under `gain` nats."""
    return _Climb(objective, np.clip(start, *objective.bounds.T), init).approach(gain)


def climb_by(
    optimizer: Optimizer, objective: Objective, start: Array, init: Sequence[Posterior] = ()
) -> Optimum:
    """Where a user's optimizer, in scikit-learn's convention, ends.

    It may step anywhere, so every point is solved in full, and only a singular one is refused.
    """
    best: _Point | None = None

    def loss(vector: Array, eval_gradient: bool = True) -> float | tuple[float, Array]:
        nonlocal best, init
        try:
            fit, gradient = objective.solve(np.asarray(vector, dtype=float), init)
        except ValueError:
            if best is None:
                raise
            value, slope = best.refusal(vector)
        else:
            init, value = fit.posteriors, fit.height
            slope = gradient() if eval_gradient else 0 * fit.vector
            announce(value)
            if best is None or value > best.height:
                best = _Point.at(fit, slope)
        return (-value, -slope) if eval_gradient else -value

    end = np.asarray(optimizer(loss, start, bounds=objective.bounds)[0], dtype=float)
    fit = objective.solve(end, init)[0]
    return Optimum.at(fit, fit.solved)
