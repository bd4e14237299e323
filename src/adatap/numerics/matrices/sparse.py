"""A SciPy sparse matrix, in CSR or (once transposed) CSC format."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, issparse

from adatap.numerics.arrays import Array, real_array, refusal_at
from adatap.numerics.matrices.base import LEAST_SIZE, Full, Matrix, require_matrix
from adatap.numerics.matrices.dense import Dense, gram_by_blocks
from adatap.numerics.memory import require_memory

_BLOCK_ENTRIES = 1 << 18  # 2 MB of float64: enough work to pay for SciPy's slicing
_PAIRS_PAY = 16  # below one entry in this many, visiting a row's pairs beats dense algebra
_CANCELLED = 1e-4  # a sum this much smaller than its terms is worked out again


class Sparse(Matrix):
    """Products cost the stored entries. A Gram matrix, and so every factor, is dense."""

    @classmethod
    def checked(cls, value: Any, name: str) -> "Sparse":
        require_matrix(value.shape, name)
        matrix = finite_rows(value, name)
        matrix.eliminate_zeros()
        matrix.sum_duplicates()  # also sorts, which SciPy could not do later in read-only arrays
        for part in (matrix.data, matrix.indices, matrix.indptr):
            part.flags.writeable = False
        return Sparse(matrix)

    def full(self) -> Full:
        return Dense(self.array.toarray())

    def product(self, vector: Array) -> Array:
        return self @ vector

    def __matmul__(self, other: Any) -> Array:
        result = self.array @ other
        return result.toarray() if issparse(result) else result

    def diagonal(self) -> Array:
        return self.array.diagonal()

    def squared_product(self, vector: Array) -> Array:
        part = self.array
        return type(part)((part.data**2, part.indices, part.indptr), part.shape) @ vector

    def column_moments(self, shares: Array) -> tuple[Array, Array]:
        entries, (size, width) = self.array.tocoo(), self.shape
        column, share = entries.col, shares[entries.row]

        def sums(values: Array) -> Array:
            return np.bincount(column, share * values, minlength=width).astype(float)

        full = np.bincount(column, minlength=width) == size
        zeros = np.where(full, 0, np.maximum(1 - sums(np.ones(len(column))), 0))
        first = self.array[[0]].toarray()[0] * full
        mean = first + sums(entries.data - first[column])
        centred, sizes = entries.data - mean[column], np.maximum(np.abs(mean), LEAST_SIZE)
        np.maximum.at(sizes, column, np.abs(centred))
        squares = sums((centred / sizes[column]) ** 2) + zeros * (mean / sizes) ** 2
        return mean, sizes * np.sqrt(squares)

    def nonzero_columns(self) -> Array:
        return np.bincount(self.array.nonzero()[1], minlength=self.shape[1]) > 0

    def scaled(self, factors: Array) -> "Sparse":
        rows = self.array.tocsr()
        data = rows.data * factors[rows.indices]
        return Sparse(csr_array((data, rows.indices, rows.indptr), rows.shape))

    def gram(self, weights: Array) -> Full:
        size, width = self.shape
        require_memory(
            48.0 * width**2,
            f"this sparse design, with dense {width:,} x {width:,} arrays,",
            "Use method=ensembles.IID() or method='naive', which need only products.",
        )
        if _PAIRS_PAY * self.array.nnz < size * width:
            return Dense(np.triu(self.T.row_products(self.T.scaled(weights)).T).T)
        return gram_by_blocks(self._by_rows(), weights)

    def quadratic(self, of_rows: Callable[[Array], Array], inner: Callable[[], Array]) -> Array:
        """A short row costs the square of its stored entries.

        The others go to `of_rows` in blocks, as do those whose terms cancel, since a triangular
        factor keeps more digits.
        """
        rows, (size, width) = self._by_rows(), self.shape
        result, left = np.empty(size), np.ones(size, dtype=bool)
        short = np.flatnonzero(_PAIRS_PAY * np.diff(rows.array.indptr) < width)
        if len(short) > width:  # enough to pay for the inverse
            result[short], terms = (rows if len(short) == size else rows[short])._by_pairs(inner())
            left[short] = np.abs(result[short]) < _CANCELLED * terms
        for block in _pieces(np.flatnonzero(left), max(_BLOCK_ENTRIES // width, 256)):
            result[block] = of_rows(rows[block].toarray())
        return result

    def symmetrised(self, tolerance: float) -> "Sparse | None":
        array = self.array
        if not (gap := abs(array - array.T).max()):
            return self
        return Sparse((array + array.T) / 2) if gap <= tolerance * abs(array).max() else None

    def require_room(self, n_arrays: int, what: str) -> None:
        size = self.shape[0]
        require_memory(
            8.0 * n_arrays * size**2,
            f"{what}, with dense {size:,} x {size:,} arrays,",
            "For sparse couplings use method='bethe' (discrete variables) or method='naive'.",
        )

    def _by_rows(self) -> Self:
        """The same matrix in the format whose rows are cheap to take."""
        return type(self)(self.array.tocsr())

    def _by_pairs(self, inner: Array) -> tuple[Array, Array]:
        """The rows' quadratic forms in a symmetric matrix, and the size of their terms."""
        part, flat, width = self.array, inner.ravel(order="K"), np.intp(len(inner))
        lengths, result = np.diff(part.indptr), np.zeros(part.shape[0])
        for length in np.unique(lengths[lengths > 0]).tolist():
            for rows in _pieces(np.flatnonzero(lengths == length), _BLOCK_ENTRIES // length**2 + 1):
                places = part.indptr[rows, None] + np.arange(length)
                columns, values = part.indices[places].astype(np.intp), part.data[places]
                picked = flat.take(columns[:, :, None] * width + columns[:, None, :])
                images = np.einsum("kij,kj->ki", picked, values)
                result[rows] = np.einsum("ki,ki->k", images, values)
        return result, self.squared_product(np.abs(np.diagonal(inner)))


def finite_rows(value: Any, name: str) -> csr_array:
    """A CSR copy in float64 of a sparse matrix of any format; NaN or infinity is refused."""
    entries = value.tocoo()
    # Repeated entries add. Converting first keeps small integer types from overflowing.
    data = real_array(entries.data, name)
    matrix = csr_array((data, (entries.row, entries.col)), shape=value.shape)
    if (bad := np.flatnonzero(~np.isfinite(matrix.data))).size:
        kind = "NaN" if np.isnan(matrix.data[bad[0]]) else "an infinite value"
        place = np.array([matrix.tocoo().row[bad[0]], matrix.indices[bad[0]]])
        raise refusal_at(f"{name} has {kind}", place, 2)
    return matrix


def _pieces(index: Array, size: int) -> Iterator[Array]:
    return (index[start : start + size] for start in range(0, len(index), size))
