"""The negative binomial likelihood, for counts that vary more than Poisson's law allows."""

from typing import Any

import numpy as np
from scipy.special import betaln, gammaln

from adatap.factor import checked, floats
from adatap.likelihoods.predictive import Generator
from adatap.likelihoods.smooth import Smooth
from adatap.numerics import stirling
from adatap.numerics.arrays import Array
from adatap.numerics.tails import quiet
from adatap.numerics.thresholds import below_logit_beta


class NegativeBinomial(Smooth):
    """The probability of a count with mean mu = exp(h) and variance mu + dispersion mu^2.

    With r = 1 / dispersion, that is the number of successes before r failures, at odds mu / r.
    """

    target_kind, target_link = "counts", "log"
    learnable = {"dispersion": "positive"}  # noqa: RUF012
    relative_noise = {"dispersion": 2}  # noqa: RUF012
    log_concave = True

    def __init__(self, dispersion: Any = 1) -> None:
        self.dispersion = checked(dispersion, "dispersion", "positive")

    @quiet
    def log_density(self, targets: Array, h: Array) -> Array:
        (y, h), r = floats(targets, h), self._failures
        ways, log_odds = _log_ways(y, r), h - np.log(r)
        soft = np.log1p(np.exp(-np.abs(log_odds)))  # shared by both outcomes' log probabilities
        successes = np.where(y > 0, ways + y * (np.minimum(log_odds, 0) - soft), 0)
        return successes - r * (np.maximum(log_odds, 0) + soft)

    def tail_precision(self, targets: Array) -> Array:
        return self._each_row(targets, 0.0)

    def target_std(self, mean: Array, variance: Array) -> Array:
        rate = self.target_mean(mean, variance)
        excess = np.expm1(variance) + np.exp(variance) / self._failures
        return np.sqrt(rate) * np.sqrt(1 + rate * excess)

    def target_cdf(self, values: Array, mean: Array, variance: Array) -> Array:
        r = self._failures
        return below_logit_beta(np.floor(values) + 1, r, mean - np.log(r), variance)

    def target_draws(self, h: Array, generator: Generator) -> Array:
        r = self._failures
        return np.asarray(generator.poisson(generator.gamma(r, np.exp(h) / r)))

    @property
    def _failures(self) -> Array:
        return 1 / floats(self.dispersion)[0]

    def _inflection(self) -> Array:
        return np.log(self._failures)

    @quiet
    def _derivatives(self, targets: Array, h: Array) -> tuple[Array, Array]:
        r = self._failures
        odds = np.exp(h) / r
        success, failure = 1 / (1 + 1 / odds), 1 / (1 + odds)
        return targets * failure - r * success, (targets + r) * success * failure

    @quiet
    def _marks(self, targets: Array) -> list[Any]:
        return [np.log(np.maximum(targets, 1))]


def _log_ways(y: Array, r: Array) -> Array:
    """ln[Gamma(y + r) / (Gamma(r) y!)]. Near the Poisson limit, `betaln` keeps too few digits."""
    ways, many = -np.log(y + r) - betaln(r, y + 1), (r > stirling.LARGE) & (r > y)
    if not many.any():
        return ways
    total = y + r
    series = stirling.remainder(total) - stirling.remainder(r)
    rising = (total - 0.5) * np.log1p(y / r) - y + series + y * np.log(r)
    return np.where(many, rising - gammaln(y + 1), ways)
