"""What the linear estimators' defaults promise, against least squares and quadrature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.optimize import minimize
from scipy.special import logsumexp, ndtr, softmax

from adatap import formats, priors
from adatap.estimators import TAPClassifier, TAPRegressor
from adatap.estimators.linear import base


def least_squares(X, y):
    """The slopes, their covariance, and the half widths of their 95% intervals."""
    design = np.c_[X, np.ones(len(y))]
    inverse, spare = np.linalg.inv(design.T @ design), len(y) - design.shape[1]
    slopes = inverse @ design.T @ y
    covariance = (inverse * np.sum((y - design @ slopes) ** 2) / spare)[:-1, :-1]
    return slopes[:-1], covariance, stats.t.ppf(0.975, spare) * np.sqrt(np.diag(covariance))


@pytest.mark.parametrize(
    ("rows", "effect", "idle"), [(137, 0, 0), (40, 0.5, 0), (200, 0.4, 10), (500, 0.3, 40)]
)
def test_a_treatment_gets_about_the_interval_of_least_squares(rows, effect, idle):
    rng = np.random.default_rng(rows)
    X = np.c_[np.arange(rows) % 2, rng.normal(size=(rows, idle))] * rng.lognormal(size=idle + 1)
    y = effect * (X[:, 0] > 0) + rng.normal(size=rows)
    fit, (slopes, covariance, reach) = TAPRegressor().fit(X, y), least_squares(X, y)
    table = fit.summary()[:-1]
    assert_allclose((table.lower - slopes) / reach, -1, atol=0.15)
    assert_allclose((table.upper - slopes) / reach, 1, atol=0.15)
    assert_allclose((fit.coef_covariance_ - covariance) / np.outer(reach, reach), 0, atol=0.03)
    assert_allclose(np.diag(fit.coef_covariance_), fit.coef_std_**2)


@pytest.mark.parametrize("shape", [(137, 1), (60, 50)])
def test_only_full_shrinkage_collapses_when_nothing_matters(shape):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    y = stats.zscore(y - 0.9 * X @ least_squares(X, y)[0])
    full = TAPRegressor(shrinkage="full").fit(X, y)
    limited = TAPRegressor(integrate=False).fit(X, y)
    assert full.coef_std_.max() < 0.01 < 0.03 < limited.coef_std_.min()
    assert limited.on_bounds_ == {"prior__variance": "floor"}
    assert not hasattr(full, "mixture_")
    assert TAPRegressor(priors.Gaussian(variance=1e-9), learn=None).fit(X, y).coef_std_.max() < 1e-4


def test_the_noise_is_integrated_out_as_by_quadrature(tmp_path):
    rng = np.random.default_rng(0)
    x, new = rng.normal(size=8), 1.5
    y = x + rng.normal(size=8)
    options = {"fit_intercept": False, "standardize": False, "learn": "likelihood"}
    formats.save(TAPRegressor(priors.Gaussian(), **options).fit(x[:, None], y), tmp_path / "fit")
    fit = formats.load(tmp_path / "fit")
    noise = np.geomspace(0.05, 50, 400)

    def given_noise(x, y):
        """The log posterior of ln noise, and at each the slope's mean and variance."""
        variance = 1 / (1 + x @ x / noise**2)
        mean = variance * (x @ y) / noise**2
        evidence = np.log(variance) + mean**2 / variance - y @ y / noise**2
        return prior + evidence / 2 - len(x) * np.log(2 * np.pi * noise**2) / 2, mean, variance

    prior = stats.t.logpdf(noise, 3, scale=2.5 * np.sqrt(np.mean(y**2))) + np.log(noise)
    logs, mean, variance = given_noise(x, y)
    weights, table = softmax(logs), fit.summary()
    assert_allclose(fit.coef_, weights @ mean, atol=2e-3)
    ends = np.array([table.lower, table.upper])
    assert_allclose(ndtr((ends - mean) / variance**0.5) @ weights, [0.025, 0.975], atol=1e-3)
    ends, widths = np.array(fit.predict_interval([[new]])), np.hypot(new * variance**0.5, noise)
    assert_allclose(ndtr((ends - new * mean) / widths) @ weights, [0.025, 0.975], atol=1e-3)
    without = [logsumexp(given_noise(np.delete(x, i), np.delete(y, i))[0]) for i in range(8)]
    missed = abs(fit.loo_.log_density - (logsumexp(logs) - without)) > 0.002
    # Without the one outlier, the noise lies beyond the nodes.
    assert list(missed) == list(fit.loo_.unreliable) == [row == 4 for row in range(8)]
    assert fit.log_evidence_ == fit.posterior_.log_z >= max(p.log_z for p in fit.mixture_.parts)


