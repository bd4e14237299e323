"""The base class of likelihoods, which derives everything from `log_density` or from `tilted`."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import numpy as np

from adatap.factor import Factor, Moments, checked, floats
from adatap.likelihoods.targets import require, shaped
from adatap.marginal import IntegratedDensity, Marginal, NormalDensity, one_site
from adatap.numerics.arrays import Array
from adatap.numerics.derivatives import derivatives
from adatap.numerics.modes import Integrand
from adatap.numerics.quadrature import integrate
from adatap.numerics.tails import LOG_2PI, Cumulants, quiet

# Below this a cavity is a point: its variance is lost beside that of any factor.
POINT = 1e-100
_NODES, _WEIGHTS = (column[:, None] for column in np.polynomial.hermite_e.hermegauss(8))


class Response(NamedTuple):
    """l = ln E F, dl/dw and -d2l/dw2 at cavity mean w, and tilted over cavity variance."""

    log_partition: Array
    slope: Array
    curvature: Array
    variance_ratio: Array


class Rows(NamedTuple):
    """A likelihood with its targets and cavities, along one flat axis."""

    likelihood: Any
    targets: Array
    mean: Array
    variance: Array

    def take(self, index: Array) -> "Rows":
        """Some of the rows."""
        likelihood = self.likelihood.take(index, len(self.mean))
        return Rows(likelihood, self.targets[index], self.mean[index], self.variance[index])

    def weight(self) -> Integrand:
        """F times the cavity, up to a constant."""
        likelihood, targets, n = self.likelihood, self.targets, len(self.mean)
        low, high, *marks = (
            np.broadcast_to(value, n)
            for value in floats(*likelihood.support, *likelihood._marks(targets))
        )
        marks += [end for end in (low, high) if np.isfinite(end).any()]
        origin, precision = np.clip(self.mean, low, high), 1 / np.maximum(self.variance, POINT)
        return Integrand(
            lambda h, sites: likelihood.take(sites, n).log_density(targets[sites], h),
            *(origin, (self.mean - origin) * precision, -precision, low, high),
            np.reshape(marks, (-1, n)),
        )

    def log_factor(self, h: Array) -> Array:
        """ln F at points (k, n), which is -inf off the support and where it is undefined."""
        low, high = self.likelihood.support
        value = self.likelihood.log_density(self.targets, h)
        return np.where((h >= low) & (h <= high) & ~np.isnan(value), value, -np.inf)

    def normalised(self, origin: Array, found: Cumulants) -> Cumulants:
        """A result of `integrate` as ln E F and the cumulants of h minus the cavity mean."""
        shift, variance = origin - self.mean, np.maximum(self.variance, POINT)
        log_mass = found.log_mass - (shift * shift / variance + np.log(variance) + LOG_2PI) / 2
        return found._replace(log_mass=log_mass, mean=shift + found.mean)


def _returning_moments(tilted: Callable[..., Any]) -> Callable[..., Moments]:
    """A user's `tilted`, given float arrays and returning `Moments` of one shape."""

    @wraps(tilted)
    @quiet
    def wrapped(self: Any, targets: Any, mean: Any, variance: Any) -> Moments:
        mean, variance = np.broadcast_arrays(*floats(mean, variance))
        values = floats(*tilted(self, *floats(targets), mean, variance))
        return Moments(*(np.array(value) for value in np.broadcast_arrays(*values, mean)[:-1]))

    return wrapped


