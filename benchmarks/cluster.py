"""Probit regression on two Dask workers, with more data than their memory limits together.

Run `python benchmarks/cluster.py [ROWS ...]`. It writes the rows to a temporary folder.
"""

import logging
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster
from timing import report

from adatap import Model, likelihoods, priors, solve

COLUMNS, BLOCK, LIMIT = 100, 20_000, 400e6


def probit(design, targets):
    return Model(priors.Gaussian(), design=design, targets=targets, likelihood=likelihoods.Probit())


def written(folder, rows):
    """The design and targets as Dask arrays of files, and the answer in memory."""
    rng = np.random.default_rng(0)
    design = rng.standard_normal((rows, COLUMNS))
    latent = design @ rng.normal(size=COLUMNS) / COLUMNS**0.5
    targets, lazy = np.sign(latent + rng.normal(size=rows)), []
    for name, array in (("design", design), ("targets", targets)):
        blocks = []
        for start in range(0, rows, BLOCK):
            np.save(path := folder / f"{name}{start}.npy", part := array[start : start + BLOCK])
            blocks.append(da.from_delayed(dask.delayed(np.load)(str(path)), part.shape, float))
        lazy.append(da.concatenate(blocks))
    near = solve(probit(design, targets), tol=1e-9)
    return lazy, (near.mean, near.variance, near.log_z, near.loo.elpd)


def distance(far, mean, variance, log_z, elpd):
    """The largest gap: of means in posterior deviations, and of the rest relative."""
    assert far.converged
    gaps = {
        "mean": np.abs((far.mean - mean) / variance**0.5).max(),
        "variance": np.abs(far.variance / variance - 1).max(),
        "log_z": abs(far.log_z / log_z - 1),
        "elpd": abs(far.loo.elpd / elpd - 1),
    }
    print("  " + ", ".join(f"{name} {gap:.1e}" for name, gap in gaps.items()), end="; in nats, ")
    print(f"log_z {abs(far.log_z - log_z):.1e}, elpd {abs(far.loo.elpd - elpd):.1e}")
    return max(gaps.values())


def resident():
    return psutil.Process().memory_info().rss


def measure(client, lazy, near):
    model, marks = probit(*lazy), []

    def mark(_):
        sent = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
        marks.append((time.perf_counter(), sent, max(client.run(resident).values())))

    start = time.perf_counter()
    far = solve(model, callback=mark)
    seconds, sent, _ = np.median(np.diff(marks, axis=0), axis=0)
    print(
        f"{len(model.design):,} rows, {model.design.nbytes / 1e6:.0f} MB: {far.n_iter} steps in "
        f"{time.perf_counter() - start:.1f} s. A step takes {seconds:.2f} s and moves "
        f"{sent / 1e6:.2f} MB, {sent / model.design.npartitions / 1e3:.0f} kB a block"
    )
    report("Largest worker after a step", max(m[2] for m in marks) / 1e6, "MB")
    report("Distance from the answer in memory", distance(far, *near), "")

    def kill(progress):
        if progress.iteration == 3:
            os.kill(next(iter(client.run(os.getpid).values())), signal.SIGKILL)

    del far
    report("The same, with a worker killed", distance(solve(model, callback=kill), *near), "")


if __name__ == "__main__":
    for rows in map(int, sys.argv[1:] or (120_000, 1_200_000)):
        with tempfile.TemporaryDirectory() as folder:
            lazy, near = written(Path(folder), rows)
            options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "n_workers": 2}
            options |= {"threads_per_worker": 1, "silence_logs": logging.CRITICAL}
            with LocalCluster(memory_limit=LIMIT, **options) as cluster, Client(cluster) as client:
                measure(client, lazy, near)
