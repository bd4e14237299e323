"""Symmetry breaking against reference values, nested quadrature and expansions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import entries, label
from scipy.special import logsumexp

from adatap.ensembles import SK
from adatap.theory import at_line, ground_state_energy, parisi, replica


@pytest.mark.parametrize("entry", entries("parisi"), ids=label)
def test_reference_values(entry):
    beta, field = entry["parameters"].get("beta"), entry["parameters"]["h"]
    match entry["name"].removeprefix("parisi."):
        case "phi_krsb":
            found = [parisi(beta, field, levels=k).free_entropy for k in range(1, 7)]
        case "one_step_q0_q1_m1":
            step = parisi(beta, field, levels=1)
            found = [*step.overlaps, *step.breaking_points]
        case "phi":
            limit = parisi(beta, field)
            found = limit.free_entropy
            assert abs(found - entry["value"]) < limit.error + 1e-9 < 1e-7
        case "ground_state_krsb":
            found = [ground_state_energy(field, levels=k) for k in range(1, 7)]
        case "ground_state":
            found = ground_state_energy(field)
    assert_allclose(found, entry["value"], rtol=0, atol=entry["tolerance"])


def one_step(beta, field, low, high, m):
    z = np.linspace(-12, 12, 97)[:, None], np.linspace(-12, 12, 1601)
    outer, inner = (np.exp(-(x**2) / 2) / np.exp(-(x**2) / 2).sum() for x in z)
    y = field + beta * (np.sqrt(low) * z[0] + np.sqrt(high - low) * z[1])
    mean = outer[:, 0] @ logsumexp(m * (np.logaddexp(y, -y) - np.log(2)), b=inner, axis=1) / m
    return mean + beta**2 / 4 * ((1 - high) ** 2 - m * (high**2 - low**2))


@pytest.mark.parametrize(("beta", "field"), [(4, -2), (50, 20)])
def test_one_step_minimises_the_nested_integral(beta, field):
    step = parisi(beta, field, levels=1)
    best = np.r_[step.overlaps, step.breaking_points]
    assert step.free_entropy == pytest.approx(one_step(beta, field, *best), abs=1e-8)
    for shift in np.r_[np.eye(3), -np.eye(3)] * 1e-3:
        assert one_step(beta, field, *best + shift) > step.free_entropy


def test_expansion_near_the_critical_temperature():
    """With t = 1 - T, q(x) = x / 2 up to t + t^2 - t^3."""
    t = 0.01
    found = parisi(1 / (1 - t))
    assert found.order_parameter(1) == pytest.approx(t + t**2 - t**3, abs=1e-6)
    middles = (found.overlaps[1:] + found.overlaps[:-1]) / 2
    assert_allclose(found.breaking_points, 2 * middles, rtol=0.05)
    assert_allclose(found.order_parameter([0, 0.5]), found.overlaps[[0, -1]])


def test_step_opens_at_the_known_breaking_point():
    """On the line, m = 2 E[t^2 (1 - t^2)^2] / E[(1 - t^2)^3] with t = tanh of the field."""
    field = 0.999 * at_line(2)
    q, z = replica(SK(2), field).overlap, np.linspace(-9, 9, 401)
    weights, square = np.exp(-(z**2) / 2), np.tanh(field + 2 * np.sqrt(q) * z) ** 2
    expected = 2 * weights @ (square * (1 - square) ** 2) / (weights @ (1 - square) ** 3)
    step = parisi(2, field, levels=1)
    assert step.overlaps[0] < q < step.overlaps[1]
    assert step.breaking_points[0] == pytest.approx(expected, abs=1e-3)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.floats(0.1, 8), st.floats(-3, 3))
def test_steps_lower_the_free_entropy_only_where_symmetry_is_unstable(beta, field):
    symmetric = replica(SK(beta), field)
    values = [parisi(beta, field, levels=k).free_entropy for k in range(3)]
    assert values[0] == symmetric.free_entropy
    assert np.all(np.diff(values) < 1e-10)
    if symmetric.at_number <= 1:
        assert parisi(beta, field).free_entropy == values[0]
    elif symmetric.at_number > 1.1:
        assert values[2] < values[1] < values[0]


@pytest.mark.parametrize("levels", [0, 2])
def test_ground_state_is_the_cold_limit_in_a_field(levels):
    cold = -(parisi(30, 15, levels=levels).free_entropy + np.log(2)) / 30
    assert ground_state_energy(0.5, levels=levels) == pytest.approx(
        cold, abs=1e-4 if levels else 1e-2
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: parisi(-1), "beta"),
        (lambda: parisi(51), r"\[0, 50\]"),
        (lambda: parisi(2, np.nan), "field"),
        (lambda: parisi(2, levels=1.5), "levels"),
        (lambda: parisi(2, levels=11), r"\[0, 10\]"),
        (lambda: parisi(0.5).order_parameter(2), r"\[0, 1\]"),
        (lambda: ground_state_energy(levels=-1), "levels"),
        (lambda: ground_state_energy(9), "field must lie"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
