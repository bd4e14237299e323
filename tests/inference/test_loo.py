"""Flags on leave-one-out rows, and refits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import rbf
from scipy.special import log_ndtr

from adatap import ConvergenceWarning, KernelModel, Model, likelihoods, priors, solve

RANDOM = np.random.default_rng(3)
X = RANDOM.standard_normal((30, 2))
LABELS = np.sign(X[:, 0])
LABELS[np.abs(X[:, 0]).argmax()] *= -1
OFFSETS = RANDOM.uniform(-0.3, 0.3, 30)


def model(kind, rows=slice(None), weights=1, likelihood=None):
    data = {"targets": LABELS[rows], "offsets": OFFSETS[rows], "weights": weights}
    data["likelihood"] = likelihood or likelihoods.Probit()
    if kind == "kernel":
        return KernelModel(rbf(X[rows], X[rows], 100.0, 3.0), **data)
    return Model(priors.Gaussian(variance=100), design=X[rows], **data)


def fresh_prediction(kind, row, weights):
    others = np.delete(np.arange(30), row) if weights[row] <= 1 else np.arange(30)
    posterior = solve(model(kind, others, (weights - (np.arange(30) == row))[others]))
    new = (rbf(X[[row]], X[others], 100.0, 3.0), 100.0) if kind == "kernel" else (X[[row]],)
    return np.ravel(posterior.predict(*new, offsets=OFFSETS[row]))


@pytest.mark.parametrize("kind", ["linear", "kernel"])
def test_refit_removes_one_copy(kind):
    weights = np.r_[1, 3, 0.5, 0, np.ones(26)]
    posterior = solve(model(kind, weights=weights))
    loo = posterior.refit_loo([0, 1, 2, 3])
    for row in range(4):
        mean, variance = fresh_prediction(kind, row, weights)
        assert_allclose([loo.mean[row], loo.variance[row]], [mean, variance], rtol=1e-4)
        score = log_ndtr(LABELS[row] * mean / np.sqrt(1 + variance))
        assert_allclose(loo.log_density[row], score, atol=1e-4)
    assert not loo.unreliable[:4].any()
    assert_array_equal(loo.log_density[4:], posterior.loo.log_density[4:])
    assert_array_equal(loo.unreliable[4:], posterior.loo.unreliable[4:])


def test_flags_find_the_rows_that_a_refit_changes():
    posterior = solve(model("linear"))
    flags, truth = posterior.loo.unreliable, posterior.refit_loo(np.ones(30, dtype=bool))
    off = np.abs(truth.log_density - posterior.loo.log_density) > 0.3
    assert off.any()
    assert flags[off].all()
    assert flags.sum() <= 3
    mended = posterior.refit_loo()
    assert not mended.unreliable.any()
    assert mended.elpd == pytest.approx(truth.elpd, abs=0.1)


@pytest.mark.parametrize("kind", ["linear", "kernel"])
def test_exact_cavities_are_never_flagged(kind):
    assert not solve(model(kind, likelihood=likelihoods.Gaussian(1e-3))).loo.unreliable.any()


def test_failure_is_flagged():
    with pytest.warns(ConvergenceWarning):
        assert solve(model("linear"), max_iter=1).loo.unreliable.all()
    posterior = solve(model("linear"))
    with pytest.warns(ConvergenceWarning):
        loo = posterior.refit_loo([0], max_iter=1, tol=1e-12)
    assert loo.unreliable[0]
    assert_array_equal(loo.log_density, posterior.loo.log_density)


@pytest.mark.parametrize("rows", [[30], [0.5], [True], [[0]], "all"])
def test_bad_rows_are_refused(rows):
    with pytest.raises(ValueError, match="rows must"):
        solve(model("linear")).refit_loo(rows)
