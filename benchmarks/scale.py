"""Wide and tall dense designs, each at full size and at a tenth of it."""

import time

import numpy as np
from timing import best_times, peak_bytes, report

from adatap import Model, likelihoods, priors, solve


def wide(rng, columns, rows=500, effects=20):
    design = rng.standard_normal((rows, columns))
    true = rng.choice(columns, effects, replace=False)
    targets = design[:, true] @ rng.choice([-1, 1], effects) + rng.standard_normal(rows)
    data = {"design": design, "targets": targets, "likelihood": likelihoods.Gaussian()}
    found, start = [], time.perf_counter()
    prior = priors.SpikeAndSlab(effects / columns)
    peak = peak_bytes(lambda: found.append(solve(Model(prior, **data))))
    report(f"Sparse regression, {rows} x {columns:,}", time.perf_counter() - start, "s")
    report("  its memory, with X", 1 + peak / design.nbytes, "times X")
    chosen = np.flatnonzero(found[0].inclusion_probability > 0.5)
    report("  effects missed or invented", len(np.setxor1d(chosen, true)), "")
    assert found[0].converged


def tall(rng, rows, columns=100):
    design = rng.standard_normal((rows, columns))
    weights = rng.standard_normal(columns) / np.sqrt(columns)
    targets = np.sign(design @ weights + rng.standard_normal(rows))
    data = {"design": design, "targets": targets, "likelihood": likelihoods.Probit()}

    def job():
        assert solve(Model(priors.Gaussian(), **data)).converged

    spent, unit = best_times(job, lambda: design.T @ design, repeats=3)
    report(f"Probit, {rows:,} x {columns}, {spent:.2f} s", spent / unit, "times X.T @ X")
    report("  its extra memory", peak_bytes(job) / design.nbytes, "times X")


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    for share in (10, 1):
        wide(generator, 50_000 // share)
        tall(generator, 1_000_000 // share)
