"""A table as what an estimator is fitted to, with the likelihood that its target calls for."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from adatap.formats.tables.encoding import ColumnEncoding
from adatap.formats.tables.labels import blank_missing_labels, read_classes
from adatap.formats.tables.table import (
    Table,
    find_name,
    fold,
    is_text,
    level_indices,
    levels,
    listing,
)
from adatap.numerics.arrays import Array

KINDS = {
    "probit": "classes",
    "logistic": "classes",
    "poisson": "counts",
    "gaussian": "real",
    "student-t": "real",
}
_LARGEST_TYPICAL_COUNT = 1000


@dataclass(frozen=True)
class Dataset:
    """The rows to fit. `targets` of classes are positions in `record["classes"]`.

    `record` is plain data on the table and the choices made. It opens the summary, and is saved
    with the model. `fingerprint` lets `compare` tell whether two fits saw the same data.
    """

    features: pd.DataFrame
    targets: Array
    weights: Array | None
    offsets: Array | None
    record: dict[str, Any]
    fingerprint: dict[str, Any]


def prepare(
    table: Table,
    target: str,
    *,
    offset: str | None,
    weight: str | None,
    likelihood: str | None,
    positive: str | None,
) -> Dataset:
    """Keep the complete rows of positive weight, and encode them."""
    target = find_name(target, table.columns)
    offset, weight = (name and find_name(name, table.columns) for name in (offset, weight))
    roles = [name for name in (target, offset, weight) if name]
    if len(set(roles)) < len(roles):
        raise ValueError("--target, --offset and --weight must name different columns")
    complete, missing = blank_missing_labels(table, target).complete()
    rows = _weighted_rows(complete, weight) if weight else complete
    _check_units(rows)
    encoding = ColumnEncoding.from_table(rows, exclude=roles)
    if not encoding.feature_names:
        raise ValueError(f"no column is left from which to predict {target!r}")
    likelihood, reason = chosen_likelihood(
        rows[target], likelihood, bool(offset), positive is not None
    )
    targets, classes = encoded_targets(rows, target, likelihood, positive)
    record: dict[str, Any] = {"target": target, "kind": KINDS[likelihood], "likelihood": likelihood}
    record |= {"reason": reason, "offset": offset, "weight": weight} | classes
    counts = {
        "n_rows": len(rows),
        "n_incomplete_rows": len(table) - len(complete),
        "n_zero_weight_rows": len(complete) - len(rows),
        "missing_cells": missing,
    }
    weights = rows[weight] if weight else None
    fingerprint = {
        "rows": _digest(np.searchsorted(table.lines, rows.lines)),
        "targets": _digest(rows[target]),
        "weights": _digest(np.ones(len(rows)) if weights is None else weights),
        "columns": {fold(name): _digest(column) for name, column in rows.columns.items()},
    }
    features = pd.DataFrame(encoding.apply(rows), columns=encoding.feature_names)
    offsets = rows.numbers(offset) if offset else None
    return Dataset(
        features, targets, weights, offsets, record | counts | encoding.to_dict(), fingerprint
    )


def _weighted_rows(rows: Table, weight: str) -> Table:
    weights = rows.numbers(weight)
    _require(rows, weight, weights >= 0, "a weight must be 0 or more")
    if not weights.any():
        raise ValueError(f"every weight in column {weight!r} is 0")
    return rows.select(weights > 0)


def _check_units(rows: Table) -> None:
    """Refuse a column whose squares leave the range of floating point."""
    for name, column in rows.columns.items():
        size = 0 if is_text(column) else np.abs(column).max()
        if size and not 1e-140 < size < 1e140:
            raise ValueError(f"column {name!r} has values of size {size:.0e}: change its units")


def chosen_likelihood(
    column: Array, given: str | None, has_offset: bool, has_positive: bool
) -> tuple[str, str]:
    """The likelihood's name, and the reason for it."""
    if given is not None:
        name = fold(given).replace("_", "-")
        if name not in KINDS:
            raise ValueError(f"--likelihood must be one of {listing(KINDS)}, not {given!r}")
        return name, "as asked"
    if is_text(column):
        return "probit", "the target holds words"
    if np.any(column != np.round(column)):
        return "gaussian", "the target holds real values"
    distinct = len(np.unique(column))
    if distinct == 2 or has_positive:
        return "probit", "the target holds two whole numbers"
    if distinct == 1:
        return "gaussian", "the target is constant"
    if column.min() < 0:
        return "gaussian", "the target has negative values"
    if np.median(column) > _LARGEST_TYPICAL_COUNT and not has_offset:
        return "gaussian", "the target holds large numbers; for counts give --likelihood poisson"
    other = "classes give --likelihood probit"
    if distinct > 10:
        other = "measurements give --likelihood gaussian"
    return "poisson", f"the target looks like counts; for {other}"


def encoded_targets(
    rows: Table, target: str, likelihood: str, positive: str | None
) -> tuple[Array, dict[str, Any]]:
    """The targets as numbers, and what there is to say about their classes."""
    if KINDS[likelihood] == "classes":
        labels, indices = read_classes(rows, target, positive=positive)
        counts = np.bincount(indices).tolist()
        facts: dict[str, Any] = {"classes": labels, "class_counts": counts}
        if len(labels) == 2:
            facts |= {"negative": labels[0], "positive": labels[1], "n_positive": counts[1]}
        return indices, facts
    if positive is not None:
        raise ValueError(f"--positive needs two classes, but the likelihood is {likelihood}")
    values = rows.numbers(target)
    if KINDS[likelihood] == "counts":
        valid = (values >= 0) & (values == np.round(values))
        _require(rows, target, valid, "a count must be one of 0, 1, 2, ...")
    return values, {}


def _require(rows: Table, name: str, valid: Array, rule: str) -> None:
    for row in np.flatnonzero(~valid)[:1]:
        raise ValueError(f"line {rows.lines[row]}, column {name!r}: {rule}, not {rows[name][row]}")


def _digest(column: Array) -> str:
    """A hash that ignores the spelling of labels, and the last digits that formats round."""
    if is_text(column):
        column = level_indices(column, levels(column))
    mantissa, exponent = np.frexp(column + 0.0)
    rounded = np.ldexp(np.round(np.ldexp(mantissa, 32)), exponent - 32)
    return hashlib.sha256(rounded.astype("<f8").tobytes()).hexdigest()
