"""The hyperparameters of a linear model: their mode and their integral."""

import warnings
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from adatap.estimators.linear.fit import SMALL, LinearObjective
from adatap.estimators.linear.floor import (
    BEYOND,
    ENOUGH_ROWS,
    Floor,
    Pilot,
    floor_of,
    pilot_of,
    solved_widely,
)
from adatap.estimators.linear.guide import guided
from adatap.inference.mixture import Mixture
from adatap.learning import hyperpriors
from adatap.learning.climb import climb
from adatap.learning.integration import GRID_DIMENSIONS, integrate
from adatap.learning.objective import Optimum
from adatap.learning.search import better, maximise

_WEAK = 2.5  # latent deviations: a weakly informative prior, as in Gelman et al. (2008)
_SETTLED = 300  # rows, at which Student's t is within 0.4% of a Gaussian interval
_MANY = 10_000  # rows, which leave no second maximum unless some columns are collinear


class Learned(NamedTuple):
    """The mode, the mixture if there is one, and the hyperparameters that ended on a bound."""

    optimum: Optimum
    mixture: Mixture | None
    complete: bool
    on_bounds: dict[str, str]


def learn(objective: LinearObjective, *, limited: bool, integrated: bool | str) -> Learned:
    """`limited` is the estimator's shrinkage, and `integrated` its `integrate`."""
    pilot, floor = pilot_of(objective) if objective.prior_scales else None, Floor()
    if pilot and limited:
        floor = floor_of(objective, pilot)
        objective.raise_range(low=floor.least)
        if objective.saturates:  # then the evidence of separable rows rises without end
            width = _WEAK * objective.column_unit
            objective.hyperprior = objective.scale_prior(partial(hyperpriors.flat_up_to, width))
    settled = limited and pilot and not pilot.collinear and objective.sizes.weight > _MANY
    starts = objective.starts(second=not settled)
    optimum = guided(objective, starts, pilot and pilot.posterior) or maximise(objective, starts)
    if pilot and (limited or not objective.saturates):
        optimum = _beyond(objective, optimum, pilot)
    on_bounds = objective.names_on_bounds(optimum.vector, floor.least)
    _warn_if_narrow(objective, optimum, floor)
    likelihood_only = False
    if integrated == "auto":
        integrated = limited and _is_uncertain(objective, optimum)
        likelihood_only = limited and not integrated and _moves_slopes(objective, optimum)
        integrated = integrated or likelihood_only
    if not (integrated and len(optimum.vector) and optimum.solved):
        return Learned(optimum, None, True, on_bounds)
    mode = optimum
    if likelihood_only:
        own, rest = np.split(optimum.vector, [len(objective.prior.names)])
        objective, mode = objective.with_prior_at(own), replace(optimum, vector=rest)
    prior = objective.weak_prior(mode.vector, _WEAK)
    integral = integrate(objective, mode, prior, gaussian=likelihood_only)
    return Learned(optimum, integral.mixtures[0], integral.complete, on_bounds)


def _beyond(objective: LinearObjective, optimum: Optimum, pilot: Pilot) -> Optimum:
    """Look for a maximum at far larger scales, as when the signal is a difference of two columns.

    A very wide prior gives the least-squares coefficients, and the climb starts from their size.
    """
    at_top = (objective.on_bounds(optimum.vector)[list(objective.prior_scales)] > 0).any()
    if not (pilot.collinear or at_top) or objective.capped:
        return optimum
    if (wide := solved_widely(objective, pilot, optimum.vector)) is None:
        return optimum
    size = float(np.sqrt(np.mean(wide.mean[: objective.size * objective.width] ** 2)))
    if size < BEYOND * objective.unit:
        return optimum
    objective.raise_range(high=1e3 * size)
    return better(optimum, climb(objective, objective.start(size / objective.unit, 0.3)))


def _warn_if_narrow(objective: LinearObjective, optimum: Optimum, floor: Floor) -> None:
    scales = (np.exp(optimum.vector[i] / power) for i, power in objective.prior_scales.items())
    if any(BEYOND * scale < floor.wanted for scale in scales):
        warnings.warn(
            "some columns are nearly collinear, and the intervals of their coefficients may be too "
            "narrow. The prior cannot widen to suit them, since it alone bounds some other "
            "coefficient, as with separable labels or a level whose counts are all zero. Drop "
            "near copies of a column, and centre a column before you take its powers.",
            stacklevel=2,
        )


def _is_uncertain(objective: LinearObjective, optimum: Optimum) -> bool:
    """Whether the rows are few enough for an integral to matter, and its nodes are cheap."""
    sizes, model = objective.sizes, optimum.posteriors[0].model
    few = sizes.weight < max(_SETTLED, ENOUGH_ROWS * sizes.columns)
    cheap = model._step_cost <= SMALL and len(optimum.vector) <= GRID_DIMENSIONS
    return bool(few and cheap and model._log_concave)


def _moves_slopes(objective: LinearObjective, optimum: Optimum) -> bool:
    """Whether the slopes depend on learned parameters of the likelihood, which can be integrated.

    Steeper slopes go with wider gaps between ordered levels, or more noise in censored values. To
    hold those at their best leaves intervals too narrow, by a factor that more rows do not lessen.
    """
    likelihood, model = objective.likelihood, optimum.posteriors[0].model
    return bool(likelihood.factor.moves_slopes and likelihood.names and model._log_concave)
