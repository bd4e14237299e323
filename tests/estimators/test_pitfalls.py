"""Data that commonly break linear models."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit, log_ndtr, logsumexp

from adatap import likelihoods, priors
from adatap.estimators import TAPClassifier, TAPRegressor

rng = np.random.default_rng(1)
X = rng.normal(size=(40, 3))
Y = X @ [1.0, -1.0, 0.0] + 0.7 * rng.normal(size=40)
LABELS = Y > 0
BARE = {"fit_intercept": False, "standardize": False, "learn": None}


def test_a_refit_remembers_nothing():
    used = TAPRegressor("spike-and-slab").fit(X[:20, :2], -Y[:20])
    used.set_params(prior="gaussian").fit(X, Y)
    assert_array_equal(used.coef_, TAPRegressor().fit(X, Y).coef_)
    assert not hasattr(used, "inclusion_probability_")


@pytest.mark.parametrize("name", ["binomial", "poisson"])
def test_narrow_factors_match_direct_integration(name):
    x, grid = np.linspace(1, 3, 6), np.linspace(1.9, 2.1, 4001)
    h = grid[:, None] * x
    if name == "binomial":
        y = np.column_stack([np.round(5000 * expit(2 * x)), np.full(6, 5000)])
        logs = stats.binom.logpmf(y[:, 0], 5000, expit(h))
    else:
        y = np.round(np.exp(2 * x))
        logs = stats.poisson.logpmf(y, np.exp(h))
    logs = logs.sum(axis=1) + stats.norm.logpdf(grid)
    shares = np.exp(logs - logsumexp(logs))
    fit = TAPRegressor(priors.Gaussian(), name, **BARE).fit(x[:, None], y)
    assert_allclose(fit.log_evidence_, logsumexp(logs) + np.log(grid[1] - grid[0]), atol=1e-3)
    assert_allclose(fit.coef_, shares @ grid, atol=1e-5)
    assert_allclose(fit.coef_std_**2, shares @ (grid - shares @ grid) ** 2, rtol=2e-3)


@pytest.mark.parametrize("coding", [[0, 1], [-1, 1], ["no", "yes"], [0.0, 1.0]])
def test_label_codings_give_one_fit(coding):
    fit = TAPClassifier().fit(X, np.array(coding)[LABELS.astype(int)])
    assert_array_equal(fit.coef_, TAPClassifier().fit(X, LABELS).coef_)
    assert list(fit.classes_) == coding


def test_fractional_labels_are_refused():
    with pytest.raises(ValueError, match="continuous"):
        TAPClassifier().fit(X, np.where(LABELS, 0.9, 0.1))


def test_a_far_misclassified_row_is_not_clipped():
    tight = priors.Gaussian(mean=1, variance=1e-12)
    fit = TAPClassifier(tight, **BARE).fit([[1.0], [-1.0], [40.0]], [1, 0, 0])
    assert_allclose(fit.loo_.log_density[2], log_ndtr(-40.0), rtol=1e-6)
    assert_allclose(fit.predict_log_proba([[40.0]])[0, 0], -804.6, atol=0.01)


@pytest.mark.parametrize("likelihood", ["probit", "logistic"])
def test_separable_classes_identical_columns_and_repeated_rows(likelihood):
    features = np.tile(X[:15, [0, 0, 1]], (2, 1))
    fit = TAPClassifier(likelihood=likelihood).fit(features, features[:, 0] > 0)
    assert np.isfinite(fit.summary()).all(axis=None)
    assert_allclose(fit.summary().iloc[0], fit.summary().iloc[1], rtol=1e-6)
    assert fit.score(features, features[:, 0] > 0) == 1


def test_separable_classes_under_a_sparse_prior_reach_the_maximum():
    features = np.random.default_rng(0).normal(size=(80, 4))
    fit = TAPClassifier(prior="spike-and-slab").fit(features, features[:, 0] > 0)
    assert fit.converged_
    assert (fit.inclusion_probability_[0] > 0.5).tolist() == [True, False, False, False]


def test_a_constant_column_changes_nothing():
    padded = np.column_stack([X, np.full(40, 2019.1)])
    fit, plain = TAPRegressor().fit(padded, Y), TAPRegressor().fit(X, Y)
    assert_allclose(fit.summary().drop("x3"), plain.summary(), rtol=1e-6)
    assert_allclose(fit.predict(padded, return_std=True), plain.predict(X, return_std=True))


def test_an_all_zero_row_is_a_coin_toss():
    fit = TAPClassifier(fit_intercept=False).fit(np.vstack([X, [0, 0, 0]]), [*LABELS, True])
    assert_allclose(fit.loo_.log_density[-1], np.log(0.5))
    assert_allclose(fit.predict_proba([[0, 0, 0]]), 0.5)


@pytest.mark.parametrize("value", [0.0, 0.1, -3e7])
def test_a_constant_target_is_predicted(value):
    mean, std = TAPRegressor().fit(X, np.full(40, value)).predict(X, return_std=True)
    assert_allclose(mean, value, atol=1e-12)
    assert np.all(std < 1e-3 * (abs(value) or 1))


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_non_finite_input_is_located(value, word):
    frame = pd.DataFrame(X.copy(), columns=["a", "b", "c"])
    fit = TAPRegressor().fit(frame, Y)
    frame.loc[7, "b"] = value
    for call in (lambda: TAPClassifier().fit(frame, LABELS), lambda: fit.predict(frame)):
        with pytest.raises(ValueError, match=f"{word} in column 'b', row 7"):
            call()
    for estimator in (TAPClassifier(), TAPRegressor()):
        with pytest.raises(ValueError, match=r"^y .*row 5"):
            estimator.fit(X, np.where(np.arange(40) == 5, value, LABELS))


def test_unseen_directions_keep_their_prior_variance():
    fit = TAPClassifier(priors.Gaussian(variance=3), **BARE).fit(X.T, [0, 1, 1])
    unseen = np.linalg.svd(X.T)[2][3:]
    assert_allclose(fit.latent_mean_and_variance(unseen)[1], 3)


@settings(max_examples=5)
@given(st.floats(-6, 6), st.floats(-1e5, 1e5), st.sampled_from(["gaussian", "spike-and-slab"]))
def test_defaults_do_not_depend_on_units(power, shift, prior):
    unit = 10.0**power
    moved = (X + shift) * [unit, 1e-3, 1e3]
    plain, fit = TAPRegressor(prior).fit(X, Y), TAPRegressor(prior).fit(moved, (Y + shift) * unit)
    assert_allclose(fit.predict(moved) / unit - shift, plain.predict(X), atol=1e-5)
    assert_allclose(fit.log_evidence_ + 40 * np.log(unit), plain.log_evidence_, atol=1e-5)
    assert_allclose(fit.loo_.elpd + 40 * np.log(unit), plain.loo_.elpd, atol=1e-4)
    expected = TAPClassifier(prior).fit(X, LABELS).predict_proba(X)
    assert_allclose(TAPClassifier(prior).fit(moved, LABELS).predict_proba(moved), expected, 1e-4)


@pytest.mark.parametrize(
    ("estimator", "y"), [(TAPClassifier(), LABELS), (TAPRegressor(likelihood="student-t"), Y)]
)
def test_a_weight_is_a_count_of_rows(estimator, y):
    weights = np.arange(40) % 3
    repeated = estimator.fit(X.repeat(weights, axis=0), y.repeat(weights)).summary()
    scores = estimator.loo_.log_density
    assert_allclose(estimator.fit(X, y, weights).summary(), repeated, atol=1e-4)
    assert_allclose(estimator.loo_.log_density.repeat(weights), scores, atol=1e-4)


def test_a_classifiers_leave_one_out_matches_refits():
    classifier = TAPClassifier(priors.Gaussian(), likelihoods.Probit(), **BARE)
    loo = classifier.fit(X, LABELS).loo_
    inside = classifier.predict_log_proba(X)[np.arange(40), LABELS.astype(int)]
    refits = [
        classifier.fit(X, LABELS, np.arange(40) != row).predict_log_proba(X)[row, int(LABELS[row])]
        for row in range(40)
    ]
    # The cavity is an approximation: it must close nine tenths of the gap from the in-sample score.
    assert np.abs(loo.log_density - refits).sum() < 0.1 * np.abs(inside - refits).sum()


def test_sparse_classification_with_more_columns_than_rows_converges():
    features = np.random.default_rng(0).normal(size=(60, 80))
    fit = TAPClassifier("spike-and-slab").fit(features, features[:, 0] > features[:, 1])
    assert fit.converged_
    assert_array_equal(np.flatnonzero(fit.inclusion_probability_ > 0.5), [0, 1])
