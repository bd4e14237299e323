"""The fast path for analytic likelihoods whose tilted modes can be found directly."""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import hermite_e
from scipy.special import factorial

from adatap.likelihoods.base import Likelihood
from adatap.likelihoods.narrow import narrow_response
from adatap.likelihoods.rows import POINT, Response, Rows, from_moments
from adatap.numerics.arrays import Array
from adatap.numerics.modes import Modes
from adatap.numerics.quadrature import integrate
from adatap.numerics.tails import Cumulants, quiet

_BLOCK = 2048  # rows whose nodes stay in cache
# The error of a Gauss rule is about the square of the last terms of the series that it resolves.
_LAST_TERMS = 3e-7
_SERIES_WIDTH = 5e-4  # the series errs by the cube of the width, in deviations
_STEP = 1e-3  # of the differences that give the third and fourth derivatives
_AROUND = np.array([[-_STEP], [0], [_STEP]])


class _Rule(NamedTuple):
    """Nodes for a standard normal; weights for five moments and the last terms; the widest use."""

    nodes: Array
    sums: Array
    widest: float


def _rule(size: int, widest: float) -> _Rule:
    nodes, weights = hermite_e.hermegauss(size)
    last = hermite_e.hermevander(nodes, size - 1) / np.sqrt(factorial(np.arange(size)))
    basis = np.concatenate([nodes ** np.arange(5)[:, None], last.T[-2:]])
    return _Rule(nodes[:, None], basis * weights / weights.sum(), widest)


def _stretched_rule(size: int, step: float, widest: float) -> _Rule:
    """The trapezoid rule, spreading outwards: for a skewed weight with one tail like its cavity's.

    Its last terms are what halving the nodes would change, and the weight at the two ends.
    """
    even = step * (np.arange(size) - (size - 1) / 2) / 3
    nodes, signs = 3 * np.sinh(even), (-1.0) ** np.arange(size)
    ends = np.zeros(size)
    ends[[0, -1]] = 1e4 * nodes[0] ** 2
    basis = np.vstack([nodes ** np.arange(5)[:, None], signs / 3, signs * nodes / 3, ends])
    weights = np.cosh(even) * np.exp(-(nodes**2) / 2)
    return _Rule(nodes[:, None], basis * weights / weights.sum(), widest)


_RULES = (_rule(12, 0.25), _rule(40, 1.0), _stretched_rule(90, 0.2, 2.0))


class Smooth(Likelihood):
    """Gauss-Hermite rules centred on the tilted mode, and panels for the rows that fail a check."""

    _mixed_block = 256  # rows whose components stay in cache

    def _derivatives(self, targets: Array, h: Array) -> tuple[Array, Array]:
        raise NotImplementedError

    def _inflection(self) -> Array | float:
        """The slope's one inflection, from which the steps of `_peak` never overshoot."""
        return 0.0

    def _peak(self, rows: Rows) -> Array:
        """The offset from the cavity mean of a tilted mode, by Newton's method."""
        _, targets, mean, variance = rows
        peak = self._inflection() - mean
        for _ in range(100):
            slope, bend = self._derivatives(targets, mean + peak)
            narrowing = 1 + variance * bend
            previous, peak = peak, variance * (slope + bend * peak) / narrowing
            if not np.any((peak - previous) ** 2 * narrowing > 1e-4 * np.minimum(variance, 1)):
                break
        return peak

    def _smooth_length(self, rows: Rows) -> Array | float:
        return 1.0

    def _suits_mixture(self, rows: Rows) -> Array | bool:
        """The rows for which `_as_mixture` is the quicker way."""
        return False

    def _as_mixture(self, rows: Rows) -> Response | None:
        """The response as a sum of closed forms; None if that needs too many."""
        return None

    def _modes(self, rows: Rows, peak: Array, width: Array) -> Modes:
        # A log-concave F leaves the tilted weight falling at least as fast as the cavity.
        reach = 11 * np.sqrt(rows.variance)
        return Modes(np.arange(len(peak)), peak, width, peak - reach, peak + reach)

    @quiet
    def response(self, targets: Array, mean: Array, variance: Array) -> Response:
        rows, shape = self._rows(targets, mean, variance)
        result, wide = narrow_response(rows)
        if len(wide):
            result[:, wide] = _wide_response(rows.take(wide))
        return Response(*result.reshape(4, *shape))

    @quiet
    def cumulants(self, targets: Array, mean: Array, variance: Array) -> tuple[Array, Array]:
        rows, shape = self._rows(targets, mean, variance)
        third, fourth = _summaries(rows)[4:].reshape(2, *shape)
        return third, fourth


def _wide_response(rows: Rows) -> Array:
    result, rest = np.empty((4, len(rows.mean))), np.ones(len(rows.mean), dtype=bool)
    mixed, block = (
        np.flatnonzero(rows.likelihood._suits_mixture(rows)),
        rows.likelihood._mixed_block,
    )
    for first in range(0, len(mixed), block):
        index = mixed[first : first + block]
        part = rows.take(index)
        if (found := part.likelihood._as_mixture(part)) is not None:
            result[:, index], rest[index] = found, False
    if len(index := np.flatnonzero(rest)):
        result[:, index] = _summaries(rows if rest.all() else rows.take(index))[:4]
    return result


