"""A model, where an iteration on it ended, and what can be read off that."""

from collections.abc import Callable
from functools import cached_property, partial
from numbers import Integral
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from adatap.ensembles import IID, Ensemble
from adatap.forms import Gaussian, cheapest_form
from adatap.inference.driver import Outcome
from adatap.inference.loo.flags import unreliable_rows, variables_shape
from adatap.inference.loo.operators import pools_mislead, with_own_rows
from adatap.inference.loo.scores import LeaveOneOut
from adatap.inference.scheme import Solution
from adatap.inference.self_averaging.unpooled import operator_variances
from adatap.inference.sphere import is_gaussian, is_on_sphere, radial_correction
from adatap.inference.symbols import SoftOutputs, implied_logs
from adatap.inference.trust.correction import Correction, correction
from adatap.marginal import Marginal, NormalDensity
from adatap.model import KernelModel, Model, Observations
from adatap.model.checks import checked_vector
from adatap.model.cluster_order import for_prediction
from adatap.model.matrices import checked_new_rows
from adatap.model.observations import checked_offsets
from adatap.numerics.arrays import Array, read_only
from adatap.numerics.counts import check_count
from adatap.numerics.families import PAIRS
from adatap.numerics.matrices import Dense, Matrix
from adatap.numerics.matrices.shared import Shared
from adatap.numerics.memory import require_memory
from adatap.numerics.seeds import Seed, generator
from adatap.numerics.small import of_entries

# From some rows, and the means and variances of their cavities, to a result for those rows.
RowTask = Callable[[Observations, Array, Array], Array]

Method: TypeAlias = str | Ensemble | IID


