"""Checks on what `fit` and `predict` are given, whose messages name the column and the row."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse
from scipy.sparse.linalg import LinearOperator
from sklearn.utils import get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from adatap.model.checks import checked_vector
from adatap.numerics.arrays import Array, refuse_text
from adatap.numerics.dates import days
from adatap.numerics.errors import RowError, restated


def checked_features(estimator: Any, X: Any, *, reset: bool) -> Array:
    """X as finite floats, with its width and column names recorded or compared."""
    if isinstance(X, LinearOperator):
        raise ValueError(
            "X is a LinearOperator, which only fit of TAPRegressor and TAPClassifier takes, and "
            "the predictions of such a fit: pass a dense or sparse matrix"
        )
    sparse = get_tags(estimator).input_tags.sparse and ["csr", "csc", "coo"]
    features = as_floats(estimator, X, reset=reset, accept_sparse=sparse)
    if issparse(features):
        features = csr_array(features, copy=True)
        features.sum_duplicates()
    require_finite(features, getattr(estimator, "feature_names_in_", None))
    return features


def require_finite(features: Array, names: Array | list[Hashable] | None) -> None:
    """Refuse the first NaN or infinity in X, by its column's name if there are names."""
    if (place := _first_not_finite(features)) is not None:
        row, column = place
        name = column if names is None else repr(names[column])
        found = "NaN" if np.isnan(features[row, column]) else "infinity"
        raise RowError(f"X has {found} in column {name}, row ", row, ": impute or drop it")


def as_floats(estimator: Any, X: Any, *, reset: bool, **options: Any) -> Any:
    """X as floats, in which dates are days since 1970-01-01 and durations are days.

    The positions of such columns are kept in `date_columns_`, if there are any.
    """
    numbers, dates = without_dates(X)
    features = validated(estimator, numbers, reset=reset, **options)
    if reset:
        vars(estimator).pop("date_columns_", None)
        vars(estimator).update({"date_columns_": dates} if dates else {})
    for index in sorted(set(dates) - set(getattr(estimator, "date_columns_", [])))[:1]:
        name = getattr(X, "columns", range(features.shape[1]))[index]
        raise ValueError(
            f"X has dates in column {name!r}, which the model took as plain numbers. "
            "Give it those numbers, or fit it again"
        )
    return features


def validated(estimator: Any, X: Any, **options: Any) -> Any:
    """X as floats, with NaN for pd.NA. A cell that is no number is refused with its column."""
    try:
        return validate_data(
            estimator, without_na(X), dtype=np.float64, ensure_all_finite=False, **options
        )
    except (TypeError, ValueError):
        refuse_text("X", X)
        raise


def without_dates(X: Any) -> tuple[Any, list[int]]:
    """X with days for its dates, and the positions of the dates."""
    if isinstance(X, np.ndarray) and X.dtype.kind in "Mm" and X.ndim == 2:
        return days(X), list(range(X.shape[1]))
    if not isinstance(X, pd.DataFrame):
        return X, []
    frame, dates = X.copy(deep=False), []
    for index in (index for index, dtype in enumerate(X.dtypes) if dtype.kind in "MmO"):
        column = X.iloc[:, index]
        kind = pd.api.types.infer_dtype(
            column.astype(object) if column.dtype.kind == "O" else column
        )
        if kind.startswith(("date", "timedelta")):
            if kind.startswith("date"):
                column = pd.to_datetime(column, utc=True).dt.tz_convert(None)
            frame.isetitem(index, days(pd.Index(column).to_numpy()))
            dates.append(index)
    return frame, dates


def without_na(values: Any) -> Any:
    """NaN for each pd.NA among objects, which NumPy cannot convert."""
    if isinstance(values, pd.DataFrame | pd.Series):
        objects = np.any(values.dtypes == np.dtype(object))
        return values.where(values.notna(), np.nan) if objects else values
    if isinstance(values, np.ndarray) and values.dtype == object:
        return np.where(pd.isna(values), np.nan, values)
    return values


