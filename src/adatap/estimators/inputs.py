"""Checks on what `fit` and `predict` are given, whose messages name the column and the row."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse
from sklearn.utils import get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from adatap.model.checks import checked_vector
from adatap.numerics.arrays import Array


def checked_features(estimator: Any, X: Any, *, reset: bool) -> Array:
    """X as finite floats, with its width and column names recorded or compared."""
    sparse = get_tags(estimator).input_tags.sparse and ["csr", "csc", "coo"]
    features = validate_data(
        estimator, X, reset=reset, accept_sparse=sparse, dtype=np.float64, ensure_all_finite=False
    )
    if issparse(features):
        features = csr_array(features, copy=True)
        features.sum_duplicates()
    if (place := _first_not_finite(features)) is not None:
        row, column = place
        names = getattr(estimator, "feature_names_in_", None)
        name = column if names is None else repr(names[column])
        found = "NaN" if np.isnan(features[row, column]) else "infinity"
        raise ValueError(f"X has {found} in column {name}, row {row}: impute or drop it")
    return features


def _first_not_finite(features: Any) -> Any:
    """The row and column of the first NaN or infinity, or None."""
    if np.isfinite(features.data if issparse(features) else features).all():
        return None
    if not issparse(features):
        return np.argwhere(~np.isfinite(features))[0]
    first = np.isfinite(features.data).argmin()
    return features.tocoo().row[first], features.indices[first]


def checked_rows(sample_weight: Any, offset: Any, size: int) -> tuple[Array, Array]:
    """Copies of the weights and offsets, one of each a row."""
    weights, offsets = (
        np.array(checked_vector(default if value is None else value, name, size, "row"))
        for value, name, default in ((sample_weight, "sample_weight", 1), (offset, "offset", 0))
    )
    if weights.min() < 0:
        row = weights.argmin()
        raise ValueError(f"sample_weight must not be negative, but row {row} has {weights[row]:g}")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row, so there is nothing to fit")
    return weights, offsets


def checked_labels(y: Any, weights: Array) -> tuple[Array, list[Array]]:
    """The classes that have weight, and the -1/+1 targets of one fit, or of one a class."""
    labels = column_or_1d(_present(y, len(weights)), warn=True)
    missing = ~np.isfinite(labels) if labels.dtype.kind == "f" else pd.isna(labels)
    if missing.any():
        raise ValueError(f"y has NaN, infinity or no label in row {missing.argmax()}")
    check_classification_targets(labels)
    classes = np.unique(labels[weights > 0])
    if len(classes) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; two or more are needed")
    positives = classes[1:] if len(classes) == 2 else classes
    return classes, [np.where(labels == label, 1.0, -1.0) for label in positives]


def checked_targets(y: Any, likelihood: Any, size: int) -> Array:
    """A copy of numeric targets, in the shape that the likelihood wants."""
    values = check_array(
        _present(y, size), ensure_2d=False, dtype=np.float64, ensure_all_finite=False, copy=True
    )
    if likelihood.target_columns == 1:
        values = column_or_1d(values, warn=True)
    try:
        return likelihood.check_targets(values, size)
    except ValueError as error:
        raise ValueError(f"y is not valid: {error}") from None


def _present(y: Any, size: int) -> Any:
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    shape = np.asarray(y).shape
    if shape[:1] != (size,):
        raise ValueError(f"y must have one entry for each of X's {size} rows, not shape {shape}")
    return y
