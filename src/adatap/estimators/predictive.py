"""From a Gaussian latent value and a likelihood to the distribution of a new target."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from scipy import special

from adatap import likelihoods
from adatap.estimators.factors import shared_by_rows
from adatap.numerics.arrays import Array

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(32)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
_GAUSSIAN = (likelihoods.Gaussian, likelihoods.Interval)


def class_log_probabilities(likelihood: Any, mean: Array, variance: Array) -> Array:
    """ln P(y = -1) and ln P(y = +1), as the two columns."""
    _require_shared(likelihood)
    signs = np.array([[-1.0], [1.0]]) * np.ones(len(mean))
    return special.log_softmax(likelihood.response(signs, mean, variance)[0].T, axis=1)


def one_against_rest(log_probabilities: list[Array]) -> Array:
    """Class log probabilities from `class_log_probabilities` of one fit, or of one a class."""
    if len(log_probabilities) == 1:
        return log_probabilities[0]
    return special.log_softmax(np.column_stack([p[:, 1] for p in log_probabilities]), axis=1)


def target_mean(likelihood: Any, mean: Array, variance: Array, trials: Any = 1) -> Array:
    """E[y]: before any censoring, and for a binomial the successes in `trials`."""
    if isinstance(likelihood, (*_GAUSSIAN, likelihoods.StudentT)):
        return mean
    if isinstance(likelihood, likelihoods.Poisson):
        return np.exp(mean + variance / 2)
    if isinstance(likelihood, likelihoods.Binomial):
        return trials * _all_succeed(1, mean, variance)
    values, masses, _ = _tabulated(likelihood, mean, variance)
    return (values * masses).sum(axis=0)


def target_std(likelihood: Any, mean: Array, variance: Array, trials: Any = 1) -> Array:
    """The standard deviation of y, noise included. Infinite for a Student-t with df <= 2."""
    _require_shared(likelihood)
    if isinstance(likelihood, _GAUSSIAN):
        return np.sqrt(variance + likelihood.noise_variance)
    if isinstance(likelihood, likelihoods.StudentT):
        inflation = likelihood.df / (likelihood.df - 2) if likelihood.df > 2 else np.inf
        return np.sqrt(variance + inflation * likelihood.scale**2)
    if isinstance(likelihood, likelihoods.Poisson):
        rate = target_mean(likelihood, mean, variance)
        return np.sqrt(rate) * np.sqrt(1 + rate * np.expm1(variance))
    if isinstance(likelihood, likelihoods.Binomial):
        one, two = (_all_succeed(k, -np.abs(mean), variance) for k in (1, 2))
        return np.sqrt(trials * (one - two) + np.square(trials) * np.maximum(two - one**2, 0))
    values, masses, _ = _tabulated(likelihood, mean, variance)
    return np.sqrt(((values - (values * masses).sum(axis=0)) ** 2 * masses).sum(axis=0))


def target_interval(
    likelihood: Any, mean: Array, variance: Array, level: float = 0.95, trials: Any = 1
) -> tuple[Array, Array]:
    """The central interval of y with probability `level`; for counts, at least that."""
    _require_shared(likelihood)
    tail = tail_probability(level)
    if isinstance(likelihood, _GAUSSIAN):
        reach = -special.ndtri(tail) * target_std(likelihood, mean, variance)
        return mean - reach, mean + reach
    if isinstance(likelihood, likelihoods.StudentT):
        reach = _student_reach(likelihood.df, likelihood.scale, variance, tail)
        return mean - reach, mean + reach
    if isinstance(likelihood, likelihoods.Poisson | likelihoods.Binomial):
        limit = None if isinstance(likelihood, likelihoods.Poisson) else trials + 0 * mean
        lower, upper = (_count_quantile(p, mean, variance, limit) for p in (tail, 1 - tail))
        return lower, upper
    table = _tabulated(likelihood, mean, variance)
    return _table_quantile(tail, *table), _table_quantile(1 - tail, *table)


def tail_probability(level: Any) -> float:
    """What a central interval of this level leaves on each side."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ValueError(f"level must be above 0 and below 1, but it is {level!r}")
    return (1 - float(level)) / 2


def _require_shared(likelihood: Any) -> None:
    if not shared_by_rows(likelihood):
        raise ValueError(
            "likelihood differs from one training row to another, so the noise of a new row is "
            "unknown: use latent_mean_and_variance"
        )


def _all_succeed(trials: int, mean: Array, variance: Array) -> Array:
    return np.exp(likelihoods.Binomial().response(np.full(2, trials), mean, variance)[0])


