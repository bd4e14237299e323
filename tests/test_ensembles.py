import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from adatap.ensembles import IID, SK, Hopfield, NegativeWishart, Orthogonal, Spectrum

ENSEMBLES = [
    SK(0.8),
    Hopfield(0.5, 0.6),
    NegativeWishart(1.5, 0.5),
    Orthogonal(1.5),
    Spectrum([-1, 1.5, 1.5, 2]),
]


@pytest.mark.parametrize("ensemble", ENSEMBLES, ids=repr)
@pytest.mark.parametrize("order", [1, 2, 3])
def test_derivatives_are_slopes(ensemble, order):
    x, step = np.array([1e-3, 0.3, 1.1]), 1e-5
    slope = (ensemble.g(x + step, order - 1) - ensemble.g(x - step, order - 1)) / (2 * step)
    assert_allclose(ensemble.g(x, order), slope, atol=1e-7)


@pytest.mark.parametrize("ensemble", ENSEMBLES, ids=repr)
def test_samples_have_the_stated_transform(ensemble):
    couplings = ensemble.sample(400, seed=0)
    assert np.array_equal(couplings, couplings.T)
    assert not couplings.diagonal().any()
    assert np.array_equal(ensemble.sample(8, seed=1), ensemble.sample(8, seed=1))
    assert_allclose(Spectrum(np.linalg.eigvalsh(couplings)).r(0.5), ensemble.r(0.5), rtol=0.03)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.floats(0.01, 10), st.floats(0, 20), st.floats(-5, 5), st.integers(0, 3))
@example(1.0, 5e-324, 0.0, 0)
def test_two_eigenvalues_are_the_orthogonal_model(beta, x, shift, order):
    found = Spectrum([shift - beta, shift + beta]).g(x, order)
    assert_allclose(found, Orthogonal(beta).g(x, order), rtol=1e-7, atol=1e-11)


def test_equality():
    assert SK(1) == SK(1.0) != Orthogonal(1)
    assert len({Spectrum([1, 2]), Spectrum([2, 1]), Spectrum([1, 3])}) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SK(-1), "beta"),
        (lambda: Hopfield(0.5, 2).r(0.5), r"\[0, 0.5\)"),
        (lambda: SK(1).g(0.5, 4), "derivative"),
        (lambda: SK(1).sample(0), "n must be an integer of at least 1"),
        (lambda: Spectrum(np.eye(2)), "vector"),
        (lambda: IID(couplings=np.eye(2)), "couplings"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
