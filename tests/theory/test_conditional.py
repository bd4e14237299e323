"""Conditional moments, against redrawn matrices, closed forms and reference values."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import entries, label
from scipy.optimize import minimize
from scipy.special import logsumexp
from scipy.stats import binom

from adatap.ensembles import SK
from adatap.theory import conditional_free_entropy, conditional_moments, replica, sk_iteration


def draw(size, seed, stack=()):
    noise = np.random.default_rng(seed).normal(size=(*stack, size, size))
    return (noise + noise.swapaxes(-1, -2)) / np.sqrt(2 * size)


def log_z(matrices, beta, field):
    size = matrices.shape[-1]
    spins = np.array(list(product([-1.0, 1.0], repeat=size)))
    pairs = np.einsum("si,sj->ijs", spins, spins).reshape(size**2, -1)
    energy = beta / 2 * matrices.reshape(-1, size**2) @ pairs + field * spins.sum(axis=1)
    return logsumexp(energy, axis=1) - size * np.log(2)


@pytest.mark.parametrize("entry", entries("sk_conditional.f1"), ids=label)
def test_reference_limit(entry):
    found = conditional_free_entropy(entry["parameters"]["beta"], entry["parameters"]["h"], 1)
    assert abs(found[1] - entry["value"]) < entry["tolerance"]


def test_reference_first_moment():
    (entry,) = entries("sk_matrix.log_conditional_mean_over_N_1_to_3")
    stated = entry["parameters"]
    found = conditional_moments(stated["A"], stated["beta"], stated["h"], 3)
    assert_allclose(found.free_entropy[1:], entry["value"], rtol=0, atol=entry["tolerance"])


@pytest.mark.parametrize("k", range(4))
def test_moments_match_redrawing_the_unconditioned_block(k):
    size, beta, field, draws = 6, 0.7, 0.4, 60_000
    matrix = draw(size, 0)
    iterates = sk_iteration(matrix, beta, field, k + 1).magnetizations
    seen = np.linalg.qr(iterates[1 : k + 1].T).Q
    projector = np.eye(size) - seen @ seen.T
    redrawn = matrix + projector @ (draw(size, 1, (draws,)) - matrix) @ projector
    assert_allclose(sk_iteration(redrawn[0], beta, field, k + 1).magnetizations, iterates)
    z = np.exp(log_z(redrawn, beta, field))
    moments = conditional_moments(matrix, beta, field, 3)
    for sample, exact in [(z, moments.log_first_moment), (z**2, moments.log_second_moment)]:
        assert abs(sample.mean() - np.exp(exact[k])) < 4 * sample.std() / np.sqrt(draws)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(2, 5), st.floats(0.7, 3), st.floats(0.2, 1), st.integers(0, 99))
def test_conditioning_on_everything_leaves_z_itself(size, beta, field, seed):
    matrix = draw(size, seed)
    moments = conditional_moments(matrix, beta, field, size + 3)
    assert moments.directions[-1] == size
    assert_allclose(moments.log_first_moment[-1], log_z(matrix, beta, field)[0], atol=1e-9)
    assert_allclose(moments.ratio[-1], 1)
    assert (moments.log_ratio > -1e-12).all()


def test_unconditioned_moments_have_closed_forms():
    beta, field, size = 1.3, -0.4, 12
    first = conditional_moments(draw(17, 0), beta, field, 1).free_entropy[0]
    assert_allclose(first, np.log(np.cosh(field)) + beta**2 / 4)
    agree = np.arange(size + 1)
    chance = binom.pmf(agree, size, (1 + np.tanh(field) ** 2) / 2)
    ratio = chance @ np.exp(beta**2 * (2 * agree - size) ** 2 / (2 * size))
    assert_allclose(conditional_moments(draw(size, 0), beta, field, 0).ratio, [ratio])


def test_limit_falls_to_the_replica_value():
    excess = conditional_free_entropy(0.6, 0.3, 3) - replica(SK(0.6), 0.3).free_entropy
    assert (excess > 0).all()
    assert (excess[1:] < excess[:-1] / 5).all()


def test_limit_matches_the_maximum_on_large_matrices():
    size, beta, field, draws = 400, 1.6, 1.2, 60

    def maximum(matrix, iterates, k):
        seen = np.linalg.qr(iterates[1 : k + 1].T).Q
        image = matrix @ seen
        known = image - seen @ (seen.T @ image) / 2

        def loss(y):
            mean = np.tanh(y)
            along = mean @ seen
            free = 1 - along @ along / size
            value = (np.log(np.cosh(y)) + mean * (field - y)).sum() + beta * mean @ known @ along
            pull = beta * (known @ along + seen @ (mean @ known - beta * free * along))
            return -value - size * (beta * free) ** 2 / 4, (y - field - pull) * (1 - mean**2)

        start = np.arctanh(iterates[k + 1])
        return -minimize(loss, start, jac=True, method="L-BFGS-B").fun / size

    maxima = []
    for matrix in draw(size, 0, (draws,)):
        iterates = sk_iteration(matrix, beta, field, 4).magnetizations
        maxima.append([maximum(matrix, iterates, k) for k in (1, 2, 3)])
    # Differences between steps cancel most of a matrix's own fluctuation.
    drops, limit = np.diff(maxima), np.diff(conditional_free_entropy(beta, field, 3)[1:])
    error = drops.std(axis=0) / np.sqrt(draws)
    assert (np.abs(drops.mean(axis=0) - limit) < 3 * error).all()
    assert 5 * error[0] < -limit[0]


def test_requests_out_of_range_are_refused():
    with pytest.raises(ValueError, match="N <= 24"):
        conditional_moments(draw(25, 0), 1, 0.5, 2)
    with pytest.raises(ValueError, match="N <= 12"):
        _ = conditional_moments(draw(13, 0), 1, 0.5, 2).ratio
    for arguments, cause in [
        ((1, 0.5, 5), "from 0 to 4"),
        ((2, 0.5, 4), "quadrature nodes"),
        ((0.5, 0, 2), "no new direction"),
        ((-1, 0.5, 1), "beta"),
        ((1, np.nan, 1), "field"),
    ]:
        with pytest.raises(ValueError, match=cause):
            conditional_free_entropy(*arguments)
