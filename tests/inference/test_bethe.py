"""Belief propagation, and sparse couplings under every method."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from adatap import (
    ConvergenceWarning,
    KernelModel,
    Model,
    ensembles,
    exact,
    gibbs_free_energy,
    likelihoods,
    priors,
    solve,
)

FIVE = priors.Discrete([-2, -0.5, 0, 1, 1.5], [0.1, 0.2, 0.3, 0.25, 0.15])
THREE = priors.Discrete([-1, 0, 2])
MIXED = priors.Blocks([(priors.Ising(), 3), (FIVE, 2), (priors.Discrete([3]), 1), (THREE, 2)])


def edges(first, second, weights, size):
    half = sparse.coo_array((weights, (first, second)), shape=(size, size))
    return half + half.T


def chain(weights):
    return sparse.diags_array([weights, weights], offsets=[1, -1])


def loopy(rng, size, scale=0.3):
    upper = np.triu(rng.normal(0, scale, (size, size)) * (rng.random((size, size)) < 3 / size), 1)
    return upper + upper.T


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from([0.3, 3, 1000]), st.sampled_from([THREE, MIXED]))
def test_exact_on_forests(seed, scale, prior):
    rng = np.random.default_rng(seed)
    names, children = rng.permutation(8), np.arange(1, 8)
    parents = np.maximum(children - rng.geometric(0.6, 7), 0)
    weights = rng.normal(0, scale, 7) * (rng.random(7) < 0.9)
    couplings = edges(names[children], names[parents], weights, 8)
    couplings += sparse.diags_array(rng.normal(0, scale, 8))
    model = Model(prior, couplings=couplings, fields=rng.normal(0, scale, 8))
    found, truth = solve(model, "bethe"), exact(model)
    assert found.n_iter == 1
    assert_allclose(found.mean, truth.mean, atol=1e-9)
    assert_allclose(found.variance, truth.variance, rtol=1e-7, atol=1e-200)
    assert_allclose(found.log_z, truth.log_z, atol=1e-9)
    if prior is THREE:
        assert_allclose(prior.tilted(found.cavity_field, found.onsager).mean, truth.mean, atol=1e-9)


def test_marginal_is_the_belief():
    model = Model(FIVE, couplings=[[0.2, 1.5], [1.5, -1]], fields=[0.3, -0.4])
    s, p = np.array(FIVE.values), np.array(FIVE.probabilities)
    joint = np.outer(p * np.exp(0.3 * s + 0.1 * s**2), p * np.exp(-0.4 * s - s**2 / 2))
    truth = (joint * np.exp(1.5 * np.outer(s, s))).sum(axis=0)
    found = solve(model, "bethe")
    assert_allclose(found.marginal(-1).pmf(s), truth / truth.sum())
    assert_allclose(found.inclusion_probability[1], 1 - truth[2] / truth.sum())


def test_long_chain_carries_a_field_to_its_far_end():
    size, fields = 30_000, np.zeros(30_000)
    fields[0] = 0.7
    model = Model(priors.Ising(), couplings=chain(np.full(size - 1, 6.0)), fields=fields)
    found = solve(model, "bethe")
    assert_allclose(found.mean, np.tanh(0.7) * np.tanh(6) ** np.arange(size), rtol=1e-9)
    assert_allclose(found.log_z, np.log(np.cosh(0.7)) + (size - 1) * np.log(np.cosh(6)))


@pytest.mark.parametrize("seed", range(4))
def test_loops_match_the_textbook_recursion_and_log_z_has_the_right_slope(seed):
    rng = np.random.default_rng(seed)
    couplings, fields, move = loopy(rng, 40), rng.normal(0, 0.5, 40), rng.normal(0, 1e-5, 40)
    sent = np.zeros((40, 40))
    for _ in range(200):
        total = fields + sent.sum(axis=0)
        sent = np.arctanh(np.tanh(couplings) * np.tanh(total[:, None] - sent.T))
    below, at, above = (
        solve(Model(priors.Ising(), couplings=couplings, fields=fields + d), "bethe", tol=1e-11)
        for d in (-move, 0, move)
    )
    assert_allclose(at.cavity_field, total, atol=1e-9)
    assert_allclose((above.log_z - below.log_z) / 2, at.mean @ move, atol=1e-12)


def test_free_energy_without_fields():
    couplings = loopy(np.random.default_rng(0), 30)
    found = solve(Model(priors.Ising(), couplings=couplings), "bethe")
    assert_allclose(found.log_z, np.log(np.cosh(couplings)).sum() / 2)
    assert_allclose(solve(Model(priors.Ising(), fields=[2.0]), "bethe").mean, np.tanh(2))


@pytest.mark.parametrize("strength", [1e3, 1e12])
def test_strong_loops_freeze(strength):
    model = Model(priors.Ising(), couplings=strength * (1 - np.eye(5)), fields=0.5)
    found = solve(model, "bethe")
    assert_allclose(found.mean, 1)
    assert_allclose(found.log_z, 10 * strength + 2.5 - 5 * np.log(2), rtol=1e-14)


def test_damping_stopping_and_resuming():
    model = Model(priors.Ising(), couplings=-0.3 * (1 - np.eye(10)), fields=0.2)
    found = solve(model, "bethe")
    assert found.safeguards["more_damping"] >= 1
    assert_allclose(found.mean, exact(model).mean, atol=0.02)
    assert solve(model, "bethe", init=found).n_iter == 1
    assert_allclose(solve(model, "bethe", init=solve(model)).mean, found.mean, atol=1e-5)
    with pytest.warns(ConvergenceWarning):
        assert np.isfinite(solve(model, "bethe", max_iter=3).log_z)
    with pytest.raises(ValueError, match="adaptive"):
        found.covariance()


def test_slowly_moving_domain_walls_reach_a_fixed_point():
    path = sparse.eye_array(40, k=1)
    upper, fields = sparse.kronsum(path, path), np.random.default_rng(0).uniform(-0.25, 0.25, 1600)
    found = solve(Model(priors.Ising(), couplings=(upper + upper.T) / 2, fields=fields), "bethe")
    assert found.n_iter > 200
    assert found.converged


def test_other_models_are_refused():
    rows = {"targets": [1, -1], "likelihood": likelihoods.Probit()}
    for cause, model in {
        "discrete prior": Model(priors.Gaussian(), couplings=np.zeros((2, 2))),
        "a design": Model(priors.Ising(), design=np.eye(2), **rows),
        "a kernel": KernelModel(np.eye(2), **rows),
    }.items():
        with pytest.raises(ValueError, match=cause):
            solve(model, "bethe")


@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
def test_sparse_formats_are_checked(layout, kind):
    def model(entries):
        matrix = getattr(sparse, f"{layout}_{kind}")(np.array(entries))
        return Model(priors.Ising(), couplings=matrix)

    assert_allclose(model([[1, 2], [2, 0]]).couplings.toarray(), [[1, 2], [2, 0]])
    for cause, entries in {
        "symmetric": [[0, 1], [0, 0]],
        "NaN at row 1, column 0": [[1, 0], [np.nan, 0]],
        "infinite": [[np.inf]],
        "complex": [[1j]],
        "square": [[1, 2]],
    }.items():
        with pytest.raises(ValueError, match=f"couplings.*{cause}"):
            model(entries)


@pytest.mark.parametrize("prior", [priors.Ising(), priors.Gaussian()], ids=repr)
@pytest.mark.parametrize("method", ["adaptive", "spectral", "naive", ensembles.SK(0.2)], ids=str)
def test_every_method_takes_sparse_couplings(method, prior):
    rng = np.random.default_rng(1)
    couplings, fields = loopy(rng, 110, 0.1) + 0.1 * np.eye(110), rng.normal(size=110)
    full, thin = (
        solve(Model(prior, couplings=matrix, fields=fields), method)
        for matrix in (couplings, sparse.csc_matrix(couplings))
    )
    assert_allclose([*thin.mean, thin.log_z], [*full.mean, full.log_z], atol=1e-6)
    if method == "adaptive":
        assert_allclose(gibbs_free_energy(thin.model, thin.mean, thin.variance), -full.log_z)


def test_dense_work_on_a_huge_graph_is_refused():
    model = Model(priors.Ising(), couplings=edges([0], [1], [1.0], 10**6))
    for method in ("adaptive", "spectral"):
        with pytest.raises(MemoryError, match="method='bethe'"):
            solve(model, method)
    with pytest.raises(MemoryError, match="method='bethe'"):
        gibbs_free_energy(model, 0, 1)


@pytest.mark.parametrize("size", [50, 2000])
def test_sparse_couplings_must_be_normalisable(size):
    weights = np.resize([0.9, 0.05, 0.05, 0.6, 0.6, 0.05], size - 1)
    prior = priors.Blocks([(priors.Gaussian(), size - 1), (priors.Ising(), 1)])
    Model(prior, couplings=chain(weights))
    with pytest.raises(ValueError, match="cannot be normalised"):
        Model(prior, couplings=chain(1.2 * weights))
