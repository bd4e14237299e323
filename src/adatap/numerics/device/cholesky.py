"""The signed Cholesky factorisation of a matrix on a device. The factor stays there."""

from typing import Any

import numpy as np

from adatap.numerics.arrays import Array
from adatap.numerics.cholesky import SignedCholesky, is_singular
from adatap.numerics.device.library import Library
from adatap.numerics.device.matrix import DeviceMatrix, device_blocks


class DeviceCholesky(SignedCholesky):
    """A `SignedCholesky` whose `inverse_root` is a `DeviceMatrix`."""

    inverse_root: Any

    def solve(self, vector: Array) -> Array:
        root = self.inverse_root
        half = root.array @ root.resident(vector)
        half[self.n_positive :] *= -1
        return root.library.download(half @ root.array).astype(np.float64, copy=False)

    def quadratic(self, rows: Any, place: Array | slice | None = None) -> Array:
        root = self.inverse_root if place is None else self.inverse_root[:, place]
        result = np.empty(len(rows))
        for block in device_blocks(len(rows), len(root)) if len(rows) else ():
            half = root.array @ root.resident(rows[block]).T
            result[block] = _column_squares(root.library, half, self.n_positive)
        return result

    def inverse(self) -> Array:
        return self._signed_square(self.inverse_root.array)

    def sandwich(self, columns: Any) -> Array:
        return self._signed_square(self.inverse_root.array @ self.inverse_root.resident(columns))

    def _signed_square(self, half: Any) -> Array:
        positive, negative = half[: self.n_positive], half[self.n_positive :]
        total = positive.T @ positive
        if len(negative):
            total -= negative.T @ negative
        return self.inverse_root.library.download(total)


def factorise_on_device(
    matrix: DeviceMatrix, diagonal: Array, split: int, *, rough: bool, floor: float | None
) -> SignedCholesky | None:
    """As `cholesky.factorise`. With a `floor`, which is added off the diagonal, in float32."""
    library, own, single = matrix.library, matrix.diagonal(), floor is not None
    if floor is not None:
        matrix = matrix.like(library.cast(matrix.array + float(floor), single=True))
    root = _signed_root(library, matrix.mirrored(own + diagonal).array, split)
    if root is None:
        return None
    pivot = library.download(root.diagonal()).astype(np.float64) ** 2
    summed = np.abs(own + diagonal)
    if 0 < split < len(own):
        summed[split:] += _column_squares(library, root[split:, :split].T, split)
    if not rough and is_singular(pivot, summed):
        return None
    before = _column_squares(library, library.lower(root, -1).T, split)
    identity = matrix.fill_diagonal(library.zeros(len(own), single=single), np.ones(len(own)))
    root = library.solve_lower(root, identity)
    del identity
    after = _column_squares(library, library.lower(root, -1), split)
    return DeviceCholesky.of(matrix.like(root), split, own, diagonal, (pivot, before, after))


def _signed_root(library: Library, work: Any, split: int) -> Any | None:
    if split == len(work):
        return library.cholesky(work)
    rest = -work[split:, split:]
    if split:
        first = library.cholesky(work[:split, :split])
        if first is None:
            return None
        across = library.solve_lower(first, work[:split, split:])
        rest += across.T @ across
        work[:split, :split], work[split:, :split], work[:split, split:] = first, across.T, 0
    second = library.cholesky(rest)
    if second is None:
        return None
    work[split:, split:] = second
    return work


def _column_squares(library: Library, matrix: Any, split: int) -> Array:
    """Sums of squares down each column, with the rows from `split` on subtracted."""
    total = (matrix[:split] ** 2).sum(axis=0)
    if split < len(matrix):
        total -= (matrix[split:] ** 2).sum(axis=0)
    return library.download(total).astype(np.float64, copy=False)
