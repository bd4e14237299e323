"""A fitted formula as text."""

from textwrap import fill

import numpy as np

from adatap.estimators.checks.findings import ModelCheck
from adatap.formulas.problem import Problem
from adatap.formulas.tables import summary
from adatap.learning.mixed.posterior import HierarchyPosterior
from adatap.likelihoods import Likelihood
from adatap.numerics.text import listing

_WIDTH = 100
CENTRED = "A centred prior is on the value at the other columns' means."
CONTRASTS = "Coefficients sum to 0 over the classes; the difference of two is a log odds ratio."


def described(
    problem: Problem,
    posterior: HierarchyPosterior,
    likelihood: str | Likelihood,
    reason: str,
    check: ModelCheck,
) -> str:
    """What was fitted, then the summary with its priors, then what to beware of."""
    design, labels = problem.design, problem.response.labels
    model = likelihood if isinstance(likelihood, str) else repr(likelihood)
    if problem.classes is not None:
        model += f", of {listing(problem.classes)}"
    elif labels is not None and problem.response.likelihood.target_kind == "labels":
        model += f", of {listing(labels[1:])} against {listing(labels[:1])}"
    elif labels is not None:
        model += f", of {' < '.join(map(str, labels))}"
    sizes = [f"{len(design.table):,} rows"]
    sizes += [f"{term.fitted.n_levels:,} levels of {term.name}" for term in design.groupings]
    head = [
        f"Formula: {' '.join(design.text.split())}",
        f"Likelihood: {model}{f' ({reason})' if reason else ''}",
        f"Data: {', '.join(sizes)}",
    ]
    tail = [f"Log evidence: {posterior.log_evidence:.2f}", *design.notes, *problem.notes]
    if any(text.endswith("centred") for text in problem.priors.values()):
        tail.insert(0, CENTRED)
    if problem.classes is not None:
        tail.insert(0, CONTRASTS)
    tail += [finding.message for finding in check.findings]
    if not (verdict := posterior.diagnose()).reliable:
        tail.append(
            f"The approximation is unreliable. {' '.join(verdict.reasons)} {verdict.remedy}"
        )
    parts = _wrapped(head), _table(problem, posterior), _wrapped(tail)
    return "\n\n".join(parts)


def _wrapped(lines: list[str]) -> str:
    return "\n".join(fill(line, _WIDTH, subsequent_indent="  ") for line in lines)


def _table(problem: Problem, posterior: HierarchyPosterior) -> str:
    table = summary(problem, posterior, 0.95)
    rows = [["", "mean", "std", "2.5%", "97.5%", "prior"]]
    for name, values in zip(table.index, table.to_numpy(), strict=True):
        rows.append([name, *rounded(list(values)), problem.priors[name]])
    if problem.prior.has_exact_zeros:
        chances = [f"{chance:.2f}" for chance in posterior.inclusion_probability]
        cells = ["nonzero", *chances, *[""] * len(problem.scale_names)]
        for row, cell in zip(rows, cells, strict=True):
            row.insert(-1, cell)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), prior])
        for name, *cells, prior in rows
    )


def rounded(values: list[float]) -> list[str]:
    """A mean, a deviation and two ends, to the second digit of the deviation."""
    if not 1e-6 <= values[1] < 1e9:
        return [f"{value:.4g}" for value in values]
    digits = max(1 - int(np.floor(np.log10(values[1]))), 0)
    return [f"{value:z.{digits}f}" for value in values]
