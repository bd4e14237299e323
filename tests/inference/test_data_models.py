"""Designs and kernels: one site against integration, forms against each other, and weights."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from problems import labelled, probit, rbf
from scipy.integrate import quad
from scipy.stats import multivariate_normal, norm

from adatap import KernelModel, Model, exact, likelihoods, priors, solve

ROWS = [
    (likelihoods.Probit(0.5, margin=0.3), -1.0),
    (likelihoods.Probit(0), 1.0),
    (likelihoods.Logistic(), 1.0),
    (likelihoods.Gaussian(0.3), 0.7),
    (likelihoods.StudentT(3, 0.4), 4.0),
    (likelihoods.Poisson(), 7.0),
    (likelihoods.Binomial(), [3.0, 10.0]),
    (likelihoods.Interval(), [0.0, 2.0]),
    (likelihoods.Interval(0.2), [2.0, np.inf]),
    (likelihoods.Potential(lambda h: -np.abs(h), breakpoints=(0,)), None),
]
CONTINUOUS = [
    priors.Gaussian(mean=1, variance=2),
    priors.Laplace(0.7),
    priors.Exponential(0.7),
    priors.Uniform(0, 2),
]


def integrated(log_weight):
    def moment(power):
        def integrand(x):
            return x**power * np.exp(log_weight(np.array([x]))).item()

        return quad(integrand, -25, 25, points=[0, 2, 4], epsabs=1e-13, limit=200)[0]

    mass, first, second = map(moment, range(3))
    return np.log(mass), first / mass, second / mass - (first / mass) ** 2


def summary(posterior):
    return posterior.log_z, posterior.mean[0], posterior.variance[0]


@pytest.mark.parametrize(("likelihood", "target"), ROWS, ids=lambda v: type(v).__name__)
def test_one_variable_under_one_likelihood(likelihood, target):
    targets = None if target is None else np.array([target])
    model = Model(priors.Gaussian(), design=[[1.5]], targets=targets, likelihood=likelihood)
    truth = integrated(lambda s: norm.logpdf(s / 1.5) + likelihood.log_density(model.targets, s))
    log_z, mean, variance = truth[0] - np.log(1.5), truth[1], truth[2]
    assert_allclose(summary(solve(model)), [log_z, mean / 1.5, variance / 2.25], atol=1e-7)
    kernel = solve(KernelModel([[2.25]], targets=targets, likelihood=likelihood))
    assert_allclose(summary(kernel), [log_z, mean, variance], atol=1e-7)
    assert_allclose(kernel.marginal(0).mean, mean, atol=1e-7)


@pytest.mark.parametrize("prior", CONTINUOUS, ids=repr)
def test_one_variable_under_one_prior(prior):
    truth = integrated(lambda s: prior.log_density(s) + 2 * s - 0.4 * s**2)
    assert_allclose(summary(solve(Model(prior, couplings=[[-0.8]], fields=2))), truth, atol=1e-7)


@pytest.mark.parametrize("prior", [priors.Ising(), priors.Discrete([0, 1, 3], [0.5, 0.3, 0.2])])
def test_one_discrete_variable(prior):
    model = Model(prior, couplings=[[0.3]], fields=-0.4)
    assert_allclose(summary(solve(model)), summary(exact(model)), atol=1e-9)


def test_one_sparse_variable():
    likelihood = likelihoods.Gaussian(0.1)
    model = Model(priors.SpikeAndSlab(0.2, 2), design=[[1]], targets=[0.9], likelihood=likelihood)
    spike, slab = 0.8 * norm.pdf(0.9, 0, 0.1**0.5), 0.2 * norm.pdf(0.9, 0, 2.1**0.5)
    posterior = solve(model)
    assert_allclose(posterior.log_z, np.log(spike + slab))
    assert_allclose(posterior.inclusion_probability, slab / (spike + slab))
    assert_allclose(posterior.mean, slab / (spike + slab) * 0.9 * 2 / 2.1)


def assert_same(left, right, new):
    assert left.converged
    assert right.converged
    assert_allclose(left.log_z, right.log_z, atol=1e-6)
    assert_allclose(left.mean, right.mean, atol=1e-6)
    assert_allclose(left.covariance(), right.covariance(), atol=1e-6)
    assert_allclose(left.predict(new), right.predict(new), atol=1e-6)
    assert_allclose(left.loo.elpd, right.loo.elpd, atol=1e-5)


@pytest.mark.parametrize(
    "prior", [priors.Gaussian(), priors.Laplace(), priors.SpikeAndSlab(0.4), priors.Ising()]
)
@pytest.mark.parametrize("likelihood", [likelihoods.Gaussian(0.3), likelihoods.StudentT(4, 0.7)])
def test_data_space_agrees_with_weight_space(prior, likelihood):
    rng = np.random.default_rng(4)
    design = rng.standard_normal((25, 40)) / 6
    targets = design @ rng.standard_normal(40) + (np.arange(25) == 3) * 5
    rows = {"design": design, "targets": targets, "likelihood": likelihood, "fields": 0.1}
    wide = solve(Model(prior, **rows), tol=1e-9)
    square = solve(Model(prior, couplings=np.zeros((40, 40)), **rows), tol=1e-9)
    assert_same(wide, square, rng.standard_normal((3, 40)))
    assert_allclose(wide.onsager, square.onsager, atol=1e-6)


@given(st.integers(0, 10**6), st.integers(2, 30), st.integers(1, 30))
def test_linear_kernel_agrees_with_the_design(seed, rows, columns):
    rng = np.random.default_rng(seed)
    design, targets = labelled(rng, rows, columns)
    options = {"offsets": rng.standard_normal(rows), "weights": rng.choice([0, 0.5, 1, 3], rows)}
    linear = solve(probit(design, targets, **options), tol=1e-8)
    model = KernelModel(
        design @ design.T, targets=targets, likelihood=likelihoods.Probit(), **options
    )
    kernel = solve(model, tol=1e-8)
    assert_allclose(kernel.log_z, linear.log_z, atol=1e-6)
    assert_allclose([kernel.mean, kernel.variance], linear.predict(design), atol=1e-6)
    assert_allclose(kernel.covariance(), design @ linear.covariance() @ design.T, atol=1e-6)
    assert_allclose(kernel.loo.log_density, linear.loo.log_density, atol=1e-6)


def test_negative_site_precisions_in_the_kernel_form():
    rng = np.random.default_rng(2)
    design = rng.standard_normal((30, 3))
    targets = design @ [1, -1, 0.5] + 0.3 * rng.standard_normal(30) + 3 * (np.arange(30) % 9 == 0)
    rows = {"targets": targets, "likelihood": likelihoods.StudentT(3, 0.3)}
    kernel = solve(KernelModel(design @ design.T, **rows), tol=1e-9)
    linear = solve(Model(priors.Gaussian(), design=design, **rows), tol=1e-9)
    assert (kernel.variance > kernel.loo.variance).any()
    assert_allclose(kernel.log_z, linear.log_z, atol=1e-7)
    assert_allclose(kernel.covariance(), design @ linear.covariance() @ design.T, atol=1e-7)


@pytest.mark.parametrize("columns", [3, 30])
@pytest.mark.parametrize("likelihood", [likelihoods.Logistic(), likelihoods.Gaussian(0.4)])
def test_a_weight_is_a_count(columns, likelihood):
    rng = np.random.default_rng(5)
    design, targets = labelled(rng, 12, columns)
    counts, prior = rng.integers(0, 4, 12), priors.Laplace()
    repeated = Model(
        prior,
        design=design.repeat(counts, 0),
        targets=targets.repeat(counts),
        likelihood=likelihood,
    )
    weighted = Model(prior, design=design, targets=targets, likelihood=likelihood, weights=counts)
    left, right = solve(weighted, tol=1e-9), solve(repeated, tol=1e-9)
    assert_same(left, right, design)
    assert_allclose(left.loo.se, right.loo.se, atol=1e-6)


@pytest.mark.parametrize(("likelihood", "target"), [ROWS[0], ROWS[3], ROWS[5]])
def test_a_fractional_weight_is_a_power(likelihood, target):
    model = KernelModel([[1]], targets=[target], likelihood=likelihood, weights=0.3)
    truth = integrated(lambda h: norm.logpdf(h) + 0.3 * likelihood.log_density(model.targets, h))
    assert_allclose(summary(solve(model)), truth, atol=1e-7)


@pytest.mark.parametrize("length", [0.3, 1.0, 3.0])
def test_evidence_is_an_orthant_probability(length):
    inputs, targets = np.array([[0.0], [0.5], [1.2], [2.0]]), np.array([1, 1, -1, 1])
    kernel = rbf(inputs, inputs, 1.0, length)
    posterior = solve(KernelModel(kernel, targets=targets, likelihood=likelihoods.Probit()))
    signed = (kernel + np.eye(4)) * np.outer(targets, targets)
    truth = multivariate_normal(cov=signed, seed=0).cdf(np.zeros(4))
    assert_allclose(posterior.log_z, np.log(truth), atol=5e-3)


def test_couplings_and_a_design_together_against_enumeration():
    rng = np.random.default_rng(6)
    design, targets = labelled(rng, 10, 14)
    upper = np.triu(rng.uniform(-0.1, 0.1, (14, 14)), 1)
    rows = {"design": design, "targets": targets, "likelihood": likelihoods.Probit()}
    model = Model(priors.Ising(), couplings=upper + upper.T, fields=0.1, **rows)
    posterior, naive, truth = solve(model), solve(model, "naive"), exact(model)
    error, naive_error = (np.abs(p.mean - truth.mean).mean() for p in (posterior, naive))
    assert error < naive_error / 5
    assert_allclose(posterior.covariance(), truth.covariance(), atol=0.03)
    # What is left of ln Z is the method's own error, which the higher cumulants predict.
    sites, loo = np.vstack([np.eye(14), design]), posterior.loo
    covariance = sites @ posterior.covariance() @ sites.T
    ratio = covariance / np.outer(np.diag(covariance), np.diag(covariance))
    np.fill_diagonal(ratio, 0)
    third, fourth = np.hstack(
        [
            model.prior.cumulants(posterior.cavity_field, posterior.onsager),
            model.likelihood.cumulants(targets, loo.mean, loo.variance),
        ]
    )
    error = third @ ratio**3 @ third / 12 + fourth @ ratio**4 @ fourth / 48
    assert_allclose(posterior.log_z + error, truth.log_z, atol=0.003)


@pytest.mark.parametrize("shape", [(200, 200), (500, 5), (5, 500)])
def test_noise_free_perceptron_converges(shape):
    design, targets = labelled(np.random.default_rng(7), *shape, noise=0)
    posterior = solve(probit(design, targets, noise=0))
    assert posterior.converged
    assert (targets * (design @ posterior.mean) > 0).all()


def test_noise_free_sparse_recovery_is_exact():
    rng = np.random.default_rng(8)
    design, truth = (
        rng.standard_normal((60, 100)),
        rng.standard_normal(100) * (rng.random(100) < 0.2),
    )
    rows = {"design": design, "targets": design @ truth, "likelihood": likelihoods.Gaussian(0)}
    posterior = solve(Model(priors.SpikeAndSlab(0.2), **rows))
    assert posterior.converged
    assert_allclose(posterior.mean, truth, atol=1e-7)


@pytest.mark.parametrize("columns", [4, 60])
def test_degenerate_rows_and_columns(columns):
    design, targets = labelled(np.random.default_rng(9), 30, columns)
    design[:, 1], design[:, 2], design[0] = design[:, 0], 0, 0
    offsets = np.r_[-40 * targets[0], np.zeros(29)]
    posterior = solve(probit(design, targets, offsets=offsets), tol=1e-9)
    without = solve(probit(design[1:], targets[1:]), tol=1e-9)
    assert_allclose(posterior.mean, without.mean, atol=1e-7)
    assert_allclose(posterior.log_z, without.log_z + norm.logcdf(-40))
    assert_allclose(posterior.mean[0], posterior.mean[1])
    assert_allclose([posterior.mean[2], posterior.variance[2]], [0, 1], atol=1e-12)


def test_float32_steps_leave_no_trace():
    design, targets = labelled(np.random.default_rng(10), 450, 20)
    model = KernelModel(design @ design.T, targets=targets, likelihood=likelihoods.Probit())
    kernel, linear = solve(model, tol=1e-10), solve(probit(design, targets), tol=1e-10)
    assert_allclose(kernel.loo.variance, linear.loo.variance, rtol=1e-8)
    assert_allclose(kernel.log_z, linear.log_z, atol=1e-9)
