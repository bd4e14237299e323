"""Gaussian process estimators with scikit-learn's arguments, methods and kernels."""

from adatap.estimators.gaussian_process.classifier import GaussianProcessClassifier
from adatap.estimators.gaussian_process.regressor import GaussianProcessRegressor

__all__ = ["GaussianProcessClassifier", "GaussianProcessRegressor"]
