"""Users' files: saved models, and leave-one-out results for ArviZ."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from adatap.formats.arviz import to_arviz
    from adatap.formats.saved import load, save

__all__ = ["load", "save", "to_arviz"]

# Names load on first use, so that reading a table does not wait for scikit-learn.
_HOMES = {"load": "saved", "save": "saved", "to_arviz": "arviz"}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"adatap.formats.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'adatap.formats' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