def _summaries(rows: Rows) -> Array:
    """The four parts of the response, then the third and fourth cumulants."""
    result = np.zeros((6, len(rows.mean)))
    point = rows.variance <= POINT
    if len(index := np.flatnonzero(point)):
        own, values, h, _ = rows.take(index)
        result[:3, index] = own.log_density(values, h), *own._derivatives(values, h)
        result[3, index] = 1
    wide = np.flatnonzero(~point)
    for first in range(0, len(wide), _BLOCK):
        index = wide[first : first + _BLOCK]
        result[:, index] = _block(rows.take(index))
    return result


def _block(rows: Rows) -> Array:
    own = rows.likelihood
    peak = own._peak(rows)
    bend = own._derivatives(rows.targets, rows.mean + peak)[1]
    width = np.sqrt(rows.variance / np.maximum(1 + rows.variance * bend, 0.25))
    result, pending = np.empty((6, len(peak))), np.ones(len(peak), dtype=bool)
    length = own._smooth_length(rows)
    if own.log_concave and len(index := np.flatnonzero(width < _SERIES_WIDTH * length)):
        result[:, index], pending[index] = _series(rows.take(index), peak[index]), False
    for rule in _RULES:
        if len(index := np.flatnonzero(pending & (width <= rule.widest * length))):
            result[:, index], good = _hermite(rule, rows.take(index), peak[index], width[index])
            pending[index[good]] = False
    if len(index := np.flatnonzero(pending)):
        rows, peak, width = rows.take(index), peak[index], width[index]

        def modes(sites: Array) -> Modes:
            part = rows.take(sites)
            return part.likelihood._modes(part, peak[sites], width[sites])

        found = rows.normalised(*integrate(rows.weight(), modes))
        result[:, index] = *from_moments(*found[:3], rows.variance), *found[3:]
    return result


def _series(rows: Rows, peak: Array) -> Array:
    """The summaries of a very narrow tilted distribution, by Laplace's series about its mode.

    It takes no differences of ln F, which may be 1e12 for a count far from its rate.
    """
    own, targets, mean, variance = rows
    slopes, (below, bend, above) = own._derivatives(targets, mean + peak + _AROUND)
    third, fourth = (above - below) / (2 * _STEP), (above + below - 2 * bend) / _STEP**2
    narrowing, rest = 1 / (1 + variance * bend), slopes[1] - peak / variance
    area = variance * narrowing
    skew = area * third * third
    widening = area * (skew - fourth / 2)  # of the variance, over the variance squared
    log_mass = own.log_density(targets, mean + peak) - peak * peak / (2 * variance)
    log_mass += (np.log(narrowing) + area * rest * rest) / 2 + area**2 * (5 * skew / 3 - fourth) / 8
    return np.array([
        log_mass,
        peak / variance + narrowing * (rest - area * third / 2),
        narrowing * (bend - narrowing * widening),
        narrowing * (1 + area * widening),
        -third * area**3,
        (3 * skew - fourth) * area**4,
    ])  # fmt: skip


def _hermite(rule: _Rule, rows: Rows, peak: Array, width: Array) -> tuple[Array, Array]:
    """The summaries by one rule, and the rows where it has converged."""
    own, targets, mean, variance = rows
    z, narrowing = rule.nodes, width * width / variance
    h = (mean + peak) + width * z
    value = own.log_density(targets, h) + z * ((1 - narrowing) / 2 * z - peak * width / variance)
    top = value.max(axis=0)
    value = np.exp(value - top)
    sums = rule.sums @ value
    m1, m2, m3, m4, *last = sums[1:] / sums[0]
    second = m2 - m1 * m1
    third = m3 - m1 * (3 * second + m1 * m1)
    fourth = m4 - m1 * (4 * third + m1 * (6 * second + m1 * m1)) - 3 * second * second
    log_mass = top + np.log(sums[0]) + (np.log(narrowing) - peak * peak / variance) / 2
    area = width * width
    found = Cumulants(
        log_mass, peak + width * m1, area * second, area * width * third, area**2 * fourth
    )
    result = np.array([*from_moments(*found[:3], variance), *found[3:]])
    # Where the cavity barely changes, differences of moments cancel and derivatives do not.
    if (slight := np.abs(1 - result[3]) < 0.01).any():
        first, bend = own._derivatives(targets, h)
        slope = rule.sums[0] @ (value * first) / sums[0]
        curvature = rule.sums[0] @ (value * (bend - (first - slope) ** 2)) / sums[0]
        result[1:4] = np.where(slight, (slope, curvature, 1 - variance * curvature), result[1:4])
    return result, np.abs(last).max(axis=0) < _LAST_TERMS
