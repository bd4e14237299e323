"""The covariance of one level's effects, from its deviations and correlations and back."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from adatap.learning.mixed.scales import Block
from adatap.numerics.arrays import Array


class Covariance(NamedTuple):
    """The `blocks` of a term whose columns are multiplied by `change`, and its scales' `names`."""

    blocks: list[Block]
    change: Array
    names: list[str]

    def matrices(self, values: Array) -> Array:
        """One for each row of a grouping factor's deviations and correlations."""
        size = len(self.change)
        deviations = np.empty((len(values), size))
        matrices = np.tile(np.eye(size), (len(values), 1, 1))
        for columns, (i, j), scales, correlations in self._places():
            deviations[:, columns] = values[:, scales]
            matrices[:, i, j] = matrices[:, j, i] = values[:, correlations]
        return matrices * deviations[:, :, None] * deviations[:, None, :]

    def restored(self, values: Array) -> Array:
        """From such rows, those of the columns as the user gave them."""
        if np.count_nonzero(self.change) == len(self.change):
            return values
        matrices, values = self.change @ self.matrices(values) @ self.change.T, values.copy()
        deviations = np.sqrt(np.diagonal(matrices, axis1=1, axis2=2))
        for columns, (i, j), scales, correlations in self._places():
            values[:, scales] = deviations[:, columns]
            values[:, correlations] = matrices[:, i, j] / deviations[:, i] / deviations[:, j]
        return values

    def _places(self) -> Iterator[tuple[Array, Array, slice, slice]]:
        """Each block's columns and their pairs, and where its deviations and correlations are."""
        column = start = 0
        for block in self.blocks:
            middle, pairs = start + block.size, np.array(block.pairs)
            end = middle + pairs.shape[1]
            columns = column + np.arange(block.size)
            yield columns, column + pairs, slice(start, middle), slice(middle, end)
            column, start = column + block.size, end
