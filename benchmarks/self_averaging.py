"""The self-averaging equations: `steps` times them, `claim` tests the paper's central claim."""

import sys
import time

import numpy as np
from timing import best_times, report

from adatap import Model, likelihoods, priors, solve, theory
from adatap.ensembles import IID, SK, Hopfield, Orthogonal


def step_ratio(model, method, matrix):
    """The fastest step over the fastest product. The first evaluation is no step."""
    stamps, vector = [], np.ones(matrix.shape[1])
    solve(model, method, callback=lambda _: stamps.append(time.perf_counter()))
    return np.diff(stamps).min() / best_times(lambda: matrix @ vector, repeats=len(stamps))[0]


def steps(size=8000):
    couplings = SK(0.8).sample(size, seed=0)
    model = Model(priors.Ising(), couplings=couplings, fields=0.4)
    report(f"SK step, N = {size}", step_ratio(model, SK(0.8), couplings), 0.7, "of J @ m")
    rng = np.random.default_rng(0)
    design = rng.standard_normal((size, size)) / np.sqrt(size)
    targets = np.sign(design @ rng.standard_normal(size))
    model = Model(
        priors.Gaussian(), design=design, targets=targets, likelihood=likelihoods.Probit()
    )
    report(f"probit step, M = N = {size}", step_ratio(model, IID(), design), 2.3, "of X @ m")


def adaptive_averages(ensemble, size, draws):
    """The mean of V_i, their spread, and log_z / N, each averaged over draws."""
    rows = []
    for seed in range(draws):
        model = Model(priors.Ising(), couplings=ensemble.sample(size, seed=seed), fields=0.4)
        posterior = solve(model, "adaptive")
        rows.append([posterior.onsager.mean(), posterior.onsager.std(), posterior.log_z / size])
    return np.mean(rows, axis=0)


def claim(size=1000, draws=20):
    for ensemble in SK(0.8), Hopfield(0.5, 0.5), Orthogonal(1.5):
        point = theory.replica(ensemble, field=0.4)
        onsager, spread, free_entropy = adaptive_averages(ensemble, size, draws)
        for name, ratio in [
            ("mean V", onsager / ensemble.r(1 - point.overlap)),
            ("log_z / N", free_entropy / point.free_entropy),
        ]:
            report(f"{ensemble}: {name}", 100 * abs(ratio - 1), 3, "% off replica")
        smaller = adaptive_averages(ensemble, size // 4, draws)[1]
        report(f"{ensemble}: spread of V", spread / smaller, 1, f"of that at N = {size // 4}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["steps", "claim"]:
        {"steps": steps, "claim": claim}[part]()
