"""Priors: the distribution rho(s) of one variable, of mass 1."""

from adatap.factor import Moments
from adatap.priors.base import Prior
from adatap.priors.blocks import Blocks
from adatap.priors.discrete import Discrete, Ising
from adatap.priors.gaussian import Gaussian, Spherical, SpikeAndSlab
from adatap.priors.piecewise import Exponential, Laplace, Uniform

__all__ = [
    "Blocks",
    "Discrete",
    "Exponential",
    "Gaussian",
    "Ising",
    "Laplace",
    "Moments",
    "Prior",
    "Spherical",
    "SpikeAndSlab",
    "Uniform",
]
