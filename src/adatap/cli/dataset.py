"""A table as what an estimator is fitted to, with the likelihood that its target calls for."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from adatap.cli.census import Census, Pieces, Roles, Selection, require, take_census
from adatap.estimators.choice import candidates_for
from adatap.estimators.columns import ColumnMoments
from adatap.estimators.factors import factor_named, factors_by_name
from adatap.formats.tables.encoding import ColumnEncoding, categories
from adatap.formats.tables.labels import class_indices, class_labels
from adatap.formats.tables.table import Table, fold, is_text, level_indices, levels, tally
from adatap.likelihoods import Likelihood
from adatap.numerics.arrays import Array
from adatap.numerics.errors import RowError
from adatap.numerics.text import listing

_KINDS = {"labels": "classes"}  # where the output has another name
_MOST_CODES = 10  # distinct whole numbers that may well be the codes of levels
_FEWEST_NUMBERED = 10  # rows; fewer may well be the doses 1, 2, 3


class Choices(NamedTuple):
    """What the user said of the columns."""

    roles: Roles
    likelihood: str | None
    positive: str | None


class Rows(NamedTuple):
    """The arguments of `fit`, in memory or on a cluster. Classes are given by their positions."""

    features: Any
    targets: Any
    weights: Any
    offsets: Any


@dataclass(frozen=True)
class Plan:
    """How each piece of a table becomes rows to fit, of which the pieces have `sizes`.

    `record` is plain data on the table and the choices made. It opens the summary, and is saved
    with the model.
    """

    selection: Selection
    encoding: ColumnEncoding
    sizes: list[int]
    record: dict[str, Any]
    notes: list[str]

    def encode(self, rows: Table, *, sparse: bool = False) -> Rows:
        """Of rows that the selection has kept."""
        (target, offset, weight), kind = self.selection.roles, self.record["kind"]
        targets = rows[target] if kind == "classes" else rows.numbers(target)
        if kind == "counts":
            valid = (targets >= 0) & (targets % 1 == 0)
            require(rows, target, valid, "a count must be one of 0, 1, 2, ...")
        if kind == "real":
            _require_suited(factor_named(self.record["likelihood"], "likelihood"), rows, target)
        if kind == "classes":
            targets = class_indices(targets, self.record["classes"])
        weights, offsets = (rows.numbers(name) if name else None for name in (weight, offset))
        return Rows(self.encoding.apply(rows, sparse=sparse), targets, weights, offsets)


@dataclass(frozen=True)
class Dataset:
    """The rows to fit, with the features' deviations.

    `fingerprint` lets `compare` tell whether two fits saw the same data.
    """

    plan: Plan
    rows: Rows
    scales: Array
    fingerprint: dict[str, Any] | None = None

    @property
    def record(self) -> dict[str, Any]:
        return self.plan.record

    def under(self, likelihood: str, **facts: Any) -> "Dataset":
        """The same rows, to be fitted by this likelihood."""
        facts |= {"likelihood": likelihood, "kind": likelihood_kinds()[likelihood]}
        return replace(self, plan=replace(self.plan, record=self.record | facts))


def prepare(table: Table, choices: Choices) -> Dataset:
    """A table in memory."""
    plan = plan_of(lambda task: [task(table)], table, choices)
    kept = plan.selection.rows(table)
    rows, ones = plan.encode(kept, sparse=plan.encoding.is_sparse), np.ones(len(kept))
    fingerprint = fingerprint_of(
        np.searchsorted(table.lines, kept.lines),
        kept[plan.selection.roles.target],
        ones if rows.weights is None else rows.weights,
        kept.columns,
    )
    scales = ColumnMoments.of(rows.features, ones).scaling()[1]
    return Dataset(plan, rows, scales, fingerprint)


def fingerprint_of(
    positions: Array, targets: Array, weights: Array, columns: Mapping[str, Array]
) -> dict[str, Any]:
    """Of the fitted rows, which have these `positions` in their table."""
    parts = {"rows": positions, "targets": targets, "weights": weights}
    digests = {fold(name): _digest(column) for name, column in columns.items()}
    return {name: _digest(part) for name, part in parts.items()} | {"columns": digests}


def plan_of(pieces: Pieces, outline: Table, choices: Choices) -> Plan:
    """`outline` has the table's columns, and need have no rows."""
    selection, census = take_census(pieces, list(outline.columns), choices.roles)
    roles, size = selection.roles, sum(census.sizes)
    columns = {
        name: categories(name, census.tallies[name]) if is_text(column) else None
        for name, column in outline.columns.items()
        if name not in roles
    }
    encoding = ColumnEncoding(columns, list(outline.dropped), list(outline.dates))
    if not encoding.feature_names:
        raise ValueError(f"no column is left from which to predict {roles.target!r}")
    counts = census.tallies[roles.target]
    likelihood, reason = chosen_likelihood(counts, census, choices)
    record: dict[str, Any] = {
        "target": roles.target,
        "kind": likelihood_kinds()[likelihood] if likelihood else "counts",
    }
    record |= {"likelihood": likelihood, "reason": reason} | roles._asdict()
    if record["kind"] == "classes":
        if census.fractional:
            pieces(lambda table: _require_whole(selection.rows(table), roles.target))
        record |= _classes(roles.target, counts, choices.positive)
        if roles.offset and factor_named(record["likelihood"], "likelihood").is_relative:
            raise ValueError(
                f"--offset would be the same for every class, and so cancel under {likelihood}. "
                "In Python, TAPClassifier takes an offset for each row and class"
            )
    elif choices.positive is not None:
        raise ValueError(f"--positive needs two classes, but the likelihood is {likelihood}")
    record |= {
        "n_rows": size,
        "n_incomplete_rows": census.n_read - census.n_complete,
        "n_zero_weight_rows": census.n_complete - size,
        "missing_cells": dict(census.missing),
    }
    inputs = [name for name in census.ranges if name not in (roles.target, roles.weight)]
    record["ranges"] = {name: list(census.ranges[name]) for name in inputs}
    notes = _notes(outline, census, list(columns)) + encoding.notes
    return Plan(selection, encoding, census.sizes, record | encoding.to_dict(), notes)


