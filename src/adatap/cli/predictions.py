"""From a saved model and a table to rows of CSV."""

import csv
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from adatap.formats.tables.encoding import ColumnEncoding
from adatap.formats.tables.table import Table, is_text, level_indices, levels, listing, missing
from adatap.numerics.arrays import Array

# What a spreadsheet would run as a formula. A lone sign and a plain number are harmless.
_FORMULA = re.compile(r"\s*(?![+-](\d+\.?\d*)?\Z)[=+\-@]")


def inputs_of(estimator: Any, path: Path) -> tuple[ColumnEncoding, str | None]:
    """The columns that a model needs, and that of its offset."""
    if not hasattr(estimator, "predict"):
        raise ValueError(f"{path} holds a {type(estimator).__name__}, which predicts no target")
    if hasattr(estimator, "table_"):
        return ColumnEncoding.from_dict(estimator.table_), estimator.table_["offset"]
    if not hasattr(estimator, "feature_names_in_"):
        raise ValueError(
            f"{path} has no column names to match. Fit the model to a DataFrame, or with adatap fit"
        )
    return ColumnEncoding(dict.fromkeys(map(str, estimator.feature_names_in_)), []), None


def booleans_as_numbers(table: Table) -> Table:
    """Columns of True and False as 1 and 0, which is how an estimator reads a DataFrame's."""
    columns = dict(table.columns)
    for name, column in table.columns.items():
        if is_text(column):
            codes, absent = level_indices(column, ["false", "true"]), missing(column)
            if (absent | (codes >= 0)).all():
                columns[name] = np.where(absent, np.nan, codes)
    return replace(table, columns=columns)


def usable_rows(
    table: Table, encoding: ColumnEncoding, offset: str | None
) -> tuple[Array, list[str]]:
    """Which rows are complete and of known categories, and what is wrong with the others."""
    usable, faults = np.ones(len(table), dtype=bool), []
    for name, labels in (encoding.columns | ({offset: None} if offset else {})).items():
        column = table.numbers(name) if labels is None else table[name]
        causes = {"is missing": missing(column)}
        if labels is not None:
            unseen = (level_indices(column, labels) < 0) & ~missing(column)
            causes[f"has the unseen category {listing(levels(column[unseen]), 3)}"] = unseen
        for cause, rows in causes.items():
            if rows.any():
                usable &= ~rows
                where = f"in {rows.sum():,} row(s), first on line {table.lines[rows][0]}"
                faults.append(f"{name!r} {cause} {where}")
    if not usable.any():
        raise ValueError(f"no row can be predicted: {'; '.join(faults)}")
    return usable, faults


def as_fitted(features: pd.DataFrame, record: dict[str, Any]) -> pd.DataFrame:
    """Standardised, if the estimator does not do that itself.

    The columns are then renamed, so that the loaded estimator refuses a frame of raw ones.
    """
    if (scaling := record.get("standardised")) is None:
        return features
    return ((features - scaling["centres"]) / scaling["scales"]).add_suffix(" (standardised)")


def predictions(
    estimator: Any, rows: Table, encoding: ColumnEncoding, offset: str | None
) -> dict[str, Array]:
    """The columns of the output."""
    features = pd.DataFrame(encoding.apply(rows), columns=encoding.feature_names)
    features = as_fitted(features, getattr(estimator, "table_", {}))
    options = {"offset": rows[offset]} if offset else {}
    if hasattr(estimator, "classes_"):
        labels, probabilities = estimator.classes_, estimator.predict_proba(features, **options)
        named = {f"probability_{label}": probabilities[:, i] for i, label in enumerate(labels)}
        return {"prediction": labels[probabilities.argmax(axis=1)]} | named
    mean, std = estimator.predict(features, return_std=True, **options)
    lower, upper = estimator.predict_interval(features, level=0.95, **options)
    return {"prediction": mean, "std": std, "lower": lower, "upper": upper}


def write_csv(columns: dict[str, Array], usable: Array) -> None:
    """One row for each entry of `usable`; an empty one where that is false."""
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(columns)
    results = zip(*(column.tolist() for column in columns.values()), strict=True)
    for filled in usable:
        writer.writerow(map(_cell, next(results)) if filled else [""] * len(columns))


def _cell(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
