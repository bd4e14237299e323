"""dimod's COO text: lines of `i j bias`, under an optional `# vartype=` line."""

import re

from adatap.formats.ising.problem import LARGEST_TERM, VALUES, IsingProblem, from_terms
from adatap.formats.tables.cells import number

_CONVENTION = (
    "dimod COO: a state's weight is exp(-beta E), and each line `i j v` adds v x_i x_j to E, or "
    "v x_i if j is i, so a negative v aligns. Labels are as written, with no gap filled."
)
_VARTYPE = re.compile(r"\s*#.*?\bvartype\s*[:=]\s*([\w.-]*)", re.IGNORECASE)


def stated_vartypes(lines: list[str]) -> list[tuple[int, str]]:
    """The line and the value of each comment that states a vartype."""
    matches = enumerate(map(_VARTYPE.match, lines), start=1)
    return [(line, match[1].lower()) for line, match in matches if match]


def read_coo(lines: list[str], vartype: str | None) -> IsingProblem:
    """Repeated and reversed lines add. Every line is a term, a comment, blank or refused."""
    for line, stated in stated_vartypes(lines):
        if stated not in VALUES:
            raise ValueError(f"line {line}: the vartype must be SPIN or BINARY, not {stated!r}")
        if vartype not in (None, stated):
            raise ValueError(f"line {line} states the vartype {stated}, against {vartype}")
        vartype = stated
    if vartype is None:
        raise ValueError(
            "no `# vartype=` line states the coding: give --vartype spin or --vartype binary"
        )
    rows = ((line, text.partition("#")[0].split()) for line, text in enumerate(lines, start=1))
    biases = [_bias(line, words) for line, words in rows if words]
    if not biases:
        raise ValueError("there is no line of `i j bias`")
    labels = sorted({label for i, j, _ in biases for label in (i, j)})
    place = {label: index for index, label in enumerate(labels)}
    terms = [(place[i], place[j], -bias) for i, j, bias in biases]
    return from_terms(labels, vartype, terms, convention=_CONVENTION)


def _bias(line: int, words: list[str]) -> tuple[int, int, float]:
    if len(words) == 3 and all(re.fullmatch(r"[0-9]{1,18}", word) for word in words[:2]):
        bias = None if "," in words[2] else number(words[2], ".")
        if bias is not None and abs(bias) <= LARGEST_TERM:
            return int(words[0]), int(words[1]), bias
    raise ValueError(
        f"line {line}: {' '.join(words)[:80]!r} is not `i j bias`: two whole numbers from 0 up, "
        f"then a number of at most {LARGEST_TERM:g} in size, with '.' as its decimal mark"
    )