class Likelihood(Factor):
    """A factor F(target, h). Define `log_density` or `tilted`, or both.

    The tilted weight is F(h) N(h; mean, variance). Every method broadcasts, with the rows along
    the last axis. A subclass may state `support` and `breakpoints` (both in h), `log_concave`,
    `learnable`, and `target_columns` if a row's target is several numbers.
    """

    target_columns: Any = 1
    _own_tilted = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "tilted" in vars(cls) and not cls.__module__.startswith("adatap."):
            cls.tilted = _returning_moments(cls.tilted)  # type: ignore[method-assign]
            cls._own_tilted = True

    def check_targets(self, targets: Any, n: int) -> Array:
        """The targets of n rows as floats, in the coding that the other methods expect."""
        array = shaped(targets, n, self.target_columns, type(self).__name__)
        finite = np.isfinite(array)
        require(finite if self.target_columns == 1 else finite.all(axis=-1), array, "finite")
        return array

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
        values = _from_tilted(rows) if self._own_tilted else _from_density(rows)
        return Response(*(value.reshape(shape) for value in values))

    def gaussian_noise(self, targets: Array) -> Array:
        """The noise variance where F is a Gaussian density in h (0: a constraint), else NaN."""
        return self._each_row(targets, np.nan)

    def tail_precision(self, targets: Array) -> Array:
        """A p such that F >= C exp(-p h^2 / 2 - c |h|); infinite if there is none or unknown."""
        return self._each_row(targets, np.inf)

    def power(self, exponents: Array) -> "Likelihood":
        """The factor F^w, for exponents 0 <= w <= 1."""
        from adatap.likelihoods.power import Power  # a subclass, so it cannot be imported sooner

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
        centre, spread = one_site(self.tilted(targets, mean, variance))
        if spread == 0:
            return Marginal(centre, 0, atoms=([centre], [1]))
        if not np.isnan(self.gaussian_noise(targets)).any():
            return Marginal(centre, spread, density=NormalDensity(centre, spread))
        rows, _ = self._rows(targets, mean, variance)
        return Marginal(centre, spread, density=IntegratedDensity(rows.weight()))

    @quiet
    def gradient(self, targets: Array, mean: Array, variance: Array) -> dict[str, Array]:
        """d log_partition / d parameter at each row, for each learnable parameter."""
        return {
            name: self._differences(lambda own: own.response(targets, mean, variance)[0], name)
            for name in self.learnable
        }

    def _marks(self, targets: Array) -> list[Any]:
        """Values of h near which F may peak, jump or kink."""
        columns = [targets] if self.target_columns == 1 else np.moveaxis(targets, -1, 0)
        return [0, *columns, *self.breakpoints]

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


def from_moments(log_partition: Array, shift: Array, spread: Array, variance: Array) -> Response:
    """The response of a tilted distribution with this shift of the mean and this variance."""
    ratio = spread / variance
    return Response(log_partition, shift / variance, (1 - ratio) / variance, ratio)


def _mend(result: Response, index: Array, slope: Array, curvature: Array, variance: Array) -> None:
    result.slope[index], result.curvature[index] = slope, curvature
    result.variance_ratio[index] = 1 - variance * curvature


def _from_density(rows: Rows) -> Response:
    """By quadrature; where the cavity barely changes, from expected derivatives of ln F."""
    result = Response(*np.empty((4, len(rows.mean))))
    point = rows.variance <= POINT
    if len(wide := np.flatnonzero(~point)):
        part = rows.take(wide)
        found = part.normalised(*integrate(part.weight()))
        for output, value in zip(result, from_moments(*found[:3], part.variance), strict=True):
            output[wide] = value
    slight = (np.abs(1 - result.variance_ratio) < 1e-4) & (result.slope**2 * rows.variance < 0.1)
    if len(narrow := np.flatnonzero(point | slight)):
        part, point = rows.take(narrow), point[narrow]
        offsets = np.sqrt(part.variance) * _NODES
        first, second, error = derivatives(part.log_factor, part.mean, 1.0, offsets)
        value = part.log_factor(part.mean + offsets)
        top = value.max(axis=0)
        share = _WEIGHTS * np.where(point, 1, np.exp(value - top))
        share /= share.sum(axis=0)
        slope = (share * first).sum(axis=0)
        curvature = -(share * (second + (first - slope) ** 2)).sum(axis=0)
        good = point | (error * part.variance < 1e-13 * (1 + np.abs(top)))
        _mend(result, narrow[good], slope[good], curvature[good], part.variance[good])
        result.log_partition[narrow[point]] = top[point]
    return result


def _from_tilted(rows: Rows) -> Response:
    """From the user's moments; where the cavity barely changes, by differentiating ln E F."""
    rows = rows._replace(variance=np.maximum(rows.variance, POINT))
    log_partition, centre, spread = rows.likelihood.tilted(*rows[1:])
    result = from_moments(log_partition, centre - rows.mean, spread, rows.variance)
    if len(narrow := np.flatnonzero(np.abs(1 - result.variance_ratio) < 1e-4)):
        part = rows.take(narrow)
        (first,), (second,), error = derivatives(
            lambda means: part.likelihood.tilted(part.targets, means, part.variance)[0],
            part.mean,
            1.0,
            np.zeros((1, len(narrow))),
        )
        good = (error * part.variance < 1e-15) | (part.variance == POINT)
        _mend(result, narrow[good], first[good], -second[good], part.variance[good])
    return result
