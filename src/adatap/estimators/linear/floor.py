"""What one rough solve says of the design, and the least scale of the prior that follows."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh, eigvalsh

from adatap.estimators.linear.fit import LinearObjective
from adatap.inference.posterior import Posterior
from adatap.model import Observations
from adatap.numerics.arrays import Array

_ERRORS = 3.0  # the floor, in standard errors. It shrinks a coefficient by a tenth at most
_FEW_ROWS, ENOUGH_ROWS = 2.0, 10.0  # to a column: between them the floor fades in
# And by this many, so has its allowance for correlation. Least squares then predicts within 3%.
_AMPLE_ROWS = 30.0
_MILD = 1.5  # correlation may raise a standard error by this factor and leave the floor as it is
_DEPENDENT = 1e-8  # a smaller eigenvalue of the columns' correlations counts as a dependence
_MOST_ASSUMED = 0.5  # of the latent deviation, that a floor for few rows may give to the signal
_FAR = 1e6  # standard errors. Rounding swamps the precision of a wider prior
_FAR_STEPS = 15  # a solve that needs more is running off with separable labels
BEYOND = 10  # times the usual scale of a coefficient, from which it needs a search of its own


class Pilot(NamedTuple):
    """One solve under a Gaussian prior of the usual width, with the hyperparameters `vector`."""

    posterior: Posterior
    vector: Array
    error: float  # the standard error of a coefficient, were the columns uncorrelated
    collinear: bool  # whether the prior alone settles some combination of the columns


class Floor(NamedTuple):
    """The least scale of the prior, and what it would be if the rows bounded every coefficient."""

    least: float = 0.0
    wanted: float = 0.0


def pilot_of(objective: LinearObjective) -> Pilot:
    """As if the columns explained nothing: the noise is all of the latent deviation."""
    sizes, unit = objective.sizes, objective.unit
    powers = np.r_[objective.prior.powers, objective.likelihood.powers]
    noisy = np.where(powers, powers * np.log(objective.deviation), objective.start())
    posterior = objective.under_gaussian(unit, noisy)
    information = float(posterior._sum_over_rows(_information)[0]) if posterior.converged else 0.0
    if not 0 < information < np.inf:  # heavy tails: a row then counts as under Gaussian ones
        information = sizes.weight / objective.deviation**2
    collinear = sizes.weight > sizes.columns + 2 and _is_collinear(posterior, objective)
    error = objective.column_unit / objective.deviation / np.sqrt(information)
    return Pilot(posterior, noisy, error, collinear)


def floor_of(objective: LinearObjective, pilot: Pilot) -> Floor:
    """What keeps the prior from pulling a coefficient out of its interval.

    A prior of deviation s pulls a coefficient b by about b error / s^2 standard errors. Many idle
    columns would make s small, whatever b is. `_wide` holds that pull to a third for a b of half a
    latent deviation. With few rows to a column, predictions need the pull, and s is only kept from
    values that the evidence cannot tell from zero.
    """
    columns, error = max(objective.sizes.columns, 1), pilot.error
    rows, half = objective.sizes.weight / columns, objective.column_unit / 2
    # The evidence finds s^2 to within error^2 sqrt(2 / columns), and this is half of that.
    resolved = min(error * (2 * columns) ** -0.25, _MOST_ASSUMED * objective.unit)
    floor = max(_fade(rows, _FEW_ROWS, ENOUGH_ROWS) * _wide(error, half), resolved)
    if rows <= ENOUGH_ROWS or not objective.prior.factor.log_concave:  # sparse priors choose
        return Floor(floor, floor)
    inflation = max(_inflation(objective, pilot.posterior) / _MILD, 1)
    raised = _wide(error * inflation ** _fade(rows, ENOUGH_ROWS, _AMPLE_ROWS), half)
    held = raised > max(floor, half) and _runs_off(objective, pilot)
    return Floor(max(floor, half) if held else raised, raised)


def solved_widely(objective: LinearObjective, pilot: Pilot, vector: Array) -> Posterior | None:
    """Under a prior so wide that it gives least squares, with the likelihood of `vector`."""
    width = max(_FAR * pilot.error, 1e3 * objective.unit)
    try:
        wide = objective.under_gaussian(width, vector, _FAR_STEPS)
    except ValueError:  # singular to rounding, so the columns hold nothing at this scale
        return None
    return wide if wide.converged else None


def _runs_off(objective: LinearObjective, pilot: Pilot) -> bool:
    """Whether some rows follow a wider prior outwards: separable labels, or a level of zeros."""
    if not (objective.saturates or objective.likelihood.factor.target_link == "log"):
        return False
    wide = solved_widely(objective, pilot, pilot.vector)
    return wide is None or (not objective.saturates and bool(wide._sum_over_rows(_vague_rows)[0]))


def _vague_rows(rows: Observations, mean: Array, variance: Array) -> Array:
    ratio = rows.factor.response(rows.targets, mean, variance).variance_ratio
    return np.array([np.count_nonzero((rows.weights > 0) & (variance * ratio > BEYOND**2))])


def _wide(error: float, coefficient: float) -> float:
    return float(max(_ERRORS * error, np.sqrt(_ERRORS * error * coefficient)))


def _fade(value: float, low: float, high: float) -> float:
    return float(np.clip(np.log(value / low) / np.log(high / low), 0, 1))


def _inflation(objective: LinearObjective, posterior: Posterior) -> float:
    """The largest factor by which the other columns raise a coefficient's standard error.

    Exact dependences, as among all the levels of a category, do not count: no width would do.
    """
    precision = _precision(objective, posterior)
    own = precision.diagonal()
    seen = own * objective.unit**2 > np.sqrt(_DEPENDENT)
    if not seen.any():
        return 1.0
    values, axes = eigh(precision[np.ix_(seen, seen)] / np.sqrt(np.outer(own[seen], own[seen])))
    kept = values > _DEPENDENT
    return float(np.sqrt((axes[:, kept] ** 2 / values[kept]).sum(axis=1).max()))


def _precision(objective: LinearObjective, posterior: Posterior) -> Array:
    """What the rows add to the precision matrix of the columns' coefficients."""
    size = objective.size
    if objective.width > 1:
        # Each class is a twin of the others together, so only the columns themselves can tell.
        model: Any = posterior.model
        return model.design.design.gram(model.weights).mirrored().toarray()[:size, :size]
    whole = np.linalg.pinv(posterior.covariance(), hermitian=True)
    return whole[:size, :size] - np.eye(size) / objective.unit**2


def _is_collinear(posterior: Posterior, objective: LinearObjective) -> bool:
    sizes, size = objective.sizes, objective.size
    if objective.width == 1:
        # Of two twin columns, each is known as well as the prior knows the other: 1 in these units.
        return bool(np.any(-posterior.onsager[:size][sizes.squares > 0] * objective.unit**2 < 2))
    spreads = eigvalsh(_precision(objective, posterior)) / sizes.weight
    spreads *= (objective.column_unit / objective.deviation) ** 2
    return bool(np.any((spreads > _FAR**-2) & (spreads < BEYOND**-2)))


def _information(rows: Observations, mean: Array, variance: Array) -> Array:
    curvature = rows.factor.response(rows.targets, mean, variance).curvature
    if (size := rows.family.size) > 1:  # the average over the differences between classes
        curvature = rows.family.level(curvature) * size / (size - 1)
    return np.array([np.sum(np.where(rows.weights > 0, rows.copies * curvature, 0))])
