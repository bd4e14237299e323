"""The hyperparameters of a linear model: the floor of the prior's scale, its mode, its integral."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigvalsh

from adatap.estimators.linear.fit import SMALL, LinearObjective
from adatap.estimators.linear.guide import guided
from adatap.inference.mixture import Mixture
from adatap.inference.posterior import Posterior
from adatap.learning import hyperpriors
from adatap.learning.climb import climb
from adatap.learning.integration import GRID_DIMENSIONS, integrate
from adatap.learning.objective import Optimum
from adatap.learning.search import better, maximise
from adatap.model import Observations
from adatap.numerics.arrays import Array

_ERRORS = 3.0  # the floor, in standard errors. It shrinks a coefficient by a tenth at most
_FEW_ROWS, _ENOUGH_ROWS = 2.0, 10.0  # to a column: between them the floor fades in
_MOST_ASSUMED = 0.5  # of the latent deviation, that a floor for few rows may give to the signal
_WEAK = 2.5  # latent deviations: a weakly informative prior, as in Gelman et al. (2008)
_SETTLED = 300  # rows, at which Student's t is within 0.4% of a Gaussian interval
_MANY = 10_000  # rows, which leave no second maximum unless some columns are collinear
_FAR = 1e6  # standard errors. Rounding swamps the precision of a wider prior
_FAR_STEPS = 15  # a solve that needs more is running off with separable labels
_BEYOND = 10  # times the usual scale of a coefficient, from which it needs a search of its own


class Learned(NamedTuple):
    """The mode, the mixture if there is one, and the hyperparameters that ended on a bound."""

    optimum: Optimum
    mixture: Mixture | None
    complete: bool
    on_bounds: dict[str, str]


class _Pilot(NamedTuple):
    """What one solve under a Gaussian prior of the usual width says of the design."""

    posterior: Posterior
    error: float  # the standard error of a coefficient, were the columns uncorrelated
    collinear: bool  # whether the prior alone settles some combination of the columns


def learn(objective: LinearObjective, *, limited: bool, integrated: bool | str) -> Learned:
    """`limited` is the estimator's shrinkage, and `integrated` its `integrate`."""
    pilot, floor = _pilot(objective) if objective.prior_scales else None, 0.0
    if pilot and limited:
        floor = _floor(objective, pilot.error)
        objective.raise_range(low=floor)
        if objective.saturates:  # then the evidence of separable rows rises without end
            width = _WEAK * objective.column_unit
            objective.hyperprior = objective.scale_prior(partial(hyperpriors.flat_up_to, width))
    settled = limited and pilot and not pilot.collinear and objective.sizes.weight > _MANY
    starts = objective.starts(second=not settled)
    optimum = guided(objective, starts, pilot and pilot.posterior) or maximise(objective, starts)
    if pilot and (limited or not objective.saturates):
        optimum = _beyond(objective, optimum, pilot)
    on_bounds = objective.names_on_bounds(optimum.vector, floor)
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


def _pilot(objective: LinearObjective) -> _Pilot:
    sizes, unit = objective.sizes, objective.unit
    # As if the columns explained nothing: the noise is all of the latent deviation.
    powers = np.r_[objective.prior.powers, objective.likelihood.powers]
    noisy = np.where(powers, powers * np.log(objective.deviation), objective.start())
    posterior = objective.under_gaussian(unit, noisy)
    information = float(posterior._sum_over_rows(_information)[0]) if posterior.converged else 0.0
    if not 0 < information < np.inf:  # heavy tails: a row then counts as under Gaussian ones
        information = sizes.weight / objective.deviation**2
    collinear = sizes.weight > sizes.columns + 2 and _is_collinear(posterior, objective)
    error = objective.column_unit / objective.deviation / np.sqrt(information)
    return _Pilot(posterior, error, collinear)


