"""Large-N values that were computed independently of this package."""

import json
from pathlib import Path

ENTRIES = json.loads((Path(__file__).parent / "theory" / "reference.json").read_text())


def entries(*names):
    """The entries with one of these names ("sk.q") or in one of these groups ("sk").

    Each is a dict of name, parameters, value and an absolute tolerance.
    """
    found = [e for e in ENTRIES if e["name"] in names or e["name"].split(".")[0] in names]
    assert found, f"no reference value is named {names}"
    return found


def label(entry):
    """A test id."""
    return "-".join([entry["name"], *(str(value)[:16] for value in entry["parameters"].values())])
