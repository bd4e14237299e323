"""The travelling-salesman example against enumeration and the optima of TSPLIB."""

from itertools import permutations
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

EXAMPLE = Path(__file__).parents[2] / "examples" / "travelling_salesman.py"
script = SimpleNamespace(**run_path(str(EXAMPLE)))

POINTS = "TYPE : TSP\nDIMENSION : 3\nEDGE_WEIGHT_TYPE : EUC_2D\nNODE_COORD_SECTION\n"
POINTS += "1 0 0\n3 0 2.5e0\n2 30 40\nEOF\n"
MATRIX = "TYPE: TSP\nDIMENSION: 4\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: {}\n"
MATRIX += "EDGE_WEIGHT_SECTION\n{}\n"


@pytest.fixture
def read(tmp_path):
    def from_text(text):
        (path := tmp_path / "problem.tsp").write_text(text)
        return script.read_distances(path)

    return from_text


@pytest.mark.parametrize(("name", "optimum"), [("burma14", 3323), ("gr17", 2085)])
def test_published_optima_within_ten_per_cent(data, name, optimum):
    distances = script.read_distances(data / f"{name}.tsp")
    tour = script.round_tour(len(distances), script.Marginals(distances))
    assert sorted(tour) == list(range(len(distances)))
    assert script.length(distances, tour) <= 1.1 * optimum
    assert script.length(distances, script.exact_tour(distances)) == optimum


@pytest.mark.parametrize("seed", range(2))
def test_probabilities_and_tours_against_enumeration(seed):
    distances, (first, second, _) = script.random_distances(8, seed), script.edges(8)
    orders = np.array(list(permutations(range(8))))
    used = (orders[:, first] == second) | (orders[:, second] == first)
    covers = np.unique(used[used.sum(axis=1) == 8], axis=0)  # two edges at every city
    lengths = distances[first, second]
    truth = softmax(-script.BETA * covers @ lengths / lengths.mean()) @ covers
    marginals = script.Marginals(distances)
    assert np.abs(marginals(np.ones(28, bool), np.full(8, 2)) - truth).mean() < 0.06
    shortest = distances[orders, np.roll(orders, 1, axis=1)].sum(axis=1).min()
    assert script.length(distances, script.round_tour(8, marginals)) <= 1.1 * shortest
    assert script.length(distances, script.exact_tour(distances)) == shortest


@given(st.integers(3, 12), st.integers(0, 1000))
def test_any_scores_round_to_a_tour(size, seed):
    rng = np.random.default_rng(seed)
    tour = script.round_tour(size, lambda free, needed: rng.random(len(free)))
    assert sorted(tour) == list(range(size))


@pytest.mark.parametrize(
    ("layout", "numbers"),
    [
        ("FULL_MATRIX", "0 1 2 3 1 0 4 5 2 4 0 6 3 5 6 0"),
        ("UPPER_ROW", "1 2 3 4 5 6"),
        ("LOWER_ROW", "1 2 4 3 5 6"),
        ("UPPER_COL", "1 2 4 3 5 6"),
        ("LOWER_COL", "1 2 3 4 5 6"),
        ("UPPER_DIAG_ROW", "0 1 2 3 0 4 5 0 6 0"),
        ("LOWER_DIAG_ROW", "0 1 0 2 4 0 3 5 6 0"),
        ("UPPER_DIAG_COL", "0 1 0 2 4 0 3 5 6 0"),
        ("LOWER_DIAG_COL", "0 1 2 3 0 4 5 0 6 0"),
    ],
)
def test_matrix_layouts(read, layout, numbers):
    expected = [[0, 1, 2, 3], [1, 0, 4, 5], [2, 4, 0, 6], [3, 5, 6, 0]]
    assert read(MATRIX.format(layout, numbers)).tolist() == expected


@pytest.mark.parametrize(("kind", "row"), [("EUC_2D", [0, 50, 3]), ("ATT", [0, 16, 1])])
def test_coordinates_are_rounded_by_kind(read, kind, row):
    assert read(POINTS.replace("EUC_2D", kind))[0].tolist() == row


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "TYPE is missing"),
        ("a list of cities", "line 1"),
        (POINTS.replace(": TSP", ": ATSP"), "ATSP"),
        (POINTS.replace("EUC_2D", "EUC_3D"), "EUC_3D"),
        (POINTS.replace(": 3", ": 4"), "12 finite numbers"),
        (POINTS.replace(": 3", ": 1000000"), "DIMENSION"),
        (POINTS.replace("2 30", "1 30"), "once each"),
        (POINTS.replace("40", "forty"), "forty"),
        (POINTS.replace("EOF", "FIXED_EDGES_SECTION\n1 2\n-1"), "FIXED_EDGES_SECTION"),
        (MATRIX.format("FUNCTION", ""), "FUNCTION"),
        (MATRIX.format("FULL_MATRIX", "1 2 3 4 " * 4), "symmetric"),
    ],
)
def test_other_kinds_and_malformed_files_are_refused(read, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


def test_command_with_and_without_a_file(tmp_path, capsys):
    (path := tmp_path / "three.tsp").write_text(POINTS)
    script.main([str(path)])
    assert capsys.readouterr().out.count("length 101 ") == 3
    script.main([])
    assert "Unconverged solves" in capsys.readouterr().out
