"""The sigmoid belief network, against the sum over its own conditional probabilities."""

from itertools import product
from pathlib import Path
from runpy import run_path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from adatap import exact


@pytest.fixture(scope="module")
def script():
    return run_path(str(Path(__file__).parents[2] / "examples" / "belief_network.py"))


def test_model_is_the_network(script):
    weights, biases, observed = script["random_network"]([2, 3, 4], 1, np.random.default_rng(0))
    units = np.array([[*state, *observed] for state in product([-1, 1], repeat=5)])
    joint = expit(units * (units @ weights.T + biases)).prod(axis=1)
    truth = exact(script["hidden_model"](weights, biases, observed))
    assert truth.log_z == pytest.approx(np.log(joint.sum()))
    assert_allclose(truth.mean, joint @ units[:, :5] / joint.sum())


def test_table_shows_small_errors(script, capsys):
    script["main"](["--deviations", "0.5", "--draws", "4"])
    cells = capsys.readouterr().out.splitlines()[-1].replace("%", "").split("|")
    assert float(cells[2]) < 0.01
    assert float(cells[4]) < 1
