"""The search for all the fixed points that carry weight."""

from collections.abc import Iterator

import numpy as np

from adatap.inference.answer import Answer
from adatap.inference.driver import Driver
from adatap.inference.methods import approximate
from adatap.inference.sphere import constrained, is_on_sphere, multiplier_of, relaxed
from adatap.inference.states.overlap import distinct, overlap
from adatap.inference.states.restarts import restarts
from adatap.model import KernelModel, Model
from adatap.numerics.counts import check_count
from adatap.numerics.threads import threads_for


def check_starts(n_starts: object) -> None:
    """Refuse what cannot be a number of starts."""
    if n_starts is not None:
        check_count(n_starts, "n_starts")


def search(
    known: Answer, rng: np.random.Generator, n_starts: int | None = None, tol: float = 1e-6
) -> tuple[list[Answer], int]:
    """The distinct states among an adaptive answer and its restarts, and how many starts failed."""
    if has_one_state(known.model):
        return [known], 0
    starts = _sphere_restarts if is_on_sphere(known.model) else restarts
    with threads_for(known.model._step_cost), np.errstate(all="ignore"):
        found = [known, *starts(known, n_starts, tol, rng)]
        states = [state for state in found if state.converged and np.isfinite(state.log_z)]
        failed = len(found) - len(states)
        # A fixed point elsewhere does not account for the mass where the first solve stalled.
        if not known.converged and not any(overlap(known, state) for state in states):
            states, failed = [*states, known], failed - 1
        return distinct(states) if len(states) > 1 else states or [known], failed


def has_one_state(model: Model | KernelModel) -> bool:
    """Whether it is log-concave. On a sphere one Gaussian spans any modes of the couplings."""
    if is_on_sphere(model):
        return model.likelihood is None or model.likelihood.log_concave
    return model._log_concave


def _sphere_restarts(
    known: Answer, count: int | None, tol: float, rng: np.random.Generator
) -> Iterator[Answer]:
    """The states of the relaxed model, each then given a multiplier of its own."""
    model, multiplier = known.model, multiplier_of(known._solution)
    assert isinstance(model, Model)
    first = approximate(relaxed(model, multiplier), "adaptive", known._solution, Driver(tol, None))
    for state in restarts(first, count, tol, rng):
        start = constrained(state._solution, multiplier)
        yield approximate(model, "adaptive", start, Driver(tol, None))
