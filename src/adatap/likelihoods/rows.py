"""Rows of a likelihood with their cavities, and their response where it has no closed form."""

from typing import Any, NamedTuple

import numpy as np

from adatap.factor import filled, floats
from adatap.numerics.arrays import Array
from adatap.numerics.derivatives import derivatives
from adatap.numerics.modes import Integrand
from adatap.numerics.quadrature import integrate
from adatap.numerics.tails import LOG_2PI, Cumulants

# Below this a cavity is a point: its variance is lost beside that of any factor.
POINT = 1e-100
# A cavity whose variance changes by less than this share leaves too few digits in a difference.
_SLIGHT = 1e-4
_NODES, _WEIGHTS = (column[:, None] for column in np.polynomial.hermite_e.hermegauss(8))
_RULES = [np.polynomial.hermite_e.hermegauss(size) for size in (21, 32)]
_AGREED = 1e-8  # of a row's mass: far below the error of a table's own grid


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

    def take(self, index: Array | slice) -> "Rows":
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


def expected_factor(rows: Rows) -> Array:
    """E F for increasing targets of each row, (k, n), as a table of predictions needs.

    F is usually smooth across a predictive cavity, and a fixed rule is then enough. A row on which
    two such rules differ gets the adaptive quadrature, which costs far more.
    """
    likelihood, targets, mean, variance = rows
    coarse, fine = np.zeros((2, *targets.shape))
    for total, rule in zip((coarse, fine), _RULES, strict=True):
        for node, weight in zip(*rule, strict=True):
            total += weight * np.exp(rows.log_factor(mean + np.sqrt(variance) * node) - LOG_2PI / 2)
    cells = np.gradient(targets, axis=0)
    agreed = (np.abs(fine - coarse) * cells).sum(axis=0) < _AGREED * (fine * cells).sum(axis=0)
    if len(rough := np.flatnonzero(~agreed)):
        part = likelihood.take(rough, len(mean))
        found = part.response(targets[:, rough], mean[rough], variance[rough])
        fine[:, rough] = np.exp(found.log_partition)
    return fine


def from_moments(
    log_partition: Array, shift: Array, tilted_variance: Array, variance: Array
) -> Response:
    """The response of a tilted distribution with this shift of the mean and this variance."""
    ratio = tilted_variance / variance
    return Response(log_partition, shift / variance, (1 - ratio) / variance, ratio)


def observed_response(residual: Array, variance: Array, noise: Array) -> Response:
    """The response of a value seen at `residual` from the cavity mean."""
    total = variance + noise
    slope = residual / total
    log_partition = -(residual * slope + np.log(total) + LOG_2PI) / 2
    if not np.all(total > 0):
        log_partition = np.where(
            total == 0, np.where(residual == 0, np.inf, -np.inf), log_partition
        )
        slope = np.where(total == 0, 0, slope)
    ratio = np.where(noise > 0, noise / total, 0)
    return Response(
        log_partition, slope, filled(slope.shape, 1 / total), filled(slope.shape, ratio)
    )


def _mend(result: Response, index: Array, slope: Array, curvature: Array, variance: Array) -> None:
    result.slope[index], result.curvature[index] = slope, curvature
    result.variance_ratio[index] = 1 - variance * curvature


def from_density(rows: Rows) -> Response:
    """By quadrature; where the cavity barely changes, from expected derivatives of ln F."""
    result = Response(*np.empty((4, len(rows.mean))))
    point = rows.variance <= POINT
    if len(wide := np.flatnonzero(~point)):
        part = rows.take(wide)
        found = part.normalised(*integrate(part.weight()))
        for output, value in zip(result, from_moments(*found[:3], part.variance), strict=True):
            output[wide] = value
    slight = (np.abs(1 - result.variance_ratio) < _SLIGHT) & (result.slope**2 * rows.variance < 0.1)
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


def from_tilted(rows: Rows) -> Response:
    """From the user's moments; where the cavity barely changes, by differentiating ln E F."""
    rows = rows._replace(variance=np.maximum(rows.variance, POINT))
    log_partition, centre, tilted_variance = rows.likelihood.tilted(*rows[1:])
    result = from_moments(log_partition, centre - rows.mean, tilted_variance, rows.variance)
    if len(narrow := np.flatnonzero(np.abs(1 - result.variance_ratio) < _SLIGHT)):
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
