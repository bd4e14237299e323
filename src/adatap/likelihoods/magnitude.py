"""The likelihood of phase retrieval, for real and for complex h."""

from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, owens_t

from adatap.factor import floats
from adatap.likelihoods.base import Likelihood
from adatap.likelihoods.circular import circular_response
from adatap.likelihoods.components import BlockLikelihood, block_response
from adatap.likelihoods.gaussian import WithNoise
from adatap.likelihoods.predictive import Generator
from adatap.likelihoods.rows import POINT, Response, observed_response
from adatap.likelihoods.targets import require
from adatap.numerics.arrays import Array, as_complex, in_parts
from adatap.numerics.families import PAIRS
from adatap.numerics.quantiles import quantiles_between
from adatap.numerics.tails import normal_above, quiet

_STEP = 0.1  # of a difference, in deviations of the cavity
_EXACT = 1e-6  # of a target: the deviation that stands for no noise


class Magnitude(WithNoise):
    """The density N(target; |h|, noise_variance): the sign or the phase of h is lost.

    The targets and their noise are real, in a complex model too. Exact magnitudes would leave
    no variance to iterate on, so zero noise stands for a deviation of a millionth of the target.
    """

    target_kind = "real"
    hides_phase = True

    @classmethod
    def default_parameters(cls, scale: float) -> dict[str, float]:
        return {"noise_variance": scale**2 / 10}

    def check_targets(self, targets: Any, n: int) -> Array:
        array = super().check_targets(targets, n)
        require((array > 0) | (self._noise > 0), array, "positive if there is no noise")
        return array

    @quiet
    def log_density(self, targets: Array, h: Array) -> Array:
        gap = targets - np.abs(h)
        return observed_response(gap, np.zeros(()), self._noise_at(targets)).log_partition

    @quiet
    def tail_precision(self, targets: Array) -> Array:
        return self._each_row(targets, 1 / self._noise_at(targets))

    @quiet
    def response(self, targets: Array, mean: Array, variance: Array) -> Response:
        targets, mean, variance = np.broadcast_arrays(*floats(targets, mean, variance))
        up, down = (self._half(targets, sign * mean, variance) for sign in (1, -1))
        log_partition = np.logaddexp(up.log_partition, down.log_partition)
        p, q = (np.exp(half.log_partition - log_partition) for half in (up, down))
        apart = p * q * (up.slope + down.slope) ** 2
        curvature = p * up.curvature + q * down.curvature - apart
        ratio = p * up.variance_ratio + q * down.variance_ratio + variance * apart
        return Response(log_partition, p * up.slope - q * down.slope, curvature, ratio)

    @quiet
    def target_mean(self, mean: Array, variance: Array) -> Array:
        return np.abs(mean) + _folded_excess(mean, variance)

    @quiet
    def target_std(self, mean: Array, variance: Array) -> Array:
        excess = _folded_excess(mean, variance)
        return np.sqrt(self._noise + variance - excess * (2 * np.abs(mean) + excess))

    @quiet
    def target_cdf(self, values: Array, mean: Array, variance: Array) -> Array:
        """That noise + h and noise - h are both below: a bivariate normal, by Owen's T."""
        noise, variance = np.maximum(self._noise, POINT), np.maximum(variance, POINT)
        total = noise + variance
        scores = ((values + sign * mean) / np.sqrt(total) for sign in (1, -1))
        a, b = (np.where(score == 0, POINT, score) for score in scores)
        correlation, rest = (noise - variance) / total, 2 * np.sqrt(noise * variance) / total
        wedges = sum(owens_t(u, (v / u - correlation) / rest) for u, v in ((a, b), (b, a)))
        return np.clip((ndtr(a) + ndtr(b) - (a * b < 0)) / 2 - wedges, 0, 1)  # only rounding

    def target_quantile(self, levels: Array, mean: Array, variance: Array) -> Array:
        deviation, levels = np.sqrt(variance + self._noise), levels[:, None]
        low, high = (np.abs(mean) + deviation * ndtri(p) for p in (levels, (1 + levels) / 2))
        return quantiles_between(lambda y: self.target_cdf(y, mean, variance), levels, low, high)

    def target_draws(self, h: Array, generator: Generator) -> Array:
        return np.abs(h) + np.sqrt(self._noise) * generator.standard_normal(h.shape)

    def in_parts(self) -> Likelihood:
        return MagnitudeParts(np.repeat(self._noise, 2, -1) if self._noise.ndim else self._noise)

    def _half(self, targets: Array, mean: Array, variance: Array) -> Response:
        """Of the factor cut to h > 0: a Gaussian observation, and then a step."""
        seen = observed_response(targets - mean, variance, self._noise_at(targets))
        left = seen.variance_ratio
        deviation = np.sqrt(np.maximum(variance * left, POINT))
        z = (mean + variance * seen.slope) / deviation
        cut = (np.reshape(part, z.shape) for part in normal_above(np.minimum(z, 40).ravel()))
        log_mass, pull, shrinkage, remaining = cut
        gain = left / deviation
        slope, curvature = seen.slope + gain * pull, seen.curvature + gain**2 * shrinkage
        return Response(seen.log_partition + log_mass, slope, curvature, left * remaining)

    def _marks(self, targets: Array) -> list[Any]:
        return [0, targets, -targets]

    def _noise_at(self, targets: Array) -> Array:
        return np.where(self._noise > 0, self._noise, np.square(_EXACT * targets))