def _student_reach(df: float, scale: float, variance: Array, tail: float) -> Array:
    """Student's t is a Gaussian of random precision, so the sum is a mixture of Gaussians."""
    ends = special.gammaincinv(df / 2, 1e-9 * tail), special.gammainccinv(df / 2, 1e-9 * tail)
    low, high = np.log(np.maximum(ends, 1e-300) / (df / 2))
    logs = np.linspace(low, high, max(64, int(200 / df)))
    shares = special.softmax(df / 2 * (logs - np.exp(logs)))
    deviation = np.sqrt(variance[:, None] + scale**2 * np.exp(-logs))
    # The tail is convex and each part alone is narrower than the sum, so Newton's steps rise.
    reach = np.maximum(-special.ndtri(tail) * np.sqrt(variance), -scale * special.stdtrit(df, tail))
    for _ in range(100):
        z = reach[:, None] / deviation
        density = (np.exp(-z * z / 2) / deviation) @ shares / np.sqrt(2 * np.pi)
        step = (special.ndtr(-z) @ shares - tail) / density
        reach = reach + step
        if np.all(np.abs(step) <= 1e-10 * reach):
            break
    return reach


def _count_cdf(count: Array, mean: Array, variance: Array, trials: Array | None) -> Array:
    """P(y <= count) is P(h < T), where T is a log-gamma or logit-beta variable.

    The quadrature runs over the narrower of h and T, across which the other's cdf is smooth.
    """
    a = (count + 1)[:, None]
    b = None if trials is None else (trials - count)[:, None]
    width = special.polygamma(1, a) + (0 if b is None else special.polygamma(1, b))
    wide = variance > width[:, 0]
    mean, deviation = mean[:, None], np.sqrt(variance)[:, None]
    values, h = np.empty((len(a), len(_NODES))), (mean + deviation * _NODES)[~wide]
    levels = np.minimum(special.ndtr(_NODES), 1 - 1e-15)
    with np.errstate(divide="ignore", over="ignore"):
        if b is None:
            values[~wide] = special.gammaincc(a[~wide], np.exp(h))
            threshold = np.log(special.gammaincinv(a[wide], levels))
        else:
            values[~wide] = special.betainc(b[~wide], a[~wide], special.expit(-h))
            threshold = special.logit(special.betaincinv(a[wide], b[wide], levels))
    values[wide] = special.ndtr((threshold - mean[wide]) / deviation[wide])
    return values @ _WEIGHTS


def _count_quantile(p: float, mean: Array, variance: Array, trials: Array | None) -> Array:
    """The least count whose cdf reaches p, by bisection."""
    low, high = np.full(len(mean), -1.0), trials
    if high is None:
        rate = np.exp(mean + np.sqrt(variance) * special.ndtri((1 + p) / 2))
        high = np.ceil(rate + (1 + np.sqrt(rate)) * (2 - 2 * np.log1p(-p)))
    high = np.array(high, dtype=float)
    while len(rows := np.flatnonzero(high - low > np.maximum(1, 1e-12 * high))):
        middle = np.floor((low[rows] + high[rows]) / 2)
        own = None if trials is None else trials[rows]
        enough = _count_cdf(middle, mean[rows], variance[rows], own) >= p
        high[rows[enough]], low[rows[~enough]] = middle[enough], middle[~enough]
    return high


def _tabulated(likelihood: Any, mean: Array, variance: Array) -> tuple[Array, Array, bool]:
    """Values (k, n) of a user's own kind of target, their probabilities, and whether discrete."""
    _require_shared(likelihood)

    def density(values: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.nan_to_num(np.exp(likelihood.response(values, mean, variance)[0]))

    if likelihood.target_columns == 1:
        for table in (_continuous, _counts) if _accepts(likelihood, -0.5) else (_counts,):
            values, masses = table(density, mean, variance)
            if np.all(np.abs(masses.sum(axis=0) - 1) < 1e-3):
                return values, masses / masses.sum(axis=0), table is _counts
    raise ValueError(
        f"likelihood {likelihood!r} is neither a density about the latent value nor a distribution "
        "of small counts, so y cannot be predicted: use latent_mean_and_variance"
    )


def _accepts(likelihood: Any, target: float) -> bool:
    try:
        likelihood.check_targets(np.array([target]), 1)
    except ValueError:
        return False
    return True


def _continuous(density: Callable[..., Array], mean: Array, variance: Array) -> tuple[Array, Array]:
    steps, width = np.linspace(-16, 16, 321)[:, None], np.sqrt(np.maximum(variance, 1e-12))
    values = mean + width * np.sinh(steps)
    return values, density(values) * width * np.cosh(steps) / 10


def _counts(density: Callable[..., Array], mean: Array, variance: Array) -> tuple[Array, Array]:
    for size in (32, 256, 2048):
        values = np.arange(size)[:, None] + 0 * mean
        masses = density(values)
        if np.all(masses.sum(axis=0) > 1 - 1e-7):
            break
    return values, masses


def _table_quantile(p: float, values: Array, masses: Array, discrete: bool) -> Array:
    through = np.cumsum(masses, axis=0)
    if discrete:
        return values[np.argmax(through >= p, axis=0), 0]
    pairs = zip((through - masses / 2).T, values.T, strict=True)
    return np.array([np.interp(p, *pair) for pair in pairs])
