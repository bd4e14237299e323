"""Gaussian process classification through inducing points: cost, and loss beside the dense fit."""

import time

import numpy as np
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics import log_loss
from timing import peak_bytes, report

from adatap.estimators import GaussianProcessClassifier

KERNEL = 9.0 * RBF(2.0)


def smooth(X, generator):
    return 2 * np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3] - 0.5 * X[:, 4] ** 2 + 0.5


def prior_draw(X, generator):
    """A draw of the process itself, by random Fourier features."""
    waves, total = generator.normal(size=(2000, 8)) / 2, 0
    for wave in waves:
        total += generator.normal() * np.cos(X @ wave + generator.uniform(0, 2 * np.pi))
    return 3 * np.sqrt(2 / len(waves)) * total


def problem(size, truth, seed=0):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(size, 8))
    return X, truth(X, generator) + np.sqrt(8 / np.pi) * generator.normal(size=size) > 0


def fit(X, y, n_inducing):
    model = GaussianProcessClassifier(KERNEL, optimizer=None, n_inducing=n_inducing).fit(X, y)
    assert model.converged_
    return model


if __name__ == "__main__":
    for truth in (smooth, prior_draw):
        X, y = problem(13_000, truth)
        dense, low = (
            log_loss(y[3000:], fit(X[:3000], y[:3000], count).predict_proba(X[3000:]))
            for count in (None, 500)
        )
        report(f"{truth.__name__}: test log loss above the dense {dense:.3f}", low - dense, "")
    for size in (10_000, 100_000):
        X, y = problem(size, smooth)
        start = time.process_time()
        peak = peak_bytes(lambda X=X, y=y: fit(X, y, 500))
        report(f"n = {size:,}: processor time", time.process_time() - start, "s")
        report(f"n = {size:,}: peak memory", peak / 1e9, "GB")
