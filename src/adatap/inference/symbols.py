"""Soft outputs under a discrete prior: the probabilities of its values, and log ratios of bits."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adatap.inference.scheme import SoftLogs
from adatap.numerics.arrays import Array, finite_array
from adatap.priors import Prior
from adatap.priors.complex import Constellation


class SoftOutputs:
    """For an answer that knows what the rest of the model says of each variable's values.

    Inside, tables have the values along the first axis, as `Prior.atoms` has.
    """

    model: Any
    mean: Array
    cavity_field: Array
    onsager: Array
    _soft: SoftLogs | None = None  # from a search, which knows more than the cavities do

    def _log_likelihoods(self) -> Array:
        """Each value's log weight without its own prior, up to a constant for each variable."""
        if self._soft:
            return self._soft.marginal
        return cavity_logs(self.model.prior, self.cavity_field, self.onsager)

    def _logs_for_bits(self) -> Array:
        """The same, with any more that is known of the far tails, on which a decoder relies."""
        return self._soft.for_bits if self._soft else self._log_likelihoods()

    @property
    def probabilities(self) -> Array:
        """Under a discrete prior, variables by values, in the order of the prior's `values`."""
        log_prior = listed(self.model.prior, self.mean.shape)[1]
        return np.moveaxis(normalised(log_prior, self._log_likelihoods()), 0, -1)

    def bit_log_ratios(self, bits: ArrayLike) -> Array:
        """ln P(0)/P(1) of each variable's bits, less the same ratio under the prior.

        This is the extrinsic information that a decoder takes. It is finite even for a bit of
        which the prior is certain. The result is variables by bits.

        Args:
            bits: 0 or 1, values by bits: the label of each of the prior's `values`.
        """
        return extrinsic(listed(self.model.prior, self.mean.shape)[1], self._logs_for_bits, bits)


@np.errstate(divide="ignore")
def listed(prior: Prior | None, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """All the listed values and their log probabilities, for flat variables of this shape."""
    if prior is None or (atoms := prior._listed_atoms()) is None:
        raise ValueError(
            "probabilities and bit_log_ratios need a discrete prior, such as Discrete(values), "
            f"but the model has {'a kernel' if prior is None else repr(prior)}"
        )
    values, log_mass = (
        np.expand_dims(table, tuple(range(1, len(shape) + 2 - np.ndim(table)))) for table in atoms
    )
    whole = (len(values), *shape[:-1], shape[-1] // (2 if isinstance(prior, Constellation) else 1))
    return np.broadcast_to(values, whole), np.broadcast_to(log_mass, whole)


def cavity_logs(prior: Prior | None, field: Array, onsager: Array) -> Array:
    """The log weight that each cavity gives to each listed value."""
    if isinstance(prior, Constellation):
        return prior.cavity_logs(field, onsager)
    values = listed(prior, field.shape)[0]
    return values * (field + onsager * values / 2)


@np.errstate(all="ignore")
def implied_logs(prior: Prior, values: Array, probabilities: Array) -> Array:
    """The same from marginals over `values`, a column a variable. NaN where the prior is zero."""
    every, log_prior = listed(prior, values.shape[1:])
    mass = np.array([(probabilities * (values == value)).sum(axis=0) for value in every])
    return np.where(np.isfinite(log_prior), np.log(mass) - log_prior, np.nan)


def normalised(log_prior: Array, log_likelihoods: Array) -> Array:
    """The posterior probabilities."""
    logs = _joint(log_prior, log_likelihoods)
    mass = np.exp(logs - logs.max(axis=0))
    return mass / mass.sum(axis=0)


def relative(log_prior: Array, log_likelihoods: Array) -> Array:
    """With the constant that makes them the logarithms of posterior over prior."""
    return log_likelihoods - log_total(_joint(log_prior, log_likelihoods))


@np.errstate(divide="ignore")
def log_total(logs: Array) -> Array:
    """ln sum exp along the first axis, of which all may be -inf. SciPy's is far slower."""
    top = logs.max(axis=0)
    top = np.where(np.isfinite(top), top, 0)
    terms = logs - top
    return top + np.log(np.exp(terms, out=terms).sum(axis=0))


def moments_of(values: Array, mass: Array) -> tuple[Array, Array]:
    """The mean and variance of each column.

    They are centred on its likeliest value, so that a frozen variable keeps its tiny variance.
    """
    centre = np.take_along_axis(values, mass.argmax(axis=0)[None], axis=0)[0]
    shift = (mass * (values - centre)).sum(axis=0)
    return centre + shift, (mass * (values - centre - shift) ** 2).sum(axis=0)


def extrinsic(log_prior: Array, log_likelihoods: Callable[[], Array], bits: ArrayLike) -> Array:
    """ln E[L | bit = 0] - ln E[L | bit = 1], with the averages over the prior.

    Given a bit that the prior rules out, the other bits keep their own prior probabilities,
    which is the limit for a prior of independent bits.
    """
    labels, logs = _checked_bits(bits, len(log_prior)), log_likelihoods()
    sides = [(~column, column) for column in labels.T]
    totals = np.array([[log_total(log_prior[side]) for side in pair] for pair in sides])
    ratios = np.zeros((*logs.shape[1:], len(sides)))
    for bit, pair in enumerate(sides):
        for sign, side, total in zip((1, -1), pair, totals[bit], strict=True):
            weights = log_prior[side]
            if (ruled_out := np.isinf(total)).any():
                each = totals[np.arange(len(sides)), labels[side].astype(int)]
                others = np.delete(each, bit, axis=1).sum(axis=1)
                others = np.where(np.isinf(others).all(axis=0), 0, others)
                weights = np.where(ruled_out, others, weights)
                total = log_total(weights)
            ratios[..., bit] += sign * (log_total(_joint(weights, logs[side])) - total)
    if np.isnan(ratios).any():
        raise ValueError(
            "this method does not weigh the values that the prior rules out, which bit_log_ratios "
            "needs: use method='adaptive', or give those values a small probability"
        )
    return ratios


def _joint(log_prior: Array, log_likelihoods: Array) -> Array:
    return np.where(np.isfinite(log_prior), log_prior + log_likelihoods, -np.inf)


def _checked_bits(bits: ArrayLike, count: int) -> Array:
    table = finite_array(bits, "bits")
    if table.ndim != 2 or len(table) != count or not table.size:
        raise ValueError(
            f"bits must have a row for each of the {count} values and a column for each bit, but "
            f"its shape is {table.shape}"
        )
    if not np.isin(table, (0, 1)).all():
        raise ValueError("bits must hold only 0 and 1")
    if (constant := np.flatnonzero(np.ptp(table, axis=0) == 0)).size:
        raise ValueError(
            f"column {constant[0]} of bits is the same for all values, so has no ratio"
        )
    return table.astype(bool)
