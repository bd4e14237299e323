"""Estimators with scikit-learn's interface, which learn their hyperparameters from the evidence."""

from typing import TYPE_CHECKING

from adatap.lazy import on_first_use

if TYPE_CHECKING:
    from adatap.estimators.boltzmann import BoltzmannMachine
    from adatap.estimators.gaussian_process.classifier import GaussianProcessClassifier
    from adatap.estimators.gaussian_process.regressor import GaussianProcessRegressor
    from adatap.estimators.ica import BayesianICA
    from adatap.estimators.linear.classifier import TAPClassifier
    from adatap.estimators.linear.regressor import TAPRegressor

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
    "GaussianProcessClassifier": "gaussian_process.classifier",
    "GaussianProcessRegressor": "gaussian_process.regressor",
    "TAPClassifier": "linear.classifier",
    "TAPRegressor": "linear.regressor",
}
__getattr__, __dir__ = on_first_use(__name__, _HOMES)
