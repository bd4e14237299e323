"""`solve_batch`: damped parallel steps on a stack of problems, each with its own damping."""

from functools import partial
from typing import Any, overload

import numpy as np

from adatap.inference.adaptive.starts import (
    SETTLING_DAMPING,
    SETTLING_STEPS,
    STIFFNESSES,
    needs_settling,
)
from adatap.inference.batch.detection import detect, is_detection
from adatap.inference.batch.equations import StackEquations, StackState
from adatap.inference.batch.posterior import BatchPosterior
from adatap.inference.batch.view import BlockBatch
from adatap.inference.blocks import flat_start
from adatap.inference.driver import warn_unconverged
from adatap.inference.graphs.stack import DecodedStack
from adatap.inference.methods import check_limits
from adatap.inference.solver import solve_quietly
from adatap.model import Model
from adatap.model.block_model import BlockModel
from adatap.model.graph import FactorGraph
from adatap.numerics.arrays import Array
from adatap.numerics.threads import threads_for

_STEPS = 120  # together, before the problems that remain are solved one by one
_LEAST_DAMPING = 1e-3
# A fixed point that explains the targets so much worse than a state on the way has frozen wrongly.
_FIXED_POINT_NATS = 3.0


@overload
def solve_batch(
    model: Model, *, tol: float = ..., max_iter: int | None = ..., init: BatchPosterior | None = ...
) -> BatchPosterior: ...
@overload
def solve_batch(
    model: FactorGraph,
    *,
    tol: float = ...,
    max_iter: int | None = ...,
    init: DecodedStack | None = ...,
) -> DecodedStack: ...
def solve_batch(
    model: Model | FactorGraph,
    *,
    tol: float = 1e-6,
    max_iter: int | None = None,
    init: BatchPosterior | DecodedStack | None = None,
) -> BatchPosterior | DecodedStack:
    """Solve the adaptive TAP equations of many small problems at once, or decode many words.

    Args:
        model: a `Model` in which any of `couplings`, `fields`, `design`, `targets` and `offsets`
            has a leading axis, or a `Discrete` prior's probabilities or a `Gaussian` likelihood's
            noise has. The problems share the rest, which is not copied. It may be complex. Or
            `FactorGraph.parity` of a stack of words, for belief propagation.
        tol: as in `solve`, for each problem.
        max_iter: a limit on the steps. Without one, the few problems that damped steps do not
            settle are handed to `solve`, one by one. Discrete variables under a design are not.
            Under Gaussian rows they are checked against a list of their heavy states, and get its
            marginals and the status "searched" if no fixed point agrees. Otherwise they get the
            state that explains their targets best.
        init: an earlier result for a stack of the same shape, to start from.

    Warns:
        ConvergenceWarning: once, if any problem did not converge.
    """
    batch: Any
    if isinstance(model, FactorGraph):
        check_limits(tol, max_iter)
        batch = DecodedStack(model, tol, max_iter, init)
    elif isinstance(init, DecodedStack):
        raise ValueError("init is of a FactorGraph, but model is not")
    elif isinstance(model, BlockModel):
        start = flat_start(model, init)
        flat = solve_batch_quietly(model._flat, tol=tol, max_iter=max_iter, init=start)
        batch = BlockBatch(model, flat)
    else:
        batch = solve_batch_quietly(model, tol=tol, max_iter=max_iter, init=init)
    if not batch.converged.all():
        worst = np.argmax(np.where(batch.converged, -1, batch.residual))
        share = f" in {(~batch.converged).sum()} of {len(batch)} problems"
        state = str(batch.status[worst]), batch.residual[worst], batch.n_iter[worst]
        warn_unconverged(*state, tol, where=share)
    return batch


