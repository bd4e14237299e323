"""Gaussian process estimators with scikit-learn's arguments, methods and kernels."""
