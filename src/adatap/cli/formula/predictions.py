"""`adatap predict`, for the fit of a formula."""

import re
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from adatap.cli.formula.frames import frame_of, numbers_spelled
from adatap.cli.predictions import Predictor, booleans_as_numbers, usable_rows
from adatap.formats.tables.encoding import ColumnEncoding
from adatap.formats.tables.table import Table, find_name, levels, tally
from adatap.formulas.design import CHOICES, Design, Groups
from adatap.formulas.result import Regression
from adatap.formulas.syntax import columns_of
from adatap.formulas.table import Levels, holds_dates, spelled
from adatap.numerics.arrays import Array
from adatap.numerics.text import listing


def formula_predictor(
    fit: Regression, read: Callable[..., Table], choices: list[str], kind: str | None
) -> Predictor:
    """`choices` are the values of --groups."""
    design, groups = fit._problem.design, _groups(fit._problem.design, choices)
    arguments, sizes = design.formula.left.arguments, design.formula.left.sizes
    names = design.needed(design.levels(groups)) + columns_of(sizes) * (kind == "observation")
    # The reader finds a table by a column's name, even if the prediction needs none.
    names = list(dict.fromkeys(names or design.inputs or columns_of(arguments)))
    known = {name: labels for name in names if (labels := _words(design, name))}
    dates = [name for name in names if holds_dates(design.data[name])]
    keys = [name for name in design.formula.identifiers if name in names and name not in dates]
    table = _read(read, names, [*known, *keys], keys)
    table = booleans_as_numbers(table, [find_name(name, table.columns) for name in known])
    for name in (name for name in keys if name not in known and table[name].dtype == object):
        columns = {find_name(name, table.columns): numbers_spelled(table[name])}
        table = replace(table, columns=table.columns | columns)
    # A group that was not seen is a new one, and leaves its row usable.
    seen = {key: levels(tally(table[key])) for key in keys if table[key].dtype == object}
    encoding = ColumnEncoding(dict.fromkeys(names) | known | seen, [], dates)
    kind = kind or ("mean" if sizes else None)

    def predict(rows: Table) -> dict[str, Array]:
        with warnings.catch_warnings(record=True) as caught:
            columns = _columns(fit, frame_of(rows, names, known), groups, kind)
        for warning in caught:
            warnings.warn(
                re.sub(r"groups='(\w+)'", r"--groups \1", str(warning.message)), stacklevel=1
            )
        return columns

    return Predictor(table, *usable_rows(table, encoding, None), predict, len(table), fit.converged)


def _groups(design: Design, choices: list[str]) -> Groups:
    """A choice for one factor goes before one for all."""
    given: dict[str, str] = {}
    for choice in choices:
        factor, _, which = choice.rpartition("=")
        if which not in CHOICES:
            raise ValueError(
                f"--groups takes one of {listing(CHOICES)}, or FACTOR=new and the like; not "
                f"{choice!r}"
            )
        if given.setdefault(factor, which) != which:
            raise ValueError(f"--groups gives {factor or 'every factor'} two choices")
    if choices and not design.groupings:
        raise ValueError("--groups needs a formula with a term such as (1 | g)")
    every = given.pop("", "own")
    return {term.name: every for term in design.groupings} | given if choices else None


def _words(design: Design, name: str) -> list[str]:
    """The fitted levels of a column of text; none for one of numbers."""
    if not isinstance(values := design.table.columns[name], pd.Categorical):
        return []
    labels = Levels(values).labels
    return [] if labels.dtype.kind in "biuf" else list(map(str, labels))


def _read(read: Callable[..., Table], names: list[str], text: list[str], keys: list[str]) -> Table:
    try:
        return read(names, text=text)
    except ValueError as error:
        if not any(f"column {key!r}" in str(error).partition(";")[0] for key in keys):
            raise
        raise ValueError(
            f"{error}. To predict without the group, give --groups new or --groups population"
        ) from None


def _columns(
    fit: Regression, frame: pd.DataFrame, groups: Groups, kind: str | None
) -> dict[str, Array]:
    """With no `kind`, those that an estimator gives for such a target."""
    predict, columns = partial(fit.predict, frame, groups=groups), {}
    if kind and fit._problem.classes is not None:
        table = predict(kind=str(kind)).rename(columns={"mean": "prediction"}, level=0)
        return {f"{name}_{spelled(label)}": x.to_numpy() for (name, label), x in table.items()}
    if kind or fit.likelihood.target_kind not in ("labels", "classes"):
        table = predict(kind=str(kind or "observation")).rename(columns={"mean": "prediction"})
        columns = {name: table[name].to_numpy() for name in table}
    if not kind and fit.likelihood.target_kind in ("labels", "classes", "ordinal"):
        chances = predict(kind="probabilities")
        labels = np.array(list(map(spelled, chances)), dtype=object)
        columns.setdefault("prediction", labels[chances.to_numpy().argmax(axis=1)])
        pairs = zip(labels, chances.to_numpy().T, strict=True)
        columns |= {f"probability_{label}": chance for label, chance in pairs}
    return columns
