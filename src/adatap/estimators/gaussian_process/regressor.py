"""`GaussianProcessRegressor`."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.linalg import cholesky
from sklearn.base import MultiOutputMixin
from sklearn.gaussian_process.kernels import RBF, Kernel
from sklearn.utils import Tags, check_random_state

from adatap import likelihoods
from adatap.estimators.attributes import one_or_list
from adatap.estimators.base import Latent, PerRow, Regressor
from adatap.estimators.factors import Learn
from adatap.estimators.gaussian_process import online
from adatap.estimators.gaussian_process.base import GaussianProcess
from adatap.estimators.gaussian_process.draws import Sampler
from adatap.estimators.gaussian_process.inputs import check_options, checked_points, weighted_rows
from adatap.estimators.gaussian_process.learning import Learned
from adatap.estimators.gaussian_process.loo import Given
from adatap.estimators.gaussian_process.online import Piece
from adatap.estimators.gaussian_process.targets import (
    Scales,
    can_normalise,
    checked_alpha,
    checked_outputs,
    chosen_likelihood,
    output_scales,
)
from adatap.estimators.inputs import checked_rows
from adatap.estimators.linear.layout import Levels
from adatap.estimators.linear.online import check_likelihood
from adatap.forms.kernel import KernelGaussian
from adatap.learning.climb import Optimizer
from adatap.learning.kernels.evidence import KernelData
from adatap.learning.kernels.inducing import objective_of
from adatap.likelihoods import Likelihood
from adatap.likelihoods.latent import LatentLaw
from adatap.likelihoods.summary import TargetSummary
from adatap.model.cluster_order import rows_in_one_order
from adatap.numerics.arrays import Array
from adatap.numerics.counts import check_count
from adatap.numerics.memory import require_memory


class GaussianProcessRegressor(MultiOutputMixin, Regressor, GaussianProcess):
    """Gaussian process regression under any likelihood, with scikit-learn's interface.

    Args:
        kernel: a scikit-learn kernel, which sees X unchanged. None standardises X and y and
            learns a constant times an RBF.
        alpha: known noise variance of the training rows, which predictions leave out, as in
            scikit-learn. None learns Gaussian noise, but is scikit-learn's 1e-10 if the kernel
            has a `WhiteKernel` or `optimizer` is None. Beside `likelihood`, it is added to the
            diagonal of the kernel.
        optimizer: "fmin_l_bfgs_b", a callable as in scikit-learn, or None to learn nothing.
        n_restarts_optimizer: further searches, from random points within the kernel's bounds.
        normalize_y: the kernel and `alpha` describe y less its mean, over its deviation.
        copy_X_train: keep a copy of X rather than a reference.
        n_targets: the number of outputs, for predictions before a fit.
        random_state: for the restarts.
        likelihood: an object, in the units of y, or a name such as "student-t" or "poisson".
        learn: "all", None, or a list of "kernel", "likelihood" and names from `summary()`.
        tol: the solver's tolerance.
        n_inducing: approximate the kernel through this many points, at a cost linear in the
            rows. They are k-means centres, seeded by `random_state` (0 for None).
        inducing_points: such points themselves, in the units of X.
        integrate: whether to integrate the learned hyperparameters out of predictions and
            `loo_`. "few_rows" does so under 100 rows, for up to three of them and a log-concave
            likelihood with no log link. "auto" is that for `kernel=None`, and else False.
        levels: for each category, the positions of its 0/1 columns, which leave out a reference
            level. The kernel then sees all its levels, the reference too, equally far apart.

    Attributes:
        kernel_, X_train_, y_train_, alpha_, L_, log_marginal_likelihood_value_: as in
            scikit-learn, so of the normalised y under `normalize_y`.
        log_evidence_, likelihood_: in the units of y.
        posterior_, loo_: lists for several outputs, which share their hyperparameters.
        inducing_points_: in the units of X; absent from a dense model.
        mixture_: only if the hyperparameters are integrated out, the `Mixture` over them.
        on_bounds_: "lower" or "upper" by name, for hyperparameters that ended there.
        converged_: whether every solve and the search converged.
    """

    def __init__(
        self,
        kernel: Kernel | None = None,
        *,
        alpha: ArrayLike | None = None,
        optimizer: str | Optimizer | None = "fmin_l_bfgs_b",
        n_restarts_optimizer: int = 0,
        normalize_y: bool = False,
        copy_X_train: bool = True,
        n_targets: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        likelihood: str | Likelihood | None = None,
        learn: Learn = "all",
        tol: float = 1e-6,
        n_inducing: int | None = None,
        inducing_points: ArrayLike | None = None,
        integrate: bool | str = "auto",
        levels: Levels = None,
    ) -> None:
        self.kernel, self.alpha, self.optimizer = kernel, alpha, optimizer
        self.n_restarts_optimizer, self.normalize_y = n_restarts_optimizer, normalize_y
        self.copy_X_train, self.n_targets, self.random_state = copy_X_train, n_targets, random_state
        self.likelihood, self.learn, self.tol = likelihood, learn, tol
        self.n_inducing, self.inducing_points = n_inducing, inducing_points
        self.integrate, self.levels = integrate, levels

    def fit(self, X: Any, y: Any, sample_weight: PerRow = None, offset: PerRow = None) -> Self:
        """Fit. A weight of 2 is the row twice; `offset` is added to the latent value."""
        X, y, sample_weight, offset = rows_in_one_order(X, y, sample_weight, offset)
        check_options(self)
        points = checked_points(self, X, self.kernel, reset=True)
        self._fit_rows(points, y, sample_weight, offset)
        return self

    def partial_fit(
        self, X: Any, y: Any, sample_weight: PerRow = None, *, offset: PerRow = None
    ) -> Self:
        """Add rows in bounded memory.

        The first 1,000 rows decide the hyperparameters and the inducing points. Later ones are
        kept only as a Gaussian on those points.
        """
        X, y, sample_weight, offset = rows_in_one_order(X, y, sample_weight, offset)
        check_options(self)
        first, likelihood = not self.__sklearn_is_fitted__(), chosen_likelihood(self.likelihood)
        check_likelihood(self, likelihood)
        if self.alpha is not None and np.size(self.alpha) > 1:
            raise ValueError("alpha differs from row to row, so partial_fit cannot carry it on")
        points = checked_points(self, X, self.kernel, reset=first)
        outputs = checked_outputs(self, y, likelihood, len(points))
        if not first and len(outputs) != len(self._units):
            raise ValueError(f"y has {len(outputs)} outputs, but earlier had {len(self._units)}")
        rows = checked_rows(sample_weight, offset, len(points))
        online.add(self, Piece(points, _stacked(outputs), *rows))
        return self

    def predict(
        self,
        X: Any,
        return_std: bool = False,
        return_cov: bool = False,
        offset: PerRow = None,
        *,
        trials: PerRow = None,
    ) -> Any:
        """E[y | x], and on request its standard deviation or covariance, noise included.

        A binomial target is the number of successes in `trials`, by default 1.
        """
        if not return_cov:
            return super().predict(X, return_std, offset=offset, trials=trials)
        if return_std:
            raise RuntimeError("At most one of return_std or return_cov can be requested.")
        points = self._joint_rows(X, offset)[0]
        laws = self._predictive(self._new_latent(X, offset), trials)
        if self.__sklearn_is_fitted__():
            covariances = [average.covariance(points) for average in self._averages()]
        else:
            covariances = [self._prior_kernel(points)] * len(laws)
        of_y = [law.covariance(own) for law, own in zip(laws, covariances, strict=True)]
        return self._joined([law.mean() for law in laws]), self._joined(of_y, power=2)

    def sample_y(
        self,
        X: Any,
        n_samples: int = 1,
        random_state: int | np.random.RandomState | None = 0,
        offset: PerRow = None,
    ) -> Array:
        """Joint draws of y, along the last axis; before a fit, from the prior."""
        check_count(n_samples, "n_samples", 0)
        points, offsets = self._joint_rows(X, offset)
        skewed = self._new_likelihood().target_link == "log"
        generator = check_random_state(random_state)
        sampler = Sampler(generator, lambda law: self._predictive([law])[0], skewed)
        if self.__sklearn_is_fitted__():
            pairs = zip(self._averages(), self._shifts(offsets), strict=True)
            draws = [sampler.from_average(own, points, shift, n_samples) for own, shift in pairs]
        else:
            prior = offsets, self._prior_kernel(points), n_samples
            draws = [sampler.from_gaussian(law, *prior) for law in self._latent(X, offset)]
        return self._joined(draws) if len(draws) == 1 else self._joined(draws).swapaxes(1, 2)

    def log_marginal_likelihood(
        self, theta: ArrayLike | None = None, eval_gradient: bool = False, clone_kernel: bool = True
    ) -> Any:
        """The log evidence at the kernel's log hyperparameters, with its gradient on request.

        The likelihood stays as fitted. `kernel_` never changes, whatever `clone_kernel` is.
        """
        if (theta := self._checked_theta(theta, eval_gradient)) is None:
            return self.log_marginal_likelihood_value_
        value, gradient = self._evidence_at(theta, self._processes(), eval_gradient, self._jitter)
        return (value + self._jacobian, gradient) if eval_gradient else value + self._jacobian

    def summary(self) -> pd.DataFrame:
        """Each hyperparameter's value, its bounds, and whether it was learned."""
        self._require_fit()
        return self._tables()[0]

    @property
    def L_(self) -> Array:
        """The lower Cholesky factor of the kernel plus the sites' variances."""
        if self._inducing() is not None:
            raise AttributeError("L_ is n x n, so a model with inducing points has none")
        gaussian = self._posteriors()[0]._factorised
        assert isinstance(gaussian, KernelGaussian)
        if gaussian.system.noise.min() < 0:
            raise AttributeError("L_ does not exist, since some rows have a negative precision")
        total = gaussian.kernel.toarray() + np.diag(gaussian.system.noise)
        return cholesky(total / self._amplitude, lower=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def _fit_rows(self, points: Array, y: Any, sample_weight: PerRow, offset: PerRow) -> None:
        size, likelihood = len(points), chosen_likelihood(self.likelihood)
        outputs, alpha = checked_outputs(self, y, likelihood, size), checked_alpha(self, size)
        # Beside a likelihood `alpha` joins the kernel, and otherwise it is the noise.
        self._known_noise = alpha is not None and self.likelihood is None
        jittered = alpha is not None and not self._known_noise
        jitter: Any = alpha if jittered else 0.0
        counts, offsets = checked_rows(sample_weight, offset, size)
        rows, weights = weighted_rows(self, counts, jitter=jittered)
        self._keep_points(points, rows, weights)
        self._jitter = jitter[rows] if np.ndim(jitter) else jitter
        held, normalised = [y[rows] for y in outputs], bool(self.normalize_y) or self.kernel is None
        scales = output_scales(likelihood, held, weights, offsets[rows], normalised=normalised)
        self._centres, self._units, self._amplitude = scales[:3]
        if self._known_noise:
            likelihood = likelihoods.Gaussian(alpha * self._amplitude)
        else:
            summary = TargetSummary.of(np.hstack(held), np.tile(weights, len(held)))
            likelihood = chosen_likelihood(self.likelihood, scales.deviation).for_targets(summary)
        jitter = np.broadcast_to(self._amplitude * jitter, size)
        given = [
            Given(points, y / unit, counts, (offsets + centre) / unit, likelihood, jitter)
            for y, centre, unit in zip(outputs, self._centres, self._units, strict=True)
        ]
        fit = self._maximise(given, rows, weights, scales)
        self._keep([fit])
        self._store(fit.optimum.log_z, held, weights.sum())
        fits = zip(self._averages(), given, self._units, strict=True)
        loos = [self._loo(p, own, rows)._in_units(unit) for p, own, unit in fits]
        self.loo_ = one_or_list(loos)
        self.converged_ = self._report([fit])

    def _held_rows(self) -> Piece:
        """The reverse of `_in_model`, for the rows of the posteriors."""
        models: list[Any] = [posterior.model for posterior in self._posteriors()]
        y = _stacked([own.targets * unit for own, unit in zip(models, self._units, strict=True)])
        offsets = models[0].offsets - self._origins()[0]  # the first output's unit is 1
        return Piece(self.X_train_, y, models[0].weights, offsets)

    def _in_model(self, rows: Piece) -> tuple[list[Array], list[Array]]:
        """The targets and the offsets of each output."""
        targets = [rows.y] if len(self._units) == 1 else list((rows.y / self._units).T)
        return targets, list(self._shifts(rows.offsets))

    def _keep_rows(self, rows: Piece, evidences: list[float], *, added: bool) -> None:
        earlier = self.log_evidence_, self.log_marginal_likelihood_value_
        outputs = [rows.y] if len(self._units) == 1 else list(rows.y.T)
        self._store(sum(evidences), outputs, rows.weights.sum())
        if added:
            self.log_evidence_ += earlier[0]
            self.log_marginal_likelihood_value_ += earlier[1]

    def _origins(self) -> list[float]:
        return list(self._centres / self._units)

    def _kernels_and_points(self) -> list[tuple[Kernel, Array]]:
        return [(self.kernel_, self.X_train_)] * len(self._units)

    def _maximise(self, given: list[Given], rows: Array, weights: Array, scales: Scales) -> Learned:
        """Learn `kernel_` and `likelihood_` from these rows of each output."""
        likelihood = given[0].likelihood.take(rows, len(given[0].weights))
        plan = self._plan(likelihood, scales.deviation, held=self._known_noise, fits=len(given))
        outputs = [own.targets[rows] for own in given], [own.offsets[rows] for own in given]
        points, inducing = self._seen(self.X_train_), self._inducing()
        data = KernelData(points, *outputs, weights, self._amplitude, self._jitter, inducing)
        objective = objective_of(data, *plan, tol=self.tol)
        fit = self._search(objective, scales.deviation, scales.size)()
        self.kernel_, self.likelihood_ = objective.parameters(fit.optimum.vector)
        return fit

    def _store(self, log_z: float, outputs: list[Array], count: float) -> None:
        self.log_evidence_ = log_z - count * float(np.log(self._units).sum())
        self.log_marginal_likelihood_value_ = self.log_evidence_
        scale = 1.0
        if self.normalize_y and can_normalise(self.likelihood_):
            scale = np.sqrt(self._amplitude)
            parts = zip(outputs, self._centres, self._units * scale, strict=True)
            outputs = [(y - centre) / unit for y, centre, unit in parts]
            self.log_marginal_likelihood_value_ = log_z + count * len(outputs) * np.log(scale)
        self._jacobian = self.log_marginal_likelihood_value_ - log_z
        self.y_train_ = self._joined(outputs, power=0)
        forces: list[Any] = [posterior._solution.row_force for posterior in self._posteriors()]
        self.alpha_ = self._joined(forces, power=0) * np.sqrt(self._amplitude)

    def _new_likelihood(self) -> Likelihood:
        if self.__sklearn_is_fitted__():
            return likelihoods.Gaussian(0.0) if self._known_noise else self.likelihood_
        if self.likelihood is None:
            return likelihoods.Gaussian(0.0)
        return chosen_likelihood(self.likelihood)

    def _joint_rows(self, X: Any, offset: PerRow) -> tuple[Array, Array]:
        """`_new_rows`, if their covariance can be held."""
        points, offsets = self._new_rows(X, offset)
        what = f"The covariance of {len(points):,} rows"
        require_memory(48.0 * len(points) ** 2, what, "Use return_std, or fewer rows")
        return points, offsets

    def _latent(self, X: Any, offset: PerRow, *, skewed: bool = False) -> Latent:
        """Of each output, in the model's units; before a fit, of the prior."""
        points, offsets = self._new_rows(X, offset)
        if not self.__sklearn_is_fitted__():
            prior = LatentLaw.gaussian(offsets, self._prior_kernel.diag(points))
            return [prior] * (self.n_targets or 1)
        pairs = zip(self._averages(), self._shifts(offsets), strict=True)
        return [average.law(points, skewed=skewed).shifted(shift) for average, shift in pairs]

    @property
    def _prior_kernel(self) -> Kernel:
        return RBF() if self.kernel is None else self.kernel

    def _new_rows(self, X: Any, offset: PerRow) -> tuple[Array, Array]:
        """The checked points, as the kernel sees them, and their offsets."""
        fitted = self.__sklearn_is_fitted__()
        kernel = self.kernel_ if fitted else self._prior_kernel
        points = checked_points(self, X, kernel, reset=False)
        return self._seen(points) if fitted else points, checked_rows(None, offset, len(points))[1]

    def _shifts(self, offsets: Array) -> Array:
        """What each output adds to the latent values of its model."""
        return (self._centres[:, None] + offsets) / self._units[:, None]


def _stacked(outputs: list[Array]) -> Array:
    return outputs[0] if len(outputs) == 1 else np.column_stack(outputs)
