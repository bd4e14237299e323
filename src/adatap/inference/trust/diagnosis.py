"""Whether an answer can be trusted. docs/trust.md gives the rates that the thresholds reach."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from adatap.inference.answer import Answer
from adatap.inference.driver import Driver
from adatap.inference.loo.operators import as_matrix_model
from adatap.inference.methods import approximate
from adatap.inference.phases import has_free_phase
from adatap.inference.sparse.regression import obstacle
from adatap.inference.sphere import is_on_sphere
from adatap.inference.states.search import has_one_state, search
from adatap.inference.trust.comparison import method_finding, states_finding
from adatap.inference.trust.draws import Draws
from adatap.inference.trust.images import image_findings
from adatap.inference.trust.loops import loop_gains
from adatap.inference.trust.pooled import pooled_findings
from adatap.inference.trust.radius import ON_SPHERE, radial_findings
from adatap.inference.trust.terms import large_terms
from adatap.inference.trust.verdict import (
    USE_ADAPTIVE,
    USE_SAMPLE,
    USE_STATES,
    Diagnosis,
    Finding,
    not_converged,
    verdict_on,
)
from adatap.inference.weighted import Weighted
from adatap.model import KernelModel, Model
from adatap.model.spins import is_spin_model
from adatap.numerics.threads import threads_for

Restarts = Callable[[np.random.Generator], Finding]

_NEARLY_GAUSSIAN = 0.02  # a group's terms, below which a log-concave model needs no draws
_LOOP_GAIN, _SQUARED_LOOP_GAIN = 0.8, 0.2
_MOST_OPERATIONS = 2e11  # in a step of an adaptive solve that only serves as a check
_KERNEL_DIGITS = 1e-13  # of a row's prior variance; rounding is a few per cent of what is left

SAMPLE = "Check the answer by sampling, or with exact() if the model is small and discrete."
_SPARSE = "Use adatap.sample(model), an estimator's method='sample', or --method sample."
_AS_MATRIX = "Give the design as a dense or sparse matrix, and solve with method='adaptive'."
_SAFEGUARDS = {
    "bounded_variable": (
        "The precision of {} variables was held at a bound, so their variances may be far too "
        "small.",
        "Use a log-concave prior such as Laplace, merge columns if some are nearly collinear, or "
        "check by sampling.",
    ),
    "bounded_row": (
        "The precision of {} rows was held at a bound, so variances and log_z are off.",
        "Use a lighter-tailed likelihood or a larger scale, or check by sampling.",
    ),
    "heavier_state": (
        "The answer is one of several states: the solver left a far lighter fixed point for it.",
        USE_STATES,
    ),
    "beyond_spectral_edge": (
        "The variances lie beyond the ensemble's spectral edge, where its equations do not hold.",
        USE_ADAPTIVE,
    ),
}


def diagnose(
    posterior: Answer, rng: np.random.Generator, restarts: Restarts | None = None
) -> Diagnosis:
    """The verdict on one answer. `restarts` replaces the search for other states in memory."""
    verdict = verdict_on(iteration_findings(posterior), accuracy_findings(posterior, rng, restarts))
    return naming_the_sampler(verdict, posterior.model)


def naming_the_sampler(verdict: Diagnosis, model: Model | KernelModel) -> Diagnosis:
    """For spins and sparse regressions `sample` is a remedy, unless another method is."""
    if verdict.reliable or verdict.remedy == USE_ADAPTIVE:
        return verdict
    others = verdict.remedy.replace(SAMPLE, "").strip()
    if is_spin_model(model):
        remedy = others if others == USE_STATES else f"{others} {USE_SAMPLE}".strip()
        return replace(verdict, remedy=remedy)
    if not model._scalar or obstacle(model):
        return verdict
    return replace(verdict, remedy=f"{_SPARSE} {others}".strip())


def accuracy_findings(
    posterior: Answer, rng: np.random.Generator, restarts: Restarts | None = None
) -> Iterator[Finding]:
    """The checks of a fixed point that suit its method. They may solve again."""
    with threads_for(posterior.model._step_cost):
        if posterior.method == "adaptive":
            checks = _adaptive(posterior, rng, restarts or partial(restarts_finding, posterior))
        else:
            checks = (_bethe if posterior.method == "bethe" else _against_adaptive)(posterior, rng)
        findings = list(checks)
    yield from findings


def iteration_findings(posterior: Answer) -> Iterator[Finding]:
    if posterior.converged:
        yield Finding(f"The iteration converged, to a residual of {posterior.residual:.2g}.")
    else:
        remedy = SAMPLE if posterior.method == "adaptive" else _possible(USE_ADAPTIVE, posterior)
        if posterior.status == "max_iter":
            remedy = f"Raise max_iter if you set it. Otherwise {remedy[0].lower()}{remedy[1:]}"
        yield not_converged(posterior.status, posterior.residual, posterior.n_iter, remedy)
    for name, (reason, remedy) in _SAFEGUARDS.items():
        if count := posterior.safeguards.get(name):
            yield Finding(reason.format(count), _possible(remedy, posterior))


def _possible(remedy: str, posterior: Answer) -> str:
    """The remedy, with the step that an operator needs before it."""
    operator = posterior.model._products_only
    return _AS_MATRIX if operator and remedy == USE_ADAPTIVE else remedy


def _adaptive(posterior: Answer, rng: np.random.Generator, restarts: Restarts) -> Iterator[Finding]:
    model = posterior.model
    if is_on_sphere(model):
        if not has_one_state(model):
            yield restarts(rng)
        yield from radial_findings(posterior)
        if excess := large_terms(model, posterior._correction(rng)[1:]):
            yield Finding(excess, ON_SPHERE)
        return
    if has_free_phase(model):
        yield from image_findings(posterior, rng)
        return
    if model._log_concave:
        yield Finding("The model is log-concave, so it has one mode.")
    else:
        yield (states := restarts(rng))
        if states.remedy:
            return  # the mixture has a verdict of its own
    if isinstance(model, KernelModel):
        yield from _kernel_rounding(model, posterior)
    if not posterior._proper_rows:  # a stack keeps such a fixed point, where `solve` goes on
        yield Finding("Some row's cavity is improper, so log_z has no correction to check.", SAMPLE)
        return
    terms = posterior._correction(rng)
    nearly_gaussian = model._log_concave and terms.group < _NEARLY_GAUSSIAN
    draws = None if nearly_gaussian else Draws.of(Weighted([posterior]), rng)
    if draws is not None:
        yield from draws.findings(SAMPLE)
    # The correction only estimates the error that the draws may have measured.
    if draws is None or not draws.confirm:
        excess = large_terms(model, terms[1:])
        small = f"The correction to log_z, {terms.total:.2g}, is small for each site."
        yield Finding(excess, SAMPLE) if excess else Finding(small)


def _kernel_rounding(model: KernelModel, posterior: Answer) -> Iterator[Finding]:
    """A row's variance given the others is a difference of the kernel's entries."""
    assert posterior._solution.sites is not None
    assert posterior._solution.row_variance is not None
    family = model._families[1]
    with np.errstate(divide="ignore"):
        noise = np.abs(1 / family.level(posterior._solution.sites[1].precision))
    left = family.level(family.felt_matrix(posterior._solution.row_variance)) + noise
    if count := np.count_nonzero(left < _KERNEL_DIGITS * model.kernel_matrix.diagonal()):
        yield Finding(
            f"The kernel is so large beside the noise that rounding decides {count} of its rows.",
            "Use more noise, or a Model with a Gaussian prior whose design is the kernel's root.",
        )


def restarts_finding(posterior: Answer, rng: np.random.Generator) -> Finding:
    """Whether other states than an adaptive answer carry weight."""
    return states_finding(posterior, *search(posterior, rng))


def _bethe(posterior: Answer, rng: np.random.Generator) -> Iterator[Finding]:
    """Weak loops settle it. With strong ones, only a sound adaptive answer can confirm it."""
    gain, squared = loop_gains(posterior.model)
    if gain == 0:
        yield Finding("The graph has no loop that carries influence, so the answer is exact.")
    elif gain < _LOOP_GAIN and squared < _SQUARED_LOOP_GAIN:
        yield Finding(f"The loops are weak (gain {gain:.2g}), so there is one fixed point.")
    elif any(finding.remedy for finding in _against_adaptive(posterior, rng)):
        yield Finding(
            f"The loops are strong (gain {gain:.2g}), so this may be one state of several, or "
            "overconfident, and no adaptive answer confirms it.",
            "Compare with solve_states.",
        )
    else:
        yield Finding(f"The loops are strong (gain {gain:.2g}), but the adaptive answer agrees.")


def _against_adaptive(posterior: Answer, rng: np.random.Generator) -> Iterator[Finding]:
    """The other methods assume something of the matrix. The adaptive one tests that."""
    if posterior.model._products_only:
        yield from _behind_operator(posterior, rng)
        return
    if posterior.model._step_cost > _MOST_OPERATIONS:
        yield Finding(
            f"Method {posterior.method!r} could not be checked: the model is too large for a "
            "comparison with the adaptive answer.",
            "Diagnose a smaller model of the same kind, or solve with method='adaptive'.",
        )
        return
    try:
        reference = approximate(
            posterior.model, "adaptive", posterior._solution, Driver(1e-6, None)
        )
    except ValueError as error:
        yield Finding(f"There is no adaptive answer to check this one: {error}.", SAMPLE)
        return
    verdict = diagnose(reference, rng)
    comparison = method_finding(posterior, reference)
    if verdict.reliable:
        yield comparison
        return
    yield comparison._replace(remedy=comparison.remedy and verdict.remedy)
    for reason in verdict.reasons:
        yield Finding(
            f"The adaptive answer, solved as a check, is in doubt. {reason}", verdict.remedy
        )


def _behind_operator(posterior: Answer, rng: np.random.Generator) -> Iterator[Finding]:
    """A small operator is written out and checked as a matrix, and a large one by draws."""
    if (model := as_matrix_model(posterior.model)) is not None:
        written_out = Answer(model, posterior.method, posterior._outcome)
        for reason, remedy in _against_adaptive(written_out, rng):
            yield Finding(reason, _possible(remedy, posterior))
    elif posterior.method == "spectral":
        yield from pooled_findings(posterior, rng)
    else:
        yield Finding(
            f"Method {posterior.method!r} could not be checked: a large operator has no adaptive "
            "answer to compare with.",
            "Solve with method='spectral', which needs some noise in every row.",
        )
