"""Matrix products that copy no large operand.

All go through SciPy's BLAS, like the factorisations: NumPy brings a second thread pool, and
alternating between the two stalls on few cores.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.linalg import blas
from scipy.sparse import issparse, sparray

from adatap.numerics.arrays import Array
from adatap.numerics.device.matrix import DeviceMatrix
from adatap.numerics.memory import require_memory
from adatap.numerics.operators import image, is_operator, refuse_operator
from adatap.numerics.sparse import (
    by_rows,
    dense,
    is_sparse,
    is_thin,
    row_products,
    scaled_columns,
    squared_sums,
)

BLOCK_ENTRIES = 1 << 16  # 512 kB of float64: a block stays in cache between its passes


def row_blocks(n_rows: int, width: int) -> Iterator[slice]:
    """Slices that cover the rows, each long enough to keep BLAS efficient."""
    size = max(BLOCK_ENTRIES // max(width, 1), 256)
    return (slice(start, start + size) for start in range(0, n_rows, size))


def column_major(symmetric: Array) -> Array:
    """A symmetric matrix in the order that BLAS reads without a copy."""
    if isinstance(symmetric, DeviceMatrix):
        return symmetric
    return symmetric if symmetric.flags.f_contiguous else symmetric.T


def symmetric_product(symmetric: Array | sparray, vector: Array) -> Array:
    """`symmetric @ vector`, for a sparse matrix or from one triangle of a dense one."""
    if issparse(symmetric) or isinstance(symmetric, DeviceMatrix):
        return symmetric @ vector
    return blas.dsymv(1.0, column_major(symmetric), vector, lower=1)


def product(matrix: Any, vector: Array) -> Array:
    """`matrix @ vector`, for an array, a sparse matrix or an operator."""
    if not isinstance(matrix, np.ndarray):
        return image(matrix, vector) if is_operator(matrix) else matrix @ vector
    if matrix.size == 0 or not vector.any():
        return np.zeros(len(matrix))
    if matrix.flags.f_contiguous:
        return blas.dgemv(1.0, matrix, vector)
    return blas.dgemv(1.0, matrix.T, vector, trans=1)


def dot(left: Array, right: Array) -> float:
    """The inner product of two vectors, without waking a thread pool."""
    return float(np.einsum("i,i->", left, right))


def gram(rows: Any, weights: Array) -> Array:
    """The lower triangle of `rows.T @ diag(weights) @ rows`, for weights of either sign."""
    if isinstance(rows, DeviceMatrix):
        return rows.gram(weights)
    width = rows.shape[1]
    if is_sparse(rows):
        require_memory(
            48.0 * width**2,
            f"this sparse design, with dense {width:,} x {width:,} arrays,",
            "Use method=ensembles.IID() or method='naive', which need only products.",
        )
        if is_thin(rows):
            return np.triu(row_products(scaled_columns(rows.T, weights), rows.T)).T
        rows = by_rows(rows)
    total = np.zeros((width, width), order="F")
    root = np.sqrt(np.abs(weights))
    for block in row_blocks(*rows.shape):
        scaled, negative = dense(rows[block]) * root[block, None], weights[block] < 0
        if negative.any():
            total = _add_gram(total, scaled[negative], -1.0)
            scaled[negative] = 0
        total = _add_gram(total, scaled, 1.0)
    return total


def _add_gram(total: Array, rows: Array, sign: float) -> Array:
    if rows.flags.f_contiguous:
        return blas.dsyrk(sign, rows, 1.0, total, trans=1, lower=1, overwrite_c=1)
    return blas.dsyrk(sign, rows.T, 1.0, total, lower=1, overwrite_c=1)


def squared_product(matrix: Any, vector: Array) -> Array:
    """`(matrix ** 2) @ vector`."""
    if isinstance(matrix, DeviceMatrix):
        return matrix.squared_product(vector)
    refuse_operator(matrix)
    if is_sparse(matrix):
        return squared_sums(matrix, vector)
    result = np.empty(len(matrix))
    for block in row_blocks(*matrix.shape):
        result[block] = product(np.square(matrix[block]), vector)
    return result