def _notes(outline: Table, census: Census, features: list[str]) -> list[str]:
    numbering = [
        f"column {name!r} only numbers the rows. Unless it is meant as a trend, use --drop {name!r}"
        for name in features
        if census.numbering.get(name) in (0, 1) and census.n_read >= _FEWEST_NUMBERED
    ]
    return [*outline.notes, *outline.date_notes, *numbering]


def kind_of(likelihood: Likelihood | type[Likelihood]) -> str:
    """Of its targets."""
    return _KINDS.get(kind := likelihood.target_kind or "real", kind)


def likelihood_kinds() -> dict[str, str]:
    """The kind of target of each likelihood that reads one column, by its name."""
    return {
        name: kind_of(likelihood)
        for name, likelihood in factors_by_name("likelihood").items()
        if likelihood.target_columns == 1
    }


def chosen_likelihood(
    counts: Counter[Any], census: Census, choices: Choices
) -> tuple[str | None, str]:
    """The likelihood's name, or None if fits must decide, and why. `counts` tallies the target."""
    if (given := choices.likelihood) is not None:
        name = fold(given).replace("_", "-")
        if name not in (known := likelihood_kinds()):
            raise ValueError(f"--likelihood must be one of {listing(known)}, not {given!r}")
        if known[name] == "ordinal" and isinstance(min(counts), str):
            raise ValueError(
                f"the order of the words {listing(levels(counts))} is unknown. For --likelihood "
                f"{name}, write the target as numbers in their order, such as 1, 2, 3"
            )
        return name, "as asked"
    names, reason = candidates_for(counts, census.fractional)
    if choices.positive is not None and not (census.fractional or isinstance(min(counts), str)):
        return "probit", "the target holds two whole numbers"
    if len(names) == 1:
        return names[0], reason
    hint = "for ratings give --likelihood ordinal, for classes softmax or probit"
    return None, hint if len(counts) <= _MOST_CODES else ""


def _require_suited(likelihood: Likelihood, rows: Table, target: str) -> None:
    try:
        likelihood.check_targets(rows[target], len(rows))
    except RowError as error:
        before, row, after = error.args
        raise ValueError(
            f"column {target!r}: {before.removesuffix('row ')}line {rows.lines[row]}{after}"
        ) from None


def _require_whole(rows: Table, target: str) -> None:
    require(rows, target, rows[target] % 1 == 0, "a class is a whole number or a word")


def _classes(target: str, counts: Counter[Any], positive: str | None) -> dict[str, Any]:
    labels = class_labels(target, counts, positive)
    values = np.array(list(counts), dtype=object if isinstance(min(counts), str) else float)
    totals = np.bincount(class_indices(values, labels), list(counts.values())).astype(int).tolist()
    facts: dict[str, Any] = {"classes": labels, "class_counts": totals}
    if len(labels) == 2:
        facts |= {"negative": labels[0], "positive": labels[1], "n_positive": totals[1]}
    return facts


def _digest(column: Array) -> str:
    """A hash that ignores the spelling of labels, and the last digits that formats round."""
    if is_text(column):
        column = level_indices(column, levels(tally(column)))
    mantissa, exponent = np.frexp(column + 0.0)
    rounded = np.ldexp(np.round(np.ldexp(mantissa, 32)), exponent - 32)
    return hashlib.sha256(rounded.astype("<f8").tobytes()).hexdigest()
