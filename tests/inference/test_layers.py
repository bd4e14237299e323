"""Models with layers, against collapsed models, enumeration and grids."""

import itertools

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator
from scipy.special import logsumexp
from scipy.stats import norm

import adatap
from adatap import Model, activations, likelihoods, priors, solve

SPINS = np.array(list(itertools.product([-1.0, 1], repeat=12)))


def matrices(rng, *sizes):
    return [rng.standard_normal((m, n)) / np.sqrt(n) for n, m in itertools.pairwise(sizes)]


@pytest.mark.parametrize("prior", [priors.Gaussian(mean=0.5), priors.Laplace()])
def test_linear_layers_with_noise_equal_the_collapsed_model(prior):
    rng = np.random.default_rng(0)
    (first, second, design), shift = matrices(rng, 4, 7, 5, 6), rng.standard_normal(7)
    targets = rng.standard_normal(6)
    layers = [
        (first, activations.Linear(0.3), shift),
        (sparse.csr_array(second), activations.Linear(0.1)),
    ]
    rows = {"design": design, "targets": targets, "likelihood": likelihoods.Gaussian(0.2)}
    found = solve(Model(prior, layers=layers, fields=0.1, **rows), tol=1e-11)
    passed = design @ second
    root = np.linalg.cholesky(0.3 * passed @ passed.T + 0.1 * design @ design.T + 0.2 * np.eye(6))
    white = np.linalg.solve(root, np.c_[passed @ first, targets - passed @ shift])
    rows = {"design": white[:, :4], "targets": white[:, 4], "likelihood": likelihoods.Gaussian(1)}
    expected = solve(Model(prior, fields=0.1, **rows), tol=1e-11)
    assert_allclose(found.mean, expected.mean, atol=1e-9)
    assert_allclose(found.covariance(), expected.covariance(), atol=1e-9)
    assert found.log_z == pytest.approx(expected.log_z - np.log(root.diagonal()).sum(), abs=1e-9)
    assert_allclose(found.marginal(-1).interval(0.9), expected.marginal(3).interval(0.9), atol=1e-7)
    # The first layer's noise, given the input, is one more Gaussian regression.
    gain = 0.3 * passed.T @ np.linalg.inv(root @ root.T)
    kept, latent = np.eye(7) - gain @ passed, first @ found.mean + shift
    assert_allclose(found.layers[0].mean, kept @ latent + gain @ targets, atol=1e-9)
    covariance = kept @ first @ found.covariance() @ first.T @ kept.T + 0.3 * kept
    assert_allclose(found.layers[0].variance, covariance.diagonal(), atol=1e-9)
    assert_allclose(found.predict(np.eye(5)), found.layers[1], atol=1e-12)
    assert found.diagnose().reliable


def test_binary_inputs_of_noisy_units_are_near_enumeration():
    errors = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        (matrix,) = matrices(rng, 12, 24)
        outputs = np.maximum(SPINS @ matrix.T, 0)
        targets = outputs[rng.integers(4096)] + np.sqrt(0.1) * rng.standard_normal(24)
        logs = norm.logpdf(targets, outputs, np.sqrt(0.1)).sum(axis=1) - 12 * np.log(2)
        mass = np.exp(logs - logsumexp(logs))
        rows = {"design": np.eye(24), "targets": targets, "likelihood": likelihoods.Gaussian(0.1)}
        found = solve(Model(priors.Ising(), layers=[(matrix, "relu")], **rows), tol=1e-4)
        gaps = found.mean - mass @ SPINS, found.layers[0].mean - mass @ outputs
        errors.append([*(np.abs(gap).mean() for gap in gaps), abs(found.log_z - logsumexp(logs))])
        assert_allclose(found.probabilities[:, 1], (1 + found.mean) / 2, atol=1e-12)
    assert (np.mean(errors, axis=0) < [0.05, 0.05, 0.3]).all()


