"""Users' names and labels as they stand in messages and figures."""

from collections.abc import Iterable

_LONGEST = 80  # characters of one name in a message


def printable(text: str) -> str:
    """Text with its control characters spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def listing(items: Iterable[object], most: int = 12) -> str:
    """The first few, quoted if they are text, and short enough for a one-line message."""
    shown = [repr(str(item)[:_LONGEST]) if isinstance(item, str) else str(item) for item in items]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if shown[most:] else "")
