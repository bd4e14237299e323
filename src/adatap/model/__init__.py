"""The distributions that the solvers take, validated once."""

from adatap.model.models import KernelModel, Model
from adatap.model.observations import Observations

__all__ = ["KernelModel", "Model", "Observations"]
