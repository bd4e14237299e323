"""A Parquet dataset as Dask arrays, encoded like a table that fits in memory."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from adatap.cli.dataset import KINDS, chosen_likelihood, encoded_targets
from adatap.formats.tables.encoding import MAX_LEVELS, ColumnEncoding
from adatap.formats.tables.labels import blank_missing_labels
from adatap.formats.tables.table import Table, drop_remedy, find_name, is_text, levels, missing
from adatap.numerics.arrays import Array

_TYPICAL = 101  # order statistics that stand for a partition's targets


class Roles(NamedTuple):
    """The columns that are not features."""

    target: str
    offset: str | None
    weight: str | None


class Census(NamedTuple):
    """Of one partition. `values` and `typical` describe the rows that are fitted."""

    n_read: int
    n_complete: int
    n_rows: int
    missing: Counter[str]
    values: dict[str, Counter[Any]]  # of the text columns and the target, up to a limit
    typical: Array


def read_dataset(
    folder: Path, roles: Roles, drop: list[str], likelihood: str | None, positive: str | None
) -> tuple[dict[str, Any], ColumnEncoding, dict[str, Any]]:
    """The arguments of `fit`, the encoding, and the record that opens the summary.

    Incomplete rows stay in place with weight 0, so messages number the rows as the files do.
    """
    import dask
    import dask.array as da

    frame, roles, dropped = _opened(folder, roles, drop)
    parts = frame.to_delayed()
    counted = dask.compute(*(dask.delayed(partial(_census, roles))(part) for part in parts))
    values: dict[str, Counter[Any]] = {
        k: sum((c.values[k] for c in counted), Counter()) for k in counted[0].values
    }
    record = _counts(counted, folder) | roles._asdict()
    columns = {k: _levels(k, values[k]) if k in values else None for k in frame if k not in roles}
    if not (encoding := ColumnEncoding(columns, dropped)).feature_names:
        raise ValueError(f"no column is left from which to predict {roles.target!r}")
    typical = np.concatenate([census.typical for census in counted])
    name, reason = chosen_likelihood(typical, likelihood, bool(roles.offset), positive is not None)
    record |= {"kind": KINDS[name], "likelihood": name, "reason": reason} | encoding.to_dict()
    chosen = None
    if KINDS[name] == "classes":
        chosen, facts = _two_classes(values[roles.target], roles.target, name, positive)
        record |= facts
    elif positive is not None or is_text(typical):
        raise ValueError(f"--positive, or a target in words, needs classes, not {name}")
    encode, width = partial(_encoded, roles, encoding, chosen), len(encoding.feature_names) + 3
    blocks = [
        da.from_delayed(dask.delayed(encode)(part), (census.n_read, width), float)
        for part, census in zip(parts, counted, strict=True)
    ]
    whole = da.concatenate(blocks)
    rows = {"y": whole[:, -3], "offset": whole[:, -2], "sample_weight": whole[:, -1]}
    return {"X": whole[:, :-3]} | rows, encoding, record


def _opened(folder: Path, roles: Roles, drop: list[str]) -> tuple[Any, Roles, list[str]]:
    import dask.dataframe as dd

    try:
        frame = dd.read_parquet(str(folder.resolve(strict=True)), index=False)
        names = [name for name in frame.columns if not name.startswith("__")]  # stored indexes
    except (ValueError, TypeError) as error:
        raise ValueError(f"{folder} is not a readable Parquet dataset ({error})") from None
    if not names:
        raise ValueError(f"{folder} holds no Parquet files")
    roles = Roles._make(name and find_name(name, names) for name in roles)
    dropped = [find_name(name, names) for name in drop]
    if len(set(named := [*filter(None, roles), *set(dropped)])) < len(named):
        raise ValueError("--target, --offset, --weight and --drop must name different columns")
    return frame[[name for name in names if name not in dropped]], roles, dropped


def _table(roles: Roles, part: pd.DataFrame) -> tuple[Table, Array, Array]:
    """A partition, which of its rows are complete, and their weights (else 0)."""
    columns = {}
    for name, column in part.items():
        if column.dtype.kind in "iuf":
            columns[name] = column.to_numpy(float, na_value=np.nan)
        else:
            columns[name] = column.astype("string").fillna("").str.strip().to_numpy(object)
    table = blank_missing_labels(Table(columns, np.arange(1, len(part) + 1)), roles.target)
    complete = ~np.any([missing(column) for column in table.columns.values()], axis=0)
    weights = table.numbers(roles.weight) if roles.weight else 1.0
    return table, complete, np.where(complete, weights, 0.0)


def _census(roles: Roles, part: pd.DataFrame) -> Census:
    table, complete, weights = _table(roles, part)
    absent = Counter({name: int(missing(column).sum()) for name, column in table.columns.items()})
    rows = table.select(weights != 0)
    values = {
        name: Counter(pd.Series(column).value_counts().head(MAX_LEVELS + 1).to_dict())
        for name, column in rows.columns.items()
        if is_text(column) or name == roles.target
    }
    targets = np.sort(rows[roles.target])
    typical = [targets[:: max(len(targets) // _TYPICAL, 1)], np.unique(targets)[:12]]
    typical += [] if is_text(targets) else [targets[targets != np.round(targets)][:1]]
    return Census(len(table), int(complete.sum()), len(rows), absent, values, np.hstack(typical))


def _counts(counted: tuple[Census, ...], folder: Path) -> dict[str, Any]:
    read, complete, kept = np.sum([census[:3] for census in counted], axis=0).tolist()
    absent = sum((census.missing for census in counted), Counter())
    if not kept:
        remedy = f". {drop_remedy(absent.most_common(1)[0][0])}" if absent else ""
        raise ValueError(f"{folder} has no complete row of positive weight{remedy}")
    left_out = {"n_incomplete_rows": read - complete, "n_zero_weight_rows": complete - kept}
    return {"n_rows": kept, "missing_cells": dict(absent)} | left_out


def _levels(name: str, counts: Counter[str]) -> list[str]:
    if len(counts) > min(MAX_LEVELS, max(2, counts.total() / 2)):
        raise ValueError(f"column {name!r} looks like an identifier. {drop_remedy(name)}")
    return levels(np.array(list(counts), dtype=object))


def _two_classes(
    counts: Counter[Any], target: str, likelihood: str, positive: str | None
) -> tuple[list[Any], dict[str, Any]]:
    """The spellings of the positive class, and what there is to say about both."""
    spellings = pd.Series(list(counts)).to_numpy(object if isinstance(min(counts), str) else float)
    column = np.repeat(spellings, 10)  # each label once would look like an identifier
    table = Table({target: column}, np.arange(len(column)))
    indices, facts = encoded_targets(table, target, likelihood, positive)
    if len(facts["classes"]) != 2:
        raise ValueError(
            f"column {target!r} has {len(facts['classes'])} classes, and the command fits two on "
            "a cluster. In Python, TAPClassifier takes a Dask DataFrame with any number"
        )
    totals = np.bincount(indices[::10], list(counts.values())).astype(int).tolist()
    facts |= {"class_counts": totals, "n_positive": totals[1]}
    return spellings[indices[::10] == 1].tolist(), facts


def _encoded(
    roles: Roles, encoding: ColumnEncoding, positive: list[Any] | None, part: pd.DataFrame
) -> Array:
    """The features, then the target, the offset and the weight."""
    table, _, weights = _table(roles, part)
    rows = table.select(kept := weights != 0)
    block = np.zeros((len(table), len(encoding.feature_names) + 3))
    targets = rows[roles.target]
    block[kept, :-3] = encoding.apply(rows)
    block[kept, -3] = targets if positive is None else pd.Series(targets).isin(positive)
    block[kept, -2] = rows.numbers(roles.offset) if roles.offset else 0
    block[:, -1] = weights
    return block
