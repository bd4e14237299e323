"""What the Gaussian process classifier and regressor share."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Kernel
from sklearn.utils import check_random_state

from adatap.estimators.attributes import one_or_list
from adatap.estimators.base import Supervised
from adatap.estimators.columns import ColumnMoments
from adatap.estimators.convergence import ConvergenceWarning, report_convergence, report_integral
from adatap.estimators.factors import Learn, default_bounds
from adatap.estimators.gaussian_process.inputs import (
    checked_inducing,
    equidistant,
    learned,
    scaling_beside,
)
from adatap.estimators.gaussian_process.learning import Learned, learn
from adatap.estimators.gaussian_process.loo import Given, by_input_row, unseen_scores
from adatap.estimators.gaussian_process.online import is_summarised
from adatap.estimators.gaussian_process.process import Average, Process
from adatap.estimators.gaussian_process.summary import on_bounds, parameter_table
from adatap.estimators.linear.layout import Levels, checked_levels
from adatap.inference.blocks import as_shown
from adatap.inference.loo.scores import LeaveOneOut
from adatap.inference.posterior import Posterior
from adatap.learning.climb import Optimizer
from adatap.learning.kernels.evidence import KernelData, KernelObjective, require_kernel_memory
from adatap.learning.kernels.inducing import latent_loo, objective_of, require_inducing_memory
from adatap.learning.kernels.inducing_points import metric, place
from adatap.learning.kernels.search import length_bounds, out_of_reach, search
from adatap.learning.parameters import FactorParameters
from adatap.learning.search import maximise
from adatap.likelihoods import Likelihood
from adatap.numerics.arrays import Array, finite_array

_LEAST_NOISE = 1e-3  # of the latent scale; less would be lost in the kernel's rounding


class Plan(NamedTuple):
    """What a fit starts from, and what it may change."""

    kernel: Kernel
    free: Array
    likelihood: FactorParameters[Likelihood]


class GaussianProcess(Supervised):
    """Standardisation, the plan of a fit, latent predictions and the table of parameters."""

    kernel: Kernel | None
    optimizer: str | Optimizer | None
    n_restarts_optimizer: int
    copy_X_train: bool
    random_state: int | np.random.RandomState | None
    learn: Learn
    tol: float
    n_inducing: int | None
    inducing_points: ArrayLike | None
    integrate: bool | str
    levels: Levels
    log_evidence_: Any
    _amplitude = 1.0  # multiplies the kernel
    _jitter: Any = 0.0  # joins its diagonal

    @abstractmethod
    def summary(self) -> pd.DataFrame:
        """Each hyperparameter's value, its bounds, and whether it was learned."""

    @property
    def on_bounds_(self) -> dict[str, str]:
        """By its name in `summary()`, "lower" or "upper" for each value learned to a bound."""
        return on_bounds(self.summary())

    def _keep_points(self, points: Array, rows: Array, weights: Array) -> None:
        if not np.array_equal(rows, np.arange(len(points))) or self.copy_X_train:
            points = points[rows]
        self.X_train_ = points
        self._shift = self._gain = None
        self._levels = []
        if self.levels is not None:
            self._levels = checked_levels(self.levels, ColumnMoments.of(points, weights))
        if self.kernel is None:
            moments = ColumnMoments.of(points, weights)
            self._shift, scales = scaling_beside(moments, self._levels)
            self._gain = moments.varies / scales  # a constant column is ignored, in new rows too
        self._keep_inducing(weights, self.n_inducing)

    def _keep_inducing(self, weights: Array, count: int | None) -> None:
        self.__dict__.pop("inducing_points_", None)
        points = self.X_train_
        if self.inducing_points is not None:
            self.inducing_points_ = checked_inducing(self)
        elif count is not None:
            require_inducing_memory(len(points), min(count, len(points)), learning=False)
            scale = self._gain if self.kernel is None else metric(self.kernel, points)
            draws = check_random_state(0 if self.random_state is None else self.random_state)
            self.inducing_points_ = place(points, weights, count, scale, draws)

    def _inducing(self) -> Array | None:
        """The inducing points as the kernel sees them; None for a dense model."""
        return self._seen(self.inducing_points_) if hasattr(self, "inducing_points_") else None

    @abstractmethod
    def _kernels_and_points(self) -> list[tuple[Kernel, Array]]:
        """For each fit, its kernel at the mode and its rows of `X_train_`."""

    def _processes(self) -> list[Process]:
        """Each fit at the mode."""
        pairs = zip(self._posteriors(), self._kernels_and_points(), strict=True)
        shared = self._inducing(), self._amplitude
        return [Process(kernel, p, self._seen(points), *shared) for p, (kernel, points) in pairs]

    def _averages(self) -> list[Average]:
        """Each fit over its hyperparameters, or at the mode alone if they are not integrated."""
        modes, averages = self._processes(), []
        kernels = getattr(self, "_node_kernels", [[mode.kernel] for mode in modes])
        differ = hasattr(self, "mixture_") and bool(self._likelihood_bounds)
        for mode, mixture, own in zip(modes, self._mixtures(), kernels, strict=True):
            nodes = zip(own, mixture.parts, strict=True)
            processes = [mode._replace(kernel=kernel, posterior=part) for kernel, part in nodes]
            averages.append(Average(mixture, processes, differ))
        return averages

    def _keep(self, fits: list[Learned]) -> None:
        """Store the posteriors and the mixtures if there are any."""
        self.posterior_ = one_or_list([as_shown(p) for fit in fits for p in fit.optimum.posteriors])
        self.__dict__.pop("mixture_", None)
        self.__dict__.pop("_node_kernels", None)
        if any(fit.integrated for fit in fits):
            self.mixture_ = one_or_list([as_shown(own) for fit in fits for own in fit.mixtures])
            self._node_kernels = [fit.kernels for fit in fits for _ in fit.mixtures]

    def _report(self, fits: list[Learned]) -> bool:
        reports = [
            report_convergence(fit.optimum.posteriors, fit.optimum.converged, self.tol)
            and report_integral(fit.complete)
            for fit in fits
        ]
        return all(reports)

    def _loo(self, average: Average, given: Given, rows: Array) -> LeaveOneOut:
        """For all the given rows. The model holds `rows`; those of no weight are predicted."""
        scored: Sequence[Array] = ()
        if not given.weights.all():
            unseen = given.take(np.flatnonzero(given.weights == 0))
            unseen = unseen._replace(points=self._seen(unseen.points))
            scored = unseen_scores(average, unseen, list(self._likelihood_bounds))
        whole = by_input_row(self._held_loo(average), rows, given.weights, scored)
        return whole._after_fitting(self._fitted_count(average))

    def _held_loo(self, average: Average) -> LeaveOneOut:
        """For the rows that the model holds."""
        return average.mixture.loo if self._inducing() is None else latent_loo(average.mixture)

    def _fitted_count(self, average: Average) -> float:
        """The hyperparameters at their mode, for each of the outputs that share them."""
        at_mode = (self._free.sum() + len(self._likelihood_bounds)) * (len(average.processes) == 1)
        return float(at_mode / len(getattr(self, "_units", [1])))

    def _seen(self, points: Array) -> Array:
        """Points as the kernel sees them."""
        scaled = points if self._shift is None else (points - self._shift) * self._gain
        return equidistant(scaled, self._levels)

    def _plan(self, likelihood: Likelihood, scale: float, *, held: bool, **counts: int) -> Plan:
        """`scale` is that of the latent value; `held` keeps the likelihood as it is.

        `counts` has the number of `fits`, or the `classes` of a softmax, which must fit in memory.
        """
        default = ConstantKernel(1.0, (1e-4, 1e4)) * RBF()
        kernel = default if self.kernel is None else clone(self.kernel)
        free, names = learned(self.learn, kernel, None if held else likelihood)
        if self.optimizer is None:
            free, names = np.zeros_like(free), []
        size = len(self.X_train_)
        if (inducing := self._inducing()) is None:
            require_kernel_memory(size, kernel, learning=bool(free.any()), **counts)
        else:
            require_inducing_memory(
                size, len(inducing), learning=bool(free.any() or names), **counts
            )
        if self._gain is not None:
            reach = max(int(np.count_nonzero(self._gain)), 1) ** 0.5
            default.k2 = RBF(reach, length_bounds(self._seen(self.X_train_), reach))
        bounds = default_bounds(likelihood, names, scale)
        for name in bounds.keys() & likelihood.unit_powers.keys():
            least = (_LEAST_NOISE * scale) ** likelihood.unit_powers[name]
            bounds[name] = min(least, getattr(likelihood, name)), bounds[name][1]
        self._free, self._likelihood_bounds = free, bounds
        return Plan(kernel, free, FactorParameters(likelihood, bounds))

    def _search(
        self,
        objective: KernelObjective,
        deviation: float,
        size: float,
        init: Sequence[Posterior] = (),
    ) -> Callable[[], Learned]:
        """The search and the integral, as a job to run anywhere. See `search` for the scales."""
        if names := out_of_reach(objective, size):
            warnings.warn(
                f"the kernel's bounds on {', '.join(names)} exclude every value that suits the "
                "scale of the data, so the fit is poor. Widen them, rescale X and y, or pass "
                "kernel=None",
                ConvergenceWarning,
                stacklevel=4,
            )
        starts = [objective.start, *self._restarts(objective)]
        if callable(self.optimizer):
            job = partial(maximise, objective, starts, init=init, optimizer=self.optimizer)
        else:
            job = partial(search, objective, starts, init, deviation, size)
        integrated = None if isinstance(self.integrate, str) else bool(self.integrate)
        if self.integrate == "auto" and (self.kernel is not None or callable(self.optimizer)):
            integrated = False  # these keep the meaning that they have in scikit-learn
        return partial(learn, objective, job, integrated, deviation, size)

    def _restarts(self, objective: KernelObjective) -> Array:
        """Uniform within the kernel's bounds, as in scikit-learn."""
        starts = np.tile(objective.start, (self.n_restarts_optimizer, 1))
        bounds = objective.bounds[: objective.free.sum()]
        if not len(starts) or not len(bounds):
            return starts[:0]
        if not np.isfinite(bounds).all():
            raise ValueError("n_restarts_optimizer above 0 needs all the kernel's bounds finite")
        draws = check_random_state(self.random_state)
        starts[:, : len(bounds)] = draws.uniform(*bounds.T, (len(starts), len(bounds)))
        return starts

    def _checked_theta(
        self, theta: ArrayLike | None, eval_gradient: bool, kernels: int = 1
    ) -> Array | None:
        """Log hyperparameters of one kernel, or of each in turn; None for the fitted ones."""
        self._require_fit()
        if theta is None:
            if eval_gradient:
                raise ValueError("eval_gradient needs theta, such as kernel_.theta")
            return None
        if is_summarised(self):
            raise ValueError("another theta needs all the rows, and partial_fit has not kept them")
        array, sizes = finite_array(theta, "theta"), (len(self._free), kernels * len(self._free))
        if array.ndim != 1 or len(array) not in sizes:
            lengths = " or ".join(map(str, dict.fromkeys(sizes)))
            raise ValueError(f"theta must have {lengths} entries, but its shape is {array.shape}")
        return array

    def _evidence_at(
        self, theta: Array, processes: list[Process], slope: bool, jitter: Array | float = 0.0
    ) -> tuple[float, Array]:
        """The log evidence at another theta of fits that share a kernel, and perhaps its slope."""
        first = processes[0]
        kernel, likelihood, points = first.kernel, first.likelihood, first.points
        fitted = [process.posterior for process in processes]
        models: list[Any] = [posterior.model for posterior in fitted]
        rows = [model.targets for model in models], [model.offsets for model in models]
        data = KernelData(
            points, *rows, models[0].weights, self._amplitude, jitter, self._inducing()
        )
        free, held = np.ones(len(theta), dtype=bool), FactorParameters(likelihood, {})
        fit, gradient = objective_of(data, kernel, free, held, tol=self.tol).solve(theta, fitted)
        report_convergence(fit.posteriors, True, self.tol)
        return fit.log_z, gradient() if slope else np.zeros(len(theta))

    def _tables(self) -> list[pd.DataFrame]:
        features, bounds = getattr(self, "feature_names_in_", ()), self._likelihood_bounds
        return [
            parameter_table(own.kernel, self._free, own.likelihood, bounds, features)
            for own in self._processes()
        ]
