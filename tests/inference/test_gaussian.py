"""Gaussian models are exact (Opper & Winther 2001, App. A)."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from problems import rbf, symmetric
from scipy.stats import multivariate_normal, norm

from adatap import KernelModel, Model, likelihoods, priors, solve

TIGHT = {"rtol": 1e-9, "atol": 1e-9}


def conditioned(mean, covariance, design, targets, noise):
    joint = design @ covariance @ design.T + np.diag(noise + 0 * targets)
    gain = np.linalg.solve(joint, design @ covariance).T
    evidence = multivariate_normal(design @ mean, joint).logpdf(targets)
    return (
        mean + gain @ (targets - design @ mean),
        covariance - gain @ design @ covariance,
        evidence,
    )


def coupled(mean, variance, couplings, fields):
    covariance = np.linalg.inv(np.diag(1 / variance) - couplings)
    pull = fields + mean / variance
    log_z = np.linalg.slogdet(covariance / variance)[1] + pull @ covariance @ pull
    return covariance @ pull, covariance, (log_z - (mean**2 / variance).sum()) / 2


@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(1, 12), st.booleans(), st.booleans())
def test_any_shape_with_couplings_and_constraints(seed, size, rows, with_couplings, constrained):
    rng = np.random.default_rng(seed)
    centre, variance = rng.standard_normal(size), rng.uniform(0.5, 1.5, size)
    couplings = (symmetric(rng, size, 0.15) - 0.2 * np.eye(size)) * with_couplings
    fields, design = rng.standard_normal(size), rng.standard_normal((rows, size))
    targets, offsets = rng.standard_normal((2, rows))
    noise = rng.uniform(0.1, 1, rows)
    noise[: constrained * size // 2] = 0
    posterior = solve(
        Model(
            priors.Gaussian(mean=centre, variance=variance),
            couplings=couplings if with_couplings else None,
            fields=fields,
            design=design,
            targets=targets,
            offsets=offsets,
            likelihood=likelihoods.Gaussian(noise),
        )
    )
    *before, log_z = coupled(centre, variance, couplings, fields)
    mean, covariance, evidence = conditioned(*before, design, targets - offsets, noise)
    assert posterior.converged
    assert_allclose(posterior.mean, mean, **TIGHT)
    assert_allclose(posterior.covariance(), covariance, **TIGHT)
    assert_allclose(posterior.log_z, log_z + evidence, **TIGHT)
    new = rng.standard_normal((3, size))
    assert_allclose(
        posterior.predict(new), [new @ mean, np.diag(new @ covariance @ new.T)], **TIGHT
    )
    if rows > 1:
        mean, covariance, _ = conditioned(*before, design[1:], (targets - offsets)[1:], noise[1:])
        centre, spread = design[0] @ mean + offsets[0], design[0] @ covariance @ design[0]
        found = posterior.loo.mean[0], posterior.loo.variance[0], posterior.loo.log_density[0]
        score = norm.logpdf(targets[0], centre, np.sqrt(spread + noise[0]))
        assert_allclose(found, [centre, spread, score], **TIGHT)


@pytest.mark.parametrize("size", [1, 7, 450])
def test_couplings_alone(size):
    rng = np.random.default_rng(size)
    couplings, fields = symmetric(rng, size, 0.4) + 0.1 * np.eye(size), rng.standard_normal(size)
    posterior = solve(Model(priors.Gaussian(), couplings=couplings, fields=fields))
    mean, covariance, log_z = coupled(0 * fields, np.ones(size), couplings, fields)
    assert_allclose(posterior.mean, mean, **TIGHT)
    assert_allclose(posterior.covariance(), covariance, **TIGHT)
    assert_allclose(posterior.log_z, log_z, **TIGHT)
    assert_allclose(posterior.onsager, 1 - 1 / np.diag(covariance), **TIGHT)


@pytest.mark.parametrize(("size", "noise"), [(5, 0.0), (30, 0.3), (420, 0.3)])
def test_gaussian_process(size, noise):
    rng = np.random.default_rng(size)
    inputs, targets = rng.standard_normal((size + 4, 3)), rng.standard_normal(size)
    kernel = rbf(inputs, inputs, 2.0)
    likelihood = likelihoods.Gaussian(noise)
    posterior = solve(KernelModel(kernel[:size, :size], targets=targets, likelihood=likelihood))
    picked = np.eye(size + 4)[:size]
    mean, covariance, evidence = conditioned(np.zeros(size + 4), kernel, picked, targets, noise)
    assert_allclose(posterior.mean, mean[:size], **TIGHT)
    assert_allclose(posterior.covariance(), covariance[:size, :size], **TIGHT)
    assert_allclose(posterior.log_z, evidence, **TIGHT)
    predicted = posterior.predict(kernel[size:, :size], np.diag(kernel)[size:])
    assert_allclose(predicted, [mean[size:], np.diag(covariance)[size:]], **TIGHT)


def test_directions_unseen_by_the_data_keep_the_prior_variance():
    rng = np.random.default_rng(0)
    design = rng.standard_normal((3, 8))
    likelihood = likelihoods.Gaussian(1e-10)
    model = Model(
        priors.Gaussian(variance=2), design=design, targets=[1, 2, 3], likelihood=likelihood
    )
    unseen = np.linalg.svd(design)[2][3:]
    assert_allclose(solve(model).predict(unseen)[1], 2, **TIGHT)


def test_samples_have_the_posterior_moments():
    couplings = symmetric(np.random.default_rng(1), 4, 0.6)
    posterior = solve(Model(priors.Gaussian(), couplings=couplings, fields=1))
    draws = posterior.sample_gaussian(200_000, seed=3)
    assert_allclose(draws.mean(0), posterior.mean, atol=0.015)
    assert_allclose(np.cov(draws.T), posterior.covariance(), atol=0.025)
    assert_allclose(draws[:5], posterior.sample_gaussian(5, seed=3))
