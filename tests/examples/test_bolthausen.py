"""The script that draws the figures on Bolthausen's iteration, at a reduced size."""

from pathlib import Path
from runpy import run_path

import numpy as np
import pytest
from numpy.testing import assert_allclose


@pytest.fixture(scope="module")
def script():
    return run_path(str(Path(__file__).parents[2] / "examples" / "bolthausen.py"))


def test_command_draws_three_figures(script, tmp_path):
    script["main"](["--size", "100", "--resolution", "2", "--output", str(tmp_path)])
    drawn = sorted(path.stem.split("-")[1] for path in tmp_path.glob("*.png"))
    assert drawn == ["entropy", "overlaps", "phases"]


def test_entropy_falls_from_all_states_to_none(script):
    curve = script["entropy_figure"](2).axes[0].lines[0].get_xydata()
    assert_allclose(curve[[0, -1]], [[0, np.log(2)], [0.8330786, 0]], atol=1e-7)
