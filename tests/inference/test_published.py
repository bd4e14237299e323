"""Results that others have published, or computed independently."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from problems import probit, rbf, sixteen_spins, sonar, standardised
from sklearn.datasets import load_breast_cancer

from adatap import KernelModel, exact, likelihoods, solve


def test_sonar(data):
    design, targets = sonar(data)
    posterior = solve(probit(design, targets, 0.5))
    assert_allclose([posterior.log_z, posterior.loo.elpd], [-62.38845, -60.77994], atol=1e-5)
    refitted = [
        row @ solve(probit(design, targets, 0.5, weights=kept), init=posterior).mean
        for row, kept in zip(design, 1 - np.eye(104), strict=True)
    ]
    assert (targets * posterior.loo.mean < 0).sum() == (targets * refitted < 0).sum() == 33


def test_gpstuff_leave_one_out(data):
    table = pd.read_csv(data / "gpstuff_ep_loo.csv")
    inputs = table[["xs", "ys"]].to_numpy()
    kernel = rbf(inputs, inputs, np.exp(3.2607), np.exp([-0.7237, 0.0613]))
    loo = solve(KernelModel(kernel, targets=table.y, likelihood=likelihoods.Probit())).loo
    assert_allclose([loo.mean, loo.variance], [table.loo_mean, table.loo_var], atol=2e-3, rtol=0)


def test_breast_cancer():
    features, labels = load_breast_cancer(return_X_y=True)
    posterior = solve(probit(standardised(features), 2 * labels - 1))
    assert_allclose([posterior.log_z, posterior.loo.elpd], [-56.70, -46.57], atol=0.02)


@pytest.mark.parametrize(
    ("coupling", "strength", "published"),
    [("repulsive", 0.25, 0.003), ("mixed", 0.25, 0.002), ("attractive", 0.06, 0.004)],
)
def test_weakly_coupled_full_graphs(coupling, strength, published):
    """Opper & Winther 2005, Table 1: 100 draws, deviation 0.002, printed to three decimals."""
    rng = np.random.default_rng(0)
    models = [sixteen_spins(rng, "full", coupling, strength) for _ in range(100)]
    errors = [np.abs(solve(model).mean - exact(model).mean).mean() / 2 for model in models]
    sampling = np.hypot(0.002, np.std(errors)) / 10
    assert abs(np.mean(errors) - published) < 0.0005 + 2 * sampling
