"""The check of an argument that counts something."""

from numbers import Integral
from typing import Any


def check_count(value: Any, name: str, least: int = 1) -> None:
    """Refuse anything but an integer from `least` on."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}, but it is {value!r}")
