"""Random-matrix ensembles: they select self-averaging equations, feed the theory, draw matrices."""

from adatap.ensembles.base import Ensemble
from adatap.ensembles.iid import IID
from adatap.ensembles.named import SK, Hopfield, NegativeWishart, Orthogonal
from adatap.ensembles.spectrum import Spectrum

__all__ = ["IID", "SK", "Ensemble", "Hopfield", "NegativeWishart", "Orthogonal", "Spectrum"]
