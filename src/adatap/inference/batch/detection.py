"""Discrete variables under Gaussian rows: fixed points, checked against lists of whole states.

Such a problem can freeze in a wrong mode, or have no fixed point. The list shows where the
weight lies, the iteration starts from there, and its end counts only if the list agrees.
"""

from functools import partial

import numpy as np

from adatap.forms import Sites
from adatap.inference.adaptive.mixing import felt
from adatap.inference.adaptive.starts import needs_settling
from adatap.inference.batch.equations import Index, Response, StackEquations, StackState, certain
from adatap.inference.batch.fitting import fitted
from adatap.inference.batch.lists import GUIDING_STEPS, Lists, search
from adatap.inference.scheme import SoftLogs
from adatap.inference.states.tree import in_components
from adatap.inference.symbols import cavity_logs, listed, log_total, relative
from adatap.numerics.anderson import StackedAnderson
from adatap.numerics.arrays import Array

_MEMORY = 4  # steps that are mixed
_PATIENCE, _IMPROPER = 6, 3  # steps in which their size must halve; an improper one counts for more
_MOST_STEPS = 60
_NEAR = 4  # times the tolerance: the size of a step from which the residual is worth its cost
# A fixed point is unsound if some variable's marginal is further than both of these from that of
# a complete list: in probability, and in nats. A list with gaps gets more nats, for its noise.
_SHIFT, _NATS, _NOISE_NATS = 0.02, 0.05, 0.5
_EVIDENCE_NATS = 3.0  # or if its ln Z is further than this, likewise
# The most probability that a value gets beside the list: if that is complete, and for its gaps.
_BESIDE, _BESIDE_GAPS = 1e-4, 0.1
_MISSED_NATS = 1.0  # by which a list must outweigh a fixed point's value to count in a bit's ratio
_EVEN = 3.0  # of `lost`, at which a list counts as much as the broad state that guided it


def is_detection(equations: StackEquations) -> bool:
    """Whether the variables are discrete, and only fields and Gaussian rows act on them."""
    plain = not equations.free_rows and equations.couplings is None
    return plain and needs_settling(equations.model)


def detect(
    equations: StackEquations, tol: float, earlier: StackState | None
) -> tuple[StackState, Array, Array, SoftLogs]:
    """Each problem's state, its steps, whether that state is the list's, and the soft outputs.

    A problem starts from the `earlier` state if that is nearer to a fixed point than the list.
    """
    every, lists = np.arange(equations.count), search(equations)
    informed = equations.in_pieces(lambda *given: _informed(equations, *given), every, *lists)
    state = informed.of(every)
    if earlier is not None:
        nearer = np.flatnonzero(earlier.residual < state.residual)
        state.put(nearer, earlier.of(nearer))
    steps = _close_in(equations, state, tol) + GUIDING_STEPS
    sound = state.residual <= tol
    if len(index := np.flatnonzero(sound)):
        gaps = state.log_z + equations.fixed_log_weight(slice(None), state.centre) - lists.log_z
        sound &= np.abs(gaps) <= _EVIDENCE_NATS * (1 + lists.lost)
        sound[index] &= _agrees(equations, index, state.found[index], lists)
    index = np.flatnonzero(~sound)
    if len(index):
        own, goal = _from_list(equations, index, informed.of(index), lists)
        state.put(index, own)
    prior, (field, onsager, _, _) = equations.variables.prior, equations.split(state.found)
    log_prior = listed(prior, field.shape)[1]
    logs = relative(log_prior, cavity_logs(prior, field, onsager))
    if len(index):  # the cavities cannot have two peaks, but they know the values that are rare
        logs[:, index] = np.where(goal > 0, np.log(goal) - log_prior[:, index], logs[:, index])
    seen = np.log(lists.probabilities.swapaxes(0, 1)) - log_prior
    return state, steps, ~sound, SoftLogs(logs, np.where(seen > logs + _MISSED_NATS, seen, logs))


def _moments(equations: StackEquations, index: Index, mass: Array) -> tuple[Array, Array]:
    """The flat means and the variances under these probabilities, which have the values first."""
    family, prior, count = equations.family, equations.variables.select(index).prior, mass.shape[1]
    points = in_components(listed(prior, (count, equations.size))[0], family.size)
    mean = np.einsum("akbn,kbn->abn", points, mass)
    gaps = points - mean[:, None]
    variance = np.moveaxis(np.einsum("akbn,ckbn->acbn", gaps * mass, gaps), (0, 1), (2, 3))
    shape = (*mass.shape[1:], *family.shape * 2)
    return np.moveaxis(mean, 0, -1).reshape(count, -1), variance.reshape(shape)


