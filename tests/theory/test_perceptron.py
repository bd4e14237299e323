"""The Gardner formula, the capacity and the perceptron iteration, against independent truth."""

import itertools
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import brentq
from scipy.special import log_ndtr

from adatap.likelihoods import Gaussian, Interval, Logistic, Potential, Probit
from adatap.theory import capacity, gardner, perceptron_iteration, perceptron_overlaps
from tests.reference import entries, label

HALF_SPACE = Probit(noise_variance=0)
STEP = Potential(lambda h: np.where(h >= 0, 0, -np.inf), [0])
FIELDS = {
    "q": "overlap",
    "r": "r",
    "phi": "free_entropy",
    "mean_dpsi": "mean_psi_derivative",
    "at": "at_number",
    "a": "magnetizations",
    "b": "responses",
}


def named(given):
    kappa, b, s = given.get("kappa", 0), given.get("b"), given.get("s")
    return {
        "half_space": Probit(noise_variance=0, margin=kappa),
        "soft_step": Potential(lambda h: np.where(h >= kappa, 0, -b), [kappa]),
        "quadratic": Potential(lambda h: -((h - kappa) ** 2) / (2 * s)),
        "logistic": Potential(lambda h: -np.logaddexp(0, -b * h)),
    }[given["u"]]


@cache
def solved(function, option, **given):
    """Several reference entries share one computation."""
    return function(given["alpha"], named(given), option)


def over(*names):
    return pytest.mark.parametrize("entry", entries(*names), ids=label)


def matches(value, entry):
    assert_allclose(value, entry["value"], rtol=0, atol=entry["tolerance"])


def draw(alpha, n, seed=0):
    return np.random.default_rng(seed).standard_normal((round(alpha * n), n)) / np.sqrt(n)


@over("perceptron", "perceptron_spherical")
def test_reference_solutions(entry):
    group, name = entry["name"].split(".")
    weights = "ising" if group == "perceptron" else "spherical"
    solution = solved(gardner, weights, **entry["parameters"])
    matches(getattr(solution, FIELDS[name]), entry)


@over("psi")
def test_reference_psi(entry):
    likelihood, q, x = named(entry["parameters"]), *map(entry["parameters"].get, "qx")
    alpha = brentq(lambda alpha: gardner(alpha, likelihood).overlap - q, 0.1, 1.25, xtol=1e-14)
    solution = gardner(alpha, likelihood)
    matches((solution.psi if entry["name"] == "psi.value" else solution.psi_derivative)(x), entry)


@over("capacity")
def test_reference_capacities(entry):
    margin, name = entry["parameters"]["kappa"], entry["name"].split(".")[1]
    if name == "ising_alpha_at":
        likelihood, end = Probit(0, margin), 2 / np.pi * capacity(margin, "spherical")
        matches(brentq(lambda a: gardner(a, likelihood).at_number - 1, 0.1, 0.99 * end), entry)
    else:
        matches(capacity(margin, name), entry)


@over("perceptron_iteration")
def test_reference_overlaps(entry):
    found = solved(perceptron_overlaps, 6, **entry["parameters"])
    name = entry["name"].split(".")[1]
    matches(getattr(found, FIELDS.get(name, name)), entry)
    assert found.converges == (entry["parameters"]["alpha"] != 1.1)


@over("perceptron_matrix")
def test_reference_trajectories(entry):
    found = perceptron_iteration(entry["parameters"]["X"], named(entry["parameters"]), 4)
    matches((found.responses if "rho" in entry["name"] else found.magnetizations)[2:], entry)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(0.01, 3), st.floats(0.1, 3), st.sampled_from(["ising", "spherical"]))
def test_a_gaussian_likelihood_has_closed_forms(alpha, noise, weights):
    found = gardner(alpha, Gaussian(noise + alpha), weights)
    total = noise + alpha + 1 - found.overlap
    assert_allclose(found.r, (1 + found.overlap) / total**2, rtol=1e-10)
    assert_allclose(found.psi([0.0, 2.0]), [1 / total, -1 / total], rtol=1e-10)
    if weights == "spherical":
        assert_allclose(found.overlap / found.variance**2, alpha * found.r, rtol=1e-10)


