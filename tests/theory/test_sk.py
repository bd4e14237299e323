"""Curie-Weiss, the SK phase diagram and Bolthausen's iteration."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import entries, label
from scipy.special import erf, logsumexp
from scipy.stats import binom, kstest

from adatap import theory
from adatap.ensembles import SK
from adatap.theory.overlaps import TwoPoint


@pytest.fixture(scope="module")
def matrix():
    return SK(1).sample(2000, seed=0)


@pytest.mark.parametrize("entry", entries("curie_weiss"), ids=label)
def test_curie_weiss_reference(entry):
    solution = theory.curie_weiss(*entry["parameters"].values())
    found = solution.magnetization if entry["name"].endswith(".m") else solution.free_entropy
    assert_allclose(found, entry["value"], rtol=0, atol=entry["tolerance"])


@pytest.mark.parametrize(("beta", "field"), [(0, 0.3), (1, 0), (1.01, 0), (3, -0.01), (2, 50)])
def test_curie_weiss_is_the_limit_of_the_sum(beta, field):
    size = 200_000
    ups = np.arange(size + 1)
    means = 2 * ups / size - 1
    logs = binom.logpmf(ups, size, 0.5) + size * (beta * means**2 / 2 + field * means)
    solution = theory.curie_weiss(beta, field)
    assert_allclose(solution.free_entropy, logsumexp(logs) / size, atol=3e-5)
    mode = means[logs.argmax()]
    assert_allclose(solution.magnetization, mode if field else abs(mode), atol=5e-3)


@pytest.mark.parametrize("entry", entries("sk_iteration"), ids=label)
def test_prediction_reference(entry):
    beta, field = entry["parameters"]["beta"], entry["parameters"]["h"]
    name = entry["name"].split(".")[1]
    name = {"c": "overlaps", "var_eta": "eta_variance"}.get(name, name)
    found = getattr(theory.sk_prediction(beta, field, 6), name)
    assert_allclose(found, entry["value"], rtol=0, atol=entry["tolerance"])


@pytest.mark.parametrize(
    "entry", entries("sk_matrix.m_2_to_4", "sk_matrix.e_1_to_3", "sk_matrix.xi_1_to_3"), ids=label
)
def test_matrix_reference(entry):
    beta, field, matrix = entry["parameters"].values()
    run = theory.sk_iteration(matrix, beta, field, 4)
    parts = run.decompose()
    found = {"m": run.magnetizations[2:], "e": parts.basis[:3], "x": parts.xi[:3]}
    letter = entry["name"].split(".")[1][0]
    assert_allclose(found[letter], entry["value"], rtol=0, atol=entry["tolerance"])


@pytest.mark.parametrize("tabulate", [False, True])
@pytest.mark.parametrize("steepness", [1, 1e4])
def test_two_point_average_of_erf_is_an_arcsine(steepness, tabulate):
    def exact(covariance):
        return 2 / np.pi * np.arcsin(covariance / (0.7 + 0.5 / steepness**2))

    average = TwoPoint(lambda x: erf(steepness * x), 0.7, tabulate=tabulate)
    assert_allclose([average(-0.3), average(0.69)], exact(np.array([-0.3, 0.69])), atol=1e-11)
    assert_allclose(average.gap(1e-7), exact(0.7) - exact(0.7 - 1e-7), rtol=1e-7)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.floats(0, 30), st.floats(-5, 5).map(lambda field: round(field, 4)))
def test_phase_diagram_is_the_replica_solution(beta, field):
    fast, general = theory.sk_phase_diagram(beta, field), theory.replica(SK(beta), field)
    for name in "overlap", "free_entropy", "at_number", "magnetization":
        assert_allclose(getattr(fast, name), getattr(general, name), rtol=1e-8, atol=1e-9)


def test_phase_diagram_at_its_corners():
    beta = np.array([0, 0.5, 1, 1 + 1e-6, 2, 1e6])
    grid = theory.sk_phase_diagram(beta[:, None], [0, 1e-100, 1e-8, 1e6])
    assert_allclose(grid.overlap[:4, 0], [0, 0, 0, 1e-6], rtol=1e-5)
    assert_allclose(grid.overlap[1, 1:3], np.array([1e-200, 1e-16]) / 0.75)
    assert_allclose(grid.overlap[2, 2], 1e-8 / np.sqrt(2), rtol=1e-5)
    assert_allclose(1 - grid.overlap[-1, 0], np.sqrt(2 / np.pi) / 1e6, rtol=1e-5)
    assert (grid.at_number[:, 0] <= 1).tolist() == [True] * 3 + [False] * 3


def test_convergence_ends_at_the_line():
    line = theory.at_line(2)
    stable, unstable = theory.sk_prediction(2, line + 1e-4), theory.sk_prediction(2, line - 1e-4)
    assert (stable.converges, stable.limit_distance, unstable.converges) == (True, 0, False)
    assert 0 < unstable.limit_distance < 1e-3


def test_tiny_distances_shrink_by_the_at_number():
    prediction = theory.sk_prediction(0.5, 0.5, 40)
    for values in prediction.distances, prediction.eta_variance, prediction.gamma**2:
        assert_allclose(values[21:] / values[20:-1], prediction.at_number, rtol=1e-6)


@pytest.mark.parametrize(("beta", "field"), [(1, 0.5), (0.8, -0.6), (2, 0.3)])
def test_measured_overlaps(matrix, beta, field):
    iterates = theory.sk_iteration(matrix, beta, field, 7).magnetizations
    measured = iterates[1:7] @ iterates[7] / len(matrix)
    assert_allclose(measured, theory.sk_overlaps(beta, field, 6), atol=0.05)


@pytest.mark.parametrize(("beta", "field"), [(1, 0.5), (3, 0.5)])
def test_measured_distance(matrix, beta, field):
    run = theory.sk_iteration(matrix, beta, field, 50)
    distance = np.mean(np.diff(run.magnetizations[30:], axis=0) ** 2)
    assert_allclose(distance, run.limit_distance, rtol=0.15, atol=1e-4)


def test_structure_theorem(matrix):
    run = theory.sk_iteration(matrix, 1, 0.5, 5)
    tracemalloc.start()
    parts = run.decompose()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < matrix.nbytes / 2
    assert_allclose(parts.xi @ parts.xi.T / len(matrix), np.eye(5), atol=0.1)
    assert kstest(parts.xi.ravel(), "norm").pvalue > 0.01
    assert_allclose(parts.eta.var(axis=1), run.prediction.eta_variance, rtol=0.3)
    assert parts.residual.max() < 3 / np.sqrt(len(matrix))


def test_decomposition_against_dense_algebra():
    matrix = SK(1).sample(8, seed=1)
    run = theory.sk_iteration(matrix, 1.3, 0.4, 12)
    parts, iterates = run.decompose(), run.magnetizations
    assert len(parts.basis) == 8
    for k, reduced in enumerate(parts.reduced_matrices):
        projector = np.eye(8) - parts.basis[:k].T @ parts.basis[:k] / 8
        assert_allclose(reduced @ np.eye(8), projector @ matrix @ projector, atol=1e-12)
        assert_allclose(parts.eta[k], 1.3 * reduced.T @ iterates[k + 1], atol=1e-12)
        fields = 0.4 + 1.3 * parts.gamma[:k] @ parts.xi[:k] + parts.eta[k]
        errors = np.arctanh(iterates[k + 2]) - fields
        assert_allclose(parts.residual[k], np.sqrt(np.mean(errors**2)), atol=1e-10)


@pytest.mark.parametrize(
    ("beta", "field", "steps", "count"), [(1, 0, 3, 0), (0, -1, 3, 1), (0, 1, 3, 1), (1, 1, 0, 0)]
)
def test_degenerate_trajectories(beta, field, steps, count):
    run = theory.sk_iteration(SK(1).sample(9, seed=0), beta, field, steps)
    assert run.magnetizations.shape == (steps + 1, 9)
    assert run.converges
    assert run.decompose().xi.shape == (count, 9)


def test_a_matrix_on_another_scale_warns():
    with pytest.warns(UserWarning, match="leave beta out"):
        theory.sk_iteration(SK(1.5).sample(100, seed=0), 1.5, 0.3, 2)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (theory.curie_weiss, (-1, 0), r"beta must lie in \[0"),
        (theory.sk_overlaps, (1, np.nan, 2), "field has NaN"),
        (theory.sk_overlaps, ([1, 2], 0, 2), "beta must be one number"),
        (theory.sk_overlaps, (1, 0, 2.5), "steps must be an integer"),
        (theory.sk_phase_diagram, ([1, 2], [1, 2, 3]), "broadcast"),
        (theory.sk_iteration, ([[0, 1], [0, 0]], 1, 0, 2), "symmetric"),
    ],
)
def test_bad_input(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)


def test_enumeration_rules_out_the_misprinted_free_entropy():
    """The misprint adds 0.03. Most of the finite-size shift is the missing diagonal's variance."""
    states = 1 - 2.0 * (np.arange(2**12)[:, None] >> np.arange(12) & 1)
    logs = []
    for seed in range(100):
        energies = np.sum(states @ SK(0.8).sample(12, seed=seed) * states, axis=1) / 2
        logs += [logsumexp(sign * energies + 0.5 * states.sum(axis=1)) for sign in (1, -1)]
    exact = np.mean(logs) / 12 - np.log(2) + 0.8**2 / (4 * 12)
    assert_allclose(theory.sk_phase_diagram(0.8, 0.5).free_entropy, exact, atol=0.01)