def _is_collinear(posterior: Posterior, objective: LinearObjective) -> bool:
    sizes, size = objective.sizes, objective.size
    if objective.width == 1:
        # Of two twin columns, each is known as well as the prior knows the other: 1 in these units.
        return bool(np.any(-posterior.onsager[:size][sizes.squares > 0] * objective.unit**2 < 2))
    # Each class is a twin of the others together, so only the columns themselves can tell.
    model: Any = posterior.model
    gram = model.design.design.gram(model.weights).mirrored().toarray()[:size, :size]
    spreads = eigvalsh(gram) / sizes.weight * (objective.column_unit / objective.deviation) ** 2
    return bool(np.any((spreads > _FAR**-2) & (spreads < _BEYOND**-2)))


def _information(rows: Observations, mean: Array, variance: Array) -> Array:
    curvature = rows.factor.response(rows.targets, mean, variance).curvature
    if (size := rows.family.size) > 1:  # the average over the differences between classes
        curvature = rows.family.level(curvature) * size / (size - 1)
    return np.array([np.sum(np.where(rows.weights > 0, rows.copies * curvature, 0))])


def _floor(objective: LinearObjective, error: float) -> float:
    """The least scale of the prior.

    A prior of deviation s pulls a coefficient b by about b error / s^2 standard errors. Many idle
    columns would make s small, whatever b is. `wide` holds that pull to a third for a b of half a
    latent deviation. With few rows to a column, predictions need the pull, and s is only kept from
    values that the evidence cannot tell from zero.
    """
    weight, columns = objective.sizes.weight, max(objective.sizes.columns, 1)
    wide = max(_ERRORS * error, np.sqrt(_ERRORS * error * objective.column_unit / 2))
    fade = np.clip(np.log(weight / columns / _FEW_ROWS) / np.log(_ENOUGH_ROWS / _FEW_ROWS), 0, 1)
    # The evidence finds s^2 to within error^2 sqrt(2 / columns), and this is half of that.
    resolved = min(error * (2 * columns) ** -0.25, _MOST_ASSUMED * objective.unit)
    return float(max(fade * wide, resolved))


def _beyond(objective: LinearObjective, optimum: Optimum, pilot: _Pilot) -> Optimum:
    """Look for a maximum at far larger scales, as when the signal is a difference of two columns.

    A very wide prior gives the least-squares coefficients, and the climb starts from their size.
    """
    at_top = (objective.on_bounds(optimum.vector)[list(objective.prior_scales)] > 0).any()
    if not (pilot.collinear or at_top) or objective.capped:
        return optimum
    width = max(_FAR * pilot.error, 1e3 * objective.unit)
    if (wide := _solved_widely(objective, width, optimum)) is None:
        return optimum
    size = float(np.sqrt(np.mean(wide.mean[: objective.size * objective.width] ** 2)))
    if size < _BEYOND * objective.unit:
        return optimum
    objective.raise_range(high=1e3 * size)
    return better(optimum, climb(objective, objective.start(size / objective.unit, 0.3)))


def _solved_widely(objective: LinearObjective, width: float, near: Optimum) -> Posterior | None:
    try:
        wide = objective.under_gaussian(width, near.vector, _FAR_STEPS)
    except ValueError:  # singular to rounding, so the columns hold nothing at this scale
        return None
    return wide if wide.converged else None


def _is_uncertain(objective: LinearObjective, optimum: Optimum) -> bool:
    """Whether the rows are few enough for an integral to matter, and its nodes are cheap."""
    sizes, model = objective.sizes, optimum.posteriors[0].model
    few = sizes.weight < max(_SETTLED, _ENOUGH_ROWS * sizes.columns)
    cheap = model._step_cost <= SMALL and len(optimum.vector) <= GRID_DIMENSIONS
    return bool(few and cheap and model._log_concave)


def _moves_slopes(objective: LinearObjective, optimum: Optimum) -> bool:
    """Whether the slopes depend on learned parameters of the likelihood, which can be integrated.

    Steeper slopes go with wider gaps between ordered levels, or more noise in censored values. To
    hold those at their best leaves intervals too narrow, by a factor that more rows do not lessen.
    """
    likelihood, model = objective.likelihood, optimum.posteriors[0].model
    return bool(likelihood.factor.moves_slopes and likelihood.names and model._log_concave)
