"""Leave-one-out scores of a fitted estimator, for any kind of target."""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from adatap.inference.loo.scores import LeaveOneOut
from adatap.numerics.arrays import Array


def row_scores(estimator: Any, targets: Array) -> Array:
    """The log predictive density of each row's target, had that row not been seen."""
    if not isinstance(estimator.loo_, list):
        return np.asarray(estimator.loo_.log_density)
    return _class_scores(estimator.loo_, targets)[np.arange(len(targets)), targets]


def misclassified(estimator: Any, targets: Array) -> Array:
    """The rows whose own class is not the likeliest one without them."""
    if isinstance(loo := estimator.loo_, list):
        return np.asarray(_class_scores(loo, targets).argmax(axis=1) != targets)
    if loo.mean.ndim == 2:
        return joint_errors(loo, estimator.likelihood_, targets)
    return errors(loo.log_density)


def joint_errors(loo: LeaveOneOut, softmax: Any, targets: Array) -> Array:
    """The same, for one fit of all the classes."""
    doubtful, wrong = np.flatnonzero(errors(loo.log_density)), np.zeros(len(targets), bool)
    logs = softmax.log_probabilities(loo.mean[doubtful], loo.variance[doubtful])
    wrong[doubtful] = logs.argmax(axis=1) != targets[doubtful]
    return wrong


def errors(scores: Array) -> Array:
    """The rows whose class, one of two, gets a probability of a half or less."""
    return np.asarray(scores <= np.log(0.5))


def error_record(wrong: Array, weights: Array) -> dict[str, float]:
    """The number of `wrong` rows, and their share of the weight."""
    return {"errors": int(wrong.sum()), "error_rate": float(np.average(wrong, weights=weights))}


def _class_scores(fits: list[LeaveOneOut], targets: Array) -> Array:
    """Rows x classes: each fit's log probability of its own class, normalised over the fits."""
    observed = np.column_stack([loo.log_density for loo in fits])
    own = targets[:, None] == np.arange(len(fits))
    with np.errstate(divide="ignore"):
        scores = np.where(own, observed, np.log(np.abs(np.expm1(observed))))
    return np.asarray(scores - logsumexp(scores, axis=1, keepdims=True))
