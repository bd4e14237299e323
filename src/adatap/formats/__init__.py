"""Users' files: saved models, Ising problems, and adapters for ArviZ and dimod."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from adatap.formats.arviz import to_arviz
    from adatap.formats.dimod import from_dimod, to_dimod
    from adatap.formats.ising import read_ising
    from adatap.formats.saved import load, save

__all__ = ["from_dimod", "load", "read_ising", "save", "to_arviz", "to_dimod"]

# Names load on first use, so that reading a table does not wait for scikit-learn.
_HOMES = {
    "from_dimod": "dimod",
    "load": "saved",
    "read_ising": "ising",
    "save": "saved",
    "to_arviz": "arviz",
    "to_dimod": "dimod",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"adatap.formats.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'adatap.formats' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
