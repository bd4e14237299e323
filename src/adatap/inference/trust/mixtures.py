"""Verdicts on mixtures."""

from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from adatap.inference.answer import Answer
from adatap.inference.driver import Driver
from adatap.inference.methods import approximate
from adatap.inference.states.overlap import distinct
from adatap.inference.states.search import search
from adatap.inference.trust.comparison import are_slight, unit_variance
from adatap.inference.trust.diagnosis import (
    SAMPLE,
    accuracy_findings,
    iteration_findings,
    naming_the_sampler,
)
from adatap.inference.trust.draws import Draws
from adatap.inference.trust.radius import radial_findings
from adatap.inference.trust.terms import large_terms
from adatap.inference.trust.verdict import Diagnosis, Finding, verdict_on
from adatap.inference.weighted import Weighted
from adatap.numerics.arrays import Array

_NEARLY_EXACT = 0.05  # a correction to ln Z, below which structured TAP gains little
_LOG_Z_SHIFT = 0.5  # beyond this, one of two searches has missed about 40% of the mass
# The costly checks go to the heaviest part and to those at these quantiles of the weight, which
# meet every part that holds a fifth of it.
_CHECKED = 0.1, 0.3, 0.5, 0.7, 0.9


def diagnose_parts(mixture: Weighted[Answer], rng: np.random.Generator) -> Diagnosis:
    """For parts that each stand for the whole of their own model."""
    return verdict_on(_failed_iterations(mixture, "Part"), _of_parts(mixture, rng))


def diagnose_states(
    mixture: Weighted[Answer], rng: np.random.Generator, n_starts: int | None
) -> Diagnosis:
    """For states of one model. Each has company, so only all together can face another search."""
    verdict = verdict_on(_failed_iterations(mixture, "State"), _of_states(mixture, rng, n_starts))
    return naming_the_sampler(verdict, mixture.parts[0].model)


def has_small_corrections(mixture: Weighted[Answer], rng: np.random.Generator) -> bool:
    """Whether the states pass the checks that need no further solve, with ln Z nearly exact."""
    if not verdict_on(_failed_iterations(mixture, "State"), _of_corrections(mixture, rng)):
        return False
    totals = [state._correction(rng).total for state in mixture.parts]
    return bool(abs(mixture.weights @ totals) < _NEARLY_EXACT)


def _failed_iterations(mixture: Weighted[Answer], noun: str) -> Iterator[Finding]:
    for number, part in enumerate(mixture.parts, start=1):
        for reason, remedy in iteration_findings(part):
            if remedy:
                yield Finding(f"{noun} {number}: {reason}", SAMPLE)


def _of_parts(mixture: Weighted[Answer], rng: np.random.Generator) -> Iterator[Finding]:
    yield Finding("Every part converged.")
    chosen = np.searchsorted(np.cumsum(mixture.weights), _CHECKED)
    for index in np.union1d(chosen, mixture.weights.argmax()):
        for reason, remedy in accuracy_findings(mixture.parts[index], rng):
            yield Finding(f"Part {index + 1}: {reason}", remedy)
    if len(mixture.parts) > 1 and all(part.method == "adaptive" for part in mixture.parts):
        totals = np.array([part._correction(rng).total for part in mixture.parts])
        yield _corrected_weights(mixture, totals, "parts")


def _of_corrections(mixture: Weighted[Answer], rng: np.random.Generator) -> Iterator[Finding]:
    yield from radial_findings(mixture.parts[0])
    corrections = np.array([tuple(state._correction(rng)) for state in mixture.parts])
    # A state's error enters the means by its weight, and so its terms count by that.
    if excess := large_terms(mixture.parts[0].model, mixture.weights @ corrections[:, 1:]):
        yield Finding(excess, SAMPLE)
    else:
        yield Finding(
            "The iteration converged, and the correction to log_z is small for each site."
        )
        if len(mixture.parts) > 1:
            yield _corrected_weights(mixture, corrections[:, 0], "states")


def _of_states(
    mixture: Weighted[Answer], rng: np.random.Generator, n_starts: int | None
) -> Iterator[Finding]:
    yield from _of_corrections(mixture, rng)
    model = mixture.parts[0].model
    first = mixture.parts[0]  # a model with one mode has no other answer
    if not model._log_concave:
        first = approximate(model, "adaptive", None, Driver(1e-6, None))
    yield _second_search(mixture, Weighted(search(first, rng, n_starts)[0]))
    if draws := Draws.of(mixture, rng):
        yield from draws.findings(SAMPLE)


def _corrected_weights(mixture: Weighted[Answer], corrections: Array, noun: str) -> Finding:
    weights = softmax(mixture._log_weights + corrections)
    close, moved = _shift(mixture, weights @ np.array([part.mean for part in mixture.parts]))
    return Finding(f"Correcting the {noun}' weights {moved}.", "" if close else SAMPLE)


def _second_search(mixture: Weighted[Answer], again: Weighted[Answer]) -> Finding:
    close, moved = _shift(mixture, again.mean)
    # Two searches may find different states of equal weight, so their union counts as well.
    union = Weighted(distinct([*mixture.parts, *again.parts]))
    gap = max(abs(again.log_z - mixture.log_z), union.log_z - mixture.log_z)
    return Finding(
        f"A second search for states {moved}, and the log partition function by {gap:.2f}.",
        "" if close and gap <= _LOG_Z_SHIFT else f"Raise n_starts. {SAMPLE}",
    )


def _shift(mixture: Weighted[Answer], mean: Array) -> tuple[bool, str]:
    """Whether `mean` is close to the mixture's. For spins the unit is a free spin's deviation."""
    shifts = np.abs(mean - mixture.mean)
    if (prior := mixture.parts[0].model.prior) and prior.is_free_spin:
        moved = f"marginals by {shifts.mean() / 2:.3f} on average and {shifts.max() / 2:.3f}"
    else:
        shifts = shifts / np.sqrt(unit_variance(mixture.parts[0], mixture.variance))
        moved = f"means by {shifts.mean():.2g} deviations on average and {shifts.max():.2g}"
    return are_slight(shifts), f"moves the {moved} at most"
