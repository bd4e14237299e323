"""The knapsack example against enumeration and the optima of OR-Library."""

from itertools import product
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit, softmax

script = SimpleNamespace(**run_path(str(Path(__file__).parents[2] / "examples" / "knapsack.py")))


def feasible_packings(problem):
    packings = np.array(list(product([0, 1], repeat=len(problem.profits))))
    return packings[np.all(packings @ problem.weights.T <= problem.capacities, axis=1)]


def test_published_optima_within_three_per_cent(data):
    problems = script.read_knapsacks(data / "mknap1.txt")
    assert len(problems) == 7
    for problem in problems:
        packed = script.pack(problem, script.Marginals())
        assert np.all(problem.weights @ packed <= problem.capacities)
        assert 0.97 <= problem.profits @ packed / problem.optimum <= 1 + 1e-12


@pytest.mark.parametrize("seed", range(2))
def test_probabilities_and_exact_packing_match_enumeration(seed):
    problem = script.random_knapsack(14, 3, seed)
    packings = feasible_packings(problem)
    profits = packings @ problem.profits
    truth = softmax(script.BETA * profits / problem.profits.mean()) @ packings
    odds = script.Marginals()(problem, np.ones(14, bool), problem.capacities)
    assert np.abs(expit(odds) - truth).mean() < 0.05
    assert problem.profits @ script.pack_exactly(problem)[0] == profits.max()


def test_decimal_weights_may_fill_a_capacity_exactly():
    weights = np.array([[0.1, 0.2, 0.4, 0], [0, 0, 0, 0]])
    problem = script.Knapsack(np.array([1.0, 2, 9, 1]), weights, np.array([0.3, 0]))
    assert script.pack(problem, script.Marginals()).tolist() == [True, True, False, True]


def test_command_reads_a_file(tmp_path, capsys):
    (path := tmp_path / "one.txt").write_text("1\n3 2 0\n10 6 6\n5 3 3\n1 1 1\n6 3\n")
    script.main([str(path)])
    assert capsys.readouterr().out.splitlines()[2].split()[:4] == ["3", "x", "2", "12"]


def test_command_generates_a_problem(capsys):
    script.main([])
    assert "TAP packs items" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "number of problems"),
        ("1 2 1 0 5 5 1 1", "ends inside problem 1"),
        ("2 1 1 0 5 1 1", "problem 2 must start"),
        ("1 1 1 0 5 1 1 7", "follow the last"),
        ("1 1 1 0 5 -1 1", "at least 0"),
        ("1 1 1 0 five 1 1", "five"),
    ],
)
def test_malformed_files_are_refused(text, cause, tmp_path):
    (path := tmp_path / "bad.txt").write_text(text)
    with pytest.raises(ValueError, match=cause):
        script.read_knapsacks(path)
