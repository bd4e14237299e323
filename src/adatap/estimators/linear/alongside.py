"""The hyperparameters behind an operator, learned alongside the iteration.

There a solve costs dozens of steps, and its log_z is only an estimate, so no line search is
affordable or sound. After each step the hyperparameters move towards those that predict the
cavities best. At a fixed point that is where the gradient of the evidence vanishes.
"""

import copy
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from adatap.estimators.linear.fit import LinearObjective
from adatap.estimators.linear.operators import PooledParameters
from adatap.estimators.linear.search import Learned
from adatap.forms.probed import column_pools
from adatap.forms.spectral import PooledForm
from adatap.inference.driver import Driver
from adatap.inference.methods import approximate
from adatap.inference.phases import first_image
from adatap.inference.posterior import Posterior
from adatap.inference.scheme import Iteration, Solution
from adatap.inference.self_averaging.spectral import (
    Cavity,
    Pass,
    Spectral,
    pooled_form,
    spectral_schemes,
)
from adatap.learning.newton import curvature, newton_move
from adatap.learning.objective import Optimum
from adatap.numerics.arrays import Array

_GAIN = 0.25  # nats that a step in one coordinate may still promise: half a standard error's worth
_SHORT = 0.3  # and the step itself must be this short, since a flat coordinate may have far to go
_DENSE = 2.0  # the log odds at which a density is held while the scales are found
_ROUGHLY = 10 * _GAIN  # and how closely they are found
# The log of the most by which a pool's starting variance exceeds the usual one, from so many
# columns. A wider start is safer where they differ in their units, but its first solves are slow.
_WIDEST, _COSTLY = 8.0, 2500
_SLOWER, _FASTER = 0.5, 1.2  # a coordinate's pace, after it turns back and after it keeps on


@dataclass(frozen=True)
class _State:
    """One step of the solver, under the model at `vector`."""

    vector: Array
    scheme: Spectral
    inner: Pass
    move: Array  # that led here
    pace: Array  # the share of its Newton step that each coordinate takes
    residual: float  # the nats that the steepest coordinate promised


@dataclass(frozen=True)
class _End:
    vector: Array
    solution: Solution
    form: PooledForm
    proper: bool = True
    safeguards: dict[str, int] = field(default_factory=dict)


class Alongside(Iteration[_State, _End]):
    """`roughness` is the precision of a Gaussian prior on the vector. `after` warms the start."""

    name = "alongside"
    most_steps, patience = 150, 30

    def __init__(
        self, objective: LinearObjective, vector: Array, roughness: Array, after: _End | None = None
    ) -> None:
        self.after = after
        self.objective, self.first, self.roughness = objective, vector, roughness
        owners = [(0, own) for own in objective.prior.owners]
        owners += [(1, own) for own in objective.likelihood.owners]
        self._together = np.array([[one == other for one in owners] for other in owners])

    def start(self) -> _State | None:
        model = self.objective.model(self.first)
        if self.after is None:
            scheme = Spectral(model, pooled_form(model, None), first_image(model))
        else:
            scheme = Spectral(model, self.after.form, self.after.solution)
        scheme.form.hasten()
        inner, zero = scheme.start(), 0 * self.first
        return _State(self.first, scheme, inner, zero, zero + 1, np.inf) if inner else None

    def step(self, state: _State, damping: float) -> _State | None:
        cavity = state.scheme.damped(state.inner, damping * state.scheme.damping)
        slope, move = self._newton(state.vector, cavity)
        if not np.isfinite(move).all():
            return None
        pace = np.minimum(state.pace * np.where(move * state.move < 0, _SLOWER, _FASTER), 1)
        vector = np.clip(state.vector + pace * move, *self.objective.bounds.T)
        scheme = Spectral(self.objective.model(vector), state.scheme.form, None)
        inner, step = scheme.at(cavity), np.abs(vector - state.vector)
        promised = np.max(step * np.maximum(np.abs(slope), _GAIN / _SHORT))
        return _State(vector, scheme, inner, move, pace, promised) if inner else None

    def finish(self, state: _State) -> _End:
        cavity, moments, _ = state.inner.found
        onsager = cavity.onsager + 0 * cavity.field
        return _End(
            state.vector, Solution(*moments[1:], cavity.field, onsager, np.nan), state.scheme.form
        )

    def _newton(self, vector: Array, cavity: Cavity) -> tuple[Array, Array]:
        """The slope at these cavities, and a step uphill."""
        slope_at = partial(self._slope, cavity=cavity)
        stiffness = curvature(slope_at, vector, slope := slope_at(vector), self._together)
        slope = slope - self.roughness @ vector
        if not np.isfinite(stiffness).all():
            return slope, slope * np.nan
        return slope, newton_move(
            slope, stiffness + self.roughness, self.objective.on_bounds(vector)
        )

    def _slope(self, vector: Array, cavity: Cavity) -> Array:
        objective, model = self.objective, self.objective.model(vector)
        assert model._observations is not None
        onsager, variance = cavity.onsager + 0 * cavity.field, cavity.variance + 0 * cavity.mean
        parts = [np.empty(0)]
        if objective.prior.names:
            parts.append(objective.prior._variable_slopes(model.prior, cavity.field, onsager))
        if objective.likelihood.names:
            parts.append(
                objective.likelihood._row_slopes(model._observations, cavity.mean, variance)
            )
        return np.concatenate(parts)


