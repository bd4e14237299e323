"""The base class of likelihoods, which derives everything from `log_density` or from `tilted`.

That includes a likelihood's power, which is one too.
"""

from typing import Any, Self

import numpy as np

from adatap.factor import Moments, checked, floats
from adatap.likelihoods.narrow import narrow_response
from adatap.likelihoods.predictive import Observed, TargetKind, TargetLaw
from adatap.likelihoods.rows import (
    Response,
    Rows,
    expected_factor,
    from_density,
    from_tilted,
    observed_response,
)
from adatap.likelihoods.summary import LatentScale, TargetSummary
from adatap.marginal import IntegratedDensity, Marginal, NormalDensity, one_site
from adatap.numerics.arrays import Array
from adatap.numerics.derivatives import derivatives
from adatap.numerics.quadrature import integrate
from adatap.numerics.tails import LOG_2PI, quiet


class Likelihood(TargetLaw):
    """A factor F(target, h). Define `log_density` or `tilted`, or both.

    The tilted weight is F(h) N(h; mean, variance). Every method broadcasts, with the rows along
    the last axis. A subclass may state `support` and `breakpoints` (both in h), `log_concave`,
    `learnable`, `target_kind`, `target_link`, and `target_columns` if a row's target is several
    numbers.
    """

    has_rough_slopes = False  # whether `response` is approximate, so its parts agree only roughly
    is_relative = False  # whether only the differences between the components of h matter
    hides_phase = False  # whether the targets are the size of h, with no sign or phase

    def log_density(self, targets: Array, h: Array) -> Array:
        """ln F(targets, h), with all constants."""
        raise self._lacks("log_density")

    @quiet
    def tilted(self, targets: Array, mean: Array, variance: Array) -> Moments:
        """The log normaliser, mean and variance of the tilted distribution."""
        mean, variance = floats(mean, variance)
        log_partition, slope, _, ratio = self.response(targets, mean, variance)
        return Moments(log_partition, mean + variance * slope, variance * ratio)

    @quiet
    def response(self, targets: Array, mean: Array, variance: Array) -> Response:
        """ln E F and its derivatives in the cavity mean; at zero variance, those of ln F."""
        rows, shape = self._rows(targets, mean, variance)
        values = from_tilted(rows) if self._own_tilted else from_density(rows)
        return Response(*(value.reshape(shape) for value in values))

    def components(self, targets: Array) -> int | None:
        """How many numbers a row's h has; None if it is one plain number."""
        return None

    def in_parts(self) -> "Likelihood":
        """For complex h, with a row for each real part and then one for the imaginary."""
        raise ValueError(
            f"likelihood {self!r} has no complex version: a complex model takes Gaussian or "
            "Magnitude. For a factor of each part alone, stack the parts as real rows"
        )

    def in_pairs(self, targets: Array) -> tuple["Likelihood", Array]:
        """For a likelihood from `in_parts`: that of each two rows as a block, and its targets."""
        raise self._lacks("in_pairs")

    def gaussian_noise(self, targets: Array) -> Array:
        """The noise variance where F is a Gaussian density in h (0: a constraint), else NaN."""
        return self._each_row(targets, np.nan)

    def tail_precision(self, targets: Array) -> Array:
        """A p such that F >= C exp(-p h^2 / 2 - c |h|); infinite if there is none or unknown."""
        return self._each_row(targets, np.inf)

    def power(self, exponents: Array) -> "Likelihood":
        """The factor F^w, for exponents 0 <= w <= 1."""
        whole = np.all(np.equal(checked(exponents, "exponents", "fraction"), 1))
        return self if whole else Power(self, exponents)

    @quiet
    def cumulants(self, targets: Array, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The third and fourth cumulants of the tilted distribution."""
        rows, shape = self._rows(targets, mean, variance)
        if self._own_tilted:
            first, second, _ = derivatives(
                lambda means: rows.likelihood.tilted(rows.targets, means, rows.variance).variance,
                rows.mean,
                np.sqrt(1 + rows.variance),
                np.zeros((1, len(rows.mean))),
            )
            values = (first * rows.variance, second * rows.variance**2)
        else:
            values = integrate(rows.weight())[1][3:]
        third, fourth = (np.where(rows.variance > 0, v, 0).reshape(shape) for v in values)
        return third, fourth

    @quiet
    def marginal(self, targets: Array, mean: Array, variance: Array) -> Marginal:
        """The tilted distribution of h at one row."""
        centre, tilted_variance = one_site(self.tilted(targets, mean, variance))
        if tilted_variance == 0:
            return Marginal(centre, 0, atoms=([centre], [1]))
        if not np.isnan(self.gaussian_noise(targets)).any():
            return Marginal(centre, tilted_variance, density=NormalDensity(centre, tilted_variance))
        rows, _ = self._rows(targets, mean, variance)
        return Marginal(centre, tilted_variance, density=IntegratedDensity(rows.weight()))

    @quiet
    def gradient(self, targets: Array, mean: Array, variance: Array) -> dict[str, Array]:
        """d log_partition / d parameter at each row, for each learnable parameter."""
        return {
            name: self._differences(lambda own: own.response(targets, mean, variance)[0], name)
            for name in self.learnable
        }

    def _target_density(self, values: Array, mean: Array, variance: Array) -> Array:
        if self._own_tilted or type(self).response is not Likelihood.response:
            return super()._target_density(values, mean, variance)
        return expected_factor(Rows(self, *floats(values, mean, variance)))

    def _marks(self, targets: Array) -> list[Any]:
        """Values of h near which F may peak, jump or kink."""
        columns = [targets] if self.target_columns == 1 else np.moveaxis(targets, -1, 0)
        return [0, *columns, *self._breakpoints()]

    def _derivatives(self, targets: Array, h: Array) -> tuple[Array, Array]:
        """The first derivative of ln F, and minus the second."""
        return self.response(targets, h, np.zeros(()))[1:3]

    def _smooth_length(self, rows: Rows) -> Array | float:
        """A length within which F hides no feature; 0 if unknown, or if there may be two modes."""
        return 0.0

    def _is_step(self, targets: Array) -> Array:
        """The rows where a power of F is F itself."""
        return self.gaussian_noise(targets) == 0

    def _row_shape(self, targets: Array) -> tuple[int, ...]:
        return np.shape(targets) if self.target_columns == 1 else np.shape(targets)[:-1]

    def _each_row(self, targets: Array, value: Any) -> Array:
        return np.full(np.broadcast_shapes(self._row_shape(targets), np.shape(value)), value)

    def _rows(self, targets: Array, mean: Array, variance: Array) -> tuple[Rows, tuple[int, ...]]:
        targets, mean, variance = floats(0 if targets is None else targets, mean, variance)
        likelihood, shape = self._flattened(self._row_shape(targets), mean.shape, variance.shape)
        columns = () if self.target_columns == 1 else (self.target_columns,)
        targets = np.broadcast_to(targets, shape + columns).reshape(-1, *columns)
        mean, variance = (np.broadcast_to(value, shape).ravel() for value in (mean, variance))
        return Rows(likelihood, targets, mean, variance), shape


class Derived(Likelihood):
    """It takes the targets of `likelihood`, and learns its parameters under the same names."""

    likelihood: Likelihood

    @property
    def target_columns(self) -> int:
        return self.likelihood.target_columns

    @property
    def target_kind(self) -> TargetKind | None:  # type: ignore[override]
        return self.likelihood.target_kind

    @property
    def learnable(self) -> dict[str, str]:
        return self.likelihood.learnable

    @property
    def log_concave(self) -> bool:
        return self.likelihood.log_concave

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        own = super().get_params()
        return self.likelihood.get_params() | own if deep else own

    def check_targets(self, targets: Any, n: int) -> Array:
        return self.likelihood.check_targets(targets, n)

    def latent_scale(self, summary: TargetSummary, *, centred: bool = True) -> LatentScale:
        return self.likelihood.latent_scale(summary, centred=centred)

    def observed_range(self, targets: Array) -> Observed:
        return self.likelihood.observed_range(targets)


class Power(Derived):
    """F^exponents. A step or an exact constraint is its own power, and F^0 is 1 everywhere."""

    def __init__(self, likelihood: Likelihood, exponents: Any) -> None:
        self.likelihood = likelihood
        self.exponents = checked(exponents, "exponents", "fraction")

    @property
    def support(self) -> tuple[Array, Array]:
        (low, high), kept = self.likelihood.support, np.greater(self.exponents, 0)
        return np.where(kept, low, -np.inf), np.where(kept, high, np.inf)

    @quiet
    def log_density(self, targets: Array, h: Array) -> Array:
        (exponents,) = floats(self.exponents)
        return np.where(exponents > 0, exponents * self.likelihood.log_density(targets, h), 0)

    @quiet
    def gaussian_noise(self, targets: Array) -> Array:
        (exponents,) = floats(self.exponents)
        return np.where(exponents > 0, self.likelihood.gaussian_noise(targets) / exponents, np.nan)

    @quiet
    def tail_precision(self, targets: Array) -> Array:
        (exponents,) = floats(self.exponents)
        return np.where(exponents > 0, self.likelihood.tail_precision(targets) * exponents, 0)

    @quiet
    def response(self, targets: Array, mean: Array, variance: Array) -> Response:
        rows, shape = self._rows(targets, mean, variance)
        result = np.zeros((4, len(rows.mean)))
        result[3] = 1
        whole, gaussian, other = _kinds(rows)
        if len(whole):
            power, *inputs = rows.take(whole)
            result[:, whole] = power.likelihood.response(*inputs)
        if len(gaussian):
            result[:, gaussian] = _gaussian_power(rows.take(gaussian))
        if len(other):
            result[:, other], wide = narrow_response(rows.take(other))
            other = other[wide]
        if len(other):
            result[:, other] = Likelihood.response(*rows.take(other))
        return Response(*result.reshape(4, *shape))

    def cumulants(self, targets: Array, mean: Array, variance: Array) -> tuple[Array, Array]:
        rows, shape = self._rows(targets, mean, variance)
        result = np.zeros((2, len(rows.mean)))
        whole, _, other = _kinds(rows)
        if len(whole):
            power, *inputs = rows.take(whole)
            result[:, whole] = power.likelihood.cumulants(*inputs)
        if len(other):
            result[:, other] = Likelihood.cumulants(*rows.take(other))
        return result[0].reshape(shape), result[1].reshape(shape)

    @quiet
    def gradient(self, targets: Array, mean: Array, variance: Array) -> dict[str, Array]:
        def log_partition(likelihood: Likelihood) -> Array:
            return Power(likelihood, self.exponents).response(targets, mean, variance)[0]

        return {name: self.likelihood._differences(log_partition, name) for name in self.learnable}

    def _derivatives(self, targets: Array, h: Array) -> tuple[Array, Array]:
        slope, bend = self.likelihood._derivatives(targets, h)
        return self.exponents * slope, self.exponents * bend

    def _smooth_length(self, rows: Rows) -> Array | float:
        return self.likelihood._smooth_length(rows._replace(likelihood=self.likelihood))

    def _marks(self, targets: Array) -> list[Any]:
        return self.likelihood._marks(targets)

    def _per_site(self) -> dict[str, Array]:
        own = {"exponents": np.asarray(self.exponents)} if np.ndim(self.exponents) else {}
        return self.likelihood._per_site() | own

    def _per_problem(self) -> dict[str, Array]:
        return self.likelihood._per_problem()

    def _with(self, **changes: Any) -> Self:
        likelihood = changes.pop("likelihood", self.likelihood)
        exponents = changes.pop("exponents", self.exponents)
        return type(self)(likelihood._with(**changes) if changes else likelihood, exponents)


def _kinds(rows: Rows) -> list[Array]:
    """The rows that equal the likelihood itself, the Gaussian ones, and those for quadrature."""
    likelihood, exponents = rows.likelihood.likelihood, np.asarray(rows.likelihood.exponents)
    whole = (exponents > 0) & ((exponents == 1) | likelihood._is_step(rows.targets))
    rest = (exponents > 0) & ~whole
    gaussian = likelihood.gaussian_noise(rows.targets) > 0
    return [np.flatnonzero(kind) for kind in (whole, rest & gaussian, rest & ~gaussian)]


def _gaussian_power(rows: Rows) -> Response:
    power, targets, mean, variance = rows
    exponents, noise = np.asarray(power.exponents), power.likelihood.gaussian_noise(targets)
    values = targets if power.target_columns == 1 else targets[:, 0]
    result = observed_response(values - mean, variance, noise / exponents)
    constant = ((1 - exponents) * (LOG_2PI + np.log(noise)) - np.log(exponents)) / 2
    return result._replace(log_partition=result.log_partition + constant)
