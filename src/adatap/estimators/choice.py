"""The choice of a likelihood for whole numbers, by how well each predicts rows left out."""

import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from adatap.estimators.base import Supervised
from adatap.estimators.checks.model import Fit, modes_of
from adatap.estimators.factors import factor_named
from adatap.inference.loo.scores import log_densities
from adatap.likelihoods import Interval
from adatap.model import Observations
from adatap.numerics.arrays import Array

WHOLE_NUMBERS = ("poisson", "gaussian", "negative-binomial")  # the plainest first
# In nats. A needless parameter gains as much in about one fit of a hundred.
_CLEAR = 2.0
_NEGATIVE = 0.01  # the share of a Gaussian's predictions below zero that sets it last in a tie


class Choice(NamedTuple):
    """The likelihood's `name`, its `fit`, the `reason` in words, and every candidate's score.

    A score is the sum of the rows' leave-one-out log probabilities; -inf where a fit failed.
    """

    name: str
    fit: Any
    reason: str
    scores: dict[str, float]


class _Trial(NamedTuple):
    fit: Fit
    score: float
    converged: bool
    negative: bool  # whether it predicts negative values
    warned: list[warnings.WarningMessage]


def candidates_for(distinct: Collection[Any], fractional: bool) -> tuple[tuple[str, ...], str]:
    """The names of the likelihoods that suit a target, and why if there is only one.

    `distinct` has its words, or its smallest values; they are not read if some are `fractional`.
    """
    if fractional:
        return ("gaussian",), "the target holds real values"
    if isinstance(min(distinct), str):
        return ("probit",), "the target holds words"
    if len(distinct) == 2:
        return ("probit",), "the target holds two whole numbers"
    if len(distinct) == 1:
        return ("gaussian",), "the target is constant"
    if min(distinct) < 0:
        return ("gaussian",), "the target has negative values"
    return WHOLE_NUMBERS, ""


def with_offsets(names: Sequence[str]) -> tuple[str, ...]:
    """Those under which an offset is a log exposure. It means another thing under another link."""
    return tuple(name for name in names if factor_named(name, "likelihood").target_link == "log")


def choose_likelihood(
    fit: Callable[[str], Fit], candidates: Sequence[str] = WHOLE_NUMBERS
) -> Choice:
    """The first candidate for targets 0, 1, 2, ... that no other beats clearly.

    A Gaussian is scored by the probability of rounding to each target, which a count's
    probability can be compared with. A fit that converged goes before one that did not. Only the
    chosen fit's warnings are shown.

    Args:
        fit: from a likelihood's name to a fitted regressor, a `Posterior` or a `Mixture`.
        candidates: such names, in the order of preference.
    """
    trials, errors = {}, {}
    for name in candidates:
        try:
            trials[name] = _trial(fit, name)
        except ValueError as error:
            errors[name] = error
    if not trials:
        raise errors[candidates[0]]
    able = {name: own for name, own in trials.items() if own.converged} or trials
    best = max(own.score for own in able.values())
    near = [name for name, own in able.items() if own.score >= best - _CLEAR]
    chosen = min(near, key=lambda name: able[name].negative)
    for warning in trials[chosen].warned:
        warnings.warn(warning.message, stacklevel=2)
    scores = {name: trials[name].score if name in trials else -np.inf for name in candidates}
    failures = {name: f"could not be fitted: {error}" for name, error in errors.items()}
    failures |= {name: "did not converge" for name in trials if name not in able}
    return Choice(chosen, trials[chosen].fit, _reason(chosen, scores, failures), scores)


def _trial(fit: Callable[[str], Fit], name: str) -> _Trial:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fitted = fit(name)
        mode, _ = modes_of(fitted)[0]
        if isinstance(fitted, Supervised):
            score, converged = fitted.loo_.elpd, fitted.converged_
        else:
            score, converged = fitted.loo.elpd, fitted.converged
        likelihood, negative = mode.model.likelihood, False
        if likelihood is not None and likelihood.target_kind == "real":
            gain, below, weight = mode._sum_over_rows(_rounding_sums)
            score, negative = score + gain, below > _NEGATIVE * weight
    return _Trial(fitted, -np.inf if np.isnan(score) else float(score), converged, negative, caught)


def rounding_gains(rows: Observations, mean: Array, variance: Array) -> Array:
    """What turns each row's Gaussian log density into the log probability of rounding to it."""
    cells = rows.targets[:, None] + [-0.5, 0.5]
    densities = log_densities(rows.likelihood, rows.targets, mean, variance)
    gains = _log_chances(rows, cells, mean, variance) - np.nan_to_num(densities, neginf=0.0)
    return np.where(rows.weights > 0, gains, 0)


def _rounding_sums(rows: Observations, mean: Array, variance: Array) -> Array:
    """The weighted sums of the gains, of the chances of a negative target, and of 1."""
    below = np.exp(_log_chances(rows, np.tile([-np.inf, -0.5], (len(rows), 1)), mean, variance))
    return (
        np.array([rounding_gains(rows, mean, variance), below, np.ones(len(rows))]) @ rows.weights
    )


def _log_chances(rows: Observations, cells: Array, mean: Array, variance: Array) -> Array:
    noise = rows.likelihood.predictive(mean, np.zeros(len(rows))).std() ** 2
    return log_densities(Interval(noise), cells, mean, variance)


def _reason(chosen: str, scores: dict[str, float], failures: dict[str, str]) -> str:
    compared = [name for name in scores if name not in failures]
    others = [scores[name] for name in compared if name != chosen]
    verdict = "this predicts them best"
    if scores[chosen] < max(others, default=-np.inf):
        verdict = "no other predicts them clearly better"
    figures = ", ".join(f"{name} {scores[name]:.6g}" for name in compared)
    parts = [
        f"the target holds whole numbers, and {verdict}",
        f"leave-one-out log scores: {figures}",
    ]
    return "; ".join([*parts, *(f"{name} {cause}" for name, cause in failures.items())])