class Answer(SoftOutputs):
    """All of a `Posterior` that needs no further solve. Restarts, refits and checks work on it."""

    def __init__(
        self, model: Model | KernelModel, method: Method, outcome: Outcome[Solution]
    ) -> None:
        self.model, self.method, self._outcome = model, method, outcome
        self._solution = solution = outcome.solution
        self.mean, self.variance = read_only(solution.mean), read_only(solution.variance)
        self.cavity_field = read_only(solution.cavity_field)
        self.onsager = read_only(solution.onsager)
        self.log_z, self._soft = solution.log_z, solution.soft
        self.status, self.residual = outcome.status, outcome.residual
        self.history, self.safeguards = outcome.history, outcome.safeguards

    @property
    def converged(self) -> bool:
        """Whether the residual is within the tolerance."""
        return self.status == "converged"

    @property
    def n_iter(self) -> int:
        """The number of steps taken, the first evaluation included."""
        return self.history[-1].iteration

    @cached_property
    def loo(self) -> LeaveOneOut:
        """Leave-one-out predictions for each row, and their total score."""
        own = with_own_rows(self.model, self._solution) if self.model._products_only else None
        cavities, pooled = self._row_cavities(own), self.model._products_only and own is None
        flags = partial(_flags, self.model, self._solution, self.converged, cavities, pooled)
        return LeaveOneOut.of(*cavities, flags)

    def _row_cavities(self, other: Solution | None = None) -> tuple[Observations, Array, Array]:
        rows, solution = self.model._observations, other or self._solution
        if rows is None:
            raise ValueError("loo needs rows to leave out, and this model has no design")
        if solution.row_mean is None or solution.row_variance is None:
            raise self._lacks("leave-one-out predictions")
        if not rows.paired:
            return rows, solution.row_mean, solution.row_variance
        if not self.model._has_blocks:  # the two parts of a row are then uncorrelated
            mean, variance = solution.row_mean, PAIRS.of_diagonal(solution.row_variance)
            return rows.whole, mean.reshape(-1, 2), variance
        latent, marginal = self._latent_blocks(slice(None))
        precision = np.where(rows.weights > 0, 1 / rows.noise, 0)
        variance = PAIRS.narrowed(marginal, -PAIRS.of_diagonal(precision))
        force = precision.reshape(-1, 2) * (rows.whole.targets - latent)
        return rows.whole, latent - PAIRS.times(variance, force), variance

    def _latent_blocks(self, index: slice) -> tuple[Array, Array]:
        """The means and covariances of these complex rows' parts, offsets included."""
        design, rows = self.model._design, self.model._observations
        assert design is not None
        assert rows is not None
        at = np.arange(len(rows)).reshape(-1, 2)[index]
        if design.has_entries:
            parts = design[at.ravel()].toarray()
        else:
            parts = np.array([design.row(k) for k in at.ravel()])
        both = parts[::2] + parts[1::2]
        (mean, variance), (_, total) = self._predict(Dense(parts)), self._predict(Dense(both))
        across = (total - variance[::2] - variance[1::2]) / 2
        blocks = of_entries(variance[::2], across, across, variance[1::2])
        return mean.reshape(-1, 2) + rows.offsets[at], blocks

    @property
    def _proper_rows(self) -> bool:
        """Whether no row's cavity is infinitely wide."""
        variance = self._solution.row_variance
        return variance is None or bool(np.isfinite(variance).all())

    def _sum_over_rows(self, task: RowTask) -> Array:
        """The sum of `task` over blocks of rows, wherever they are. In memory there is one."""
        return task(*self._row_cavities())

    def _for_each_row(self, task: RowTask) -> Array:
        """A value for each row, likewise."""
        return task(*self._row_cavities())

    @property
    def inclusion_probability(self) -> Array:
        """P(S_i != 0) for each variable."""
        if isinstance(self.model, KernelModel):
            raise ValueError("inclusion_probability needs a Model with a prior, not a KernelModel")
        if (beliefs := self._solution.beliefs) is not None:
            return np.minimum((beliefs.probabilities * (beliefs.values != 0)).sum(axis=0), 1)
        return self.model.prior.inclusion_probability(self.cavity_field, self.onsager)

    def _log_likelihoods(self) -> Array:
        if (beliefs := self._solution.beliefs) is not None:
            return implied_logs(self.model.prior, beliefs.values, beliefs.probabilities)
        return super()._log_likelihoods()

    def marginal(self, i: int) -> Marginal:
        """The non-Gaussian marginal of variable i (eq. 17), with `pdf` or `pmf`, `cdf`, `interval`.

        For a `KernelModel` it is that of h_i, the latent value plus its offset.
        """
        model, size = self.model, len(self.mean)
        if self.mean.ndim > 1:
            raise ValueError(
                "marginal is for rows of one latent value: with several classes, use mean, "
                "variance and covariance()"
            )
        check_variable(i, size)
        moments = self.mean[i], self.variance[i]
        if (beliefs := self._solution.beliefs) is not None:
            values, mass = beliefs.values[:, i], beliefs.probabilities[:, i]
            return Marginal(*moments, atoms=(values[mass > 0], mass[mass > 0]))
        if is_on_sphere(model):
            return Marginal(*moments, density=NormalDensity(*moments))
        index, field, onsager = np.array([i % size]), self.cavity_field[i], self.onsager[i]
        if isinstance(model, Model):
            return model.prior.take(index, size).marginal(field, onsager)
        rows = model._observations
        mean, variance = rows.offsets[i] - field / onsager, -1 / onsager
        return rows.factor.take(index, size).marginal(rows.targets[i], mean, variance)

    def covariance(self) -> Array:
        """The N x N covariance from linear response (eq. 24), with `variance` on its diagonal."""
        size, remedy = self.mean.size, "Use `variance`, or `predict` for linear combinations"
        require_memory(24.0 * size**2, f"a covariance of {size:,} variables", remedy)
        matrix = self._gaussian("covariance").covariance()
        if isinstance(self.model, Model):
            scale = self._rescaling()
            matrix *= np.outer(scale, scale)
        np.fill_diagonal(matrix, self.variance)
        return matrix

    def predict(
        self, design: ArrayLike, diagonal: ArrayLike | None = None, *, offsets: ArrayLike = 0
    ) -> tuple[Array, Array]:
        """The mean and variance of the latent value at new rows.

        Args:
            design: the new rows; for a `KernelModel`, the kernel between new points (rows) and
                training points (columns). If the model's design is a `LinearOperator`, each
                row costs a solve; or this is one too, and 64 draws give its variances to 18%.
            diagonal: for a `KernelModel`, the kernel of each new point with itself.
            offsets: added to the means.
        """
        design, diagonal, offsets = for_prediction(
            design=design, diagonal=diagonal, offsets=offsets
        )
        kernel, family = isinstance(self.model, KernelModel), self.model._families[1]
        if kernel != (diagonal is not None):
            raise ValueError("diagonal must be given for a KernelModel, and only for one")
        rows = self._new_rows(design)
        if family.shape:
            shift = checked_offsets(offsets, rows.shape[0], family)
        else:
            shift = checked_vector(offsets, "offsets", rows.shape[0], "new row")
        mean, variance = self._predict_kernel(rows, diagonal) if kernel else self._predict(rows)
        # Only rounding can make a variance negative here.
        return mean + shift, variance if family.shape else np.maximum(variance, 0)

    def sample_gaussian(self, n: int, *, seed: Seed = None) -> Array:
        """`n` draws, one a row, from the Gaussian with this `mean` and `covariance()`."""
        check_count(n, "n", 0)
        deviation = np.sqrt(self.variance).ravel()
        unit = np.where(deviation > 0, deviation, 1.0)
        values, vectors = np.linalg.eigh(self.covariance() / unit / unit[:, None])
        root = vectors * np.sqrt(np.where(values > 1e-14 * values[-1], values, 0))
        noise = generator(seed).standard_normal((n, len(unit)))
        return self.mean + (noise @ root.T * deviation).reshape(n, *self.mean.shape)

    def log_z_correction(self) -> float:
        """An estimate of the error of `log_z`, to be added to it (Opper, Paquet & Winther 2013).

        It is the leading term of an expansion about the adaptive fixed point, so it holds only
        where it is small for each site, and it does not see other modes: ask `diagnose`. Beyond
        2,500 non-Gaussian sites, or the size of the solver's matrix, it comes from a fixed sample.
        """
        total = self._correction(0).total
        if is_on_sphere(self.model):
            total += radial_correction(self.model, self._solution)
        return total

    def _correction(self, seed: Seed) -> Correction:
        if self.method != "adaptive":
            raise self._lacks("correction to log_z")
        if is_on_sphere(self.model) and is_gaussian(self.model):
            return Correction()
        if not self._proper_rows:
            raise ValueError(
                "log_z_correction needs proper cavities, and this answer has an improper one: "
                "use a lighter-tailed likelihood, or more noise"
            )
        return self._summed_correction(seed)

    def _summed_correction(self, seed: Seed) -> Correction:
        return correction(self.model, self._solution, self._gaussian("correction to log_z"), seed)

    def __repr__(self) -> str:
        return (
            f"<Posterior: {self.method}, {len(self.mean)} variables, log_z {self.log_z:.6g}, "
            f"{self.status} after {self.n_iter} steps>"
        )

    def _new_rows(self, design: ArrayLike | Shared) -> Matrix:
        size, family = len(self.mean), self.model._families[1]
        if isinstance(self.model, KernelModel):
            return checked_new_rows(design, "cross_kernel", size)
        if not family.shape:
            return checked_new_rows(design, "design", size, operators=self._predicts_by_products)
        if isinstance(design, Shared):
            return design
        return Shared(checked_new_rows(design, "design", size // family.size), family.size)

    @property
    def _predicts_by_products(self) -> bool:
        return self.model._products_only and self._solution.sites is not None

    def _predict(self, rows: Matrix) -> tuple[Array, Array]:
        if self._predicts_by_products:
            return rows @ self.mean, operator_variances(self.model, self._solution, rows)
        gaussian = self._factorised
        if gaussian is None:
            return rows @ self.mean, rows.squared_product(self.variance)
        if isinstance(rows, Shared):
            return rows @ self.mean, rows.blocks_of(self.covariance())
        return rows @ self.mean, gaussian.quadratic(rows.scaled(self._rescaling()))

    def _predict_kernel(self, rows: Matrix, diagonal: ArrayLike | None) -> tuple[Array, Array]:
        prior = checked_vector(diagonal, "diagonal", rows.shape[0], "new row")
        family = self.model._families[1]
        variance = family.spread(prior) - self._gaussian("predictions").quadratic(rows)
        slack = family.spread(1e-5 * np.abs(prior) + 1e-12)
        if (negative := np.flatnonzero(~family.is_proper(variance + slack))).size:
            raise ValueError(
                f"diagonal is too small for cross_kernel at row {negative[0]}, which gets a "
                "negative variance: both must come from the kernel that the model used"
            )
        return rows @ self._solution.row_force, variance

    def _rescaling(self) -> Array:
        """From the Gaussian's deviations to the tilted ones; 1 at an unbounded fixed point."""
        gaussian = self._gaussian("covariance").variable_cavities()[1]
        gaussian = self.model._families[0].flat_diagonal(gaussian)
        return np.sqrt(self.variance / np.maximum(gaussian, 1e-300))

    def _gaussian(self, wanted: str) -> Gaussian:
        if self._factorised is None:
            raise self._lacks(wanted)
        return self._factorised

    @cached_property
    def _factorised(self) -> Gaussian | None:
        """The solver's Gaussian. A spectral or loaded answer has only its sites until asked."""
        solution = self._solution
        if solution.gaussian is None and solution.sites is not None:
            return cheapest_form(self.model).factorise(*solution.sites)
        return solution.gaussian

    def _lacks(self, wanted: str) -> ValueError:
        return ValueError(f"method {self.method!r} gives no {wanted}: use method='adaptive'")


def check_variable(i: int, size: int) -> None:
    """Refuse what is not the position of a variable."""
    if not isinstance(i, Integral) or not -size <= i < size:
        raise ValueError(f"i must be an integer from 0 to {size - 1}, but it is {i!r}")


def _flags(
    model: Model | KernelModel,
    solution: Solution,
    converged: bool,
    cavities: tuple[Observations, Array, Array],
    pooled: bool,
) -> Array:
    if pooled and pools_mislead(model, solution):
        return cavities[0].weights > 0
    shape = variables_shape(model, solution)
    return unreliable_rows(*cavities, variables=shape, converged=converged)
