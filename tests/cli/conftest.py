import json
from types import SimpleNamespace

import pytest

from adatap.cli import main


@pytest.fixture
def adatap(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        status = main([*line.split(), *map(str, more)])
        out, err = capsys.readouterr()
        result = json.loads(out) if "--json" in line and out else None
        return SimpleNamespace(status=status, out=out, err=err, json=result)

    return run
