"""Maximisation of the evidence over a model's parameters, each solve starting from the last."""

import sys
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from adatap.inference.posterior import Posterior
from adatap.inference.solver import solve_quietly
from adatap.learning.progress import announce
from adatap.learning.trial import has_bounded_sites, trial_solve
from adatap.model import KernelModel, Model
from adatap.numerics.arrays import Array

Builder = Callable[[Array], Model | KernelModel]
Gradient = Callable[[Posterior, Array], Array]

_FLAT = 1e-3  # nats for a unit step of a coordinate: the search stops here
_NEARLY_FLAT = 5e-2  # and is repeated, then reported as unconverged, if it stalls above this
_ROUNDS = 3
_LONG_STEP, _SPARE_STEPS, _PATIENT_STEPS = 0.5, 10, 50
_REACH = 2.5  # where several modes are possible, a longer step is not even tried
_FAILURES, _WORTHWHILE = 4, 1.0  # the search ends if so many failed solves buy fewer nats


class Optimum(NamedTuple):
    """`converged` is False if the evidence still rises at `vector`, or the solve there failed."""

    vector: Array
    posterior: Posterior
    converged: bool


class _Point(NamedTuple):
    vector: Array
    posterior: Posterior
    gradient: Array

    def is_too_far(self, vector: Array) -> bool:
        """Whether a solve from here to there is likely to fail, and slowly."""
        risky = self.posterior.converged and not self.posterior.model._log_concave
        return risky and bool(np.abs(vector - self.vector).max() > _REACH)

    def refusal(self, vector: Array) -> tuple[float, Array]:
        """For a point with no known evidence, a value and slope that send the line search back."""
        move = vector - self.vector
        drop = abs(self.gradient @ move) + 1
        return self.posterior.log_z - drop, -2 * drop * move / (move @ move)


class _Edge(Exception):
    """The evidence rises towards parameters at which the solver finds no fixed point."""


class Evidence:
    """The log evidence and its gradient as a function of the parameters; it keeps the best."""

    def __init__(
        self,
        build: Builder,
        gradient: Gradient,
        tol: float,
        max_iter: int | None,
        init: Posterior | None = None,
    ) -> None:
        self.build, self.gradient, self.tol, self.max_iter = build, gradient, tol, max_iter
        self.last = init
        self.best: _Point | None = None
        self._failures: list[float] = []  # the best log evidence at each
        self._spare_steps, self._hurried = _SPARE_STEPS, False

    def solve(self, vector: Array) -> Posterior:
        """The posterior at these parameters, by the quick schemes alone."""
        model, best, limit, init = self.build(vector), self.best, self.max_iter, self.last
        if best is not None and best.posterior.converged and not model._log_concave:
            # A long step may land where no fixed point exists, which is slow to establish.
            init = best.posterior
            if np.abs(vector - best.vector).max() > _LONG_STEP:
                limit = min(self._spare_steps + init.n_iter, limit or sys.maxsize)
        posterior = trial_solve(model, self.tol, limit, init)
        self._hurried |= limit != self.max_iter and posterior.status == "max_iter"
        return posterior

    def allow_more_steps(self) -> bool:
        """Be more patient with long steps from now on. False if none was cut short."""
        self._spare_steps, self._failures = _PATIENT_STEPS, []
        return self._hurried

    def solve_fully(self, vector: Array) -> Posterior:
        """The posterior at these parameters, by every scheme if need be."""
        model = self.build(vector)
        return solve_quietly(
            model, "adaptive", tol=self.tol, max_iter=self.max_iter, init=self.last
        )

    def __call__(self, vector: Array) -> tuple[float, Array]:
        best = self.best
        if best is not None and np.array_equal(vector, best.vector):
            return best.posterior.log_z, best.gradient
        if best is not None and best.is_too_far(vector):
            return best.refusal(vector)
        posterior = self.solve(vector)
        announce(posterior.log_z)
        if not posterior.converged and best is not None and best.posterior.converged:
            self._note_failure(best)
            return best.refusal(vector)
        bounded = has_bounded_sites(posterior)
        if bounded and best is not None and posterior.log_z < best.posterior.log_z:
            self._note_failure(best)  # with sites at their bounds the gradient is only rough
        self.last, point = posterior, _Point(vector.copy(), posterior, np.zeros(len(vector)))
        if np.isfinite(posterior.loo.variance).all():
            point = point._replace(gradient=self.gradient(posterior, vector))
        if best is None or _rank(posterior) >= _rank(best.posterior):
            self.best = point
        return posterior.log_z, point.gradient

    def _note_failure(self, best: _Point) -> None:
        self._failures.append(best.posterior.log_z)
        allowed = _FAILURES + len(best.vector)
        recent = self._failures[-allowed:]
        if len(recent) == allowed and recent[-1] < recent[0] + _WORTHWHILE:
            raise _Edge


def maximise_evidence(
    build: Builder,
    gradient: Gradient,
    starts: Iterable[Array],
    bounds: Array,
    *,
    tol: float = 1e-6,
    max_iter: int | None = None,
    init: Posterior | None = None,
) -> Optimum:
    """The best of the local maxima that L-BFGS-B reaches from `starts`, within `bounds`."""
    bounds = np.reshape(bounds, (-1, 2))
    found = [
        _climb(Evidence(build, gradient, tol, max_iter, init), np.asarray(start, float), bounds)
        for start in starts
    ]
    return max(found, key=lambda optimum: _rank(optimum.posterior))


def _climb(evidence: Evidence, start: Array, bounds: Array) -> Optimum:
    if not len(start):
        posterior = evidence.solve_fully(start)
        return Optimum(start, posterior, posterior.converged)
    evidence(np.clip(start, *bounds.T))
    optimum = _ascend(evidence, bounds)
    if not optimum.converged and evidence.allow_more_steps():
        return _ascend(evidence, bounds)
    return optimum


def _ascend(evidence: Evidence, bounds: Array) -> Optimum:
    for _ in range(_ROUNDS):
        before = evidence.best
        assert before is not None
        edge = False
        try:
            _search(evidence, before, bounds)
        except _Edge:
            edge = True
        assert evidence.best is not None
        vector, posterior, gradient = evidence.best
        flat = np.abs(np.clip(vector + gradient, *bounds.T) - vector).max() < _NEARLY_FLAT
        stalled = edge or posterior.log_z < before.posterior.log_z + _FLAT
        if flat or stalled:
            break
    if not posterior.converged:
        return Optimum(vector, evidence.solve_fully(vector), False)
    # With sites at their bounds the gradient is only rough, so the values have the last word.
    return Optimum(vector, posterior, bool(flat or (stalled and has_bounded_sites(posterior))))


def _search(evidence: Evidence, start: _Point, bounds: Array) -> None:
    # Within a box L-BFGS-B first steps by the whole gradient. This makes that step at most 1.
    unit = max(float(np.linalg.norm(start.gradient)), 1.0)

    def objective(vector: Array) -> tuple[float, Array]:
        value, gradient = evidence(vector)
        return (start.posterior.log_z - value) / unit, -gradient / unit

    options = {"gtol": _FLAT / unit, "ftol": 1e-8 / unit, "maxiter": 500, "maxls": 10}
    minimize(objective, start.vector, jac=True, method="L-BFGS-B", bounds=bounds, options=options)


def _rank(posterior: Posterior) -> tuple[bool, float]:
    return posterior.converged, posterior.log_z
