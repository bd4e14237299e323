"""Two-point Gaussian averages, and the recursions that they drive.

Everything is kept as a gap below the squared norm, which keeps its digits as iterates converge.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev, legendre
from scipy.optimize import brentq

from adatap.numerics.arrays import Array
from adatap.theory.averages import average

_EDGES = np.array([-9, -6, -3.5, -1.5, 0, 1.5, 3.5, 6, 9])
_NODES, _WEIGHTS = legendre.leggauss(14)
_PROBES = chebyshev.chebpts2(21)
_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_PROBES, 20)).T
_LINEAR_BELOW = 1e-14
_MAX_PANELS = 400


class TwoPoint:
    """C(t) = E f(U1) f(U2) for centred Gaussians of one variance and covariance t.

    `function` maps a vector to a vector. Its steep parts are found once, by bisection. With
    `tabulate`, a costly function is called only then, and is interpolated afterwards.
    """

    def __init__(
        self, function: Callable[[Array], Array], variance: float, *, tabulate: bool = False
    ) -> None:
        self.variance = variance
        self._edges, self._table = _resolve(function, np.sqrt(variance))
        self._function = self._interpolate if tabulate and variance else function

    def __call__(self, covariance: float) -> float:
        """C(covariance), for a covariance of either sign."""
        shared = min(abs(covariance), self.variance)
        deviation = np.sqrt(self.variance - shared)

        def product(centres: Array) -> Array:
            means = self._smooth(centres, deviation)[0]
            return means * (means if covariance >= 0 else self._smooth(-centres, deviation)[0])

        return self._outer(product, shared)

    def gap(self, gap: float) -> float:
        """C(variance) - C(variance - gap), without cancellation."""
        if gap <= 0 or not self.variance:
            return 0.0
        if gap > self.variance:
            return self(self.variance) - self(self.variance - gap)
        # Below this, differences of f are rounding, and the map of a smooth f is linear.
        resolved = max(gap, _LINEAR_BELOW * self.variance)
        deviation, shared = np.sqrt(resolved), self.variance - resolved
        found = self._outer(lambda centres: self._smooth(centres, deviation)[1], shared)
        return found * (gap / resolved)

    def _outer(self, integrand: Callable[[Array], Array], variance: float) -> float:
        if not variance:
            return float(integrand(np.zeros(1))[0])
        scale = np.sqrt(variance)
        points = self._edges[1:-1] / scale
        return float(average(lambda z: integrand(scale * z), points[np.abs(points) < 8], width=1))

    def _smooth(self, centres: Array, deviation: float) -> tuple[Array, Array]:
        """The mean and the variance of f(centre + deviation z), for each centre."""
        central = self._function(centres)
        if not deviation:
            return central, np.zeros_like(central)
        cuts = np.clip((self._edges[1:-1] - centres[:, None]) / deviation, _EDGES[0], _EDGES[-1])
        cuts = np.sort(np.hstack([cuts, np.tile(_EDGES, (len(centres), 1))]))
        owner, panel = np.nonzero(np.diff(cuts))
        low, high = cuts[owner, panel, None], cuts[owner, panel + 1, None]
        z = (high + low) / 2 + (high - low) / 2 * _NODES
        weights = (high - low) * _WEIGHTS * np.exp(-(z**2) / 2) / np.sqrt(8 * np.pi)
        values = self._function((centres[owner, None] + deviation * z).ravel()).reshape(z.shape)
        values = values - central[owner, None]
        first = np.bincount(owner, np.einsum("ij,ij->i", weights, values))
        second = np.bincount(owner, np.einsum("ij,ij,ij->i", weights, values, values))
        return central + first, second - first**2

    def _interpolate(self, points: Array) -> Array:
        points = np.clip(points, self._edges[0], self._edges[-1])  # the weight beyond is 1e-32
        panel = np.searchsorted(self._edges[1:-1], points)
        low, high = self._edges[panel], self._edges[panel + 1]
        x = (2 * points - low - high) / (high - low)
        last, before = np.zeros_like(x), np.zeros_like(x)
        for row in self._table[:0:-1]:
            last, before = row[panel] + 2 * x * last - before, last
        return self._table[0, panel] + x * last - before


def _resolve(function: Callable[[Array], Array], scale: float) -> tuple[Array, Array]:
    """Edges of panels on which f is a polynomial, and its Chebyshev coefficients by column."""
    low, high = np.array([-12 * scale]), np.array([12.5 * scale])
    starts: list[float] = []
    table: list[Array] = []
    size = 0.0
    while len(low):
        points = (high + low)[:, None] / 2 + (high - low)[:, None] / 2 * _PROBES
        values = np.reshape(function(points.ravel()), points.shape)
        if not np.isfinite(values).all() or len(starts) + len(low) > _MAX_PANELS:
            raise ArithmeticError("a two-point average met a function that is not finite or noisy")
        coefficients, size = values @ _COEFFICIENTS, max(size, np.abs(values).max())
        # A narrow panel has little weight, which ends the search at a jump or in rounding noise.
        error = np.abs(coefficients[:, -3:]).max(axis=1) * (high - low)
        done = error <= 1e-11 * size * scale
        starts.extend(low[done])
        table.extend(coefficients[done])
        middle = (low + high)[~done] / 2
        low, high = np.append(low[~done], middle), np.append(middle, high[~done])
    order = np.argsort(starts)
    return np.append(np.sort(starts), 12.5 * scale), np.array(table)[order].T.copy()


def gamma_recursion(gaps: Array, norm: float) -> tuple[Array, Array]:
    """gamma_k and the remainders norm - W_(k-1), from gaps[k-1] = norm - c_k.

    gamma_k = (c_k - W_(k-1)) / sqrt(norm - W_(k-1)), with W_k the sum of the first k squares.
    """
    gammas, remainders = np.zeros(len(gaps)), np.zeros(len(gaps))
    remainder = norm
    for index, gap in enumerate(gaps):
        if remainder <= 0:
            break
        gammas[index], remainders[index] = (remainder - gap) / np.sqrt(remainder), remainder
        remainder = gap * (2 - gap / remainder)
    return gammas, remainders


def limit_gap(gap_map: Callable[[float], float], norm: float, slope: float) -> float:
    """The stable fixed point in [0, norm] of a concave map of gaps with this slope at 0.

    The slope is the de Almeida-Thouless number, and the limiting distance is twice the result.
    """
    if slope <= 1 or not norm:
        return 0.0

    def excess(gap: float) -> float:
        return gap_map(gap) / gap - 1 if gap else slope - 1

    if excess(norm) >= -1e-12:  # an odd function: the iterates end up orthogonal
        return norm
    return float(brentq(excess, 0, norm, xtol=1e-13 * norm))
