from pathlib import Path
from runpy import run_path

from numpy.testing import assert_allclose


def test_tap_makes_far_fewer_errors_than_the_linear_receiver():
    script = run_path(str(Path(__file__).parents[2] / "examples" / "detection.py"))
    results = script["main"](400)
    for name in script["SYSTEMS"]:
        assert results[name, "tap"][0] < results[name, "linear"][0] / 4
        assert_allclose(*results[name, "linear"], rtol=0.15)  # soft outputs mean what they say
    assert results["MIMO, 32 x 32 real, BPSK", "tap"][0] <= 0.004
