"""Exit statuses other than success, and messages on standard error."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

BAD_INPUT = 2
NOT_CONVERGED = 3


def printable(text: str) -> str:
    """Text with its control characters spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def tell(kind: str, message: object) -> None:
    """One line on standard error."""
    print(f"adatap: {kind}:", printable(" ".join(str(message).splitlines())), file=sys.stderr)


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Show each distinct warning as one line, once the work has succeeded."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        yield
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        tell("warning", message)
