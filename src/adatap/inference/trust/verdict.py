"""A verdict, and the findings that it is made of."""

from collections.abc import Iterable
from dataclasses import dataclass
from textwrap import fill
from typing import NamedTuple

USE_ADAPTIVE = "Solve with method='adaptive'."
USE_STATES = "Use solve_states, which mixes the states."
USE_SAMPLE = "Use adatap.sample(model), which has error bars."


@dataclass(frozen=True)
class Diagnosis:
    """A verdict on a posterior. Print it to read it.

    Attributes:
        reliable: whether every check passed. That is evidence, not proof.
        reasons: a sentence for each check that failed, or if none did, for each that passed.
        remedy: what to do next; empty if the answer is reliable.
    """

    reliable: bool
    reasons: tuple[str, ...]
    remedy: str

    def __bool__(self) -> bool:
        return self.reliable

    def __str__(self) -> str:
        lines = ["Reliable." if self.reliable else "Unreliable."]
        lines += [fill(f"- {reason}", 88, subsequent_indent="  ") for reason in self.reasons]
        return "\n".join(lines + ([fill(f"Remedy: {self.remedy}", 88)] if self.remedy else []))


class Finding(NamedTuple):
    """The result of one check, which failed if it has a remedy."""

    reason: str
    remedy: str = ""


def not_converged(status: str, residual: float, n_iter: int, remedy: str) -> Finding:
    """Of an iteration that stopped short of a fixed point."""
    return Finding(
        f"The iteration did not converge: status {status!r}, with a residual of {residual:.2g} "
        f"after {n_iter} steps.",
        remedy,
    )


def verdict_on(first: Iterable[Finding], costly: Iterable[Finding]) -> Diagnosis:
    """Reliable if no check failed. `costly` is read only if the `first` checks all passed."""
    findings = list(first)
    if not any(finding.remedy for finding in findings):
        findings += costly
    failed = [finding for finding in findings if finding.remedy]
    remedy = " ".join(dict.fromkeys(finding.remedy for finding in failed))
    return Diagnosis(not failed, tuple(finding.reason for finding in failed or findings), remedy)
