"""The evidence of a Gaussian process as a function of its kernel and likelihood parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from sklearn.gaussian_process.kernels import Kernel

from adatap.forms.kernel import KernelGaussian
from adatap.inference.posterior import Posterior
from adatap.inference.solver import solve_quietly
from adatap.learning.evidence import maximise_evidence
from adatap.learning.kernels.gradients import expand, is_covariance, leaves
from adatap.learning.parameters import FactorParameters
from adatap.learning.progress import announce
from adatap.likelihoods import Likelihood
from adatap.model import KernelModel, Observations
from adatap.model.checks import checked_kernel
from adatap.numerics.arrays import Array
from adatap.numerics.memory import require_memory

Optimizer = Callable[..., tuple[Array, float]]

_TO_SOLVE = 6  # n x n arrays at the peak of one solve
_TO_LEARN = 5  # and beside them while learning, plus two for each part of the kernel


def require_kernel_memory(size: int, kernel: Kernel, *, learning: bool, fits: int = 1) -> None:
    """Refuse `fits` kernel models of `size` rows that cannot be held."""
    arrays = _TO_SOLVE + learning * (_TO_LEARN + 2 * len(list(leaves(kernel)))) + 2 * (fits - 1)
    require_memory(
        8.0 * arrays * size**2,
        f"A kernel model of {size:,} rows, with {arrays} matrices of {size:,} x {size:,},",
        "Set n_inducing=500, say (--inducing 500 in the command), or use TAPClassifier or "
        "TAPRegressor: their memory grows only linearly with the rows",
    )


@dataclass(frozen=True)
class KernelData:
    """Rows whose latent covariance is `amplitude * (kernel(points) + diag(jitter))`.

    `targets` and `offsets` have an entry for each output; outputs share only their parameters.
    With `inducing` points the covariance is approximated through them.
    """

    points: Any
    targets: Sequence[Array]
    offsets: Sequence[Any]
    weights: Any = 1.0
    amplitude: float = 1.0
    jitter: Any = 0.0
    inducing: Any = None


class KernelFit(NamedTuple):
    """Parameters, with the posterior of each output."""

    kernel: Kernel
    likelihood: Likelihood
    posteriors: list[Posterior]
    converged: bool

    @property
    def log_z(self) -> float:
        """The log evidence of all outputs."""
        return sum(posterior.log_z for posterior in self.posteriors)


class KernelEvidence:
    """The vector is the entries of `kernel.theta` that `free` marks, then the likelihood's."""

    def __init__(
        self,
        data: KernelData,
        kernel: Kernel,
        free: Array,
        likelihood: FactorParameters[Likelihood],
        *,
        tol: float,
        max_iter: int | None = None,
    ) -> None:
        self.data, self.kernel, self.free, self.likelihood = data, kernel, free, likelihood
        self.tol, self.max_iter = tol, max_iter
        self._theta, self._split = kernel.theta, int(free.sum())
        self.start = np.r_[self._theta[free], likelihood.start]
        self.bounds = np.r_[np.reshape(kernel.bounds, (-1, 2))[free], likelihood.bounds]
        self._contract: Callable[[Array], Array] | None = None

    def parameters(self, vector: Array) -> tuple[Kernel, Likelihood]:
        """The kernel and the likelihood at `vector`."""
        theta = self._theta.copy()
        theta[self.free] = vector[: self._split]
        kernel = self.kernel.clone_with_theta(theta) if self._split else self.kernel
        return kernel, self.likelihood.at(vector[self._split :])

    def models(self, vector: Array) -> list[KernelModel]:
        """One model an output, sharing one matrix."""
        data, size = self.data, len(self.data.points)
        kernel, likelihood = self.parameters(vector)
        self._contract = None  # frees the last matrices before the next are built
        matrix, contract = expand(kernel, data.points)
        self._contract = contract if self._split else None
        if data.amplitude != 1 or np.any(data.jitter):
            matrix = matrix * data.amplitude
            matrix[np.diag_indices(size)] += data.amplitude * data.jitter
        if not is_covariance(kernel):
            matrix = checked_kernel(matrix)
        return [
            KernelModel._of_covariance(
                matrix, Observations.checked(size, targets, likelihood, offsets, data.weights)
            )
            for targets, offsets in zip(data.targets, data.offsets, strict=True)
        ]

    def solve(self, vector: Array, init: Sequence[Posterior] | None = None) -> list[Posterior]:
        """The posterior of each output."""
        models = self.models(vector)
        starts: Sequence[Posterior | None] = init or [None] * len(models)
        return [
            solve_quietly(model, "adaptive", tol=self.tol, max_iter=self.max_iter, init=earlier)
            for model, earlier in zip(models, starts, strict=True)
        ]

    def gradient(self, *posteriors: Posterior) -> Array:
        """d sum(log_z) / d vector, for posteriors of the models that were built last.

        At a fixed point d log_z / dK = (b b' - A) / 2, where the mean is K b and
        A = (K + diag(1 / tau))^-1.
        """
        own = sum(self.likelihood.gradient(posterior) for posterior in posteriors)
        if self._contract is None:
            return np.asarray(own)
        weights = _twice_slope(posteriors[0])
        for posterior in posteriors[1:]:
            weights += _twice_slope(posterior)
        return np.r_[self._contract(weights)[self.free] * (self.data.amplitude / 2), own]

    def maximise(
        self,
        starts: Sequence[Array],
        optimizer: Optimizer | None = None,
        init: Sequence[Posterior] | None = None,
    ) -> KernelFit:
        """The best fit from `starts`; `optimizer` is a callable in scikit-learn's convention."""
        if not len(self.start):
            vector, posteriors, converged = self.start, self.solve(self.start, init), True
        elif optimizer is None and len(self.data.targets) == 1 and not self._may_be_singular():
            vector, posterior, converged = maximise_evidence(
                lambda vector: self.models(vector)[0],
                lambda posterior, _: self.gradient(posterior),
                starts,
                self.bounds,
                tol=self.tol,
                max_iter=self.max_iter,
                init=init[0] if init else None,
            )
            posteriors = [posterior]
        else:
            vector, posteriors, converged = self._maximise_sum(starts, optimizer, init)
        converged = converged and all(posterior.converged for posterior in posteriors)
        return KernelFit(*self.parameters(vector), posteriors, converged)

    def _may_be_singular(self) -> bool:
        """Whether the noise is Gaussian and held, so that it may be lost in rounding."""
        noise = self.likelihood.factor.gaussian_noise(self.data.targets[0])
        return not self.likelihood.names and not np.isnan(noise).any()

    def _maximise_sum(
        self, starts: Sequence[Array], optimizer: Optimizer | None, last: Any
    ) -> tuple[Array, list[Posterior], bool]:
        best: tuple[float, Array, Array] | None = None

        def objective(vector: Array, eval_gradient: bool = True) -> Any:
            nonlocal last, best
            vector = np.array(vector, dtype=float)
            try:
                last = self.solve(vector, last)
            except ValueError:  # singular here: a value above the best sends the search back
                if best is None:
                    raise
                move = vector - best[1]
                rise = abs(best[2] @ move) + 1
                value, slope = best[0] + rise, 2 * rise * move / (move @ move)
                return (value, slope) if eval_gradient else value
            value = -sum(posterior.log_z for posterior in last)
            announce(-value)
            slope = -self.gradient(*last) if eval_gradient else np.zeros(len(vector))
            if best is None or value < best[0]:
                best = value, vector, slope
            return (value, slope) if eval_gradient else value

        found = [(optimizer or _descend)(objective, start, bounds=self.bounds) for start in starts]
        vector = np.asarray(min(found, key=lambda pair: pair[1])[0], dtype=float)
        step = np.clip(vector - objective(vector)[1], *self.bounds.T) - vector
        return vector, last, optimizer is not None or bool(np.abs(step).max() < 0.05)


def _twice_slope(posterior: Posterior) -> Array:
    gaussian, force = posterior._factorised, posterior._solution.row_force
    assert isinstance(gaussian, KernelGaussian)
    assert force is not None
    result = np.outer(force, force)
    result -= gaussian.system.inverse().T
    return result


def _descend(objective: Any, start: Array, bounds: Array) -> tuple[Array, float]:
    """L-BFGS-B, scaled so that its first step, the whole gradient, is at most 1."""
    unit = max(float(np.linalg.norm(objective(start)[1])), 1.0)
    found = minimize(
        lambda vector: tuple(part / unit for part in objective(vector)),
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options={"gtol": 1e-3 / unit, "ftol": 1e-8 / unit},
    )
    return found.x, found.fun * unit
