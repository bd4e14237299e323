"""The base class of likelihoods, which derives everything from `log_density` or from `tilted`."""

from typing import Any

import numpy as np

from adatap.factor import Factor, Moments, checked, floats
from adatap.likelihoods.rows import Response, Rows, from_density, from_tilted
from adatap.likelihoods.targets import require, shaped
from adatap.marginal import IntegratedDensity, Marginal, NormalDensity, one_site
from adatap.numerics.arrays import Array
from adatap.numerics.derivatives import derivatives
from adatap.numerics.quadrature import integrate
from adatap.numerics.tails import quiet


class Likelihood(Factor):
    """A factor F(target, h). Define `log_density` or `tilted`, or both.

    The tilted weight is F(h) N(h; mean, variance). Every method broadcasts, with the rows along
    the last axis. A subclass may state `support` and `breakpoints` (both in h), `log_concave`,
    `learnable`, and `target_columns` if a row's target is several numbers.
    """

    target_columns: Any = 1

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
        values = from_tilted(rows) if self._own_tilted else from_density(rows)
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
        return [0, *columns, *self._breakpoints()]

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
