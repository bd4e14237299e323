import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import special, stats

from adatap import ConvergenceWarning, KernelModel, Model, likelihoods, plots, priors, solve
from adatap.estimators import GaussianProcessRegressor, TAPClassifier, TAPRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3000, 3))
H = X @ [1.0, -0.5, 0.0]
NOISY = H + RNG.normal(size=3000)
NAMES = ["$x^$ in $", "<b>&amp;", "_hidden"]


@pytest.fixture
def ax():
    return Figure().subplots()


def posterior(likelihood, targets, prior=None, **options):
    design = X[: len(targets)]
    prior = prior or priors.Gaussian()
    return solve(Model(prior, design=design, targets=targets, likelihood=likelihood, **options))


def labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def heights(ax):
    return np.array([bar.get_height() for bar in ax.containers[0]])


def test_coefficients_are_the_gaussian_closed_form(ax):
    fit = posterior(likelihoods.Gaussian(), NOISY[:20])
    covariance = np.linalg.inv(np.eye(3) + X[:20].T @ X[:20])
    mean = covariance @ X[:20].T @ NOISY[:20]
    assert plots.coefficients(fit, ax, level=0.8) is ax
    assert_allclose(ax.lines[0].get_xdata(), mean, atol=1e-6)
    ends = np.array(ax.collections[0].get_segments())[:, :, 0].T
    assert_allclose(ends, stats.norm.interval(0.8, mean, np.diag(covariance) ** 0.5), atol=1e-5)


@pytest.mark.parametrize("standardize", [True, False])
def test_standardised_coefficients_are_per_deviation_of_the_column(ax, standardize):
    design = X[:50] * [100, 1, 0.01] + 3
    fit = TAPRegressor(standardize=standardize).fit(design, 7 * NOISY[:50])
    plots.coefficients(fit, ax, standardize=True)
    assert_allclose(ax.lines[0].get_xdata(), fit.coef_ * design.std(axis=0), rtol=1e-5)


@pytest.mark.parametrize("draw", [plots.coefficients, plots.inclusion])
def test_of_many_features_the_real_ones_are_shown(ax, draw):
    design = np.random.default_rng(1).normal(size=(80, 2000))
    targets = design[:, [5, 1500]] @ [2, -2] + 0.3 * X[:80, 0]
    prior, noise = priors.SpikeAndSlab(0.001, 4), likelihoods.Gaussian(0.09)
    draw(solve(Model(prior, design=design, targets=targets, likelihood=noise)), ax)
    assert len(labels(ax)) == 25
    assert {"5", "1500"} <= set(labels(ax))
    assert "of 2,000" in ax.get_title()


def test_names_of_columns_and_classes_stay_text(ax):
    classes = np.array(NAMES)[np.digitize(NOISY[:90], [-0.6, 0.6])]
    fit = TAPClassifier().fit(pd.DataFrame(X[:90], columns=NAMES), classes)
    plots.coefficients(fit, ax)
    ax.figure.savefig(io.BytesIO())  # as mathematics, the first name would not parse
    assert labels(ax) == NAMES
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(fit.classes_)
    assert_allclose([line.get_xdata() for line in ax.lines[:3]], fit.coef_)


@pytest.mark.parametrize(
    ("likelihood", "targets"),
    [
        (likelihoods.Gaussian(), NOISY),
        (likelihoods.StudentT(3, 0.5), H + 0.5 * RNG.standard_t(3, 3000)),
        (likelihoods.Poisson(), RNG.poisson(np.exp(H))),
        (likelihoods.Binomial(), np.c_[RNG.binomial(4, special.expit(H)), np.full(3000, 4)]),
        (likelihoods.Interval(1), np.c_[np.minimum(NOISY, 0), np.where(NOISY > 0, np.inf, NOISY)]),
    ],
    ids=["gaussian", "student", "poisson", "binomial", "censored"],
)
def test_pit_is_flat_for_the_true_model(ax, likelihood, targets):
    plots.calibration(posterior(likelihood, targets), ax, bins=5)
    assert_allclose(heights(ax), 1, atol=0.11)  # three binomial standard errors


def test_pit_shows_overconfidence_as_theory_says(ax):
    plots.calibration(posterior(likelihoods.Gaussian(0.25), NOISY), ax, bins=5)
    expected = 5 * np.diff(special.ndtr(0.5 * special.ndtri(np.linspace(0, 1, 6))))
    assert_allclose(heights(ax), expected, atol=0.12)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 5000), min_size=1, max_size=8), st.integers(1, 12))
def test_pit_is_a_density_however_wild_the_counts(counts, bins):
    ax = plots.calibration(posterior(likelihoods.Poisson(), counts), Figure().subplots(), bins=bins)
    assert heights(ax).min() >= 0
    assert heights(ax).mean() == pytest.approx(1)


def test_pit_counts_weights_as_repeated_rows(ax):
    counts, weights = np.floor(np.exp(NOISY[:30] / 2)), np.arange(30) % 3
    plots.calibration(posterior(likelihoods.Poisson(), counts, weights=weights), ax)
    rows = {"design": X[:30].repeat(weights, axis=0), "targets": counts.repeat(weights)}
    repeated = solve(Model(priors.Gaussian(), likelihood=likelihoods.Poisson(), **rows))
    assert_allclose(heights(ax), heights(plots.calibration(repeated, Figure().subplots())), 1e-4)


def test_reliability_follows_the_diagonal_for_the_true_model(ax):
    plots.calibration(posterior(likelihoods.Probit(), NOISY > 0), ax, bins=5)
    predicted, observed = ax.lines[0].get_data()
    assert np.ptp(predicted) > 0.7
    assert_allclose(observed, predicted, atol=0.06)


def test_convergence_draws_the_history_and_says_when_it_failed(ax):
    model = posterior(likelihoods.Probit(), NOISY[:40] > 0).model
    with pytest.warns(ConvergenceWarning):
        stopped = solve(model, max_iter=2)
    plots.convergence(stopped, ax)
    assert list(ax.lines[0].get_ydata()) == [step.residual for step in stopped.history]
    assert "NOT converged" in ax.get_title()


def test_without_axes_a_figure_is_made():
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    figure = plots.convergence(posterior(likelihoods.Gaussian(), NOISY[:9])).figure
    assert pyplot.fignum_exists(figure.number)
    figure.savefig(io.BytesIO())
    pyplot.close(figure)


def test_refusals_name_the_cause(ax):
    process = solve(KernelModel(np.eye(3), targets=H[:3], likelihood=likelihoods.Gaussian()))
    with pytest.raises(ValueError, match="no coefficients"):
        plots.coefficients(process, ax)
    with pytest.raises(ValueError, match="fitted"):
        plots.calibration(TAPClassifier(), ax)
    outputs = GaussianProcessRegressor(alpha=0.1, optimizer=None).fit(X[:20], X[:20, :2])
    with pytest.raises(ValueError, match=r"several outputs.*posterior_\[0\]"):
        plots.calibration(outputs, ax)
    assert plots.calibration(outputs.posterior_[0], ax).patches
    with pytest.raises(ValueError, match="bins"):
        plots.calibration(process, ax, bins=0)
    with pytest.raises(ValueError, match="spike-and-slab"):
        plots.inclusion(TAPRegressor(prior="gaussian").fit(X[:20], NOISY[:20]), ax)
