"""What Bolthausen's iteration for the SK model does as N grows without bound."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adatap.numerics.arrays import Array, read_only
from adatap.numerics.counts import check_count
from adatap.theory.overlaps import TwoPoint, gamma_recursion, limit_gap
from adatap.theory.sk.phases import checked_point, sk_phase_diagram


@dataclass(frozen=True)
class SKPrediction:
    """Large-N values. Arrays have `steps` entries, for k = 1, 2, ..., and are made on first use."""

    beta: float
    field: float
    steps: int
    overlap: float
    """q, the limit of `<m[k], m[k]>`."""
    at_number: float
    """The factor by which a small distance between iterates changes in a step."""
    magnetization: float
    """The mean of m[k], for k >= 2."""

    @property
    def converges(self) -> bool:
        """Whether the distance between late iterates tends to 0, which is `at_number` <= 1."""
        return self.at_number <= 1

    @cached_property
    def limit_distance(self) -> float:
        """The limit of the mean squared difference between two late iterates."""
        return 2 * limit_gap(self._map.gap, self.overlap, self.at_number)

    @property
    def overlaps(self) -> Array:
        """c_k, the limit of `<m[k], m[l]>` for every l > k."""
        return self.overlap - self.distances / 2

    @cached_property
    def distances(self) -> Array:
        """2 (q - c_k), the mean squared difference of m[k] and m[l], accurate also when tiny."""
        root, mean = np.sqrt(self.overlap), self.magnetization
        # q - sqrt(q) mean, through the variance q - mean^2 where the two nearly cancel.
        first = self._map.gap(self.overlap) / (root + mean) if mean > root / 2 else root - mean
        gaps = [root * first]
        while len(gaps) < self.steps:
            gaps.append(self._map.gap(gaps[-1]))
        return read_only(2 * np.array(gaps[: self.steps]))

    @property
    def gamma(self) -> Array:
        """gamma_k, the limit of `<m[l], e[k]>` for l > k."""
        return gamma_recursion(self.distances / 2, self.overlap)[0]

    @property
    def eta_variance(self) -> Array:
        """The variance of the entries of eta[k]: beta^2 (q - sum of gamma_r^2 over r < k)."""
        return self.beta**2 * gamma_recursion(self.distances / 2, self.overlap)[1]

    @cached_property
    def _map(self) -> TwoPoint:
        return TwoPoint(self._response, self.overlap)

    def _response(self, x: Array) -> Array:
        return np.tanh(self.field + self.beta * x)


def sk_prediction(beta: float, field: float, steps: int = 0) -> SKPrediction:
    """The exact large-N behaviour of `sk_iteration` (Bolthausen 2017), with no matrix."""
    beta, field = checked_point(beta, field)
    check_count(steps, "steps", 0)
    point = sk_phase_diagram(beta, field)
    values = map(float, (point.overlap, point.at_number, point.magnetization))
    return SKPrediction(beta, field, int(steps), *values)


def sk_overlaps(beta: float, field: float, steps: int) -> Array:
    """c_1, ..., c_steps, where c_k is the limit of `<m[k], m[l]>` for every l > k.

    With Th(x) = tanh(field + beta x), c_1 = sqrt(q) E Th(U) and c_(k+1) = E Th(U) Th(U'), for
    centred Gaussians of variance q and covariance c_k.
    """
    return sk_prediction(beta, field, steps).overlaps
