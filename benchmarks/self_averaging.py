"""The self-averaging equations: `steps` times them, `claim` tests the paper's central claim."""

import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits
from timing import report

from adatap import Model, likelihoods, priors, solve, theory
from adatap.ensembles import IID, SK, Hopfield, Orthogonal


def step_ratio(model, method, matrix):
    """The median ratio of a step to the product timed just before it, under the same load."""
    stamps, vector = [], np.ones(matrix.shape[1])

    def multiply(_):
        before = time.process_time()
        matrix @ vector
        stamps.append((before, time.process_time()))

    with threadpool_limits(1):  # NumPy's and SciPy's thread pools would stall each other
        solve(model, method, tol=1e-10, callback=multiply)
    before, after = np.transpose(stamps)
    return np.median((before[1:] - after[:-1]) / (after - before)[:-1])


def steps(size=8000):
    couplings = SK(0.8).sample(size, seed=0)
    model = Model(priors.Ising(), couplings=couplings, fields=0.4)
    report(f"SK step, N = {size}", step_ratio(model, SK(0.8), couplings), "of J @ m")
    rng = np.random.default_rng(0)
    design = rng.standard_normal((size, size)) / np.sqrt(size)
    targets = np.sign(design @ rng.standard_normal(size))
    model = Model(
        priors.Gaussian(), design=design, targets=targets, likelihood=likelihoods.Probit()
    )
    report(f"probit step, M = N = {size}", step_ratio(model, IID(), design), "of X @ m")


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
            report(f"{ensemble}: {name}", 100 * abs(ratio - 1), "% off replica")
        smaller = adaptive_averages(ensemble, size // 4, draws)[1]
        report(f"{ensemble}: spread of V", spread / smaller, f"of that at N = {size // 4}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["steps", "claim"]:
        {"steps": steps, "claim": claim}[part]()