@pytest.mark.parametrize(
    ("kind", "matrix"), [(TAPRegressor, np.array), (TAPClassifier, sparse.csr_array)]
)
def test_the_reference_level_changes_no_prediction(kind, matrix):
    rng = np.random.default_rng(1)
    level, x = rng.choice(4, 60, p=[0.05, 0.15, 0.3, 0.5]), rng.normal(size=60)
    y = 2 * (level == 0) + x + rng.normal(size=60)
    y, found = y if kind is TAPRegressor else y > 0, []
    for order in ([1, 2, 3], [2, 0, 1]):
        X = matrix(np.c_[x, np.eye(4)[level][:, order]])
        fit = kind(levels=[[1, 2, 3]], integrate=False).fit(X, y)
        found.append(fit.latent_mean_and_variance(X))
        assert_allclose(found[-1][0], X @ fit.coef_.ravel() + fit.intercept_, atol=1e-9)
        assert_allclose(np.diag(np.squeeze(fit.coef_covariance_)), fit.coef_std_.ravel() ** 2)
    assert_allclose(*found, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"levels": [[0, 3]]}, "positions from 0 to 2"),
        ({"levels": [[0, 1], [1]]}, "none of them twice"),
        ({"levels": [0, 1]}, "lists of column positions"),
        ({"levels": [[1, 2]]}, "must hold 0 or 1"),
        ({"shrinkage": None}, "'limited' or 'full'"),
        ({"integrate": "yes"}, "'auto', True or False"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        TAPRegressor(**options).fit(np.c_[np.eye(4)[:, :2], np.arange(4)], np.arange(4.0))


@pytest.mark.parametrize("prior", ["gaussian", "spike-and-slab"])
def test_huge_weights_converge_to_least_squares(prior):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 3))
    y = X @ [0.7, 0, -0.3] + rng.normal(size=120)
    fit, slopes = TAPRegressor(prior).fit(X, y, np.full(120, 1e8)), least_squares(X, y)[0]
    assert fit.converged_
    assert_allclose(fit.coef_, slopes, rtol=1e-6)
    # The slopes are then known, and the best variance is their mean square.
    assert_allclose(fit.prior_.variance, np.mean((slopes * X.std(axis=0)) ** 2), rtol=0.02)


def test_separable_labels_get_a_moderate_slope():
    X, y = np.arange(1.0, 5)[:, None], [0, 0, 1, 1]
    assert 1 < TAPClassifier().fit(X, y).coef_.item() < 5
    assert TAPClassifier(shrinkage="full").fit(X, y).on_bounds_ == {"prior__variance": "upper"}


def test_predictions_do_not_depend_on_the_size_of_their_pieces(monkeypatch):
    rng = np.random.default_rng(0)
    X, y, offset = rng.normal(size=(20, 2)), rng.normal(size=20), rng.normal(size=20)
    values, labels = TAPRegressor().fit(X, y), TAPClassifier().fit(X, y > 0)

    def predictions():
        return [*values.predict_interval(X, offset=offset), *labels.predict_proba(X, offset).T]

    whole = predictions()
    monkeypatch.setattr(base, "_MOST_PARTS", 100)
    assert_allclose(predictions(), whole, rtol=1e-7)


def _standard_errors(log_likelihood, start):
    """At the maximum likelihood, from second differences."""
    best, steps = minimize(lambda v: -log_likelihood(v), start).x, 1e-3 * np.eye(len(start))

    def second(a, b):
        return sum(i * j * log_likelihood(best + i * a + j * b) for i in (1, -1) for j in (1, -1))

    return np.sqrt(np.diag(np.linalg.inv([[-second(a, b) / 4e-6 for a in steps] for b in steps])))


@pytest.mark.parametrize(("size", "cuts"), [(400, [-2, 2]), (200, [-2, -1, 0, 2])])
def test_an_ordinal_slope_carries_the_doubt_about_its_thresholds(size, cuts):
    x, noise = np.random.default_rng(0).normal(size=(2, size))
    y = np.digitize(1.5 * x + noise, cuts)

    def log_likelihood(v):
        ends = np.r_[-np.inf, v[1:], np.inf]
        return np.log(ndtr(ends[y + 1] - v[0] * x) - ndtr(ends[y] - v[0] * x) + 1e-300).sum()

    model = TAPRegressor(likelihood="ordinal").fit(x[:, None], y)
    assert_allclose(model.coef_std_, _standard_errors(log_likelihood, [1.5, *cuts])[0], rtol=0.05)


