"""`adatap fit` for a Parquet dataset, on a local cluster or on the one that the user names."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from adatap.cli import summary as parts
from adatap.cli.cluster_table import Roles, read_dataset
from adatap.cli.models import fit_estimator, parse_settings
from adatap.cli.progress import progress_bar
from adatap.cli.scores import dispersion
from adatap.cli.verdict import diagnosis
from adatap.model.cluster_rows import require_dask


def fit_dataset(
    folder: Path | None,
    scheduler: str | None,
    columns: tuple[str | None, str | None, str | None],
    drop: list[str],
    settings: list[str],
    choices: dict[str, Any],
    others: dict[str, Any],
) -> dict[str, Any]:
    """The summary of a fit. `others` are the options that need the rows in memory."""
    target, offset, weight = columns
    if folder is None or not (target and target.strip()):
        raise ValueError("give a Parquet FOLDER and --target COLUMN")
    for option, value in others.items():
        if value is not None and value is not False:
            name = option.replace("_", "-")
            raise ValueError(f"--{name} needs one file in memory, not a folder or --scheduler")
    parse_settings(settings)
    require_dask("a Parquet folder or --scheduler")
    with _client(scheduler), progress_bar():
        roles = Roles(target, offset, weight)
        rows, encoding, record = read_dataset(
            folder, roles, drop, choices["likelihood"], choices["positive"]
        )
        data: Any = SimpleNamespace(record=record, fingerprint=None, features=rows["X"])
        data.targets, data.weights, data.offsets = rows["y"], rows["sample_weight"], rows["offset"]
        estimator = fit_estimator(data, prior=choices["prior"], kernel=None, settings=settings)
        estimator.feature_names_in_ = np.array(encoding.feature_names, dtype=object)
        return _summary(estimator, record)


@contextmanager
def _client(scheduler: str | None) -> Iterator[None]:
    """Without an address, worker processes that listen on this machine's loopback only."""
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


def _summary(estimator: Any, record: dict[str, Any]) -> dict[str, Any]:
    found, posterior = estimator.loo_, estimator.posterior_
    loo = {"elpd": found.elpd, "se": found.se}
    loo |= {"n_unreliable": found._count_unreliable(), "n_refitted": 0}
    if record["kind"] == "classes":
        loo["errors"] = int(posterior._state.summary.misses)
    if record["kind"] == "counts":
        model = posterior.model
        total = model._blocks.total(model._map(_dispersion, posterior._state.swept), float)
        loo["dispersion"] = float(total / model._total_weight)
        parts.check_dispersion(loo["dispersion"])
    summary = record | {key: estimator.table_[key] for key in ("model", "prior", "kernel", "fixed")}
    summary |= parts.outcome_of(estimator) | {"diagnosis": diagnosis(estimator), "loo": loo}
    # Two rows with the columns' deviations, which is all that the table of coefficients reads.
    spread = pd.DataFrame(np.outer([-1, 1], estimator._scales), columns=estimator.feature_names_in_)
    data: Any = SimpleNamespace(features=spread)
    summary["parameters"] = parts.parameters_of(estimator)
    return summary | parts.coefficients_of(estimator, data)


def _dispersion(block: Any, swept: Any) -> float:
    if not (total := block.weights.sum()):
        return 0.0
    return total * dispersion(SimpleNamespace(loo_=swept.cavities), block.targets, block.weights)
