"""A fitted attribute is one value, or a list where there are several fits."""

from typing import Any


def one_or_list(values: list[Any]) -> Any:
    """The attribute that holds a value for each fit."""
    return values if len(values) > 1 else values[0]


def listed(attribute: Any) -> list[Any]:
    """The attribute's value for each fit."""
    return attribute if isinstance(attribute, list) else [attribute]
