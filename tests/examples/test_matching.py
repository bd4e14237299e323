"""The matching example against enumeration and the exact assignment."""

from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

script = SimpleNamespace(**run_path(str(Path(__file__).parents[2] / "examples" / "matching.py")))


def draw(seed):
    return np.random.default_rng(seed).random((8, 8))


def test_enumeration_of_two_matchings():
    straight = expit(0.5 * (2 + 5 - 1 - 3))
    found = script.enumerated_probabilities(np.array([[1.0, 2], [5, 3]]), 0.5)
    assert_allclose(found, [[straight, 1 - straight], [1 - straight, straight]])


def test_probabilities_are_near_enumeration():
    errors = []
    for costs in map(draw, range(20)):
        estimates = script.edge_probabilities(costs, 5), script.row_probabilities(costs, 5)
        errors.append(np.abs(estimates - script.enumerated_probabilities(costs, 5)).mean((1, 2)))
    with_tap, without = np.mean(errors, axis=0)
    assert with_tap < min(0.05, 0.6 * without)


def test_rounding_gives_assignments_nearer_the_optimum_than_greedy():
    totals = np.zeros(3)
    for costs in map(draw, range(5)):
        tap = script.assign(8, script.Marginals(costs, 5))
        greedy = script.assign(8, lambda free, costs=costs: -costs)
        assert sorted(tap) == sorted(greedy) == list(range(8))
        totals += costs[np.arange(8), [tap, greedy, linear_sum_assignment(costs)[1]]].sum(axis=1)
    assert totals[0] < min(totals[1], 1.1 * totals[2])


def test_command_with_and_without_a_file(tmp_path, capsys):
    (path := tmp_path / "costs.csv").write_text("100, 200, 900\n200, 900, 900\n900, 900, 100\n")
    script.main([str(path)])
    assert capsys.readouterr().out.count("columns 2 1 3") == 2  # greedy takes 1 2 3
    script.main(["--beta", "2"])
    assert "against enumeration" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "cause"), [("", "square"), ("1 2\n3", "square"), ("nan", "finite"), ("x", "'x'")]
)
def test_malformed_files_are_refused(text, cause, tmp_path):
    (path := tmp_path / "bad.txt").write_text(text)
    with pytest.raises(ValueError, match=cause):
        script.read_costs(path)