def solve_batch_quietly(
    model: Model,
    *,
    tol: float = 1e-6,
    max_iter: int | None = None,
    init: BatchPosterior | None = None,
) -> BatchPosterior:
    """`solve_batch` without its warning."""
    if not isinstance(model, Model) or model.n_problems is None:
        raise ValueError(
            "model must be a Model with a leading axis on couplings, fields, design, targets or "
            "offsets, or FactorGraph.parity of several words; use solve for a single problem"
        )
    check_limits(tol, max_iter)
    with np.errstate(all="ignore"), threads_for(model.n_variables**3):
        equations = StackEquations(model)
        if max_iter is None and is_detection(equations):
            earlier = None if init is None else _start(equations, init)
            state, steps, listed, soft = detect(equations, tol, earlier)
            status = np.where(listed, "searched", "converged")
            return BatchPosterior(equations, state, status, steps, {}, soft)
        state = _start(equations, init)
        settling = SETTLING_STEPS if init is None and needs_settling(model) else 0
        state, steps, blocked = _iterate(equations, state, tol, max_iter, settling)
    status = np.select([state.residual <= tol, blocked], ["converged", "improper"], "max_iter")
    # Discrete variables that do not settle have several modes, and a fixed point that `solve`
    # finds for them at length predicts worse than the state kept here.
    go_on = max_iter is None and not needs_settling(model)
    left: list[int] = np.flatnonzero((status != "converged") & go_on).tolist()
    alone = {i: solve_quietly(model._problem(i), "adaptive", tol=tol) for i in left}
    return BatchPosterior(equations, state, status, steps, alone)


def _start(equations: StackEquations, init: BatchPosterior | None) -> StackState:
    cold = given = equations.cold_start()
    if init is not None:
        if not isinstance(init, BatchPosterior) or init._state.found.shape != cold.shape:
            raise ValueError("init must come from solve_batch, for a stack of the same shape")
        given = init._state.found
    state = equations.in_pieces(
        equations.evaluate, np.arange(len(cold)), given, np.zeros(len(cold))
    )
    for stiffness in (0.0,) * (init is not None) + STIFFNESSES[1:]:
        failed = np.flatnonzero(np.isnan(state.residual))
        if not len(failed):
            return state
        again = cold[failed], np.full(len(failed), stiffness)
        state.put(failed, equations.in_pieces(equations.evaluate, failed, *again))
    raise ValueError(
        f"problem {failed[0]} cannot be normalised, or has no proper cavity to start from. Check "
        "that its fields and couplings do not outgrow the prior's tails, and that each row's "
        "target is possible"
    )


def _iterate(
    equations: StackEquations, state: StackState, tol: float, max_iter: int | None, settling: int
) -> tuple[StackState, Array, Array]:
    """Each problem's best state, its steps, and whether it could not move."""
    best = StackState(*(part.copy() for part in state))
    count = len(state.residual)
    damping, steps = np.ones(count), np.ones(count, dtype=int)
    last_move, top = np.zeros_like(state.mean), np.full(count, -np.inf)
    by_merit = max_iter is None and needs_settling(equations.model)
    for step in range((max_iter or _STEPS) - 1):
        held = step < settling
        index = np.flatnonzero((state.residual > tol) & (damping > _LEAST_DAMPING))
        if not len(index):
            break
        given = state.given[index]
        share = np.minimum(damping[index], SETTLING_DAMPING if held else 1)
        stiffness = state.stiffness[index] * (1 - share)
        given += share[:, None] * (state.found[index] - given)
        evaluate = partial(equations.evaluate, held=held)
        trial = equations.in_pieces(
            evaluate, index, given, np.where(stiffness > 1e-3, stiffness, 0)
        )
        valid, move = ~np.isnan(trial.residual), trial.mean - state.mean[index]
        # Means that turn back without settling call for more damping, the rest for less.
        before = last_move[index]
        turned = (move * before).sum(axis=1) < -0.5 * (before * before).sum(axis=1)
        following = np.where(turned, np.maximum(share * 0.6, 0.05), np.minimum(share * 1.15, 1))
        damping[index] = np.where(valid, SETTLING_DAMPING if held else following, share / 2)
        steps[index] += 1
        for whole, part in zip((*state, last_move), (*trial, move), strict=True):
            whole[index[valid]] = part[valid]
        closer = held | (trial.residual <= best.residual[index])
        if by_merit:
            merit = equations.merit(index, trial)
            closer = merit + np.where(trial.residual <= tol, _FIXED_POINT_NATS, 0) >= top[index]
            top[index] = np.fmax(top[index], merit)
        better = index[valid & closer]
        best.put(better, state.of(better))
    return best, steps, damping <= _LEAST_DAMPING