def _folded_excess(mean: Array, variance: Array) -> Array:
    """E|h| - |mean|."""
    z = np.abs(mean) / np.sqrt(np.maximum(variance, POINT))
    return 2 * (np.sqrt(variance / (2 * np.pi)) * np.exp(-z * z / 2) - np.abs(mean) * ndtr(-z))


class MagnitudeParts(Magnitude):
    """Of complex h: its parts are two rows with one target, one variance and half of ln F each."""

    def log_density(self, targets: Array, h: Array) -> Array:
        return super().log_density(targets, np.abs(as_complex(h)).repeat(2, axis=-1)) / 2

    def response(self, targets: Array, mean: Array, variance: Array) -> Response:
        *given, mean = np.broadcast_arrays(
            *floats(targets, variance, self._noise_at(targets), mean)
        )
        targets, variance, noise = (part[..., ::2] for part in given)
        log_partition, slope, *rest = circular_response(targets, as_complex(mean), variance, noise)
        log_partition, curvature, ratio = (v.repeat(2, -1) for v in (log_partition / 2, *rest))
        return Response(log_partition, in_parts(slope), curvature, ratio)

    def cumulants(self, targets: Array, mean: Array, variance: Array) -> tuple[Array, Array]:
        """Of each part alone, from differences of its slope."""
        third, fourth, step = np.empty(len(mean)), np.empty(len(mean)), _STEP * np.sqrt(variance)
        for part in (0, 1):
            own = np.arange(len(mean)) % 2 == part
            moved = mean + np.arange(-2, 3)[:, None] * step * own
            slopes = (self.response(targets, moved, variance).slope * np.sqrt(variance))[:, own]
            third[own] = np.diff(slopes[1:4], 2, axis=0)[0] / _STEP**2
            fourth[own] = np.diff(slopes, 3, axis=0).mean(axis=0) / _STEP**3
        return third * variance**1.5, fourth * variance**2

    def in_pairs(self, targets: Array) -> tuple[Likelihood, Array]:
        return MagnitudePairs(self._noise_at(targets)[::2]), targets[::2]


class MagnitudePairs(BlockLikelihood):
    """The same with a block for each h, whose cavity must be circular."""

    def __init__(self, noise_variance: Any) -> None:
        self.noise_variance = noise_variance

    def components(self, targets: Array) -> int:
        return 2

    def tail_precision(self, targets: Array) -> Array:
        return self._each_row(targets, 1 / self.noise_variance)

    def response(self, targets: Array, mean: Array, variance: Array) -> Response:
        given = targets, as_complex(mean)[:, 0], PAIRS.level(variance), self.noise_variance
        log_partition, slope, curvature, _ = circular_response(*np.broadcast_arrays(*given))
        slope = in_parts(slope[:, None])
        return block_response(log_partition, slope, PAIRS.spread(curvature), variance)