def _first_not_finite(features: Any) -> Any:
    """The row and column of the first NaN or infinity, or None."""
    if np.isfinite(features.data if issparse(features) else features).all():
        return None
    if not issparse(features):
        return np.argwhere(~np.isfinite(features))[0]
    first = np.isfinite(features.data).argmin()
    return features.tocoo().row[first], features.indices[first]


def checked_rows(sample_weight: Any, offset: Any, size: int) -> tuple[Array, Array]:
    """Copies of the weights and offsets, one of each a row. Some row must have weight."""
    weights, offsets = row_vectors(sample_weight, offset, size)
    require_weight(weights.sum())
    return weights, offsets


def require_weight(total: float) -> None:
    if not total:
        raise ValueError("sample_weight is zero for every row, so there is nothing to fit")


def row_vectors(sample_weight: Any, offset: Any, size: int) -> tuple[Array, Array]:
    """`checked_rows` for a block, which may have no weight."""
    weights, offsets = (
        np.array(checked_vector(default if value is None else without_na(value), name, size, "row"))
        for value, name, default in ((sample_weight, "sample_weight", 1), (offset, "offset", 0))
    )
    if weights.min() < 0:
        row = weights.argmin()
        raise RowError(
            "sample_weight must not be negative, but row ", row, f" has {weights[row]:g}"
        )
    return weights, offsets


def label_vector(y: Any, size: int) -> Array:
    """A class label for each row."""
    labels = column_or_1d(labelled(_present(y, size)), warn=True)
    check_classification_targets(labels)
    return labels


def checked_classes(labels: Array) -> Array:
    """The distinct labels, in order."""
    if len(classes := np.unique(labels)) < 2:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; two or more are needed")
    return classes


def positive_classes(classes: Array) -> Array:
    """Those that get a fit: the second of two, or else each."""
    return classes[1:] if len(classes) == 2 else classes


def signs(positive: object, labels: Array) -> Array:
    """The -1/+1 targets of one class against the rest."""
    return np.where(labels == positive, 1.0, -1.0)


def labelled(y: Any) -> Any:
    """y itself, if no row lacks its label."""
    labels = np.asarray(y)
    missing = ~np.isfinite(labels) if labels.dtype.kind == "f" else pd.isna(labels)
    if labels.ndim and missing.any():
        raise RowError("y has NaN, infinity or no label in row ", *_first_place(y, missing))
    return y


def _first_place(y: Any, marked: Array) -> tuple[int, str]:
    """The first marked row of y, and its column if that has a name."""
    row, *rest = np.argwhere(marked)[0]
    name = y.columns[rest[0]] if isinstance(y, pd.DataFrame) else getattr(y, "name", None)
    return row, "" if name is None else f" of column {name!r}"


def checked_targets(y: Any, likelihood: Any, size: int) -> Array:
    """A copy of numeric targets, in the shape that the likelihood wants."""
    values = float_targets(_present(y, size), copy=True)
    if likelihood.target_columns == 1:
        values = column_or_1d(values, warn=True)
    with restated("y is not valid: "):
        return likelihood.check_targets(values, size)


def float_targets(y: Any, **options: Any) -> Array:
    """y as floats. A missing or text value in a Series or DataFrame is refused with its column."""
    if isinstance(y, pd.Series | pd.DataFrame):
        if (missing := y.isna().to_numpy()).any():
            raise RowError("y must be finite, but has NaN in row ", *_first_place(y, missing))
        refuse_text("y", y, "for labels use a classifier")
    y = without_na(np.asarray(y) if isinstance(y, list | tuple) else y)
    return check_array(y, ensure_2d=False, dtype=np.float64, ensure_all_finite=False, **options)


def _present(y: Any, size: int) -> Any:
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    shape = np.asarray(y).shape
    if shape[:1] != (size,):
        raise ValueError(f"y must have one entry for each of X's {size} rows, not shape {shape}")
    return y
