"""Regressions of many rows on 50 columns, as most people run them."""

from functools import partial

import numpy as np
from entries import Entry, Job
from scipy.special import expit
from sklearn.linear_model import BayesianRidge, HuberRegressor, LogisticRegressionCV

from adatap.estimators import TAPClassifier, TAPRegressor

COLUMNS = 50
DRAWS = {
    "logistic": lambda rng, h: rng.binomial(1, expit(h)),
    "poisson": lambda rng, h: rng.poisson(np.exp(h)),
    "gaussian": lambda rng, h: h + rng.standard_normal(len(h)),
    "student-t": lambda rng, h: h + rng.standard_t(3, len(h)),
}


def problem(likelihood, rows):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, COLUMNS))
    coefficients = rng.standard_normal(COLUMNS) / np.sqrt(COLUMNS)
    return X, DRAWS[likelihood](rng, X @ coefficients + 0.3), coefficients


def adatap(likelihood, problem):
    kind = TAPClassifier if likelihood == "logistic" else TAPRegressor

    def run():
        fit = kind(likelihood=likelihood).fit(*problem[:2])
        return fit.coef_.ravel(), fit.coef_covariance_.reshape(COLUMNS, COLUMNS)

    return run


def glum(family, problem):
    """With the model's own covariance, which it finds sooner than its default robust one."""
    from glum import GeneralizedLinearRegressor

    def run():
        fit = GeneralizedLinearRegressor(family=family, robust=False)
        fit.fit(*problem[:2], store_covariance_matrix=True)
        return fit.coef_, fit.covariance_matrix_[1:, 1:]

    return run


def scikit_learn(kind, problem):
    def run():
        fit = kind().fit(*problem[:2])
        return fit.coef_.ravel(), getattr(fit, "sigma_", None)

    return run


def judge(answer, truth):
    coefficients, covariance = answer
    error = np.sqrt(np.mean((coefficients - truth) ** 2))
    if covariance is None:
        return error, "claims none"
    return error, f"claims {np.sqrt(covariance.diagonal().mean()):.4g}"


def job(title, likelihood, rows, *peers):
    return Job(
        f"{title} regression, {rows:,} x {COLUMNS}",
        "rms of the coefficients from the true ones",
        partial(problem, likelihood, rows),
        lambda problem: problem[2],
        judge,
        [Entry("adatap, default", partial(adatap, likelihood)), *peers],
    )


def peer(kind):
    return Entry(f"`{kind.__name__}`", partial(scikit_learn, kind))


EVERYDAY = {
    "logistic": job(
        "Logistic",
        "logistic",
        100_000,
        Entry("glum, with covariance", partial(glum, "binomial")),
        peer(LogisticRegressionCV),
    ),
    "poisson": job(
        "Poisson", "poisson", 100_000, Entry("glum, with covariance", partial(glum, "poisson"))
    ),
    "gaussian": job("Gaussian", "gaussian", 100_000, peer(BayesianRidge)),
    "student-t": job("Student-t", "student-t", 10_000, peer(HuberRegressor)),
}
