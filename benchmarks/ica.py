"""BayesianICA against scikit-learn's FastICA on planted sources.

Usage: python benchmarks/ica.py [noisy] [overcomplete] [number] [priors]
"""

import sys
import time
import warnings

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.decomposition import FastICA

from adatap.estimators import BayesianICA

SAMPLES, SEEDS = 1000, range(3)
DRAWS = {
    "laplace": lambda rng, shape: rng.laplace(size=shape) / np.sqrt(2),
    "ising": lambda rng, shape: rng.choice([-1.0, 1.0], size=shape),
    "exponential": lambda rng, shape: rng.exponential(size=shape),
    "spike-and-slab": lambda rng, shape: (
        rng.normal(size=shape) * (rng.random(shape) < 0.2) / 0.2**0.5
    ),
}


def planted(seed, kind, sensors, count, noise):
    """Sources of unit variance, a matrix, and samples with noise of this deviation."""
    rng = np.random.default_rng(seed)
    sources, mixing = DRAWS[kind](rng, (SAMPLES, count)), rng.normal(size=(sensors, count))
    if (sensors, count) == (2, 3):
        angles = rng.uniform(0, np.pi) + np.pi * np.arange(3) / 3 + rng.uniform(-0.15, 0.15, 3)
        mixing = np.array([np.cos(angles), np.sin(angles)])
    return sources, mixing, sources @ mixing.T + noise * rng.normal(size=(SAMPLES, sensors))


def error(truth, found):
    """The unexplained share of each source's variance, at the best order, sign and scale."""
    count = truth.shape[1]
    squares = np.corrcoef(truth.T, found.T)[:count, count:] ** 2
    return 1 - squares[linear_sum_assignment(-squares)].sum() / count


def compare(kind, prior, sensors, count, noise):
    rows = []
    for seed in SEEDS:
        sources, mixing, samples = planted(seed, kind, sensors, count, noise)
        start = time.process_time()
        with warnings.catch_warnings(action="ignore"):  # convergence is counted below
            ica = BayesianICA(count, prior, random_state=seed).fit(samples)
            seconds = time.process_time() - start
            fast = FastICA(min(count, sensors), random_state=seed).fit_transform(samples)
            ours = error(sources, ica.transform(samples))
        unit = [matrix / np.linalg.norm(matrix, axis=0) for matrix in (mixing, ica.mixing_)]
        cosines = np.abs(unit[0].T @ unit[1])
        angle = np.degrees(np.arccos(cosines[linear_sum_assignment(-cosines)].min()))
        rows.append((ours, error(sources, fast), angle, seconds, ica.converged_))
    ours, fast, angles, seconds, converged = np.transpose(rows)
    print(
        f"{count} {kind} sources, {sensors} sensors, noise {noise}, prior {prior}: error "
        f"{ours.mean():.3f}, FastICA {fast.mean():.3f}, better in {np.sum(ours < fast)}, worst "
        f"angle {angles.max():.1f}, converged in {converged.sum():.0f}, {seconds.mean():.1f} s",
        flush=True,
    )


def noisy():
    compare("laplace", "laplace", 4, 4, 0.5)
    compare("laplace", "laplace", 8, 4, 1.0)
    compare("laplace", "laplace", 6, 3, 0.02)


def priors():
    for kind in ("ising", "exponential", "spike-and-slab"):
        compare(kind, kind, 4, 3, 0.5)


def overcomplete():
    for prior in ("laplace", "spike-and-slab"):
        compare("spike-and-slab", prior, 2, 3, 0.1)


def number():
    for kind, sensors, noise in (("laplace", 6, 0.5), ("spike-and-slab", 2, 0.1)):
        for seed in SEEDS:
            samples = planted(seed, kind, sensors, 3, noise)[2]
            fits = [BayesianICA(count, kind, random_state=seed).fit(samples) for count in (2, 3, 4)]
            evidence = np.array([fit.log_evidence_ for fit in fits])
            print(
                f"3 {kind} sources, {sensors} sensors: picks {evidence.argmax() + 2}",
                np.round(evidence - evidence.max(), 1),
                flush=True,
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (noisy, overcomplete, number, priors)}
    for name in sys.argv[1:] or parts:
        parts[name]()
