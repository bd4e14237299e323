"""Graphs whose zeros leave few states or none: the search for one, and the verdict."""

import numpy as np
import pytest
from graph_cases import log_weights

from adatap import FactorGraph, exact, solve
from adatap.inference.graphs import joins, search, solver
from adatap.inference.graphs.tables import ImpossibleError, tables_of


def searched(graph):
    tables = tables_of(graph)
    return tables.whole_state(search.possible_state(tables, [np.ones(n) for n in tables.sizes]))


def test_the_search_finds_a_state_just_when_there_is_one():
    rng, states, outcomes = np.random.default_rng(0), np.indices([3] * 6).reshape(6, -1).T, []
    for _ in range(60):
        scopes = [rng.choice(6, rng.integers(2, 4), replace=False) for _ in range(13)]
        graph = FactorGraph([3] * 6, [(s, rng.random([3] * len(s)) > 0.38) for s in scopes])
        outcomes.append(log_weights(graph, states).max() == 0)
        if outcomes[-1]:
            assert log_weights(graph, searched(graph)[None]) == 0
        else:
            with pytest.raises(ImpossibleError):
                searched(graph)
    assert 10 < sum(outcomes) < 50


def sums_of_four(flip):
    """40 sums on 30 bits. Messages stay flat, though only one state and its opposite fit."""
    rng, odd = np.random.default_rng(0), np.indices([2] * 4).sum(axis=0) % 2
    bits, scopes = rng.integers(2, size=30), [rng.choice(30, 4, replace=False) for _ in range(40)]
    sums = [bits[scope].sum() + flip * rng.integers(2) for scope in scopes]
    return FactorGraph([2] * 30, [(s, odd == n % 2) for s, n in zip(scopes, sums, strict=True)])


@pytest.mark.parametrize(
    ("flip", "visits", "reason"),
    [(0, 10**5, "outweighs log_z"), (1, 10**5, "every state impossible"), (1, 5, "found no state")],
)
def test_regions_that_all_miss_the_zeros_are_not_trusted(monkeypatch, flip, visits, reason):
    monkeypatch.setattr(joins, "MOST_STATES", 16)
    monkeypatch.setattr(solver, "if_narrow", lambda graph, tables: None)
    monkeypatch.setattr(search, "_MOST_VISITS", visits)
    verdict = solve(sums_of_four(flip)).diagnose()
    assert not verdict.reliable
    assert reason in verdict.reasons[-1] + verdict.reasons[0]


def test_a_scope_with_no_order_is_refused():
    with pytest.raises(ValueError, match="is a set"):
        FactorGraph([2, 2], [({1, 0}, [[1, 2], [3, 4]])])


def test_the_likeliest_state_is_a_start_for_tables_like_a_noisy_parity(monkeypatch):
    rng, odd = np.random.default_rng(3), np.indices([2] * 4).sum(axis=0) % 2
    bits, noise = rng.integers(2, size=22), 10 ** rng.uniform(-2, -0.3)
    scopes = [rng.choice(22, 4, replace=False) for _ in range(rng.integers(15, 36))]
    graph = FactorGraph([2] * 22, [(s, noise + (odd == bits[s].sum() % 2)) for s in scopes])
    monkeypatch.setattr(joins, "MOST_STATES", 64)
    monkeypatch.setattr(solver, "if_narrow", lambda graph, tables: None)
    found = solve(graph)
    assert exact(graph).log_z - found.log_z > 0.5
    assert not found.diagnose().reliable
