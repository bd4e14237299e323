"""The samples of the README and the manual run as written."""

import ast
import contextlib
import inspect
import io
import re
import shlex
import subprocess
import sys
import types
from importlib.util import find_spec
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import adatap
from adatap.cli import main

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
EXTRAS = ("arviz", "dask", "dimod", "pyarrow")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def samples(page):
    """(language, code, lines above it) of each Python block, and each shell block of `adatap`.

    A command that needs the reader's own file stands in a block with no language.
    """
    text = page.read_text(encoding="utf-8")
    return [
        (block[1], block[2], text.count("\n", 0, block.start(2)))
        for block in BLOCK.finditer(text)
        if block[1] == "python" or re.search("^adatap ", block[2], re.MULTILINE)
    ]


def run_command(line):
    """`adatap` runs in this process, which spares its imports; the shell takes other lines."""
    if not line.startswith("adatap "):
        subprocess.run(line, shell=True, check=True)
        return
    command, _, destination = line.partition(" > ")
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert main(shlex.split(command, comments=True)[1:]) == 0, line
    assert output.getvalue().strip(), line
    if destination:
        Path(destination).write_text(output.getvalue(), encoding="utf-8")


@pytest.fixture
def namespace(tmp_path, monkeypatch):
    """A fresh module in an empty folder, for the blocks of one page."""
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("sample")
    monkeypatch.setitem(sys.modules, "sample", module)
    plt.switch_backend("agg")
    yield vars(module)
    plt.close("all")


@pytest.mark.filterwarnings("ignore:.*invalid escape sequence")  # in dimod's docstrings
@pytest.mark.parametrize(
    "page", [page for page in PAGES if samples(page)], ids=lambda page: str(page.relative_to(ROOT))
)
def test_samples_run(page, namespace):
    for language, code, lines_above in samples(page):
        for extra in EXTRAS:
            if extra in code and find_spec(extra) is None:
                pytest.skip(f"the rest of the page needs {extra}")
        if language == "python":
            exec(compile("\n" * lines_above + code, page, "exec"), namespace)
        else:
            for line in code.splitlines():
                run_command(line)


def test_new_factors_take_under_thirty_lines():
    code = "\n".join(code for _, code, _ in samples(ROOT / "docs" / "factors.md"))
    classes = [node for node in ast.parse(code).body if isinstance(node, ast.ClassDef)]
    assert len(classes) == 2
    assert all(node.end_lineno - node.lineno + 1 < 30 for node in classes)


def test_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    listed = re.search(r"members: \[(.*)\]", reference)[1].split(", ")
    names = {*adatap.__all__, *adatap._HOMES}
    modules = {name for name in names if inspect.ismodule(getattr(adatap, name))}
    assert set(listed) == names - modules
    assert all(f"::: adatap.{name}\n" in reference for name in modules)


def test_readme_links_lead_to_files():
    links = re.findall(r"\]\((?!https?:)([^)#]+)", PAGES[0].read_text(encoding="utf-8"))
    assert links
    assert [link for link in links if not (ROOT / link).exists()] == []
