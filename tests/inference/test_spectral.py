import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from problems import labelled, probit, sparse_recovery, symmetric

from adatap import KernelModel, Model, ensembles, likelihoods, priors, solve


@given(st.integers(1, 12), st.integers(1, 12), st.booleans(), st.integers(0, 999))
def test_gaussian_model_has_exact_mean_covariance_and_evidence(rows, columns, coupled, seed):
    rng = np.random.default_rng(seed)
    model = Model(
        priors.Gaussian(mean=0.3, variance=0.5),
        couplings=symmetric(rng, columns, 0.3) if coupled else None,
        fields=rng.standard_normal(columns),
        design=rng.standard_normal((rows, columns)),
        targets=rng.standard_normal(rows),
        likelihood=likelihoods.Gaussian(0.4),
        offsets=0.2,
        weights=rng.integers(0, 3, rows),
    )
    spectral, truth = solve(model, "spectral", tol=1e-9), solve(model)
    assert_allclose(spectral.mean, truth.mean, atol=1e-8)
    assert_allclose(spectral.log_z, truth.log_z, atol=1e-8)
    assert_allclose(spectral.variance, truth.variance.mean(), rtol=1e-8)
    scale = np.sqrt(truth.variance / spectral.variance)
    assert_allclose(spectral.covariance() * np.outer(scale, scale), truth.covariance(), atol=1e-8)


def test_onsager_term_is_the_r_transform_of_the_spectrum():
    couplings = ensembles.Orthogonal(1.5).sample(200, seed=0)
    model = Model(priors.Ising(), couplings=couplings, fields=0.4)
    posterior, adaptive = solve(model, "spectral", tol=1e-9), solve(model)
    spectrum = ensembles.Spectrum(np.linalg.eigvalsh(couplings))
    assert_allclose(posterior.onsager, spectrum.r(posterior.variance.mean()), rtol=1e-7)
    assert_allclose(posterior.log_z, adaptive.log_z, rtol=0.01)


@pytest.mark.parametrize("shape", [(120, 60), (60, 120)])
def test_a_weight_is_a_repeated_row_and_the_answer_is_near_the_adaptive_one(shape):
    rng = np.random.default_rng(0)
    design, targets = labelled(rng, *shape)
    weights = rng.integers(0, 3, len(targets))
    weighted = solve(probit(design, targets, weights=weights), "spectral", tol=1e-9)
    model = probit(design.repeat(weights, 0), targets.repeat(weights))
    repeated, adaptive = solve(model, "spectral", tol=1e-9), solve(model)
    assert_allclose(weighted.mean, repeated.mean, atol=1e-7)
    assert_allclose([weighted.log_z, weighted.loo.elpd], [repeated.log_z, repeated.loo.elpd])
    assert_allclose(repeated.mean, adaptive.mean, atol=0.06)
    assert_allclose(repeated.loo.elpd, adaptive.loo.elpd, rtol=0.01)


@pytest.mark.parametrize("kind", ["iid", "shifted", "ill-conditioned"])
def test_claimed_variance_is_the_real_error(kind):
    model, truth = sparse_recovery(np.random.default_rng(1), kind, 200, 400)
    posterior = solve(model, "spectral")
    assert 0.5 < posterior.variance.mean() / np.mean((posterior.mean - truth) ** 2) < 2


def test_exact_constraints_recover_a_sparse_vector():
    model, truth = sparse_recovery(np.random.default_rng(0), "iid", 100, 200, 0.1, noise=0)
    assert_allclose(solve(model, "spectral").mean, truth, atol=1e-6)


def test_models_with_no_single_decomposition_are_refused():
    kernel = KernelModel(np.eye(2), targets=[1, 1], likelihood=likelihoods.Probit())
    for model in (kernel, probit(np.eye(2), [1, 1], couplings=np.zeros((2, 2)))):
        with pytest.raises(ValueError, match="adaptive"):
            solve(model, "spectral")
