"""Kernel matrices and gradients, and the refusal of models that cannot be held."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.gaussian_process import kernels as k

from adatap import likelihoods
from adatap.estimators import GaussianProcessClassifier, GaussianProcessRegressor
from adatap.learning.kernels import gradients as kernel_gradients
from adatap.learning.kernels.evidence import KernelData, KernelObjective
from adatap.learning.kernels.gradients import expand
from adatap.learning.parameters import FactorParameters
from adatap.numerics import memory

SCALES = [0.7, 1.5, 3.0]
KERNELS = [
    2.0 * k.RBF(1.3) + k.WhiteKernel(0.2) + 0.5,
    k.ConstantKernel(2.0, "fixed") * k.RBF(SCALES),
    *(k.Matern(scale, nu=nu) for nu in (0.5, 0.8, 1.5, 2.5, 3.2) for scale in (1.2, SCALES)),
    k.RationalQuadratic(1.1, 0.6) * k.Matern(2.0, "fixed") + k.WhiteKernel(0.1) * k.RBF(),
    k.DotProduct(0.8) ** 2 + k.ConstantKernel(2.0) * k.ConstantKernel(0.3),
]


def differences(function, at, step=1e-4):
    return [(function(at + d) - function(at - d)) / (2 * step) for d in step * np.eye(len(at))]


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
@pytest.mark.parametrize("rectangular", [False, True])
def test_contraction_matches_differences_of_scikit_learns_matrix(kernel, rectangular, monkeypatch):
    monkeypatch.setattr(kernel_gradients, "_BLOCK_ENTRIES", 200)
    generator = np.random.default_rng(0)
    X = generator.normal(size=(12, 3))
    X[1] = X[0]
    Z = np.r_[X[:2], generator.normal(size=(5, 3))] if rectangular else None
    matrix, contract = expand(kernel, X, Z)
    weights = generator.normal(size=matrix.shape)
    assert_allclose(matrix, kernel(X, Z), atol=1e-12)
    slopes = differences(lambda t: (weights * kernel.clone_with_theta(t)(X, Z)).sum(), kernel.theta)
    assert_allclose(contract(weights), slopes, rtol=1e-6, atol=1e-6)


@settings(max_examples=20, deadline=None)
@given(st.lists(st.floats(-11, 11), min_size=2, max_size=2), st.sampled_from([0.5, 1.5, np.inf]))
def test_contraction_holds_at_any_length_scale(logs, nu):
    generator = np.random.default_rng(1)
    X = np.c_[generator.integers(3, size=15), generator.normal(size=15)]
    kernel, weights = k.Matern(np.exp(logs), nu=nu), generator.normal(size=(15, 15))
    expected = np.einsum("ik,ikj->j", weights, kernel(X, eval_gradient=True)[1])
    assert_allclose(expand(kernel, X).contract(weights), expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(
    "likelihood",
    [
        likelihoods.Probit(0.7),
        likelihoods.Logistic(),
        likelihoods.Gaussian(0.3),
        likelihoods.StudentT(4.0, 0.8),
        likelihoods.Poisson(),
    ],
    ids=repr,
)
def test_evidence_gradient_matches_differences(likelihood):
    generator = np.random.default_rng(2)
    X, y = generator.normal(size=(14, 3)), generator.poisson(1.0, 14).astype(float)
    y[0] = 7
    if isinstance(likelihood, likelihoods.Probit | likelihoods.Logistic):
        y = np.sign(y - 0.5)
    data = KernelData(X, [y], [0.2], np.resize([1, 3, 0.5], 14), 1.7, 0.01)
    parameters = FactorParameters(likelihood, dict.fromkeys(likelihood.learnable, (0.01, 100)))
    evidence = KernelObjective(data, 1.5 * k.RBF(SCALES), np.ones(4, bool), parameters, tol=1e-8)
    fit, slope = evidence.solve(evidence.start)
    fitted, gradient = fit.posteriors, slope()
    directions = generator.normal(size=(2, len(gradient)))
    slopes = differences(
        lambda step: evidence.solve(evidence.start + step @ directions, fitted)[0].log_z, [0, 0]
    )
    assert_allclose(directions @ gradient, slopes, rtol=1e-6, atol=1e-6)


def test_length_scales_for_each_feature_need_no_cube():
    X = np.random.default_rng(3).normal(size=(200, 40))
    kernel = 1.0 * k.RBF([6.0] * 40)
    model = GaussianProcessClassifier(kernel, optimizer=None).fit(X, X[:, 0] > 0)
    tracemalloc.start()
    model.log_marginal_likelihood(kernel.theta, eval_gradient=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 14 * 8 * 200**2


@pytest.mark.parametrize("kind", [GaussianProcessClassifier, GaussianProcessRegressor])
def test_model_too_large_is_refused_with_its_size(kind):
    rows = np.arange(1_000_000)
    with pytest.raises(MemoryError, match=r"1,000,000 rows.* GB.*TAPClassifier") as caught:
        kind().fit(rows[:, None], rows % 2)
    assert isinstance(caught.value, ValueError)


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/jobs/one", "jobs/memory.max"), ("3:memory:/gone", "memory/memory.limit_in_bytes")],
)
def test_limit_of_an_enclosing_control_group_counts(line, file, tmp_path, monkeypatch):
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_text("50000000\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "membership").write_text(f"2:cpu:/\n{line}\n")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    memory.require_memory(50_000_000, "This", "Shrink it")
    with pytest.raises(MemoryError, match=r"This needs.*Shrink it"):
        memory.require_memory(50_000_001, "This", "Shrink it")
