"""Gaussian processes by the name of their kernel, on standardised columns."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Kernel, Matern, RationalQuadratic

from adatap.cli.dataset import Dataset
from adatap.cli.predictions import as_fitted
from adatap.estimators import GaussianProcessClassifier, GaussianProcessRegressor
from adatap.estimators.columns import ColumnMoments
from adatap.estimators.factors import factor_named
from adatap.estimators.gaussian_process.inputs import scaling_beside
from adatap.estimators.linear.layout import checked_levels
from adatap.learning.kernels.search import length_bounds
from adatap.likelihoods import Likelihood
from adatap.likelihoods.summary import TargetSummary
from adatap.numerics.arrays import Array
from adatap.numerics.text import listing

KERNELS = {
    "rbf": (RBF, {}),
    "matern": (Matern, {"nu": 1.5}),
    "rational-quadratic": (RationalQuadratic, {"alpha": 1.0}),
}
_RANGES = {"variance": (1e-4, 1e4), "alpha": (1e-3, 1e3)}  # of the search


def fit_gaussian_process(
    data: Dataset, name: str, fixed: dict[str, float], inducing: int | None = None
) -> tuple[Any, dict[str, Any]]:
    """The fitted estimator, and what `table_` must hold for it."""
    if name not in KERNELS:
        raise ValueError(f"--kernel must be one of {listing(KERNELS)}, not {name!r}")
    held: dict[str, dict[str, float]] = {"kernel": {}, "likelihood": {}, "prior": {}}
    for key, value in fixed.items():
        part, parameter = key.split("__", 1)
        held[part][parameter] = value
    if held["prior"]:
        raise ValueError("--set names a prior's parameter, but --kernel takes the prior's place")
    values, targets, given, offsets = data.rows
    values = values.toarray() if issparse(values) else values
    weights = np.ones(len(targets)) if given is None else given
    record: dict[str, Any] = {"model": f"{name} kernel"}
    columns = ColumnMoments.of(values, weights)
    levels = checked_levels(data.plan.encoding.level_positions, columns)
    kernel = None  # the estimators' own RBF, for which they standardise
    if name != "rbf" or held["kernel"]:
        centres, scales = scaling_beside(columns, levels)
        record["standardised"] = {"centres": centres, "scales": scales}
        kernel = _kernel(name, held["kernel"], (values - centres) / scales)
    likelihood, learn = _likelihood(data, weights, held["likelihood"])
    if data.record["kind"] == "classes":
        estimator: Any = GaussianProcessClassifier(kernel, likelihood=likelihood, learn=learn)
    else:
        estimator = GaussianProcessRegressor(
            kernel, likelihood=likelihood, learn=learn, normalize_y=True
        )
    estimator.set_params(levels=[own.tolist() for own in levels] or None)
    estimator.set_params(integrate="few_rows")  # whichever kernel it is
    if inducing is not None:
        estimator.set_params(n_inducing=inducing)
        record["model"] += f" through {inducing:,} inducing points"
    features = as_fitted(values, data.plan.encoding, record)
    return estimator.fit(features, targets, given, offset=offsets), record


def _kernel(name: str, held: dict[str, float], points: Array) -> Kernel:
    """A constant times the named kernel, starting from the typical distance between rows."""
    kind, shape = KERNELS[name]
    typical = max(int(np.count_nonzero(np.ptp(points, axis=0))), 1) ** 0.5
    values = {"variance": 1.0, "length_scale": typical} | shape
    for key, value in held.items():
        if key not in values:
            raise ValueError(f"the kernel {name} has no parameter {key!r}, only {listing(values)}")
        if value <= 0:
            raise ValueError(f"kernel.{key} must be positive, but is {value:g}")
    ranges = {key: own for key, own in _RANGES.items() if key in values}
    ranges["length_scale"] = length_bounds(points, typical)
    bounds = {f"{key}_bounds": "fixed" if key in held else own for key, own in ranges.items()}
    values |= held
    amplitude = ConstantKernel(values.pop("variance"), bounds.pop("variance_bounds"))
    return amplitude * kind(**values, **bounds)


def _likelihood(
    data: Dataset, weights: Array, held: dict[str, float]
) -> tuple[str | Likelihood, str | list[str]]:
    """The estimator's `likelihood` and `learn`."""
    name = data.record["likelihood"]
    if not held:
        return name, ["kernel"] if data.record["kind"] == "classes" else "all"
    offsets = 0.0 if data.rows.offsets is None else data.rows.offsets
    summary = TargetSummary.of(data.rows.targets, weights, offsets)
    deviation = factor_named(name, "likelihood").latent_scale(summary).deviation
    likelihood = factor_named(name, "likelihood", deviation, **held)
    free = [] if data.record["kind"] == "classes" else likelihood.learnable
    return likelihood, ["kernel", *(f"likelihood__{key}" for key in free if key not in held)]