@pytest.mark.parametrize("activation", ["relu", activations.Sign(), np.tanh])
def test_units_that_share_no_input_are_exact(activation):
    function, targets = activations.as_activation(activation), np.array([0.8, -0.1, 1.5])
    layers = [(np.diag([1.0, 2, -1]), activation, 0.2)]
    rows = {"design": np.eye(3), "targets": targets, "likelihood": likelihoods.Gaussian(0.5)}
    found = solve(Model(priors.Gaussian(), layers=layers, **rows), tol=1e-8)
    x = np.arange(-8, 8, 1e-3)[:, None] + 5e-4
    outputs = function(x * [1, 2, -1] + 0.2)
    mass = norm.pdf(x) * norm.pdf(targets, outputs, 0.5**0.5) * 1e-3
    assert found.log_z == pytest.approx(np.log(mass.sum(axis=0)).sum(), abs=2e-3)
    for values, own in ((x, found), (outputs, found.layers[0])):
        mean = np.average(values + 0 * mass, 0, mass)
        assert_allclose(own.mean, mean, atol=1e-3)
        assert_allclose(own.variance, np.average((values - mean) ** 2, 0, mass), atol=1e-3)


def network(seed, noise=0.05):
    rng = np.random.default_rng(seed)
    first, second, design = matrices(rng, 40, 80, 80, 120)
    signal = rng.standard_normal(40)
    latent = design @ np.maximum(second @ np.maximum(first @ signal, 0), 0)
    targets = latent + np.sqrt(noise) * rng.standard_normal(120)
    rows = {"design": design, "targets": targets, "likelihood": likelihoods.Gaussian(noise)}
    return Model(priors.Gaussian(), layers=[(first, "relu"), (second, "relu")], **rows), signal


def test_two_layers_claim_their_error_and_predict_left_out_rows():
    model, signal = network(0)
    found = solve(model)
    assert found.converged
    assert 0.5 < np.mean((found.mean - signal) ** 2) / found.variance.mean() < 1.6
    refit = found.refit_loo([0, 1], tol=1e-3)
    assert_allclose(refit.log_density[:2], found.loo.log_density[:2], atol=0.05)
    assert solve(model, init=found).n_iter <= 3


def test_the_verdict_sees_a_second_mode():
    rows = {"design": np.ones((1, 2)), "targets": [2.0], "likelihood": likelihoods.Gaussian(0.05)}
    layers = [(np.array([[1.0], [-1.1]]), "relu")]  # nearly |x|
    found = solve(Model(priors.Gaussian(), layers=layers, **rows))
    assert not found.diagnose().reliable


def small(**changes):
    given = {"layers": [(np.ones((3, 2)), "relu")], "design": np.eye(3), "targets": np.ones(3)}
    return Model(priors.Ising(), **(given | {"likelihood": likelihoods.Gaussian()} | changes))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: small(layers=(np.ones((3, 2)), "relu")), r"layers\[0\] must be"),
        (lambda: small(layers=[(np.ones((2, 3)), "relu")]), "2 units.*design has 3 columns"),
        (lambda: small(layers=[(np.ones((3, 2)), "relu", [1, 2])]), r"offsets of layers\[0\]"),
        (lambda: small(layers=[(np.ones((3, 2)) * np.nan, "relu")]), r"layers\[0\] has NaN"),
        (lambda: small(design=aslinearoperator(np.eye(3))), "not an operator"),
        (lambda: small(design=None), "identity matrix"),
        (lambda: small(targets=np.ones((2, 3))), "one real problem"),
        (lambda: solve(small(), "spectral"), "use method='adaptive'"),
        (lambda: solve(small(), init=solve(small(layers=None))), "init must be"),
        (lambda: adatap.exact(small()), "does not apply to a model with layers"),
        (lambda: adatap.solve_states(small()), "does not apply to a model with layers"),
        (lambda: adatap.sample(small()), "layers"),
    ],
)
def test_what_does_not_apply_says_so(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_plots_and_arviz_take_the_answer():
    found, figure = solve(small()), Figure()
    points = adatap.plots.coefficients(found, figure.add_subplot()).lines[0].get_xdata()
    assert_allclose(points, found.mean)
    assert (
        len(adatap.plots.convergence(found, figure.add_subplot()).lines[0].get_xdata())
        == found.n_iter
    )
    assert adatap.plots.calibration(found, figure.add_subplot()).patches
    pytest.importorskip("arviz")
    scores = adatap.formats.to_arviz(found)
    name = "elpd_loo" if hasattr(scores, "elpd_loo") else "elpd"  # as ArviZ calls it from 1.0
    assert getattr(scores, name) == pytest.approx(found.loo.elpd)
