"""Figures of a fit. Each takes a fitted estimator or a `Posterior`, and returns its axes."""

from adatap.plots.features import coefficients, inclusion
from adatap.plots.history import convergence
from adatap.plots.predictions import calibration

__all__ = ["calibration", "coefficients", "convergence", "inclusion"]
