"""Belief propagation and larger regions, against elimination, closed forms and the textbook."""

import numpy as np
import pytest
from graph_cases import errors, grid_pairs, log_weights, random_graph, spin_graph
from numpy.testing import assert_allclose
from scipy.special import gammaln, logsumexp

from adatap import ConvergenceWarning, FactorGraph, exact, solve
from adatap.inference.driver import Driver
from adatap.inference.graphs import joins, solver
from adatap.inference.graphs.approximation import Approximations
from adatap.inference.graphs.kikuchi import kikuchi_regions
from adatap.inference.graphs.tables import tables_of


@pytest.fixture
def as_if_wide(monkeypatch):
    """Withholds elimination, and makes the regions small, so that the truth stays within reach."""
    monkeypatch.setattr(joins, "MOST_STATES", 64)
    monkeypatch.setattr(solver, "if_narrow", lambda graph, tables: None)


def random_tree(rng, strength):
    n_states, factors = rng.integers(1, 5, 11), []
    for new in range(1, 11, 2):
        scope = rng.permutation([rng.integers(new), new, new + 1])
        table = np.exp(rng.normal(0, strength, n_states[scope]))
        table.flat[1:] *= rng.random(table.size - 1) > 0.4
        factors.append((scope, table))
    return FactorGraph(n_states, factors).given({3: 0})


@pytest.mark.parametrize("method", ["bethe", "kikuchi"])
@pytest.mark.parametrize("strength", [1, 150])
def test_trees_with_zeros_are_exact(method, strength):
    for seed in range(8):
        graph = random_tree(np.random.default_rng(seed), strength)
        found, truth = solve(graph, method, tol=1e-9), exact(graph)
        assert errors(found.probabilities, truth.probabilities).max() < 1e-7
        assert_allclose(found.log_z, truth.log_z, atol=1e-7)
        assert_allclose(*log_weights(graph, np.array([found.best, truth.best])))
    assert found.diagnose().reliable


def test_loops_match_the_textbook_recursion():
    rng, pairs = np.random.default_rng(0), grid_pairs(4)
    graph = spin_graph(rng, pairs, weights := rng.uniform(-0.7, 0.7, 24))
    fields, couplings, sent = np.log([t[1] for _, t in graph.factors[:16]]), *np.zeros((2, 16, 16))
    couplings[*pairs.T] = couplings[*pairs.T[::-1]] = weights
    for _ in range(200):
        total = fields + sent.sum(axis=0)
        sent = np.arctanh(np.tanh(couplings) * np.tanh(total[:, None] - sent.T))
    assert_allclose(solve(graph, "bethe", tol=1e-10).log_ratios, -2 * total, atol=1e-8)


def test_squares_are_exact_on_a_ladder_and_beat_bethe_on_a_grid():
    rng, pairs = np.random.default_rng(1), grid_pairs(10)
    ladder = spin_graph(rng, rungs := pairs[pairs.max(axis=1) < 20], rng.normal(size=len(rungs)))
    assert_allclose(solve(ladder, "kikuchi").log_z, exact(ladder).log_z)
    graph = spin_graph(rng, pairs, rng.uniform(-1, 1, 180))
    assert [len(region) for region in kikuchi_regions(tables_of(graph)).large] == [4] * 81
    truth, bethe, kikuchi = exact(graph), solve(graph, "bethe"), solve(graph, "kikuchi")
    worse, better = (errors(f.probabilities, truth.probabilities).mean() for f in (bethe, kikuchi))
    assert better < worse / 5
    assert kikuchi.diagnose().reliable
    assert "method='auto'" in bethe.diagnose().remedy


def test_every_variable_and_factor_counts_once():
    for seed in range(20):
        tables = tables_of(random_graph(np.random.default_rng(seed), 9, 30, zeros=0))
        split = joins.join_regions(tables, range(len(tables.sizes)), 12)
        for regions, scopes in ((kikuchi_regions(tables), tables.scopes), (split, [])):
            counted = [*zip(regions.overlaps, regions.counts, strict=True)]
            counted += [(region, 1) for region in regions.large]
            for scope in [*scopes, *zip(range(len(tables.sizes)))]:
                assert sum(count for region, count in counted if {*scope} <= {*region}) == 1


def test_a_join_graph_with_no_split_is_exact():
    graph = random_graph(np.random.default_rng(3), 12, 30, zeros=0)
    tables, truth = tables_of(graph), exact(graph)
    regions = joins.join_regions(tables, range(len(tables.sizes)), 3**12)
    run = Approximations(tables).run("join-graph", regions, Driver(1e-9, None), None)
    assert len(regions.large) > 1
    assert_allclose(run.log_z, truth.log_z)
    assert errors(tables.all_marginals(run.marginals), truth.probabilities).max() < 1e-8


def test_a_wide_graph_gets_larger_regions_a_verdict_and_a_best_state(as_if_wide):
    rng = np.random.default_rng(2)
    graph = spin_graph(rng, grid_pairs(9), rng.uniform(-0.6, 0.6, 144))
    found, truth = solve(graph), exact(graph)
    assert found.method == "kikuchi"
    assert errors(found.probabilities, truth.probabilities).max() < 1e-3
    assert found.diagnose().reliable
    assert_allclose(*log_weights(graph, np.array([found.best, truth.best])))


@pytest.mark.parametrize("field", [0, 0.02])
def test_the_default_mixes_two_modes_and_one_alone_is_unreliable(as_if_wide, field):
    graph = spin_graph(np.random.default_rng(0), grid_pairs(7), np.ones(84), field)
    assert not solve(graph, "kikuchi").diagnose().reliable
    assert errors(solve(graph).probabilities, exact(graph).probabilities).max() < 0.01


@pytest.mark.parametrize(("beta", "right"), [(0.1, True), (1, False)])
def test_an_error_that_all_regions_share_on_a_dense_graph_is_caught(monkeypatch, beta, right):
    monkeypatch.setattr(joins, "MOST_STATES", 64)
    pairs, up = np.transpose(np.triu_indices(32, 1)), np.arange(33)
    found = solve(spin_graph(np.random.default_rng(0), pairs, np.full(496, beta / 32), 0))
    terms = gammaln(33) - gammaln(up + 1) - gammaln(33 - up) + beta / 64 * ((2 * up - 32) ** 2 - 32)
    assert found.method != "elimination"
    assert (abs(found.log_z - logsumexp(terms)) < 0.1) == found.diagnose().reliable == right


@pytest.mark.parametrize("method", ["bethe", "kikuchi"])
def test_stopping_warns_and_init_resumes(method):
    rng = np.random.default_rng(0)
    graph, steps = spin_graph(rng, grid_pairs(4), rng.uniform(-1, 1, 24)), []
    with pytest.warns(ConvergenceWarning):
        early = solve(graph, method, max_iter=3, callback=steps.append)
    assert (early.status, len(steps), early.diagnose().reliable) == ("max_iter", 3, False)
    found = solve(graph, method, init=early)
    assert solve(graph, method, init=found).n_iter == 1
    assert_allclose(solve(graph, method, init=exact(graph)).log_z, found.log_z)


@pytest.mark.parametrize("method", ["auto", "bethe", "kikuchi"])
def test_graphs_with_nothing_to_pass(method):
    graph = FactorGraph([2, 3], [((), 2.0), ([0], [1, 3])])
    assert_allclose(np.exp(solve(graph, method).log_z), 24)
    found = solve(graph.given({0: 1, 1: 2}), method)
    assert_allclose([np.exp(found.log_z), *found.best], [6, 1, 2])
    assert found.diagnose().reliable
