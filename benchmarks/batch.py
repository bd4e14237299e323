"""Detection of 2,000 BPSK systems of 32 x 32 by `solve_batch`, against batched inversions."""

import warnings

import numpy as np
from timing import best_times, report

from adatap import ConvergenceWarning, Model, likelihoods, priors, solve_batch

if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)  # ten steps are the receiver's budget
    rng = np.random.default_rng(0)
    channels = rng.standard_normal((2000, 32, 32)) / np.sqrt(32)
    bits = rng.choice([-1.0, 1.0], (2000, 32))
    received = (channels @ bits[..., None])[..., 0] + np.sqrt(0.08) * rng.standard_normal(
        bits.shape
    )

    def detect(max_iter=10):
        rows = {"design": channels, "targets": received, "likelihood": likelihoods.Gaussian(0.08)}
        return solve_batch(Model(priors.Ising(), **rows), max_iter=max_iter)

    spent, unit = best_times(detect, lambda: np.linalg.inv(channels))
    report("2,000 systems, max_iter=10", spent / unit, "batched inversions")
    report("  bit error rate", np.mean(detect().mean * bits < 0), "")
    report("  bit error rate, by default", np.mean(detect(None).mean * bits < 0), "")
