"""Belief propagation: time on large graphs, and errors against Opper & Winther 2005, Table 1.

The table is read from the folder that ADATAP_DATA names.
"""

import csv
import os
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from timing import report

from adatap import Model, exact, priors, solve
from adatap.inference.solver import solve_quietly

WEAK = {
    ("full", "repulsive", 0.25),
    ("full", "mixed", 0.25),
    ("full", "attractive", 0.06),
    ("grid", "mixed", 1.0),
}


def grid(side):
    """The upper triangle of a square lattice's adjacency matrix."""
    path = sparse.eye_array(side, k=1)
    return sparse.kronsum(path, path, format="csr")


def spins(rng, upper, low, high):
    upper = upper.copy()
    upper.data = rng.uniform(low, high, upper.nnz)
    fields = rng.uniform(-0.25, 0.25, upper.shape[0])
    return Model(priors.Ising(), couplings=upper + upper.T, fields=fields)


def grids(rng):
    for side in (125, 250, 500):
        start = time.process_time()
        posterior = solve(spins(rng, grid(side), -0.3, 0.3), "bethe")
        name = f"{side} x {side} grid, {posterior.n_iter} steps"
        report(name, time.process_time() - start, "s of CPU")


def long_chain(rng, size=10**6):
    """With a field on the first spin only, the means are running products of tanh J."""
    weights, fields = rng.uniform(7, 9, size - 1), np.r_[0.7, np.zeros(size - 1)]
    couplings = sparse.diags_array([weights, weights], offsets=[1, -1])
    start = time.process_time()
    posterior = solve(Model(priors.Ising(), couplings=couplings, fields=fields), "bethe")
    report(f"chain of {size:,} spins", time.process_time() - start, "s of CPU")
    error = np.abs(posterior.mean - np.cumprod(np.tanh(np.r_[0.7, weights]))).max()
    report("  largest error of a mean", error, "")


def published(rng, folder, draws=100):
    graphs = {"grid": grid(4), "full": sparse.csr_array(np.triu(np.ones((16, 16)), 1))}
    for row in csv.DictReader((folder / "opper_winther_2005_table1.csv").read_text().splitlines()):
        graph, kind, strength = key = row["graph"], row["coupling"], float(row["d_coup"])
        if key not in WEAK:
            continue
        low = {"repulsive": -2, "mixed": -1, "attractive": 0}[kind] * strength
        models = [spins(rng, graphs[graph], low, low + 2 * strength) for _ in range(draws)]
        found = [solve_quietly(model, "bethe") for model in models]
        errors = [np.abs(one.mean - exact(one.model).mean).mean() / 2 for one in found]
        print(
            f"{graph} {kind} {strength}: error {np.mean(errors):.4f} "
            f"+- {np.std(errors) / np.sqrt(draws):.4f}, published {row['sp_mean']}, "
            f"{sum(one.converged for one in found)} of {draws} converged"
        )


if __name__ == "__main__":
    grids(np.random.default_rng(0))
    long_chain(np.random.default_rng(1))
    if "ADATAP_DATA" in os.environ:
        published(np.random.default_rng(2), Path(os.environ["ADATAP_DATA"]))
    else:
        print("Set ADATAP_DATA to compare with the published errors.")
