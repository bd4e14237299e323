"""Default linear fits: the coverage of a treatment's interval, the test error, and the time.

Each is set beside `shrinkage="full"`. The argument is the number of draws, by default 1,000.
"""

import sys
import time
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr, ndtr
from timing import report

from adatap.estimators import TAPClassifier, TAPRegressor

KINDS = {  # the estimator, E[y] at a latent value, and a draw of y
    "gaussian": (TAPRegressor, lambda h: h, lambda rng, h: h + rng.normal(size=len(h))),
    "probit": (TAPClassifier, ndtr, lambda rng, h: h + rng.normal(size=len(h)) > 0),
    "poisson": (TAPRegressor, np.exp, lambda rng, h: rng.poisson(np.exp(h))),
}
TRIALS = [  # likelihood, rows, effect, idle columns
    ("gaussian", 200, 0.4, 10),
    ("gaussian", 40, 0.5, 0),
    ("gaussian", 500, 0.3, 40),
    ("gaussian", 8, 0.5, 0),
    ("probit", 200, 0.4, 10),
    ("poisson", 200, 0.4, 10),
]
HARDER = [("gaussian", 8, 2.0, 0), ("gaussian", 200, 0.4, 39), ("gaussian", 120, 0.4, 39)]


def trial(rng, likelihood, rows, effect, idle):
    """Every second row is treated."""
    X = np.c_[np.arange(rows) % 2, rng.normal(size=(rows, idle))]
    return X, KINDS[likelihood][2](rng, effect * X[:, 0])


def dense(rng, rows, columns):
    """Every column matters, and the signal has four times the variance of the noise."""
    X, weights = rng.normal(size=(rows, columns)), rng.normal(size=columns) * 2 / columns**0.5
    return X, X @ weights + rng.normal(size=rows), weights


def fitted(likelihood, X, y, **options):
    return KINDS[likelihood][0](likelihood=likelihood, **options).fit(X, y)


def unpenalised(likelihood, X, y, new):
    """E[y] at the new rows by least squares, or for labels and counts by maximum likelihood."""
    design = np.c_[X, np.ones(len(X))]

    def loss(weights):
        h = design @ weights
        if likelihood == "probit":
            return -log_ndtr(np.where(y, h, -h)).mean()
        return np.mean((h - y) ** 2 if likelihood == "gaussian" else np.exp(h) - y * h)

    weights = minimize(loss, np.zeros(design.shape[1])).x
    return KINDS[likelihood][1](new @ weights[:-1] + weights[-1])


def scores(seed, shrinkage, likelihood, rows, effect, idle):
    """Whether the interval misses the effect, the test error, and that of the unpenalised fit."""
    rng = np.random.default_rng(seed)
    (X, y), (new, targets) = (trial(rng, likelihood, n, effect, idle) for n in (rows, 400))
    fit = fitted(likelihood, X, y, shrinkage=shrinkage)
    lower, upper = fit.summary().iloc[0][["lower", "upper"]]
    mean = fit.predict_proba(new)[:, 1] if likelihood == "probit" else fit.predict(new)
    errors = [np.mean((own - targets) ** 2) for own in (mean, unpenalised(likelihood, X, y, new))]
    return not lower <= effect <= upper, *errors


def run_trial(draws, *problem):
    """Full shrinkage gets the first tenth of the draws."""
    default = np.array([scores(seed, "limited", *problem) for seed in range(draws)])
    full = np.mean([scores(seed, "full", *problem) for seed in range(draws // 10)], axis=0)
    missed, error, rival = default.mean(axis=0)
    cost = default[: draws // 10, 1].mean() / full[1]
    print("{}, {} rows, effect {}, {} idle columns".format(*problem))
    report(f"  intervals that miss (full shrinkage: {full[0]:.0%})", 100 * missed, "%")
    report(f"  test error ({cost:.3f} of full shrinkage's)", error / rival, "of the unpenalised")


def run_dense(draws, rows, columns):
    errors = []
    for seed in range(draws):
        X, y, weights = dense(np.random.default_rng(seed), rows, columns)
        fits = [fitted("gaussian", X, y, shrinkage=kind) for kind in ("limited", "full")]
        errors.append([1 + np.sum((f.coef_ - weights) ** 2) + f.intercept_**2 for f in fits])
    ratio = np.divide(*np.mean(errors, axis=0))
    report(f"dense, {rows} x {columns}: test error", ratio, "of full shrinkage's")


def cpu_seconds(job):
    start = time.process_time()
    job()
    return time.process_time() - start


def run_time(likelihood, rows, effect, idle):
    X, y = trial(np.random.default_rng(0), likelihood, rows, effect, idle)
    jobs = [partial(fitted, likelihood, X, y, shrinkage=kind) for kind in ("limited", "full")]
    default, full = np.min([list(map(cpu_seconds, jobs)) for _ in range(3)], axis=0)
    name = f"{likelihood}, {rows:,} x {idle + 1}: {default:.3f} s"
    report(name, default / full, "of full shrinkage's")


if __name__ == "__main__":
    draws = int(sys.argv[1]) if sys.argv[1:] else 1000
    for problem in TRIALS:
        run_trial(draws, *problem)
    for problem in HARDER:
        run_trial(draws // 5, *problem)
    for shape in ((100, 80), (60, 300)):
        run_dense(draws // 10, *shape)
    for problem in TRIALS + [(kind, 100_000, 0.4, 10) for kind in KINDS]:
        run_time(*problem)
