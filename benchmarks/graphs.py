"""Factor graphs: published problems, Kikuchi's squares on grids, and a long code.

The problems of the UAI 2014 competition are read from the folder that ADATAP_DATA names.
"""

import os
import time
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
from graph_verdicts import lattice, spins
from scipy import sparse
from timing import report

from adatap import ConvergenceWarning, FactorGraph, exact, solve, solve_batch
from adatap.formats import read_graph

NARROW = ("graphs/Promedus_15", "graphs/Pedigree_11", "graphs/CSP_12", "DBN_11", "Segmentation_11")


def distances(found, truth):
    return np.array([np.abs(a - b).sum() / 2 for a, b in zip(found, truth, strict=True)])


def published_marginals(path):
    if (table := path.with_name(f"{path.stem}_marginals.csv")).exists():
        return [np.array([1 - p, p]) for p in np.loadtxt(table, delimiter=",", skiprows=1)[:, -1]]
    numbers = map(float, Path(f"{path}.MAR").read_text().split()[2:])
    return [np.array([next(numbers) for _ in range(int(count))]) for count in numbers]


def measured(path, method="auto"):
    graph, start = read_graph(path), time.process_time()
    found = solve(graph, method)
    seconds = time.process_time() - start
    print(f"{path.stem}: {found.method}, {found.status}, log10 Z {found.log_z / np.log(10):.5f}")
    return distances(found.probabilities, published_marginals(path)), seconds


def published(folder):
    for name in NARROW:
        errors, seconds = measured(folder / f"{name}.uai")
        report("  largest error", errors.max(), "")
        report("  time", seconds, "s of CPU")
    for name in ("Grids_15", "linkage_21"):
        path = folder / "graphs" / f"{name}.uai"
        bethe = measured(path, "bethe")[0].mean()
        print(f"  mean error {bethe:.3g}")
        results = [measured(path)]
        if name == "Grids_15":  # it is just narrow enough, so show the approximation too
            with patch("adatap.inference.graphs.solver.MOST_ENTRIES", 0):
                results.append(measured(path))
        for errors, seconds in results:
            report(f"  mean error {errors.mean():.2g}, over Bethe's", errors.mean() / bethe, "")
            report("  time", seconds, "s of CPU")


def squares(rng, draws=30):
    errors = []
    for _ in range(draws):
        graph = spins(rng, lattice(10, 10), rng.uniform(-1, 1, 180), field=0.25)
        truth, found = exact(graph), [solve(graph, method) for method in ("bethe", "kikuchi")]
        errors.append([distances(f.probabilities, truth.probabilities).mean() for f in found])
    (bethe, kikuchi), worst = np.mean(errors, axis=0), max(k / b for b, k in errors)
    report(f"10 x 10 grids: Kikuchi's {kikuchi:.2g} over Bethe's {bethe:.2g}", kikuchi / bethe, "")
    report("  in the worst draw", worst, "")


def regular_code(rng, size):
    """Three checks a bit and six bits a check, none twice."""
    while True:
        bits = np.ravel([rng.permutation(size) for _ in range(3)])
        checks = sparse.csr_array((np.ones(3 * size), (np.arange(3 * size) // 6, bits)))
        if checks.max() == 1:
            return checks


def code(rng, size=10_000, words=20):
    """The decoder treats all code words alike, so the zero word stands for them."""
    checks = regular_code(rng, size)
    for noise in (0.07, 0.10):
        ratios = np.log(1 / noise - 1) * np.where(rng.random((words, size)) < noise, -1, 1)
        start = time.process_time()
        stack = solve_batch(FactorGraph.parity(checks, ratios))
        seconds, right = time.process_time() - start, ~stack.best.any(axis=1)
        print(
            f"(3, 6) code at {noise}: {right.sum()} of {words} right, {stack.converged.sum()} "
            f"converged, {sum(map(bool, stack.diagnose()))} reliable; {stack.n_iter.mean():.0f} "
            f"steps and {1000 * seconds / words:.0f} ms a word"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    squares(np.random.default_rng(0))
    code(np.random.default_rng(1))
    if "ADATAP_DATA" in os.environ:
        published(Path(os.environ["ADATAP_DATA"]))
    else:
        print("Set ADATAP_DATA to solve the published problems.")
