"""Large-N theory. `free_entropy` is lim (1/N) ln Z, with priors of mass 1."""

from adatap.theory.edge import at_line, spectral_edge
from adatap.theory.replica_symmetric import replica

__all__ = [
    "at_line",
    "replica",
    "spectral_edge",
]
