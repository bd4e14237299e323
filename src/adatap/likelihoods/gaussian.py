"""Likelihoods that observe h plus Gaussian noise: its value, its sign, or its bracket."""

from typing import Any

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from adatap.factor import checked, floats
from adatap.likelihoods.base import Likelihood
from adatap.likelihoods.components import BlockLikelihood, Leading
from adatap.likelihoods.predictive import Generator, Observed
from adatap.likelihoods.rows import Response, Rows, observed_response
from adatap.likelihoods.summary import LatentScale, TargetSummary
from adatap.likelihoods.targets import require, shaped
from adatap.numerics.arrays import Array
from adatap.numerics.families import PAIRS
from adatap.numerics.tails import LOG_2PI, normal_above, quiet, truncated


def _choose(condition: Array, chosen: tuple[Any, ...], otherwise: tuple[Any, ...]) -> Response:
    return Response(*(np.where(condition, a, b) for a, b in zip(chosen, otherwise, strict=True)))


class WithNoise(Likelihood):
    """Its one parameter is the variance of Gaussian noise."""

    def __init__(self, noise_variance: Any = 1) -> None:
        stack = bool(self._stackable)
        self.noise_variance = checked(noise_variance, "noise_variance", "non-negative", stack=stack)

    @property
    def learnable(self) -> dict[str, str]:
        """Zero noise states a hard constraint, which is kept."""
        return {"noise_variance": "positive"} if np.all(self._noise > 0) else {}

    @property
    def _noise(self) -> Array:
        return np.asarray(self.noise_variance, dtype=np.float64)


class _Noisy(WithNoise):
    """The noise is added to h itself."""

    log_concave = True

    def log_density(self, targets: Array, h: Array) -> Array:
        return self.response(targets, h, np.zeros(())).log_partition

    @quiet
    def tail_precision(self, targets: Array) -> Array:
        return self._each_row(targets, 1 / self._noise)

    @quiet
    def gradient(self, targets: Array, mean: Array, variance: Array) -> dict[str, Array]:
        _, slope, curvature, _ = self.response(targets, mean, variance)
        return dict.fromkeys(self.learnable, (slope * slope - curvature) / 2)  # the heat equation

    def _is_step(self, targets: Array) -> Array:
        return self._each_row(targets, self._noise == 0)

    def _smooth_length(self, rows: Rows) -> Array:
        return np.sqrt(self._noise)

    def _cut_cumulants(self, low: Array, high: Array, variance: Array) -> tuple[Array, Array]:
        """Of h, given that h + noise lies between `low` and `high` from the cavity mean."""
        deviation = np.sqrt(variance + self._noise)
        cut = truncated(np.zeros(()), -np.ones(()), low / deviation, high / deviation)
        gain, varies = variance / deviation, (variance > 0) & (low < high)
        return np.where(varies, gain**3 * cut.third, 0), np.where(varies, gain**4 * cut.fourth, 0)


class _NoisyValue(_Noisy):
    """The outcome is h plus the noise, however little of it the target shows."""

    target_kind, target_link = "real", "identity"

    @classmethod
    def default_parameters(cls, scale: float) -> dict[str, float]:
        return {"noise_variance": scale**2 / 2}

    def target_std(self, mean: Array, variance: Array) -> Array:
        return np.sqrt(variance + self._noise)

    def target_cdf(self, values: Array, mean: Array, variance: Array) -> Array:
        return ndtr((values - mean) / self.target_std(mean, variance))

    def target_quantile(self, levels: Array, mean: Array, variance: Array) -> Array:
        return mean + ndtri(levels)[:, None] * self.target_std(mean, variance)

    def target_draws(self, h: Array, generator: Generator) -> Array:
        return h + np.sqrt(self._noise) * generator.standard_normal(h.shape) if self._noise else h


class Gaussian(_NoisyValue):
    """The density N(target; h, noise_variance). Zero noise is the constraint h = target.

    For a stack of B problems with M rows, `noise_variance` may have shape (B, 1) or (B, M). A
    vector has one for each row, or else, if its length is B and not M, one for each problem.
    """

    _stackable = ("noise_variance",)

    @quiet
    def response(self, targets: Array, mean: Array, variance: Array) -> Response:
        targets, mean, variance = floats(targets, mean, variance)
        return observed_response(targets - mean, variance, self._noise)

    def gaussian_noise(self, targets: Array) -> Array:
        return self._each_row(targets, self._noise)

    def cumulants(self, targets: Array, mean: Array, variance: Array) -> tuple[Array, Array]:
        shape = np.broadcast(targets, mean, variance, self._noise).shape
        return np.zeros(shape), np.zeros(shape)

    def in_parts(self) -> Likelihood:
        half = self._noise / 2
        return Gaussian(half.repeat(2, axis=-1) if half.shape[-1:] > (1,) else half)

    def in_pairs(self, targets: Array) -> tuple[Likelihood, Array]:
        noise = self._noise[::2] if self._noise.ndim else self._noise
        return GaussianPairs(noise), targets.reshape(-1, 2)


class GaussianPairs(BlockLikelihood):
    """Two values, each with noise of this variance."""

    target_columns = 2

    def __init__(self, noise_variance: Any) -> None:
        self.noise_variance = noise_variance

    def components(self, targets: Array) -> int:
        return 2

    @quiet
    def response(self, targets: Array, mean: Array, variance: Array) -> Response:
        noise = PAIRS.spread(self._each_row(targets, self.noise_variance))
        curvature = PAIRS.inverse(variance + noise)
        slope = PAIRS.times(curvature, targets - mean)
        distance = PAIRS.total(slope * (targets - mean))
        log_partition = (PAIRS.log_det(curvature) - distance) / 2 - LOG_2PI
        return Response(log_partition, slope, curvature, noise @ curvature)

    def leading(self, targets: Array, mean: Array, variance: Array) -> Leading:
        zero = np.zeros(len(mean))
        return Leading(np.zeros_like(mean), zero + 1, zero, zero)