@pytest.mark.parametrize(
    ("weights", "end", "slope"), [("ising", 4 / np.pi, 1), ("spherical", 2, 0.5)]
)
def test_the_approach_to_full_overlap(weights, end, slope):
    # r -> (1 + (1 - q)) / (2 (1 - q)^2) to first order, which fixes how 1 - q vanishes.
    found = gardner(end * (1 - 1e-9), HALF_SPACE, weights)
    assert_allclose(found.variance, slope * 1e-9, rtol=1e-3)
    with pytest.raises(ValueError, match=rf"alpha must be in \[0, {str(end)[:6]}"):
        gardner(end * 1.001, HALF_SPACE, weights)


def test_a_potential_agrees_with_the_closed_form_near_full_overlap():
    found, closed = gardner(1.2732, STEP), gardner(1.2732, HALF_SPACE)
    assert_allclose(found.variance, closed.variance, rtol=1e-8)
    assert_allclose(found.free_entropy, closed.free_entropy, rtol=1e-8)


def test_only_a_hard_constraint_has_a_capacity():
    tilted = Potential(lambda h: np.where(h >= 0, -1 - h, -np.inf), [0])
    for likelihood in (HALF_SPACE, tilted):
        assert not gardner(0.83, likelihood).past_capacity
        assert gardner(0.84, likelihood).past_capacity
    assert not gardner(5, Logistic()).past_capacity
    found = perceptron_overlaps(0.9, HALF_SPACE, 1)
    assert found.converges
    assert found.solution.past_capacity


def test_an_even_potential_stays_at_zero():
    even = Potential(lambda h: -h * h / 2)
    assert_allclose(gardner(1, even).free_entropy, -np.log(2) / 2)
    assert not perceptron_overlaps(1, even, 3).magnetizations.any()
    trajectory = perceptron_iteration(draw(1, 20), even, 3)
    assert_allclose(trajectory.magnetizations, 0, atol=1e-12)
    assert trajectory.decompose().reduced_matrices == ()


def test_enumeration():
    states = np.array(list(itertools.product([-1, 1], repeat=12)))
    values = [
        np.log(np.exp(log_ndtr(states @ draw(0.5, 12, seed).T).sum(axis=1)).mean()) / 12
        for seed in range(100)
    ]
    assert_allclose(np.mean(values), gardner(0.5, Probit()).free_entropy, atol=0.005)


def test_the_structure_theorem():
    design = draw(0.5, 3000)
    trajectory = perceptron_iteration(design, HALF_SPACE, 5)
    parts, m = trajectory.decompose(), trajectory.magnetizations
    predicted = perceptron_overlaps(0.5, HALF_SPACE, 4)
    assert_allclose(m[1:5] @ m[5] / 3000, predicted.magnetizations, atol=0.03)
    for side, iterates in ((parts.weights, m), (parts.rows, trajectory.responses)):
        size = iterates.shape[1]
        assert_allclose(side.xi @ side.xi.T / size, np.eye(5), atol=0.12)
        assert_allclose(side.basis[:4] @ iterates[5] / size, side.gamma[:4], atol=0.06)
        assert_allclose(np.mean(side.eta**2, axis=1), side.eta_variance, rtol=0.4)
        assert side.residual.max() < 0.08
    e, f = parts.weights.basis[:2], parts.rows.basis[:2]
    vector = design.T @ (m[4, :1500] - f.T @ (f @ m[4, :1500]) / 1500)
    assert_allclose(
        parts.reduced_matrices[2].T @ m[4, :1500], vector - e.T @ (e @ vector) / 3000, atol=1e-12
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gardner(-1, HALF_SPACE), "alpha must be one number, at least 0"),
        (lambda: gardner(np.nan, HALF_SPACE), "alpha has NaN"),
        (lambda: gardner(1, np.tanh), "Potential"),
        (lambda: gardner(1, Interval()), "target"),
        (lambda: gardner(1, Probit([1, 2])), "same for every row"),
        (lambda: gardner(1, HALF_SPACE, "binary"), "weights must be"),
        (lambda: capacity(-1, "spherical"), "margin .* at least 0"),
        (lambda: perceptron_overlaps(0.5, HALF_SPACE, 0), "steps"),
        (lambda: perceptron_iteration(np.ones(3), HALF_SPACE, 2), "design must be a matrix"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_an_unscaled_design_warns():
    with pytest.warns(UserWarning, match="Rescale"):
        perceptron_iteration(10 * draw(0.5, 100), HALF_SPACE, 2)
