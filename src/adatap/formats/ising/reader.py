"""`read_ising`: find a file's format, and hand it to that format's reader."""

import re
from os import PathLike
from pathlib import Path

from adatap.formats.ising.arrays import read_arrays
from adatap.formats.ising.dimod_text import read_coo, stated_vartypes
from adatap.formats.ising.edge_list import read_edges
from adatap.formats.ising.problem import VALUES, IsingProblem
from adatap.formats.ising.uai import read_uai
from adatap.formats.tables.rows import read_lines

_OPTIONS = {
    "uai": ("evidence", "encoding"),
    "coo": ("vartype", "encoding"),
    "edges": ("vartype", "encoding", "decimal"),
    "numpy": ("vartype",),
}
_SUFFIXES = {".uai": "uai", ".coo": "coo", ".npy": "numpy", ".npz": "numpy"}


def read_ising(
    path: str | PathLike[str],
    *,
    format: str | None = None,
    vartype: str | None = None,
    evidence: str | PathLike[str] | bool = True,
    decimal: str | None = None,
    encoding: str | None = None,
) -> IsingProblem:
    """Read a binary pairwise problem. Its `convention` says how the file was understood.

    Args:
        path: a UAI file, dimod's COO text, an `i,j,w` edge list, or a .npy or .npz matrix.
        format: "uai", "coo", "edges" or "numpy"; by default from the suffix, then the text.
        vartype: "spin" (-1/+1) or "binary" (0/1). COO text with no `# vartype=` line needs it.
            Edge lists and matrices are of spins by default.
        evidence: for UAI, an evidence file; True for the neighbouring one, if any; or False.
        decimal: the decimal mark of an edge list whose numbers leave it in doubt.
        encoding: of a text file that is not UTF-8.

    Raises:
        ValueError: naming the file, the cause, and for text the line.
    """
    path, vartype = Path(path), vartype.lower() if isinstance(vartype, str) else vartype
    for name, value, choices in (
        ("format", format, tuple(_OPTIONS)),
        ("vartype", vartype, tuple(VALUES)),
        ("decimal", decimal, (".", ",")),
    ):
        if value is not None and value not in choices:
            raise ValueError(f"{name} must be one of {choices}, not {value!r}")
    format = format or _SUFFIXES.get(path.suffix.lower())
    lines = [] if format == "numpy" else read_lines(path, encoding or "utf-8-sig")
    given = {"vartype": vartype, "decimal": decimal, "encoding": encoding}
    given["evidence"] = None if isinstance(evidence, bool) else str(evidence)
    try:
        if format != "numpy" and not any(map(str.strip, lines)):
            raise ValueError("the file is empty")
        format = format or _text_format(path, lines, vartype)
        for name, value in given.items():
            if value is not None and name not in _OPTIONS[format]:
                raise ValueError(f"{name} does not apply to the format {format!r}")
        if format == "uai":
            return read_uai(lines, _evidence_file(path, evidence), encoding or "utf-8-sig")
        if format == "coo":
            return read_coo(lines, vartype)
        if format == "edges":
            return read_edges(lines, vartype or "spin", decimal)
        return read_arrays(path, vartype or "spin")
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _text_format(path: Path, lines: list[str], vartype: str | None) -> str:
    """COO text and edge lists have opposite signs, so text that could be either is refused."""
    if stated_vartypes(lines):
        return "coo"
    first = next((words for line in lines if (words := line.partition("#")[0].split())), [""])
    if first[0] in ("MARKOV", "BAYES") and all(word.isdecimal() for word in first[1:3]):
        return "uai"
    could_be_coo = re.fullmatch(r"\d+ \d+ [^\s,;|]+", " ".join(first))
    if path.suffix.lower() in (".csv", ".tsv") or not could_be_coo:
        return "edges"
    if vartype is None:
        raise ValueError(
            "this could be dimod's COO text or an edge list, whose signs are opposite. Give "
            "--vartype spin or --vartype binary for the first, or --format edges for the second"
        )
    return "coo"


def _evidence_file(path: Path, evidence: str | PathLike[str] | bool) -> Path | None:
    if not isinstance(evidence, bool):
        return Path(evidence)
    neighbours = {path.with_name(path.name + ".evid"), path.with_suffix(".evid")} - {path}
    found = sorted(file for file in neighbours if evidence and file.exists())
    if len(found) > 1:
        raise ValueError(f"both {found[0]} and {found[1]} exist: choose one with --evidence")
    return found[0] if found else None