class Probit(_Noisy):
    """Phi((y h - margin) / sqrt(noise_variance)) for y = -1 or +1. Zero noise is a step."""

    target_kind, redundant_variance = "labels", "noise_variance"

    def __init__(self, noise_variance: Any = 1, margin: Any = 0) -> None:
        super().__init__(noise_variance)
        self.margin = checked(margin, "margin")

    def latent_scale(self, summary: TargetSummary, *, centred: bool = True) -> LatentScale:
        return LatentScale(0.0, float(np.sqrt(self._noise.mean())) or 1.0)

    def search_range(self, name: str, scale: float, size: int = 1) -> tuple[float, float]:
        return 1e-4 * scale**2, 1e4 * scale**2

    @quiet
    def log_density(self, targets: Array, h: Array) -> Array:
        excess = np.multiply(targets, h) - np.asarray(self.margin)
        return np.where((excess == 0) & (self._noise == 0), 0, log_ndtr(excess / self._noise**0.5))

    @quiet
    def response(self, targets: Array, mean: Array, variance: Array) -> Response:
        targets, mean, variance, margin = floats(targets, mean, variance, self.margin)
        noise, excess = self._noise, targets * mean - margin
        precision = 1 / (variance + noise)
        root = np.sqrt(precision)
        z = excess * root
        log_partition, pull, shrinkage, remaining = normal_above(np.atleast_1d(z))
        pull *= root
        pull *= targets
        shrinkage *= precision
        remaining *= variance
        remaining += noise
        remaining *= precision
        result = Response(log_partition, pull, shrinkage, remaining)
        if precision.max(initial=0) == np.inf:
            step = (np.where(excess >= 0, 0, -np.inf), 0, 0, 1)
            result = _choose(precision == np.inf, step, result)
        return result if z.ndim else Response(*(value[0] for value in result))

    @quiet
    def cumulants(self, targets: Array, mean: Array, variance: Array) -> tuple[Array, Array]:
        targets, mean, variance, margin = floats(targets, mean, variance, self.margin)
        third, fourth = self._cut_cumulants(margin - targets * mean, np.array(np.inf), variance)
        return targets * third, fourth

    def _marks(self, targets: Array) -> list[Any]:
        return [targets * np.asarray(self.margin)]


class Interval(_NoisyValue):
    """P(low <= h + noise <= high) for targets (low, high), either of which may be infinite.

    A row with low = high is an observed value, and its factor is the density of the noise.
    """

    target_columns = 2
    moves_slopes = True

    def __init__(self, noise_variance: Any = 0) -> None:
        super().__init__(noise_variance)

    def check_targets(self, targets: Any, n: int) -> Array:
        array = shaped(targets, n, 2, "Interval")
        low, high = array[..., 0], array[..., 1]
        valid = (low <= high) & (low < np.inf) & (high > -np.inf)
        require(valid, array, "(low, high) with low <= high, low < inf and high > -inf")
        return array

    def observed_range(self, targets: Array) -> Observed:
        return Observed(*targets.T)

    def gaussian_noise(self, targets: Array) -> Array:
        low, high = np.moveaxis(targets, -1, 0)
        return np.where(low == high, self._noise, np.nan)

    @quiet
    def response(self, targets: Array, mean: Array, variance: Array) -> Response:
        targets, mean, variance = floats(targets, mean, variance)
        low, high, noise = targets[..., 0], targets[..., 1], self._noise
        total = variance + noise
        log_mass, pull, shrinkage, remaining = _normal_between(low, high, mean, np.sqrt(total))
        ratio = (noise + variance * remaining) / total
        result = Response(log_mass, pull / np.sqrt(total), shrinkage / total, ratio)
        if not np.all(total > 0):
            step = (np.where((low <= mean) & (mean <= high), 0, -np.inf), 0, 0, 1)
            result = _choose(total == 0, step, result)
        return _choose(low == high, observed_response(low - mean, variance, noise), result)

    @quiet
    def cumulants(self, targets: Array, mean: Array, variance: Array) -> tuple[Array, Array]:
        targets, mean, variance = floats(targets, mean, variance)
        return self._cut_cumulants(targets[..., 0] - mean, targets[..., 1] - mean, variance)

    def _marks(self, targets: Array) -> list[Any]:
        return [targets[..., 0], targets[..., 1]]


def _normal_between(low: Array, high: Array, mean: Array, deviation: Array) -> Response:
    """As `normal_above`, for a normal of this mean and deviation between two bounds."""
    # Offsets from the nearest point keep the width of a narrow, distant interval exact.
    nearest = np.clip(mean, low, high)
    gap = (mean - nearest) / deviation
    cut = truncated(gap, -np.ones(()), (low - nearest) / deviation, (high - nearest) / deviation)
    strong = (cut.log_mass - (gap * gap + LOG_2PI) / 2, cut.mean - gap, 1 - cut.variance)
    # Where little is cut off, the boundary terms give the small changes without cancellation.
    a, b = np.maximum((low - mean) / deviation, -40), np.minimum((high - mean) / deviation, 40)
    lost = ndtr(a) + ndtr(-b)
    at_a, at_b = (np.exp(-(end * end + LOG_2PI) / 2) / (1 - lost) for end in (a, b))
    weak = (np.log1p(-lost), at_a - at_b, (at_a - at_b) ** 2 + b * at_b - a * at_a)
    return _choose(lost < 0.25, (*weak, cut.variance), (*strong, cut.variance))