def test_a_censored_slope_carries_the_doubt_about_the_noise():
    x, noise = np.random.default_rng(0).normal(size=(2, 600))
    y = np.maximum(x - 1.5 + noise, 0)

    def log_likelihood(v):
        law = stats.norm(v[0] * x + v[1], np.exp(v[2]))
        return np.where(y > 0, law.logpdf(y), law.logcdf(0)).sum()

    model = TAPRegressor(likelihood="interval").fit(x[:, None], np.c_[np.where(y, y, -np.inf), y])
    errors = _standard_errors(log_likelihood, [1, -1.5, 0])
    assert_allclose([*model.coef_std_, model.intercept_std_], errors[:2], rtol=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_a_year_and_its_square_keep_the_errors_of_least_squares(seed):
    rng = np.random.default_rng(seed)
    year = rng.integers(2000, 2025, 5000).astype(float)
    X = np.c_[year, year**2, rng.normal(size=(5000, 3))]
    y = rng.normal(0.3 * X[:, 2] + 0.001 * (year - 2012) ** 2)
    inverse = np.linalg.pinv(X - X.mean(axis=0))
    estimate, error = inverse @ y, np.linalg.norm(inverse, axis=1)
    fit = TAPRegressor().fit(X, y)
    assert_allclose(fit.coef_std_, error, rtol=0.2)
    assert np.all(np.abs(fit.coef_ - estimate) < 1.96 * fit.coef_std_)


@pytest.mark.parametrize("kind", [TAPRegressor, TAPClassifier])
def test_intervals_hold_one_effect_among_correlated_columns(kind):
    held = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = 0.05 * rng.normal(size=(2500, 8)) + rng.normal(size=(2500, 1))
        y = rng.normal(0.5 * X[:, 0])
        fit = kind().fit(X, y if kind is TAPRegressor else y > 0)
        held += abs(fit.coef_.flat[0] - 0.5) < 1.96 * fit.coef_std_.flat[0]
    assert held >= 17


def test_a_cubic_in_the_year_reaches_the_wider_maximum():
    rng = np.random.default_rng(0)
    year = rng.uniform(1990, 2020, 5000)
    y = rng.normal(((year - 2005) / 15) ** 3)
    cubic, covariance = np.polyfit(year - 2005, y, 3, cov=True)
    fit = TAPRegressor().fit(np.c_[year, year**2, year**3], y)
    assert_allclose(fit.coef_std_[2], np.sqrt(covariance[0, 0]), rtol=0.1)
    assert abs(fit.coef_[2] - cubic[0]) < fit.coef_std_[2]


@pytest.mark.parametrize("likelihood", ["poisson", "negative-binomial"])
def test_a_near_copy_does_not_free_a_level_of_zeros(likelihood):
    rng = np.random.default_rng(0)
    height, rare = rng.normal(170, 10, 1000), np.arange(1000) < 5
    y = rng.poisson(np.exp(0.03 * (height - 200))) * ~rare
    X = np.c_[rare, height, np.round(height / 2.54, 2)]
    with pytest.warns(UserWarning, match="nearly collinear"):
        fit = TAPRegressor(likelihood=likelihood).fit(X, y)
    without = TAPRegressor(likelihood=likelihood).fit(X[:, :2], y)
    assert abs(fit.coef_[0] - without.coef_[0]) < 2 * without.coef_std_[0]
    assert_allclose(fit.predict(X), without.predict(X[:, :2]), atol=0.05)


@pytest.mark.parametrize("width", [3, 30, 300, 1000])
def test_a_level_of_zeros_is_predicted_under_a_vague_prior(width):
    model = TAPRegressor(priors.Gaussian(variance=width**2), "poisson", learn=None)
    model.set_params(fit_intercept=False, standardize=False)
    model.fit(np.eye(2).repeat(5, axis=0), np.repeat([0, 2], 5))
    h = np.linspace(-8 * width, 10, 400_000)
    expected = softmax(-5 * np.exp(h) - (h / width) ** 2 / 2) @ np.exp(h)
    assert_allclose(model.predict([[1, 0]]), expected, rtol=0.05)
