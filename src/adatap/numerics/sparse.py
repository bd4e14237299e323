"""Sparse matrices, alone or with a rank-one term, and the sums that the forms need of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from adatap.numerics.arrays import Array
from adatap.numerics.device.matrix import DeviceMatrix

_BLOCK_ENTRIES = 1 << 18
_PAIRS_PAY = 16  # below one entry in this many, visiting a row's pairs beats dense algebra
_CANCELLED = 1e-4  # a sum this much smaller than its terms is worked out again


@dataclass(frozen=True, eq=False)
class Shifted:
    """`sparse + outer(left, right)`, never formed: a sparse matrix with centred columns, say."""

    sparse: Any
    left: Array
    right: Array

    ndim = 2
    __array_ufunc__ = None  # so that `array @ self` comes to __rmatmul__

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return self.sparse.shape

    @property
    def T(self) -> "Shifted":
        """The transpose."""
        return Shifted(self.sparse.T, self.right, self.left)

    def toarray(self) -> Array:
        """All entries."""
        return self.sparse.toarray() + np.outer(self.left, self.right)

    def __getitem__(self, index: Any) -> "Shifted":
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        return Shifted(self.sparse[index], self.left[rows], self.right[columns])

    def __matmul__(self, other: Array) -> Array:
        return self.sparse @ other + np.multiply.outer(self.left, self.right @ other)

    def __rmatmul__(self, other: Array) -> Array:
        return (self.T @ other.T).T


def is_sparse(matrix: Any) -> bool:
    """Whether `matrix` is one of SciPy's sparse types, or `Shifted`."""
    return issparse(matrix) or isinstance(matrix, Shifted)


def dense(matrix: Any) -> Array:
    """All entries, with no copy of a NumPy array. The caller sees to it that they fit."""
    if isinstance(matrix, DeviceMatrix):
        return np.asarray(matrix)
    return matrix.toarray() if is_sparse(matrix) else matrix


def stored(matrix: Any) -> Any:
    """The sparse term."""
    return matrix.sparse if isinstance(matrix, Shifted) else matrix


def by_rows(matrix: Any) -> Any:
    """The same matrix in the format whose rows are cheap to take."""
    if isinstance(matrix, Shifted):
        return Shifted(matrix.sparse.tocsr(), matrix.left, matrix.right)
    return matrix.tocsr()


def scaled_columns(matrix: Any, factors: Array) -> Any:
    """`matrix * factors`, of the same kind."""
    if isinstance(matrix, Shifted):
        return Shifted(scaled_columns(matrix.sparse, factors), matrix.left, matrix.right * factors)
    if not issparse(matrix):
        return matrix * factors
    rows = matrix.tocsr()
    return csr_array((rows.data * factors[rows.indices], rows.indices, rows.indptr), rows.shape)


def is_thin(matrix: Any) -> bool:
    """Whether so few entries are stored that sparse algebra beats BLAS on dense blocks."""
    return bool(_PAIRS_PAY * stored(matrix).nnz < matrix.shape[0] * matrix.shape[1])


def row_products(first: Any, second: Any) -> Array:
    """`first @ second.T` as an array, for matrices of any kind."""
    result = dense(stored(first) @ stored(second).T)
    if isinstance(first, Shifted):
        result += np.outer(first.left, second @ first.right)
    if isinstance(second, Shifted):
        result += np.outer(stored(first) @ second.right, second.left)
    return result


def squared_sums(matrix: Any, vector: Array) -> Array:
    """`(matrix ** 2) @ vector`."""
    part = stored(matrix)
    result = type(part)((part.data**2, part.indices, part.indptr), part.shape) @ vector
    if isinstance(matrix, Shifted):
        left, weighted = matrix.left, matrix.right * vector
        result += left * (2 * (part @ weighted) + left * (matrix.right @ weighted))
    return result


def quadratic(rows: Any, of_dense: Callable[[Array], Array], inner: Callable[[], Array]) -> Array:
    """The diagonal of `rows @ inner() @ rows.T`, which `of_dense` gives for dense rows.

    A short row costs the square of its stored entries. The others go to `of_dense` in blocks,
    as do those whose terms cancel, since a triangular factor keeps more digits.
    """
    if not is_sparse(rows):
        return of_dense(rows)
    rows = by_rows(rows)
    size, width = rows.shape
    result, left = np.empty(size), np.ones(size, dtype=bool)
    short = np.flatnonzero(_PAIRS_PAY * np.diff(stored(rows).indptr) < width)
    if len(short) > width:  # enough to pay for the inverse
        result[short], terms = _by_pairs(rows if len(short) == size else rows[short], inner())
        left[short] = np.abs(result[short]) < _CANCELLED * terms
    for block in _pieces(np.flatnonzero(left), max(_BLOCK_ENTRIES // width, 256)):
        result[block] = of_dense(rows[block].toarray())
    return result


def _by_pairs(rows: Any, inner: Array) -> tuple[Array, Array]:
    """The quadratic forms in a symmetric matrix, and the size of their terms."""
    part, flat, width = stored(rows), inner.ravel(order="K"), np.intp(len(inner))
    lengths, result = np.diff(part.indptr), np.zeros(part.shape[0])
    for length in np.unique(lengths[lengths > 0]).tolist():
        for block in _pieces(np.flatnonzero(lengths == length), _BLOCK_ENTRIES // length**2 + 1):
            places = part.indptr[block, None] + np.arange(length)
            columns, values = part.indices[places].astype(np.intp), part.data[places]
            picked = flat.take(columns[:, :, None] * width + columns[:, None, :])
            result[block] = np.einsum("ki,ki->k", np.einsum("kij,kj->ki", picked, values), values)
    terms = squared_sums(rows, np.abs(np.diagonal(inner)))
    if isinstance(rows, Shifted):
        image = np.einsum("ij,j->i", inner, rows.right)
        own = rows.left**2 * (rows.right @ image)
        result += 2 * rows.left * (part @ image) + own
        terms += np.abs(own)
    return result, terms


def _pieces(index: Array, size: int) -> Iterator[Array]:
    return (index[start : start + size] for start in range(0, len(index), size))
