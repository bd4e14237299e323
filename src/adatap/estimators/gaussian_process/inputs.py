"""Checks of what the Gaussian process estimators are given."""

from typing import Any

import numpy as np
from sklearn.gaussian_process.kernels import CompoundKernel, Kernel, WhiteKernel
from sklearn.utils.validation import check_array, validate_data

from adatap.estimators.columns import ColumnMoments
from adatap.estimators.factors import Learn, wanted_names
from adatap.estimators.inputs import checked_features, without_dates
from adatap.learning.kernels.evidence import require_kernel_memory
from adatap.learning.kernels.gradients import leaves
from adatap.learning.kernels.search import theta_names
from adatap.likelihoods import Likelihood
from adatap.numerics.arrays import Array
from adatap.numerics.counts import check_count

_INTEGRATE = ("auto", "few_rows")


def check_options(estimator: Any) -> None:
    """Refuse a bad `kernel`, `optimizer`, `integrate`, `n_restarts_optimizer` or `n_inducing`."""
    kernel, optimizer = estimator.kernel, estimator.optimizer
    if not isinstance(kernel, Kernel | None) or isinstance(kernel, CompoundKernel):
        raise ValueError(
            "kernel must be None or from sklearn.gaussian_process.kernels, and not a "
            f"CompoundKernel, but it is {kernel!r}"
        )
    if not (optimizer is None or callable(optimizer) or optimizer == "fmin_l_bfgs_b"):
        raise ValueError(
            f"optimizer must be 'fmin_l_bfgs_b', a callable or None, but it is {optimizer!r}"
        )
    if not (isinstance(choice := estimator.integrate, bool | np.bool_) or choice in _INTEGRATE):
        raise ValueError(f"integrate must be 'auto', 'few_rows', True or False, not {choice!r}")
    check_count(estimator.n_restarts_optimizer, "n_restarts_optimizer", 0)
    if estimator.n_inducing is not None:
        check_count(estimator.n_inducing, "n_inducing", 1)
        if estimator.inducing_points is not None:
            raise ValueError("give n_inducing or inducing_points, not both")


def checked_points(estimator: Any, X: Any, kernel: Kernel | None, *, reset: bool) -> Any:
    """X as floats, or as any objects for a kernel that does not need vectors."""
    if kernel is not None and not kernel.requires_vector_input:
        return validate_data(estimator, X, reset=reset, dtype=None, ensure_2d=False)
    return checked_features(estimator, X, reset=reset)


def checked_inducing(estimator: Any) -> Any:
    """A copy of `inducing_points`, which must be rows like those of X."""
    given, kernel = estimator.inducing_points, estimator.kernel
    vectors = kernel is None or kernel.requires_vector_input
    given = without_dates(given)[0] if vectors else given
    try:
        points = check_array(given, dtype=float if vectors else None, ensure_2d=vectors, copy=True)
    except (TypeError, ValueError) as error:
        raise ValueError(f"inducing_points must be rows like those of X: {error}") from None
    if vectors and points.shape[1] != estimator.n_features_in_:
        raise ValueError(
            f"inducing_points has {points.shape[1]} columns, but X has {estimator.n_features_in_}"
        )
    names = list(getattr(estimator, "feature_names_in_", []))
    if names and list(getattr(given, "columns", names)) != names:
        raise ValueError(f"inducing_points must have the columns of X, in order: {names}")
    return points


def scaling_beside(columns: ColumnMoments, levels: list[Array]) -> tuple[Array, Array]:
    """Centres and scales that standardise each column but those of `levels`."""
    coded = np.isin(np.arange(len(columns.mean)), np.concatenate([[], *levels]))
    centres, scales = columns.scaling()
    return np.where(coded, 0.0, centres), np.where(coded, 1.0, scales)


def equidistant(points: Array, levels: list[Array]) -> Array:
    """With any two levels of a category 2 apart, as the two of a standardised 0/1 column are.

    As coded, the reference is nearer to each level than those are to one another. A shear along
    the diagonal moves the others away from it.
    """
    points = points.copy() if levels else points
    for own in levels:
        shear, coded = (np.sqrt(len(own) + 1) - 1) / len(own), points[:, own]
        points[:, own] = np.sqrt(2) * (coded + shear * coded.sum(axis=1, keepdims=True))
    return points


def is_dense(estimator: Any) -> bool:
    """Whether its arguments ask for no inducing points."""
    return estimator.n_inducing is None and estimator.inducing_points is None


def has_white_noise(kernel: Kernel | None) -> bool:
    return kernel is not None and any(isinstance(k, WhiteKernel) for k in leaves(kernel))


def weighted_rows(estimator: Any, weights: Array, *, jitter: bool = False) -> tuple[Array, Array]:
    """The rows that the model holds, and their weights.

    Copies of a weighted row share one latent value, which white noise in the kernel would
    not: there the rows are repeated. Through inducing points each copy has its own noise.
    """
    if not (is_dense(estimator) and (jitter or has_white_noise(estimator.kernel))):
        return np.flatnonzero(weights), weights[weights > 0]
    if (weights % 1).any():
        raise ValueError(
            "sample_weight must hold whole numbers beside a WhiteKernel, or beside both alpha and "
            "likelihood. Leave the noise to the likelihood, which takes any weights"
        )
    require_kernel_memory(int(weights.sum()), WhiteKernel(), learning=False)
    rows = np.repeat(np.arange(len(weights)), weights.astype(int))
    return rows, np.ones(len(rows))


def learned(learn: Learn, kernel: Kernel, likelihood: Likelihood | None) -> tuple[Array, list[str]]:
    """Which entries of `kernel.theta`, and which of the likelihood's parameters, are free."""
    entries = [f"kernel__{name}" for name in theta_names(kernel)]
    values = {} if likelihood is None else likelihood.get_params()
    names = [] if likelihood is None else list(likelihood.learnable)
    own = {f"likelihood__{name}": name for name in names if np.ndim(values[name]) == 0}
    # A variance that only repeats the kernel's scale is learned by name alone.
    redundant = likelihood and likelihood.redundant_variance
    everything = ["kernel", *(key for key, name in own.items() if name != redundant)]
    possible = list(dict.fromkeys(["kernel", "likelihood", *entries, *own]))
    wanted = wanted_names(learn, possible, everything)
    free = np.array(["kernel" in wanted or name in wanted for name in entries], dtype=bool)
    return free, [name for key, name in own.items() if key in wanted or "likelihood" in wanted]
