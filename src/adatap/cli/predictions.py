"""From a saved model and a table to rows of CSV."""

import csv
import re
import sys
import warnings
from collections.abc import Callable, Container
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import get_tags

from adatap.estimators import check_inputs
from adatap.formats.tables.encoding import ColumnEncoding
from adatap.formats.tables.table import Table, is_text, level_indices, levels, missing, tally
from adatap.numerics.arrays import Array
from adatap.numerics.text import listing

# What a spreadsheet would run as a formula. A lone sign and a plain number are harmless.
_FORMULA = re.compile(r"\s*(?![+-](\d+\.?\d*)?\Z)[=+\-@]")
_PIECE = 1 << 21  # entries of the design that are predicted at once
_MOST_ROWS = 5000  # since a kernel or a quadrature takes many numbers a row


def _inputs_of(estimator: Any, path: Path) -> tuple[ColumnEncoding, str | None]:
    """The columns that a model needs, and that of its offset."""
    if not hasattr(estimator, "predict"):
        raise ValueError(f"{path} holds a {type(estimator).__name__}, which predicts no target")
    if hasattr(estimator, "table_"):
        return ColumnEncoding.from_dict(estimator.table_), estimator.table_["offset"]
    if not hasattr(estimator, "feature_names_in_"):
        raise ValueError(
            f"{path} has no column names to match. Fit the model to a DataFrame, or with adatap fit"
        )
    names = list(map(str, estimator.feature_names_in_))
    dates = [names[index] for index in getattr(estimator, "date_columns_", [])]
    return ColumnEncoding(dict.fromkeys(names), [], dates), None


def booleans_as_numbers(table: Table, but: Container[str] = ()) -> Table:
    """Columns of True and False as 1 and 0, which is how those of a DataFrame are read."""
    columns = dict(table.columns)
    for name, column in table.columns.items():
        if is_text(column) and name not in but:
            codes, absent = level_indices(column, ["false", "true"]), missing(column)
            if (absent | (codes >= 0)).all():
                columns[name] = np.where(absent, np.nan, codes)
    return replace(table, columns=columns)


def usable_rows(
    table: Table, encoding: ColumnEncoding, offset: str | None
) -> tuple[Array, list[str]]:
    """Which rows are complete and of known categories, and what is wrong with the others."""
    encoding.check_dates(table)
    usable, faults = np.ones(len(table), dtype=bool), []
    for name, labels in (encoding.columns | ({offset: None} if offset else {})).items():
        column = table.numbers(name) if labels is None else table[name]
        causes = {"is missing": missing(column)}
        if labels is not None:
            unseen = (level_indices(column, labels) < 0) & ~missing(column)
            causes[f"has the unseen category {listing(levels(tally(column[unseen])), 3)}"] = unseen
        for cause, rows in causes.items():
            if rows.any():
                usable &= ~rows
                where = f"in {rows.sum():,} row(s), first on line {table.lines[rows][0]}"
                faults.append(f"{name!r} {cause} {where}")
    if not usable.any():
        raise ValueError(f"no row can be predicted: {'; '.join(faults)}")
    return usable, faults


def as_fitted(values: Array, encoding: ColumnEncoding, record: dict[str, Any]) -> pd.DataFrame:
    """The named features, standardised if the estimator does not do that itself.

    The columns are then renamed, so that the loaded estimator refuses a frame of raw ones.
    """
    features = pd.DataFrame(values, columns=encoding.feature_names, copy=False)
    if (scaling := record.get("standardised")) is None:
        return features
    return ((features - scaling["centres"]) / scaling["scales"]).add_suffix(" (standardised)")


class Predictor(NamedTuple):
    """A table, with which of its rows are `usable` and the `faults` of the others.

    `predict` gives the output's columns for at most `step` usable rows.
    """

    table: Table
    usable: Array
    faults: list[str]
    predict: Callable[[Table], dict[str, Array]]
    step: int
    converged: bool


def estimator_predictor(estimator: Any, path: Path, read: Callable[..., Table]) -> Predictor:
    """`read` takes the names of the columns that are needed, and of those that are `text`."""
    encoding, offset = _inputs_of(estimator, path)
    text = [name for name, labels in encoding.columns.items() if labels is not None]
    table = read([*encoding.columns, *([offset] if offset else [])], text=text)
    if not hasattr(estimator, "table_"):
        table = booleans_as_numbers(table)
    usable, faults = usable_rows(table, encoding, offset)
    ranges = getattr(estimator, "table_", {}).get("ranges", {})
    for finding in check_inputs(ranges, {name: table[name][usable] for name in ranges}):
        warnings.warn(finding.message, stacklevel=1)
    predict = partial(_predictions, estimator, encoding=encoding, offset=offset)
    step = min(_PIECE // len(encoding.feature_names) + 1, _MOST_ROWS)
    return Predictor(table, usable, faults, predict, step, estimator.converged_)


def write_predictions(predictor: Predictor) -> None:
    """CSV with one row for each of the table's, and an empty one where that is not usable."""
    table, usable, _, predict, step, _ = predictor
    writer, kept = csv.writer(sys.stdout, lineterminator="\n"), np.flatnonzero(usable)
    written = 0
    for start in range(0, len(kept), step):
        rows = kept[start : start + step]
        columns = predict(table.select(rows))
        if not start:
            writer.writerow(columns)
        empty = [""] * len(columns)
        results = zip(*(column.tolist() for column in columns.values()), strict=True)
        for filled in usable[written : (written := rows[-1] + 1)]:
            writer.writerow(map(_cell, next(results)) if filled else empty)
    writer.writerows(empty for _ in usable[written:])


def _predictions(
    estimator: Any, rows: Table, encoding: ColumnEncoding, offset: str | None
) -> dict[str, Array]:
    """The columns of the output."""
    if encoding.is_sparse and get_tags(estimator).input_tags.sparse:
        # A sparse matrix cannot carry the names, which the encoding has matched already.
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        features = encoding.apply(rows, sparse=True)
    else:
        features = as_fitted(encoding.apply(rows), encoding, getattr(estimator, "table_", {}))
    options = {"offset": rows[offset]} if offset else {}
    if hasattr(estimator, "classes_"):
        labels, probabilities = estimator.classes_, estimator.predict_proba(features, **options)
        named = {f"probability_{label}": probabilities[:, i] for i, label in enumerate(labels)}
        return {"prediction": labels[probabilities.argmax(axis=1)]} | named
    mean, std = estimator.predict(features, return_std=True, **options)
    lower, upper = estimator.predict_interval(features, level=0.95, **options)
    columns = {"prediction": mean, "std": std, "lower": lower, "upper": upper}
    if (values := estimator.likelihood_.target_levels) is not None:
        chances = zip(values, estimator.predict_proba(features, **options).T, strict=True)
        columns |= {f"probability_{value:.15g}": chance for value, chance in chances}
    return columns


def _cell(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
