"""Sparse regression in which every contestant has to learn its hyperparameters."""

from functools import partial

import numpy as np
from entries import Entry, Job
from sklearn.linear_model import ARDRegression, LassoCV

from adatap.estimators import TAPRegressor

ROWS, COLUMNS = 500, 1000


def problem(density, noise, entry_variance):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((ROWS, COLUMNS)) * np.sqrt(entry_variance)
    signal = rng.standard_normal(COLUMNS) * (rng.random(COLUMNS) < density)
    return X, X @ signal + noise * rng.standard_normal(ROWS), signal


def estimator(kind, problem, **options):
    return lambda: kind(**options).fit(*problem[:2]).coef_


def oracle(problem):
    """The signal, and least squares on its true support."""
    X, y, signal = problem
    estimate = np.zeros(COLUMNS)
    estimate[signal != 0] = np.linalg.lstsq(X[:, signal != 0], y)[0]
    return signal, estimate


def judge(answer, truth):
    signal, estimate = truth
    error, best = (
        10 * np.log10(np.sum((each - signal) ** 2) / np.sum(signal**2))
        for each in (answer, estimate)
    )
    return error, f"{error - best:.1f} above the oracle"


def sparse(density, noise, entry_variance):
    return Job(
        f"Sparse regression, learned, 500 x 1,000, density {density}, noise {noise}",
        "squared, of the coefficients, in dB of their own size",
        partial(problem, density, noise, entry_variance),
        oracle,
        judge,
        [
            Entry(
                "adatap, spike and slab", partial(estimator, TAPRegressor, prior="spike-and-slab")
            ),
            Entry("`LassoCV`", partial(estimator, LassoCV)),
            Entry("`ARDRegression`", partial(estimator, ARDRegression)),
        ],
    )
