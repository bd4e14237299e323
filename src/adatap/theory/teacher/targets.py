"""The targets that a teacher can give, as a rule for sums or integrals over them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from adatap.likelihoods import Likelihood
from adatap.numerics.arrays import Array
from adatap.numerics.tails import quiet
from adatap.theory.teacher.panels import refine

# Real targets are scale * sinh(x), which reaches far into a heavy tail with few panels.
STRETCHED = np.array([-26, -18, -12, -8, -5, -3, -1.5, 0, 1.5, 3, 5, 8, 12, 18, 26.0])


class Targets(NamedTuple):
    """Values of the target, the measure of each, and whether they stand for a continuum."""

    values: Array
    weights: Array
    real: bool = False


@quiet
def targets_of(teacher: Likelihood, power: float) -> Targets:
    """The rule for h ~ N(0, power), on the first set of targets where the teacher has mass 1."""
    for rule in _candidates(teacher, power):
        # A second, shifted cavity tells a distribution from a sum that is 1 by symmetry.
        shares = _density(teacher, rule.values, 0, power) * rule.weights
        shifted = _density(teacher, rule.values, 0.2 * power**0.5, 0.9 * power) @ rule.weights
        if abs(shares.sum() - 1) < 1e-6 and abs(shifted - 1) < 1e-5:
            kept = shares > 1e-17
            return Targets(rule.values[kept], rule.weights[kept], rule.real)
    raise ValueError(
        f"teacher_likelihood must be a distribution over targets, but {teacher!r} does not have "
        "mass 1 over labels, counts or real numbers. Give a teacher_likelihood that does, list "
        "the possible targets in its attribute `outcomes`, or for constraints use theory.gardner"
    )


@quiet
def is_additive(likelihood: Likelihood) -> bool:
    """Whether the factor depends on target - h alone."""
    residuals, shifts = np.array([-2.3, -0.4, 0.1, 1.7]), np.array([[0], [-3.1], [0.7], [11.3]])
    values = likelihood.response(residuals + shifts, shifts, np.array(0.3)).log_partition
    return bool(np.isfinite(values).all() and np.allclose(values, values[0], rtol=1e-9, atol=1e-9))


def _density(teacher: Likelihood, values: Array, mean: float, variance: float) -> Array:
    """The probability or density of each value; a formula that is undefined there gives 0."""
    logs = teacher.response(values, np.array(mean), np.array(variance)).log_partition
    return np.where(np.isnan(logs), 0, np.exp(logs))


def _candidates(teacher: Likelihood, power: float) -> Iterator[Targets]:
    if (outcomes := getattr(teacher, "outcomes", None)) is not None:
        yield Targets(teacher.check_targets(outcomes, len(outcomes)), np.ones(len(outcomes)))
        return
    if teacher.target_columns != 1:
        return
    for labels in ([-1.0, 1.0], [0.0, 1.0]):
        if _accepts(teacher, labels):
            yield Targets(np.array(labels), np.ones(2))
    # A wide density also sums to 1 over the integers, so the continuum is tried first.
    if _accepts(teacher, [0.5]):
        scale = np.sqrt(power)

        def density(x: Array, _: Array) -> Array:
            return (_density(teacher, scale * np.sinh(x), 0, power) * scale * np.cosh(x))[None]

        rule = refine(density, STRETCHED)
        yield Targets(scale * np.sinh(rule.nodes), rule.weights * scale * np.cosh(rule.nodes), True)
    if _accepts(teacher, [2.0]):
        yield _counts(teacher, power)


def _accepts(teacher: Likelihood, values: list[float]) -> bool:
    try:
        return np.array_equal(teacher.check_targets(np.array(values), len(values)), values)
    except ValueError:
        return False


def _counts(teacher: Likelihood, power: float) -> Targets:
    """Small counts one by one, then longer runs, each summed from ten of its members."""
    values, weights, start = [np.arange(24.0)], [np.ones(24)], 24
    while start < 1e15:
        length = min(start, max(24, int(start * np.sqrt(power))))
        nodes = np.unique(np.round((legendre.leggauss(10)[0] + 1) * length / 2 - 0.5))
        if length < 10_000:
            every = (2 * np.arange(length) + 1) / length - 1
            sums = legendre.legvander(every, len(nodes) - 1).sum(axis=0)
        else:
            sums = length * np.eye(len(nodes))[0]
        basis = legendre.legvander((2 * nodes + 1) / length - 1, len(nodes) - 1)
        values.append(start + nodes)
        weights.append(np.linalg.solve(basis.T, sums))
        start += length
        last = _density(teacher, values[-1], 0, power)
        if last[-1] <= last[0] and last @ weights[-1] < 1e-13:
            break
    return Targets(np.concatenate(values), np.concatenate(weights))
