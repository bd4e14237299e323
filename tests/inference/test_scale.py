import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import labelled, probit

from adatap import KernelModel, Model, likelihoods, priors, solve


def test_many_rows_in_pieces_equal_few_weighted_rows():
    design, targets = labelled(np.random.default_rng(0), 50, 3)
    margins = np.linspace(0, 0.2, 50)
    few, many = (
        Model(
            priors.Gaussian(),
            design=design.repeat(copies, 0),
            targets=targets.repeat(copies),
            likelihood=likelihoods.Probit(margin=margins.repeat(copies)),
            weights=400 // copies,
        )
        for copies in (1, 400)
    )
    first, second = solve(few, tol=1e-9), solve(many, tol=1e-9)
    assert_allclose(first.mean, second.mean, atol=1e-7)
    assert_allclose([first.log_z, first.loo.elpd], [second.log_z, second.loo.elpd], rtol=1e-8)


def test_wide_design_needs_no_square_array():
    model = probit(*labelled(np.random.default_rng(0), 20, 5000))
    tracemalloc.start()
    assert solve(model).converged
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000**2 * 8 / 20


def test_what_cannot_fit_is_refused_with_its_size(monkeypatch):
    huge = np.broadcast_to(1.0, (10**6, 10**6))
    with pytest.raises(MemoryError, match=r"40,000.0 GB.*inducing"):
        KernelModel(huge, targets=huge[0], likelihood=likelihoods.Probit())
    wide = solve(probit(*labelled(np.random.default_rng(0), 2, 2000)))
    monkeypatch.setattr("adatap.numerics.memory.memory_limit", lambda: 1e7)
    with pytest.raises(ValueError, match=r"2,000 variables.*`variance`"):
        wide.covariance()
    with pytest.raises(ValueError, match=r"1,200 x 1,200.*ensemble"):
        solve(Model(priors.Ising(), couplings=np.zeros((1200, 1200))))


@pytest.mark.parametrize("likelihood", [likelihoods.Probit(), likelihoods.Logistic()], ids=repr)
def test_float32_steps_and_shortcuts_leave_the_answer_unchanged(likelihood):
    rng = np.random.default_rng(0)
    design, targets = labelled(rng, 450, 60)
    rows = {"targets": targets, "likelihood": likelihood, "weights": rng.choice([0, 1, 1], 450)}
    kernel = solve(KernelModel(9 * design @ design.T, **rows))
    weights = solve(Model(priors.Gaussian(variance=9), design=design, **rows), tol=1e-9)
    assert not kernel.safeguards
    assert_allclose(kernel.loo.mean, weights.loo.mean, atol=1e-5)
    assert_allclose(kernel.log_z, weights.log_z, atol=1e-8)


@pytest.mark.parametrize("likelihood", [likelihoods.Probit(), likelihoods.Gaussian()])
def test_very_many_rows_meet_the_moment_conditions(likelihood):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((25_000, 100))
    y = np.sign(X[:, :4].sum(axis=1) + rng.standard_normal(len(X)))
    posterior = solve(Model(priors.Laplace(), design=X, targets=y, likelihood=likelihood))
    _, mean, variance = likelihood.tilted(y, posterior.loo.mean, posterior.loo.variance)
    assert posterior.converged
    assert_allclose(mean, X @ posterior.mean, atol=1e-6)
    assert_allclose(variance, ((X @ posterior.covariance()) * X).sum(axis=1), rtol=1e-5)
