"""Spins and other pairwise models: enumeration, the Gibbs free energy and naive mean field."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from problems import labelled, probit, rbf, symmetric
from scipy.special import logsumexp
from scipy.stats import norm

from adatap import KernelModel, Model, exact, gibbs_free_energy, likelihoods, priors, solve


@given(st.integers(0, 10**6), st.integers(1, 5))
def test_exact_is_the_plain_sum(seed, size):
    rng = np.random.default_rng(seed)
    values, mass = np.array([-1.0, 0.0, 2.0]), np.array([0.2, 0.5, 0.3])
    couplings, fields = symmetric(rng, size) + np.eye(size) / 4, rng.standard_normal(size)
    (design, targets), weights = labelled(rng, 3, size), np.array([0, 0.5, 2])
    rows = {"design": design, "targets": targets, "weights": weights, "offsets": 0.3}
    prior, likelihood = priors.Discrete(values, mass), likelihoods.Probit()
    found = exact(Model(prior, couplings=couplings, fields=fields, likelihood=likelihood, **rows))
    choices = np.array(list(itertools.product(range(3), repeat=size)))
    states = values[choices]
    logs = np.log(mass)[choices].sum(1) + ((states @ couplings / 2 + fields) * states).sum(1)
    logs += norm.logcdf(targets * (states @ design.T + 0.3)) @ weights
    share = np.exp(logs - logsumexp(logs))
    assert_allclose(found.log_z, logsumexp(logs), atol=1e-12)
    assert_allclose(found.mean, share @ states, atol=1e-12)
    assert_allclose(found.covariance(), np.cov(states.T, aweights=share, ddof=0), atol=1e-12)


@pytest.mark.parametrize("field", [50, 400, 1e5])
@pytest.mark.parametrize("size", [12, 420])
def test_frozen_spins_act_as_fields_on_the_rest(size, field):
    rng = np.random.default_rng(0)
    couplings, fields = symmetric(rng, size, 0.6), 0.3 * rng.standard_normal(size)
    signs = np.array([1, -1, 1, 1])
    fields[:4] = field * signs
    posterior = solve(Model(priors.Ising(), couplings=couplings, fields=fields), tol=1e-9)
    felt = fields[4:] + couplings[4:, :4] @ signs
    rest = solve(Model(priors.Ising(), couplings=couplings[4:, 4:], fields=felt), tol=1e-9)
    frozen = 4 * (field - np.log(2)) + signs @ couplings[:4, :4] @ signs / 2
    assert_allclose(posterior.mean, np.r_[signs, rest.mean], atol=1e-8)
    assert_allclose(posterior.log_z, rest.log_z + frozen, atol=1e-8, rtol=0)
    assert_allclose(posterior.covariance(), np.pad(rest.covariance(), (4, 0)), atol=1e-8)
    reaction = np.diag(couplings[:4, 4:] @ rest.covariance() @ couplings[4:, :4])
    assert_allclose(posterior.onsager[:4], reaction, atol=1e-8)
    local = fields[:4] + couplings[:4] @ posterior.mean - reaction * signs
    assert_allclose(posterior.cavity_field[:4], local, atol=1e-8, rtol=0)
    assert np.isfinite(posterior.sample_gaussian(2, seed=0)).all()


def test_covariance_and_mean_are_derivatives():
    rng = np.random.default_rng(1)
    couplings, fields, direction = symmetric(rng, 10, 0.5), *rng.standard_normal((2, 10))
    down, at, up = (
        solve(Model(priors.Ising(), couplings=couplings, fields=fields + d * direction), tol=1e-11)
        for d in (-1e-5, 0, 1e-5)
    )
    assert_allclose((up.log_z - down.log_z) / 2e-5, at.mean @ direction, atol=1e-7)
    assert_allclose((up.mean - down.mean) / 2e-5, at.covariance() @ direction, atol=0.02)


@pytest.mark.parametrize(
    "prior",
    [
        priors.Ising(),
        priors.Gaussian(),
        priors.SpikeAndSlab(0.4),
        priors.Discrete([-1, 0, 2]),
        priors.Uniform(-1, 2),
        priors.Laplace(),
    ],
    ids=repr,
)
def test_gibbs_free_energy_is_stationary_at_the_solution(prior):
    rng = np.random.default_rng(2)
    couplings = symmetric(rng, 8, 0.3) - np.eye(8)
    model = Model(prior, couplings=couplings, fields=0.5 * rng.standard_normal(8))
    posterior = solve(model, tol=1e-11)
    first, second = rng.standard_normal((2, 8))

    def energy(step):
        mean = posterior.mean + step * first
        spins = isinstance(prior, priors.Ising)
        variance = 1 - mean**2 if spins else posterior.variance + step * second
        return gibbs_free_energy(model, mean, variance)

    assert_allclose(energy(0), -posterior.log_z, atol=1e-9)
    assert abs(energy(1e-5) - energy(-1e-5)) / 2e-5 < 1e-5
    assert energy(1e-2) > energy(0) + 1e-5


def test_gibbs_free_energy_of_frozen_and_impossible_spins():
    model = Model(priors.Ising(), couplings=[[0, 0.5], [0.5, 0]], fields=[1, 0])
    assert_allclose(gibbs_free_energy(model, [1, -1], [0, 0]), 2 * np.log(2) - 0.5, atol=1e-9)
    with pytest.raises(ValueError, match="out of reach"):
        gibbs_free_energy(model, [0.5, 0], [0.2, 1])


@given(st.integers(0, 10**6), st.floats(0.1, 3))
def test_naive_solves_its_equations_and_bounds_log_z(seed, beta):
    rng = np.random.default_rng(seed)
    couplings, fields = symmetric(rng, 10, beta), 0.3 * rng.standard_normal(10)
    model = Model(priors.Ising(), couplings=couplings, fields=fields)
    posterior = solve(model, "naive")
    assert_allclose(posterior.mean, np.tanh(fields + couplings @ posterior.mean), atol=1e-5)
    assert posterior.log_z < exact(model).log_z


def test_naive_gaussian_has_exact_means_and_conditional_variances():
    rng = np.random.default_rng(3)
    design = rng.standard_normal((40, 12)) + 2 * rng.standard_normal((40, 1))
    rows = {"design": design, "targets": design[:, 0], "likelihood": likelihoods.Gaussian(0.1)}
    model = Model(priors.Gaussian(), **rows)
    naive, truth = solve(model, "naive", tol=1e-8), solve(model)
    precision = np.eye(12) + design.T @ design / 0.1
    gap = np.log(np.diag(precision)).sum() - np.linalg.slogdet(precision)[1]
    assert_allclose(naive.mean, truth.mean, atol=1e-6)
    assert_allclose(naive.variance, 1 / np.diag(precision), rtol=1e-6)
    assert_allclose(naive.log_z, truth.log_z - gap / 2, atol=1e-6)


def test_naive_on_labels():
    design, targets = labelled(np.random.default_rng(4), 200, 4)
    naive, adaptive = (solve(probit(design, targets), method) for method in ("naive", "adaptive"))
    assert_allclose(naive.mean, adaptive.mean, atol=0.01)
    assert adaptive.log_z - 0.5 < naive.log_z < adaptive.log_z
    with pytest.raises(ValueError, match="adaptive"):
        solve(probit(design, targets, noise=0), "naive")


def test_naive_gaussian_process_solves_its_equations():
    inputs, targets = labelled(np.random.default_rng(5), 40, 2)
    kernel = rbf(inputs, inputs, 3.0)
    posterior = solve(
        KernelModel(kernel, targets=targets, likelihood=likelihoods.Probit()), "naive"
    )
    cavity = -posterior.cavity_field / posterior.onsager
    slope = targets * norm.pdf(cavity / 2) / norm.cdf(targets * cavity / 2) / 2
    assert_allclose(cavity, kernel @ slope - 3 * slope, atol=1e-5)
    assert_allclose(posterior.mean, kernel @ slope, atol=1e-5)