def _informed(equations: StackEquations, index: Index, *given: Array) -> StackState:
    """The state whose sites would give the guiding cavities the lists' moments."""
    lists, variables, family = Lists(*given), equations.held.select(index), equations.family
    mean, variance = _moments(equations, index, lists.probabilities.swapaxes(0, 1).copy())
    field, onsager, _, _ = equations.split(lists.guide)
    precision = family.matched(variance, onsager, variables.least, variables.most)[0]
    sites = Sites(precision, mean, -(field + family.times(onsager, mean)))
    return equations.assess(index, equations.respond(index, equations.guarded(index, sites))[1])


def _close_in(equations: StackEquations, state: StackState, tol: float) -> Array:
    """Mixed steps, while they make progress. Only a fixed point is written into `state`."""
    steps = np.ones(equations.count, dtype=int)
    index: Array = np.flatnonzero(state.residual > tol)
    given: Array = state.found[index]
    proper = given
    anderson = StackedAnderson(_MEMORY, *given.shape)
    mark: Array = np.full(len(index), np.inf)
    idle: Array = np.zeros(len(index))
    for _ in range(_MOST_STEPS):
        if not len(index):
            break
        found, errors, *response = equations.in_pieces(partial(_step, equations), index, given)
        steps[index] += 1
        size, done = np.sqrt(np.vecdot(errors, errors)), np.zeros(len(index), dtype=bool)
        if len(near := np.flatnonzero(size <= _NEAR * tol)):
            trial = equations.assess(index[near], Response(*(part[near] for part in response)))
            done[near] = fixed = trial.residual <= tol
            state.put(index[done], trial.of(fixed))
        failed, halved = ~np.isfinite(size), size < mark / 2
        mark = np.where(halved, size, mark)
        idle = np.where(halved, 0, idle + np.where(failed, _IMPROPER, 1))
        # An improper state is left by half a step back, and has no say in later mixing.
        errors[failed], found[failed] = np.eye(1, given.shape[1]) * 1e10, 0
        mixed = anderson.mix(found, errors)
        mixed[failed], given[failed] = (proper[failed] + given[failed]) / 2, proper[failed]
        proper, given = given, mixed
        if not (on := ~done & (idle < _PATIENCE)).all():
            index, given, proper, mark, idle = index[on], given[on], proper[on], mark[on], idle[on]
            anderson.keep(on)
    return steps


def _step(equations: StackEquations, index: Index, given: Array) -> tuple[Array, ...]:
    """The cavities found, their change as the marginals feel it, and the `Response`."""
    tilted = certain(equations.variables.select(index).tilt(equations.split(given)))
    response = equations.respond(index, tilted.sites)[1]
    found = equations.joined(response.field, response.onsager)
    errors = felt(equations.family, equations.split(found - given), tilted.mean, tilted.variance)
    return found, equations.joined(*errors), *response


def _log_marginals(equations: StackEquations, index: Array, cavities: Array) -> Array:
    prior = equations.variables.select(index).prior
    field, onsager, _, _ = equations.split(cavities)
    logs = listed(prior, field.shape)[1] + cavity_logs(prior, field, onsager)
    return logs - log_total(logs)


def _agrees(equations: StackEquations, index: Array, cavities: Array, lists: Lists) -> Array:
    """Whether the marginals under these cavities are those of the lists, or near them."""
    logs = _log_marginals(equations, index, cavities)
    mass = lists.probabilities[index].swapaxes(0, 1)
    nats = np.where(mass > 0, mass * (np.log(mass) - logs), 0).sum(axis=0)
    limit = _NATS + _NOISE_NATS * lists.lost[index, None]
    return ((nats <= limit) | (np.abs(mass - np.exp(logs)).sum(axis=0) <= 2 * _SHIFT)).all(axis=1)


def _from_list(
    equations: StackEquations, index: Array, informed: StackState, lists: Lists
) -> tuple[StackState, Array]:
    """The informed state with the lists' moments and cavities fitted to them, and the marginals.

    The cavities still speak for the values that are too rare for a list to hold.
    """
    variables, start = equations.variables.select(index), equations.split(informed.found)
    logs = _log_marginals(equations, index, informed.found)
    lost = lists.lost[index, None]
    beside = _BESIDE + _BESIDE_GAPS * np.minimum(lost, 1)
    goal = lists.probabilities[index].swapaxes(0, 1) + np.minimum(np.exp(logs), beside)
    goal /= goal.sum(axis=0)
    broad = np.exp(_log_marginals(equations, index, lists.guide[index]))
    goal += lost / (lost + _EVEN) * (broad - goal)
    cavities = fitted(
        start, equations.family, listed(variables.prior, start.field.shape), logs, goal
    )
    mean, variance = _moments(equations, index, goal)
    state = informed._replace(
        found=equations.joined(*cavities[:2]),
        mean=mean,
        variance=variance,
        log_z=lists.log_z[index] - equations.fixed_log_weight(index, informed.centre),
    )
    return state, goal
