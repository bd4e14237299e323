"""Likelihoods of labels and counts, with their canonical links."""

from typing import Any

import numpy as np
from scipy.special import betaln, expit, gammaln, wrightomega

from adatap.factor import floats
from adatap.likelihoods.predictive import Generator, Observed, Predictive, TargetLaw
from adatap.likelihoods.rows import POINT, Response, Rows
from adatap.likelihoods.scale_mixtures import logistic_response
from adatap.likelihoods.smooth import Smooth
from adatap.likelihoods.summary import LatentScale, TargetSummary
from adatap.likelihoods.targets import is_count, require, shaped
from adatap.numerics import stirling
from adatap.numerics.arrays import Array
from adatap.numerics.tails import LOG_2PI, quiet
from adatap.numerics.thresholds import below_log_gamma, below_logit_beta

_CERTAIN = 700.0  # log odds whose exponential is still finite


class _Logit(Smooth):
    """sigmoid(h)^successes sigmoid(-h)^failures."""

    log_concave = True

    def _outcomes(self, targets: Array) -> tuple[Array, Array]:
        raise NotImplementedError

    @quiet
    def log_density(self, targets: Array, h: Array) -> Array:
        targets, h = floats(targets, h)
        successes, failures = self._outcomes(targets)
        soft = np.log1p(np.exp(-np.abs(h)))
        linear = successes * np.minimum(h, 0) - failures * np.maximum(h, 0)
        return linear - (successes + failures) * soft

    def latent_scale(self, summary: TargetSummary, *, centred: bool = True) -> LatentScale:
        return LatentScale(0.0, 1.0)

    def tail_precision(self, targets: Array) -> Array:
        return self._each_row(targets, 0.0)

    def _derivatives(self, targets: Array, h: Array) -> tuple[Array, Array]:
        successes, failures = self._outcomes(targets)
        odds = np.exp(np.minimum(h, _CERTAIN))
        failure = 1 / (1 + odds)
        success = odds * failure
        return successes * failure - failures * success, (successes + failures) * success * failure

    def _marks(self, targets: Array) -> list[Any]:
        return [0]


class Logistic(_Logit):
    """1 / (1 + exp(-y h)) for y = -1 or +1."""

    target_kind = "labels"
    _mixed_block = 1024

    @quiet
    def log_density(self, targets: Array, h: Array) -> Array:
        margin = np.multiply(targets, h)
        return np.minimum(margin, 0) - np.log1p(np.exp(-np.abs(margin)))

    def _outcomes(self, targets: Array) -> tuple[Array, Array]:
        return (1 + targets) / 2, (1 - targets) / 2

    def _derivatives(self, targets: Array, h: Array) -> tuple[Array, Array]:
        odds = np.exp(np.minimum(targets * h, _CERTAIN))
        miss = 1 / (1 + odds)
        odds *= miss
        odds *= miss
        return targets * miss, odds

    def _suits_mixture(self, rows: Rows) -> Array:
        return (rows.variance > POINT) & (np.abs(rows.targets) == 1)

    def _as_mixture(self, rows: Rows) -> Response:
        return logistic_response(*rows[1:])


class Binomial(_Logit):
    """The binomial probability of targets (successes, trials), with log odds h."""

    target_kind, target_columns = "counts", 2

    def check_targets(self, targets: Any, n: int) -> Array:
        array = shaped(targets, n, 2, "Binomial")
        valid = is_count(array).all(axis=-1) & (array[..., 0] <= array[..., 1])
        require(valid, array, "whole numbers (successes, trials) with 0 <= successes <= trials")
        return array

    @quiet
    def log_density(self, targets: Array, h: Array) -> Array:
        successes, failures = self._outcomes(*floats(targets))
        ways = -np.log1p(successes + failures) - betaln(successes + 1, failures + 1)
        return super().log_density(targets, h) + np.where(successes * failures > 0, ways, 0)

    def observed_range(self, targets: Array) -> Observed:
        return Observed(targets[:, 0], targets[:, 0], targets[:, 1])

    def predictive(self, mean: Array, variance: Array, trials: Array | None = None) -> Predictive:
        """Of the successes in `trials`, by default 1."""
        return Predictive(_Successes(1 if trials is None else trials), mean, variance)

    def _outcomes(self, targets: Array) -> tuple[Array, Array]:
        return targets[..., 0], targets[..., 1] - targets[..., 0]


class _Successes(TargetLaw):
    """The successes in a known number of trials."""

    target_kind = "counts"

    def __init__(self, trials: Array | int) -> None:
        self.trials = trials

    def __repr__(self) -> str:
        return repr(Binomial())

    def target_mean(self, mean: Array, variance: Array) -> Array:
        return self.trials * _all_succeed(1, mean, variance)

    def target_std(self, mean: Array, variance: Array) -> Array:
        one, two = (_all_succeed(k, -np.abs(mean), variance) for k in (1, 2))
        between = np.square(self.trials) * np.maximum(two - one**2, 0)
        return np.sqrt(self.trials * (one - two) + between)

    def target_cdf(self, values: Array, mean: Array, variance: Array) -> Array:
        counts = np.floor(values)
        return below_logit_beta(counts + 1, self.trials - counts, mean, variance)

    def target_quantile(self, levels: Array, mean: Array, variance: Array) -> Array:
        return Predictive(self, mean, variance).least_counts(levels, self.trials)

    def target_draws(self, h: Array, generator: Generator) -> Array:
        return generator.binomial(np.asarray(self.trials, dtype=int), expit(h))


def _all_succeed(trials: int, mean: Array, variance: Array) -> Array:
    return np.exp(Binomial().response(np.full(2, trials), mean, variance).log_partition)


class Poisson(Smooth):
    """The Poisson probability of a count, with mean exp(h)."""

    log_concave = True
    target_kind, target_link = "counts", "log"

    @quiet
    def log_density(self, targets: Array, h: Array) -> Array:
        # Written about the peak h = ln y, since y h, exp(h) and ln y! cancel for a large count.
        y, h = floats(targets, h)
        size = y + (y == 0)
        log_size = np.log(size)
        at_peak, distance = y * log_size - y - gammaln(y + 1), h - log_size
        if (large := y > stirling.LARGE).any():
            at_peak = np.where(large, -(log_size + LOG_2PI) / 2 - stirling.remainder(y), at_peak)
        return np.where(y > 0, at_peak + y * (distance - np.expm1(distance)), -np.exp(h))

    def target_std(self, mean: Array, variance: Array) -> Array:
        rate = self.target_mean(mean, variance)
        return np.sqrt(rate) * np.sqrt(1 + rate * np.expm1(variance))

    def target_cdf(self, values: Array, mean: Array, variance: Array) -> Array:
        return below_log_gamma(np.floor(values) + 1, mean, variance)

    def target_draws(self, h: Array, generator: Generator) -> Array:
        return generator.poisson(np.exp(h))

    def _derivatives(self, targets: Array, h: Array) -> tuple[Array, Array]:
        rate = np.exp(h)
        return targets - rate, rate

    def _peak(self, rows: Rows) -> Array:
        _, counts, mean, variance = rows
        level = np.log(variance) + mean
        pull = wrightomega(level + variance * counts)  # variance times the rate at the mode
        return np.where(pull > 1, np.log(pull) - level, variance * counts - pull)

    @quiet
    def _marks(self, targets: Array) -> list[Any]:
        return [np.log(np.maximum(targets, 1))]
