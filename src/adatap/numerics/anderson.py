"""Anderson acceleration of a fixed-point iteration."""

import numpy as np
from scipy.linalg import lapack

from adatap.numerics.arrays import Array


class Anderson:
    """Mixes the last few proposals, with weights that sum to 1 and minimise the mixed error."""

    def __init__(self, memory: int) -> None:
        self.memory = memory
        self._count = 0
        self._proposals = self._errors = np.empty((0, 0))
        self._products = np.zeros((memory, memory))

    def forget(self) -> None:
        """Drop the history, as when the map has changed."""
        self._count = 0

    def mix(self, proposal: Array, error: Array) -> Array:
        """The next iterate. `error` is any smooth measure that vanishes at the fixed point."""
        if self.memory < 2:
            return proposal
        if not self._proposals.size:
            self._proposals = np.empty((self.memory, len(proposal)))
            self._errors = np.empty((self.memory, len(error)))
        slot = self._count % self.memory
        self._count += 1
        used = min(self._count, self.memory)
        self._proposals[slot], self._errors[slot] = proposal, error
        overlaps = np.einsum("ij,j->i", self._errors[:used], error)
        self._products[slot, :used] = self._products[:used, slot] = overlaps
        if used == 1:
            return proposal
        products = self._products[:used, :used]
        ridge = np.diag(1e-10 * np.diagonal(products))
        _, weights, failed = lapack.dposv(products + ridge, np.ones(used))
        total = weights.sum()
        if failed or not 0 < total < np.inf:
            self.forget()
            return proposal
        return np.einsum("i,ij->j", weights / total, self._proposals[:used])
