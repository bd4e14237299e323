"""The constraint sum(S^2) = N, held on average by one multiplier (Opper & Winther 2001, app. C).

Under the weight exp(-multiplier (sum(S^2) - N) / 2) the prior is Gaussian. That relaxed model is
solved as any other, and ln Z is least where its variables meet the constraint.
"""

import copy
from dataclasses import replace
from itertools import islice
from typing import NamedTuple, TypeGuard

import numpy as np

from adatap.inference.adaptive.escalation import adaptive_schemes
from adatap.inference.driver import Driver, Outcome
from adatap.inference.matching import RowFactors
from adatap.inference.phases import first_image
from adatap.inference.scheme import Scheme, Solution
from adatap.model import KernelModel, Model
from adatap.numerics.memory import require_memory
from adatap.priors import Gaussian

_SCHEMES, _WORK = 3, 200  # for one relaxed model. If they fail, its multiplier counts as too low
_FAILURES = 8  # of such iterations, after which no other multiplier is tried
_FINER = 0.01  # its tolerance, as a share of the constraint's
_GROWTH = 4.0  # of a move, while the root is not yet bracketed
_LARGEST = 1e30  # a multiplier beyond which the rows cannot be met on the sphere
_NUDGE, _NUDGED_TOL = 0.003, 1e-8  # of the multiplier, as a share of its least way to instability


def is_on_sphere(model: Model | KernelModel) -> TypeGuard[Model]:
    """Whether its prior is `Spherical`."""
    return model.prior is not None and model.prior.on_sphere


def is_gaussian(model: Model) -> bool:
    """Whether all rows are. Their cavities, improper under a low multiplier, then have no part."""
    return RowFactors(model._observations).fixed is not None


def multiplier_of(solution: Solution) -> float:
    """Each variable has the precision multiplier - V. The loosest keeps the most digits."""
    loosest = solution.variance.argmax()
    return float(1 / solution.variance[loosest] + solution.onsager[loosest])


def relaxed(model: Model, multiplier: float) -> Model:
    """With a Gaussian prior of this precision. Couplings carry one that is not positive."""
    plain = copy.copy(model)
    plain.prior = Gaussian(variance=1 / multiplier if multiplier > 0 else 1)
    if multiplier <= 0:
        size = model.n_variables
        require_memory(32.0 * size**2, f"a sphere of {size:,} variables", "Use priors.Gaussian")
        given = 0 if model._couplings is None else model._couplings.toarray()
        plain.couplings = given + (1 - multiplier) * np.eye(size)
    return plain


class Trial(NamedTuple):
    """A multiplier and its solution. `excess` is N / sum<S^2> - 1, which is nearly linear in it."""

    multiplier: float
    solution: Solution
    excess: float
    residual: float


class Multiplier(Scheme[Trial]):
    """Secant steps inside a bracket, which bisection narrows where they leave it."""

    name = "multiplier"
    most_steps = patience = 100  # bisection is sure, though its residual need not fall
    share = 1.0

    def __init__(self, model: Model, earlier: Solution | None) -> None:
        self.model, self.earlier = model, earlier
        unseen = model._couplings is None and model._n_rows < model.n_variables
        self.low, self.high = 0.0 if unseen else -np.inf, np.inf
        self._before: Trial | None = None
        self._failures = 0

    def start(self) -> Trial | None:
        known = 1.0 if self.earlier is None else multiplier_of(self.earlier)
        multiplier = known if self.low < known < _LARGEST else 1.0
        while multiplier < _LARGEST and self._failures < _FAILURES:
            if trial := self.trial(multiplier, self.earlier):
                return trial
            multiplier = max(_GROWTH * multiplier, 1.0)
        raise ValueError(
            "no multiplier gives this model a fixed point on the sphere. Check that some point of "
            "the sphere meets all the rows, as none does beyond a perceptron's capacity"
        )

    def step(self, state: Trial, damping: float) -> Trial | None:
        multiplier = self._aim(state)
        while self.low < multiplier < min(self.high, _LARGEST) and self._failures < _FAILURES:
            if trial := self.trial(multiplier, state.solution):
                self._before = state
                return trial
            multiplier = (self.low + self.high) / 2
        return None

    def finish(self, state: Trial) -> Solution:
        return replace(state.solution, proper=True)

    def _is_sound(self, outcome: Outcome[Solution]) -> bool:
        found = outcome.solution
        proper = found.proper or (is_gaussian(self.model) and np.isfinite(found.log_z))
        return bool(proper and outcome.residual <= self.tol)

    def _aim(self, state: Trial) -> float:
        """The first slope is that of independent variables."""
        squares, variance = state.solution.mean**2, state.solution.variance
        slope = np.mean(variance * (variance + 2 * squares)) * (1 + state.excess) ** 2
        if (before := self._before) is not None:
            secant = (state.excess - before.excess) / (state.multiplier - before.multiplier)
            slope = secant if secant > 0 else slope / _GROWTH
        aim = state.multiplier - state.excess / slope
        if before is not None and np.isfinite(self.low + self.high):
            stalled = state.residual > before.residual / 2
            return (self.low + self.high) / 2 if stalled or not self.low < aim < self.high else aim
        return float(aim if aim > self.low else (self.low + self.high) / 2)

    def trial(self, multiplier: float, earlier: Solution | None) -> Trial | None:
        """It narrows the bracket. None if the relaxed model is improper or does not converge."""
        plain = relaxed(self.model, multiplier)
        schemes = islice(adaptive_schemes(plain, earlier or first_image(plain)), _SCHEMES)
        try:
            outcome = Driver(_FINER * self.tol, None).run(schemes, _WORK)
        except ValueError:  # no proper start
            outcome = None
        if outcome is None or not self._is_sound(outcome):
            self.low, self._failures = multiplier, self._failures + (outcome is not None)
            return None
        found = constrained(outcome.solution, multiplier)
        excess = float(1 / np.mean(found.mean**2 + found.variance) - 1)
        self.low, self.high = (self.low, multiplier) if excess > 0 else (multiplier, self.high)
        return Trial(multiplier, found, excess, max(abs(excess), outcome.residual))


def constrained(solution: Solution, multiplier: float) -> Solution:
    """From the relaxed model's ln Z and Onsager terms to those of the model itself."""
    gain = multiplier - 1 - (np.log(multiplier) if multiplier > 0 else 0)
    solution = replace(solution, log_z=float(solution.log_z + len(solution.mean) * gain / 2))
    if multiplier > 0:
        return solution
    assert solution.sites is not None
    own, rows = solution.sites
    sites = own._replace(precision=own.precision + multiplier - 1), rows
    return replace(solution, onsager=solution.onsager + multiplier - 1, sites=sites)


def radial_variance(model: Model, solution: Solution) -> float:
    """Of sum(S^2) in the relaxed model: -2 d sum<S^2> / d multiplier, from two more solves."""
    scheme, multiplier = Multiplier(model, solution), multiplier_of(solution)
    scheme.tol, nudge = _NUDGED_TOL, _NUDGE / solution.variance.sum()
    with np.errstate(all="ignore"):
        here, there = (scheme.trial(multiplier + move, solution) for move in (0, nudge))
    if here is None or there is None or there.excess <= here.excess:
        raise ValueError("the fluctuation about the sphere is unknown, as the answer is unstable")
    return 2 * model.n_variables * (1 / (1 + here.excess) - 1 / (1 + there.excess)) / nudge


def radial_correction(model: Model, solution: Solution) -> float:
    """The Gaussian integral about the multiplier, less that of the sphere's own area."""
    return float(-np.log(radial_variance(model, solution) / (2 * model.n_variables)) / 2)
