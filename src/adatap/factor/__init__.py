"""What priors and likelihoods share: parameters, selection of sites, and blocks of kinds."""

from adatap.factor.base import Factor, Moments
from adatap.factor.blocks import FactorBlocks
from adatap.factor.values import checked, checked_number, filled, floats

__all__ = ["Factor", "FactorBlocks", "Moments", "checked", "checked_number", "filled", "floats"]