def learn(objective: LinearObjective, *, pooled: bool) -> Learned:
    """If `pooled`, columns of different sizes learn different parameters of the prior."""
    vector = objective.start()
    roughness = np.zeros((len(vector), len(vector)))
    if pooled and objective.prior.names and objective._prior.same_at_every_site:
        vector, roughness = _by_pools(objective, vector)
    driver, settled = Driver(objective.tol, objective.max_iter), True
    if len(vector):
        dense = _with_density_held(objective, vector, roughness)
        scheme = Alongside(objective, dense.vector if dense else vector, roughness, dense)
        search = Driver(_GAIN, None).run([scheme])
        end, settled = search.solution, search.status == "converged"
        vector, model = end.vector, objective.model(end.vector)
        outcome = driver.run(spectral_schemes(model, end.solution, end.form))
        posterior = Posterior(model, "spectral", outcome)
    else:
        posterior = Posterior._of(approximate(objective.model(vector), "auto", None, driver))
    optimum = Optimum(vector, [posterior], settled and posterior.converged)
    return Learned(optimum, None, True, objective.names_on_bounds(vector, 0.0))


def _with_density_held(objective: LinearObjective, vector: Array, roughness: Array) -> _End | None:
    """A sparse prior runs off if its scale is far out. One that is nearly Gaussian does not."""
    kinds = objective.prior.factor.learnable
    densities = [i for i, name in enumerate(objective.prior.names) if kinds[name] == "unit"]
    if not densities:
        return None
    held, vector = copy.copy(objective), vector.copy()
    held.bounds = objective.bounds.copy()
    held.bounds[densities] = vector[densities] = _DENSE
    return Driver(_ROUGHLY, None).run([Alongside(held, vector, roughness)]).solution


def _by_pools(objective: LinearObjective, vector: Array) -> tuple[Array, Array]:
    """Give the objective a prior for each pool. The start is that of standardised columns."""
    pools, sizes = column_pools(objective.model(vector), objective.size)
    if len(pools) == 1:
        return vector, np.zeros((len(vector), len(vector)))
    own, rest = np.split(vector, [len(objective.prior.names)])
    prior = PooledParameters(objective.prior, pools, sizes)
    widening = np.log(sizes.mean()) - prior.log_sizes
    widest = _WIDEST if objective.size > _COSTLY else np.inf
    shifts = np.outer(objective.prior.powers, np.minimum(widening, widest) / 2).ravel()
    reach = np.outer(objective.prior.powers, widening / 2).ravel()
    prior.bounds += np.column_stack([np.minimum(reach, 0), np.maximum(reach, 0)])
    objective.use_parameters(prior)
    return np.r_[own.repeat(len(pools)) + shifts, rest], np.pad(prior.roughness(), (0, len(rest)))
