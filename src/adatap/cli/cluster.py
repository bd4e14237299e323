"""`adatap fit` for Parquet rows that stay on a cluster: a local one, or one that the user names."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np

from adatap.cli.dataset import Choices, Dataset, Plan, Rows, plan_of
from adatap.cli.scores import errors
from adatap.estimators.columns import ColumnMoments
from adatap.estimators.inputs import row_vectors
from adatap.formats.tables.parquet import Piece
from adatap.formats.tables.reader import agreed, outline_of, read_pieces
from adatap.formats.tables.request import Request
from adatap.formats.tables.table import Table
from adatap.inference.answer import RowTask
from adatap.inference.cluster.posterior import ClusterPosterior
from adatap.inference.cluster.tasks import row_scores
from adatap.inference.loo.scores import LeaveOneOut
from adatap.model import Observations
from adatap.model.cluster_rows import DaskRows, require_dask
from adatap.numerics.arrays import Array


@contextmanager
def client(scheduler: str | None) -> Iterator[None]:
    """Without an address, worker processes that listen on this machine's loopback only."""
    require_dask("a large Parquet folder or --scheduler")
    from distributed import Client, LocalCluster

    with ExitStack() as stack:
        address: Any = scheduler
        if scheduler is None:
            local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
            cluster = LocalCluster(**local, threads_per_worker=1, silence_logs=logging.CRITICAL)
            address = stack.enter_context(cluster)
        elif not scheduler.strip():
            raise ValueError("--scheduler needs an address, such as tcp://127.0.0.1:8786")
        stack.enter_context(Client(address))
        yield


def prepare_pieces(pieces: list[Piece], request: Request, choices: Choices) -> Dataset:
    """What `prepare` does for a table in memory. Each task reads its own piece."""
    import dask
    import dask.array as da

    outline, request = agreed(_each(pieces, request, outline_of), request)
    plan = plan_of(partial(_each, pieces, request), outline, choices)
    if (count := len(plan.record.get("classes", ()))) > 2:
        raise ValueError(
            f"column {plan.record['target']!r} has {count} classes, and the command fits two on "
            "a cluster. In Python, TAPClassifier takes a Dask DataFrame with any number"
        )
    width, task = len(plan.encoding.feature_names), partial(_matrix, plan)
    blocks = [
        da.from_delayed(
            dask.delayed(partial(_on, piece, request, task))(), (size, width + 3), float
        )
        for piece, size in zip(pieces, plan.sizes, strict=True)
        if size
    ]
    whole = da.concatenate(blocks)
    rows = Rows(whole[:, :width], *(whole[:, width + index] for index in range(3)))
    parts = DaskRows({"features": rows.features}).survey(_moments)
    moments = ColumnMoments.joined(parts, np.array(rows.features.chunks[0]))
    return Dataset(plan, rows, moments.scaling()[1])


def _moments(arrays: dict[str, Array]) -> ColumnMoments:
    return ColumnMoments.of(arrays["features"], np.ones(len(arrays["features"])))


def _each(pieces: list[Piece], request: Request, task: Callable[[Table], Any]) -> list[Any]:
    import dask

    return list(dask.compute(*(dask.delayed(partial(_on, x, request, task))() for x in pieces)))


def _on(piece: Piece, request: Request, task: Callable[[Table], Any]) -> Any:
    return task(read_pieces([piece], request))


def _matrix(plan: Plan, table: Table) -> Array:
    """The features, then the target, the weight and the offset."""
    features, targets, weights, offsets = plan.encode(plan.selection.rows(table))
    return np.column_stack([features, targets, *row_vectors(weights, offsets, len(targets))])


def cluster_scores(posterior: ClusterPosterior, scores: LeaveOneOut, kind: str) -> dict[str, Any]:
    """The summary's leave-one-out scores, from one pass in which the workers take sums."""
    sums = posterior._sum_over_rows(partial(_sums, posterior._flags, kind))
    flagged, misfit, misfit_weight, weight = sums
    loo = {"elpd": scores.elpd, "se": scores.se}
    loo |= {"n_unreliable": int(flagged), "n_refitted": 0, "optimistic": False}
    if kind == "classes":
        loo |= {"errors": int(misfit), "error_rate": float(misfit_weight / weight)}
    return loo


def _sums(flags: RowTask, kind: str, rows: Observations, mean: Array, variance: Array) -> Array:
    """A block's unreliable rows, its errors, their weight, and all its weight."""
    wrong = np.zeros(len(rows), dtype=bool)
    if kind == "classes":
        wrong = errors(row_scores(rows, mean, variance)) & (rows.weights > 0)
    sums = flags(rows, mean, variance), wrong, wrong * rows.weights, rows.weights
    return np.sum(sums, axis=1)
