"""How far an answer is from other states of its model, or from the adaptive answer."""

from collections.abc import Sequence

import numpy as np

from adatap.inference.answer import Answer
from adatap.inference.matching import prior_moments
from adatap.inference.trust.verdict import USE_ADAPTIVE, USE_STATES, Finding
from adatap.inference.weighted import Weighted
from adatap.model import KernelModel
from adatap.numerics.arrays import Array

_STATE_SHIFT, _LARGEST_STATE_SHIFT = 0.05, 0.5  # in deviations: the mean, and the largest
_OTHER_NATS = 2.0  # by which the states together may outweigh the answer
_METHOD_SHIFT, _METHOD_VARIANCE = 0.1, 0.25  # root mean squares over the variables
_METHOD_TOTAL_VARIANCE = 1.5  # a ratio


def are_slight(shifts: Array) -> bool:
    """Whether states that move the means by so many deviations can be ignored."""
    return bool(shifts.mean() <= _STATE_SHIFT and shifts.max() <= _LARGEST_STATE_SHIFT)


def states_finding(posterior: Answer, states: Sequence[Answer], n_failed: int) -> Finding:
    """Whether the distinct `states` together differ from this answer."""
    mixture = Weighted(states)
    if (gap := mixture.log_z - posterior.log_z) > _OTHER_NATS:
        return Finding(f"Restarts found other states, which raise log_z by {gap:.3g}.", USE_STATES)
    unit = np.sqrt(unit_variance(posterior, mixture.variance))
    if are_slight(shifts := np.abs(mixture.mean - posterior.mean) / unit):
        failed = f" ({n_failed} did not converge, and show nothing)" if n_failed else ""
        return Finding(f"Restarts found no other state that moves the means{failed}.")
    return Finding(
        f"Restarts found other states, which move the means by {shifts.mean():.2g} standard "
        f"deviations on average, and variable {shifts.argmax()} by {shifts.max():.2g}.",
        USE_STATES,
    )


def method_finding(posterior: Answer, reference: Answer) -> Finding:
    unit = unit_variance(reference, posterior.variance)
    shift = np.sqrt(np.mean((posterior.mean - reference.mean) ** 2 / unit))
    change = np.sqrt(np.mean(((posterior.variance - reference.variance) / unit) ** 2))
    least = 1e-3 * unit.sum()
    ratio = (posterior.variance.sum() + least) / (reference.variance.sum() + least)
    close = shift <= _METHOD_SHIFT and change <= _METHOD_VARIANCE
    suits = close and max(ratio, 1 / ratio) <= _METHOD_TOTAL_VARIANCE
    return Finding(
        f"Method {posterior.method!r} {'suits' if suits else 'does not suit'} this matrix: its "
        f"means are {shift:.2g} standard deviations from the adaptive ones, its variances differ "
        f"by {change:.0%}, and their sum is {ratio:.2g} times the adaptive sum.",
        "" if suits else USE_ADAPTIVE,
    )


def unit_variance(posterior: Answer, other: Array) -> Array:
    """A variance to measure changes by. Its floor keeps frozen variables from counting."""
    floor = (1e-6 * posterior.mean) ** 2 + 1e-200
    if not isinstance(posterior.model, KernelModel):
        variance = prior_moments(posterior.model.prior, len(other))[1]
        onsager = posterior.model.prior.family.flat_diagonal(posterior.onsager)
        floor += 0.05 / (np.abs(onsager) + 1 / variance)
    return np.maximum(posterior.variance, other) + floor
