"""Likelihoods: a factor F(target, h) on one linear combination h of the variables."""

from adatap.factor import Moments
from adatap.likelihoods.base import Likelihood, Response
from adatap.likelihoods.gaussian import Gaussian, Interval, Probit

__all__ = ["Gaussian", "Interval", "Likelihood", "Moments", "Probit", "Response"]
