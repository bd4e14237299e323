"""What a search for hyperparameters works on: their models, and the gradient of the evidence."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from adatap.inference.adaptive.escalation import adaptive_schemes
from adatap.inference.adaptive.parallel import Parallel
from adatap.inference.driver import Driver
from adatap.inference.phases import first_image
from adatap.inference.posterior import Posterior
from adatap.inference.solver import check_arguments, solve_quietly
from adatap.model import KernelModel, Model
from adatap.model.models import ClusterModel
from adatap.numerics.arrays import Array
from adatap.numerics.threads import threads_for

HASTY_TOL = 0.03  # of a solve that is far from the maximum
_TOUCHING = 1e-3  # a coordinate so near to a bound is on it

Gradient = Callable[[Sequence[Posterior]], Array]
Hyperprior = Callable[[Array], tuple[float, Array]]  # a vector's log density, and its gradient


@dataclass(frozen=True)
class Fit:
    """The posterior of each model at one vector of hyperparameters."""

    vector: Array
    posteriors: list[Posterior]
    log_prior: float = field(default=0.0, kw_only=True)

    @property
    def log_z(self) -> float:
        """The log evidence of all the models."""
        return sum(posterior.log_z for posterior in self.posteriors)

    @property
    def height(self) -> float:
        """What a search raises: the log evidence, plus the log hyperprior if there is one."""
        return self.log_z + self.log_prior

    @property
    def solved(self) -> bool:
        """Whether every solve reached a fixed point."""
        return all(posterior.converged for posterior in self.posteriors)


@dataclass(frozen=True)
class Optimum(Fit):
    """The end of a search. It has `converged` if it is solved and the evidence rises no more."""

    converged: bool

    @classmethod
    def at(cls, fit: Fit, converged: bool) -> Self:
        return cls(fit.vector, fit.posteriors, converged, log_prior=fit.log_prior)


class Objective(ABC):
    """Independent models that share hyperparameters. It keeps nothing from one solve to the next.

    A vector holds the free hyperparameters as logarithms or logits, so that a step of 1 is a
    large one in each. `bounds` has their lowest and highest values, in a row for each.

    Very many rows settle some coordinates so sharply that rounding hides the others. The slope of
    each is judged over a step of 1 / `sharpness`, a power of 2 so that dividing by it is exact.
    """

    sharpness: Array | float = 1.0
    hyperprior: Hyperprior | None = None
    watch: Callable[[Posterior], None] | None = None  # sees each solve, and may end the search
    is_hasty = False  # whether a climb solves roughly on its way, and stops a little sooner
    is_costly = False  # whether an integral should make do with a few dozen solves

    def __init__(self, bounds: Array, tol: float, max_iter: int | None) -> None:
        self.bounds, self.tol, self.max_iter = bounds, tol, max_iter

    @abstractmethod
    def build(self, vector: Array) -> tuple[Sequence[Model | KernelModel], Gradient]:
        """The models at `vector`, and the function from their posteriors to d log_z / d vector."""

    def under(self, hyperprior: Hyperprior) -> Self:
        """The same models, with this prior on the vector."""
        changed = copy.copy(self)
        changed.hyperprior = hyperprior
        return changed

    def on_bounds(self, vector: Array) -> Array:
        """For each coordinate, -1 at its lowest value, +1 at its highest, and else 0."""
        low, high = np.abs(vector - self.bounds.T) < _TOUCHING
        return high.astype(int) - low

    def solve(
        self,
        vector: Array,
        init: Sequence[Posterior] = (),
        *,
        tol: float | None = None,
        max_iter: int | None = None,
        quick: bool = False,
    ) -> tuple[Fit, Callable[[], Array]]:
        """The fit at `vector`, and a call for its gradient, which holds large arrays while kept."""
        models, gradient = self.build(vector)
        solve = self.solve_quickly if quick else self.solve_fully
        tol, max_iter = tol or self.tol, max_iter or self.max_iter
        posteriors = [
            solve(model, tol=tol, max_iter=max_iter, init=init[i] if init else None)
            for i, model in enumerate(models)
        ]
        for posterior in posteriors:
            if self.watch:
                self.watch(posterior)
        log_prior, slope = self.hyperprior(vector) if self.hyperprior else (0.0, 0.0)
        fit = Fit(np.array(vector, dtype=float), posteriors, log_prior=log_prior)
        return fit, lambda: gradient(posteriors) + slope

    def solve_fully(
        self, model: Model | KernelModel, tol: float, max_iter: int | None, init: Posterior | None
    ) -> Posterior:
        """The adaptive answer, by every scheme."""
        return solve_quietly(model, "adaptive", tol=tol, max_iter=max_iter, init=init)

    def solve_quickly(
        self, model: Model | KernelModel, tol: float, max_iter: int | None, init: Posterior | None
    ) -> Posterior:
        """The adaptive answer without sequential sweeps or the double loop.

        A step of those costs dozens of parallel ones, and a search meets them mostly at parameters
        that it is about to reject.
        """
        if isinstance(model, ClusterModel):  # it has parallel steps only
            return self.solve_fully(model, tol, max_iter, init)
        check_arguments(model, tol, max_iter, init)
        schemes = adaptive_schemes(model, init._solution if init else first_image(model))
        quick = (scheme for scheme in schemes if isinstance(scheme, Parallel))
        with threads_for(model._step_cost):
            return Posterior(model, "adaptive", Driver(tol, max_iter).run(quick))

    def has_gradient(self, fit: Fit) -> bool:
        """Whether every row's cavity is proper, as the gradient needs."""
        return all(posterior._proper_rows for posterior in fit.posteriors)
