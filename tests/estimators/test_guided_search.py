"""Searches that a guide shortens end at the evidence's maximum, in few solves."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit

from adatap import Model, likelihoods, priors, solve
from adatap.estimators import TAPClassifier, TAPRegressor
from adatap.estimators.linear import search
from adatap.inference.adaptive import mixing
from adatap.inference.adaptive.equations import Equations

PLAIN = {"fit_intercept": False, "standardize": False, "shrinkage": "full"}
DRAWS = {
    "logistic": lambda rng, h: rng.binomial(1, expit(h)),
    "poisson": lambda rng, h: rng.poisson(np.exp(h)),
    "negative-binomial": lambda rng, h: rng.poisson(rng.gamma(2, np.exp(h))),
    "student-t": lambda rng, h: h + rng.standard_t(3, len(h)),
}


@pytest.fixture
def factorisations(monkeypatch):
    counted, reply = [], Equations.reply

    def counting(self, *sites, **options):
        counted.append(self.rows.count)
        return reply(self, *sites, **options)

    monkeypatch.setattr(Equations, "reply", counting)
    return counted


def tall(name, rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, 6)) + rng.standard_normal((rows, 1))
    return X, DRAWS[name](rng, X @ rng.normal(0, 0.25, 6))


def test_a_tall_gaussian_fit_has_the_closed_form_maximum(factorisations):
    X, y = tall("student-t")
    fit = TAPRegressor(**PLAIN).fit(X, y)

    def loss(logs):
        prior, noise = np.exp(logs)
        matrix, pull = X.T @ X / noise + np.eye(6) / prior, X.T @ y / noise
        misfit = y @ y / noise - pull @ np.linalg.solve(matrix, pull)
        volume = np.linalg.slogdet(prior * matrix)[1] + len(y) * np.log(2 * np.pi * noise)
        return (misfit + volume) / 2

    best = minimize(loss, [0, 0], method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-9})
    assert_allclose(fit.log_evidence_, -best.fun, atol=1e-5, rtol=0)
    assert_allclose([fit.prior_.variance, fit.likelihood_.noise_variance], np.exp(best.x), 2e-3)
    assert len(factorisations) <= 4


@pytest.mark.parametrize("name", DRAWS)
@pytest.mark.parametrize("learn", ["all", "likelihood"])
def test_tall_fits_end_where_the_plain_search_does(name, learn, factorisations, monkeypatch):
    own = {"student-t": ["likelihood__df"], "negative-binomial": ["likelihood__dispersion"]}
    kind = TAPClassifier if name == "logistic" else TAPRegressor
    options = {"likelihood": name, "learn": "all" if learn == "all" else own.get(name)}
    found, spent = kind(**options).fit(*tall(name)), len(factorisations)
    monkeypatch.setattr(search, "guided", lambda *_: None)
    plain = kind(**options).fit(*tall(name))
    assert found.converged_
    assert_allclose(found.log_evidence_, plain.log_evidence_, atol=1e-5, rtol=0)
    assert_allclose(found.coef_, plain.coef_, atol=1e-3 * plain.coef_std_.min())
    assert learn != "all" or spent < (len(factorisations) - spent) / 2


def test_a_large_sparse_fit_ends_where_the_plain_search_does(factorisations, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((250, 520))
    y = X @ (rng.standard_normal(520) * (rng.random(520) < 0.12)) + rng.normal(3, 0.3, 250)
    found, spent = TAPRegressor("spike-and-slab").fit(X, y), len(factorisations)
    monkeypatch.setattr(search, "guided", lambda *_: None)
    plain = TAPRegressor("spike-and-slab").fit(X, y)
    assert found.converged_
    assert found.posterior_.method == "adaptive"
    assert_allclose(found.log_evidence_, plain.log_evidence_, atol=1e-5, rtol=0)
    assert_allclose(found.coef_, plain.coef_, atol=1e-4)
    assert spent < (len(factorisations) - spent) / 3


@pytest.mark.parametrize("seed", range(3))
def test_a_start_from_sampled_rows_may_miss_a_column_and_weights(seed, factorisations):
    X, y = tall("poisson", 33_000, seed)
    rng = np.random.default_rng(seed)
    X[3:, 0] = 0
    rows = {"targets": y, "weights": rng.integers(0, 3, len(y)), "offsets": 0.1 * X[:, 1]}
    model = Model(priors.Gaussian(), design=X, likelihood=likelihoods.Poisson(), **rows)
    found = solve(model)
    assert min(factorisations) < len(y) / 8
    other = solve(model, init=np.zeros(6), tol=1e-9)
    assert_allclose((found.mean - other.mean) / np.sqrt(other.variance), 0, atol=5e-3)
    assert_allclose(found.variance, other.variance, rtol=1e-4)


def test_rare_levels_take_fewer_steps_once_swings_are_damped(monkeypatch):
    def solved(seed):
        rng = np.random.default_rng(seed)
        X = np.c_[np.ones(2000), 10.0 * (rng.random((2000, 6)) < 0.01)]
        y = np.sign(X @ rng.normal(0, 0.5, 7) + rng.standard_normal(2000))
        return solve(Model(priors.Gaussian(), design=X, targets=y, likelihood=likelihoods.Probit()))

    damped = [solved(seed) for seed in range(10)]
    monkeypatch.setattr(mixing, "_SWING", np.inf)
    full = [solved(seed) for seed in range(10)]
    assert_allclose([p.log_z for p in damped], [p.log_z for p in full], atol=1e-6, rtol=0)
    assert sum(p.n_iter for p in damped) < sum(p.n_iter for p in full)
