"""Exit statuses other than success, and messages on standard error."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer

from adatap.numerics.text import printable

BAD_INPUT = 2
NOT_CONVERGED = 3


def tell(kind: str, message: object) -> None:
    """One line on standard error."""
    print(f"adatap: {kind}:", printable(" ".join(str(message).splitlines())), file=sys.stderr)


def end_unconverged(subject: str, outcome: str) -> NoReturn:
    """Warn of what has been printed already, and exit."""
    tell("warning", f"{subject} did not converge: do not rely on {outcome}")
    raise typer.Exit(NOT_CONVERGED)


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Show each distinct warning as one line, once the work has succeeded."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        yield
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        tell("warning", message)
