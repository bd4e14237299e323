"""Gaussian processes through inducing points, against the dense model and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal
from sklearn.gaussian_process.kernels import RBF, DotProduct, Matern, RationalQuadratic, WhiteKernel

from adatap import formats, likelihoods
from adatap.estimators import GaussianProcessClassifier, GaussianProcessRegressor

GENERATOR = np.random.default_rng(0)
X, NEW = GENERATOR.normal(size=(40, 2)), GENERATOR.normal(size=(7, 2))
Y = np.sin(2 * X[:, 0]) + 0.3 * GENERATOR.normal(size=40)
COUNTS = GENERATOR.poisson(np.exp(Y))
WEIGHTS = GENERATOR.choice([0, 0.4, 1, 3], size=40)
KERNEL = 2.0 * Matern([1.0, 2.0], nu=2.5)
CASES = {
    "probit": (GaussianProcessClassifier, {}, Y > 0, None),
    "logistic": (GaussianProcessClassifier, {"likelihood": "logistic"}, Y > 0, WEIGHTS),
    "gaussian": (GaussianProcessRegressor, {"alpha": 0.1, "normalize_y": True}, 5 * Y, WEIGHTS),
    "copies": (GaussianProcessRegressor, {"alpha": 0.1}, Y, np.ceil(WEIGHTS)),
    "outputs": (GaussianProcessRegressor, {"alpha": 0.1}, np.c_[Y, Y**2], None),
    "poisson": (GaussianProcessRegressor, {"likelihood": "poisson"}, COUNTS, None),
    "student": (GaussianProcessRegressor, {"likelihood": likelihoods.StudentT(4, 0.6)}, Y, None),
}


def fitted(case, kernel=KERNEL, **more):
    kind, options, y, weights = CASES[case]
    return kind(kernel, optimizer=None, tol=1e-9, **options, **more).fit(X, y, weights)


@pytest.mark.parametrize("case", CASES)
def test_every_point_inducing_is_the_dense_model(case):
    dense, low = fitted(case), fitted(case, n_inducing=100)
    assert_allclose(low.log_evidence_, dense.log_evidence_, atol=1e-6)
    assert_allclose(*(fit.latent_mean_and_variance(NEW) for fit in (low, dense)), atol=1e-6)
    for ours, theirs in zip(np.ravel(low.loo_), np.ravel(dense.loo_), strict=True):
        for name in ("mean", "variance", "log_density"):
            assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-6)


@pytest.mark.parametrize("case", CASES)
def test_gradient_matches_differences(case):
    kernel = KERNEL
    if case in ("probit", "copies"):
        kernel = 2.0 * RationalQuadratic() + WhiteKernel(0.2) + 0.1 * DotProduct()
    fit, theta = fitted(case, kernel, n_inducing=8), kernel.theta
    at = fit.log_marginal_likelihood
    slopes = [(at(theta + step) - at(theta - step)) / 2e-4 for step in 1e-4 * np.eye(len(theta))]
    assert_allclose(at(theta, eval_gradient=True)[1], slopes, atol=1e-5, rtol=1e-5)


def test_regression_matches_the_closed_form_and_refits():
    points, kernel = X[:6] + 0.1, 2.0 * RBF(0.8)
    model = GaussianProcessRegressor(kernel, alpha=0.1, optimizer=None, inducing_points=points)
    mean, covariance = model.fit(X, Y).predict(NEW, return_cov=True)
    both = kernel(np.r_[X, NEW], points)
    low = both @ np.linalg.solve(kernel(points), both.T)
    total, cross = low[:40, :40] + np.diag(2.1 - np.diag(low)[:40]), low[40:, :40]
    assert_allclose(model.log_evidence_, multivariate_normal(cov=total).logpdf(Y))
    assert_allclose(mean, cross @ np.linalg.solve(total, Y), atol=1e-8)
    assert_allclose(covariance, kernel(NEW) - cross @ np.linalg.solve(total, cross.T), atol=1e-8)
    assert_allclose(model.latent_mean_and_variance([[50, 50]]), [[0], [2]], atol=1e-12)
    loo = model.loo_
    refit = model.fit(X[1:], Y[1:]).latent_mean_and_variance(X[:1])
    assert_allclose(np.ravel(refit), [loo.mean[0], loo.variance[0]])


@pytest.mark.parametrize("kernel", [None, 1.0 * RBF() + WhiteKernel()])
def test_learning_finds_the_dense_optimum(kernel):
    dense, low = (GaussianProcessRegressor(kernel, n_inducing=n).fit(X, Y) for n in (None, 40))
    assert_allclose(low.summary().value, dense.summary().value, rtol=5e-3)
    assert_allclose(*(fit.predict(NEW, return_std=True) for fit in (low, dense)), atol=1e-3)


def test_a_saved_model_of_three_classes_predicts_the_same(tmp_path):
    model = GaussianProcessClassifier(KERNEL, optimizer=None, n_inducing=9, warm_start=True)
    labels = np.digitize(Y, [-0.5, 0.5])
    formats.save(model.fit(X, labels), tmp_path / "model")
    loaded = formats.load(tmp_path / "model")
    assert_allclose(loaded.predict_proba(NEW), model.predict_proba(NEW))
    assert loaded.inducing_points_.shape == (9, 2)
    assert not hasattr(loaded.set_params(n_inducing=None).fit(X, labels), "inducing_points_")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_inducing": 0}, "n_inducing must be an integer"),
        ({"n_inducing": 3, "inducing_points": NEW}, "not both"),
        ({"inducing_points": NEW[:, :1]}, "inducing_points has 1 columns"),
        ({"inducing_points": NEW * np.nan}, "inducing_points.*NaN"),
        ({"n_inducing": 5, "kernel": DotProduct(3.0) ** -1}, "not positive semi-definite"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        GaussianProcessClassifier(optimizer=None, **options).fit(X, Y > 0)


def test_a_dense_model_too_large_names_the_remedy():
    rows = np.arange(1e6)[:, None]
    with pytest.raises(MemoryError, match="n_inducing"):
        GaussianProcessRegressor().fit(rows, rows[:, 0])
