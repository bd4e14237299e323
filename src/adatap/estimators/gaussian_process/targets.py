"""The Gaussian process regressor's targets: their checks and their scales."""

from typing import Any, NamedTuple

import numpy as np

from adatap.estimators.factors import value_likelihood
from adatap.estimators.gaussian_process.inputs import has_white_noise
from adatap.estimators.inputs import float_targets
from adatap.factor import checked
from adatap.likelihoods import Likelihood
from adatap.likelihoods.summary import TargetSummary
from adatap.model.checks import checked_vector
from adatap.numerics.arrays import Array, finite_array

_SKLEARN_ALPHA = 1e-10


class Scales(NamedTuple):
    """Output j is fitted in `units[j]`, which give it the first output's deviation."""

    centres: Array
    units: Array
    amplitude: float  # multiplies the kernel
    deviation: float  # of the latent value about its mean
    size: float  # of the latent value about the model's centre


def chosen_likelihood(given: str | Likelihood | None, deviation: float = 1.0) -> Likelihood:
    """The likelihood that the argument means; a name gets parameters that suit `deviation`."""
    return value_likelihood("gaussian" if given is None else given, deviation)


def can_normalise(likelihood: Likelihood) -> bool:
    """Whether a target is one number in the units of the latent value."""
    return likelihood.target_link == "identity" and likelihood.target_columns == 1


def checked_outputs(estimator: Any, y: Any, likelihood: Likelihood, size: int) -> list[Array]:
    """The targets of each output. A row of successes and trials, or of bounds, is one output."""
    if y is None:
        raise ValueError(
            "GaussianProcessRegressor requires y to be passed, but the target y is None"
        )
    y = float_targets(y, input_name="y")
    if len(y) != size:
        raise ValueError(f"X and y have inconsistent numbers of samples: {size} and {len(y)}")
    likelihood.check(size)
    several = likelihood.target_columns == 1
    columns = list(finite_array(y, "y").reshape(size, -1).T) if several else [y]
    if estimator.n_targets not in (None, len(columns)):
        raise ValueError(f"n_targets is {estimator.n_targets!r}, but y has {len(columns)} outputs")
    return [likelihood.check_targets(column, size) for column in columns]


def checked_alpha(estimator: Any, size: int) -> Any:
    """The known noise variance, a number or one a row; None if the likelihood holds the noise."""
    if (alpha := estimator.alpha) is None:
        settled = has_white_noise(estimator.kernel) or estimator.optimizer is None
        return _SKLEARN_ALPHA if settled and estimator.likelihood is None else None
    values = np.asarray(checked(alpha, "alpha", "non-negative"), dtype=np.float64)
    return values.item() if values.size == 1 else checked_vector(values, "alpha", size, "row")


def output_scales(
    likelihood: Likelihood,
    outputs: list[Array],
    weights: Array,
    offsets: Array,
    *,
    normalised: bool,
) -> Scales:
    """Read off the targets. Unless `normalised`, the kernel is in their units, about zero."""
    centres, deviations = np.transpose(
        [likelihood.latent_scale(TargetSummary.of(y, weights, offsets)) for y in outputs]
    )
    ones, deviation = np.ones(len(outputs)), float(deviations[0])
    if not normalised:
        return Scales(0 * ones, ones, 1.0, deviation, float(np.hypot(centres, deviations).max()))
    units = deviations / deviation if can_normalise(likelihood) else ones
    return Scales(centres, units, deviation**2, deviation, deviation)
