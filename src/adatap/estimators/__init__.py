"""Estimators with scikit-learn's interface, which learn their hyperparameters from the evidence."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from adatap.estimators.boltzmann import BoltzmannMachine
    from adatap.estimators.gaussian_process import (
        GaussianProcessClassifier,
        GaussianProcessRegressor,
    )
    from adatap.estimators.ica import BayesianICA
    from adatap.estimators.linear import TAPClassifier, TAPRegressor

__all__ = [
    "BayesianICA",
    "BoltzmannMachine",
    "GaussianProcessClassifier",
    "GaussianProcessRegressor",
    "TAPClassifier",
    "TAPRegressor",
]

# Names load on first use, since scikit-learn is slow to import.
_HOMES = {
    "BayesianICA": "ica",
    "BoltzmannMachine": "boltzmann",
    "GaussianProcessClassifier": "gaussian_process",
    "GaussianProcessRegressor": "gaussian_process",
    "TAPClassifier": "linear",
    "TAPRegressor": "linear",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
