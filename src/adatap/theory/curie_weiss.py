"""The mean-field ferromagnet."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from adatap.theory.sk.phases import checked_point, log_cosh


@dataclass(frozen=True)
class CurieWeissSolution:
    """The limit of many spins."""

    magnetization: float
    """The root of m = tanh(beta m + field) with the sign of the field; at field 0, the largest."""
    free_entropy: float
    """lim (1/N) ln Z = ln cosh(beta m + field) - beta m^2 / 2."""


def curie_weiss(beta: float, field: float = 0) -> CurieWeissSolution:
    """Solve Z = 2^-N sum_S exp(beta (sum S)^2 / (2 N) + field sum S), for beta >= 0."""
    beta, field = checked_point(beta, field)
    strength = abs(field)

    def excess(log_size: float) -> float:
        size = np.exp(log_size)
        return np.tanh(beta * size + strength) / size - 1

    # Dividing by m removes the root m = 0, and the logarithm keeps the digits of a small root.
    lowest = np.log(np.finfo(float).tiny)
    lowest = max(lowest, np.log(np.tanh(strength)) - 1) if strength else lowest
    ordered = (strength or beta > 1) and excess(lowest) > 0
    size = np.exp(brentq(excess, lowest, 0, xtol=1e-15, maxiter=500)) if ordered else 0.0
    free_entropy = log_cosh(beta * size + strength) - beta * size**2 / 2
    return CurieWeissSolution(float(-size if field < 0 else size), float(free_entropy))
