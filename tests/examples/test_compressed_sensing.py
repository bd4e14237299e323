"""The compressed-sensing example, on a small image."""

from pathlib import Path
from runpy import run_path


def test_image_is_recovered_far_better_than_by_least_norm(tmp_path, capsys):
    script = run_path(str(Path(__file__).parents[2] / "examples" / "compressed_sensing.py"))
    script["main"](["--side", "16", "--ratio", "0.75", "--output", str(tmp_path)])
    least_norm, tap = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert tap < least_norm / 5
    assert (tmp_path / "compressed-sensing.png").exists()
