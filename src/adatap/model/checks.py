"""Checks of the arrays that define a model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from adatap.numerics.arrays import Array, finite_array, read_only
from adatap.numerics.cholesky import is_positive_definite
from adatap.numerics.device.library import library_of
from adatap.numerics.memory import require_memory
from adatap.numerics.products import column_major

_TILE = 192


def checked_vector(value: Any, name: str, size: int, entry: str) -> Array:
    """A scalar or one value for each `entry`, as a read-only vector."""
    array = finite_array(value, name)
    if array.shape not in ((), (size,)):
        raise ValueError(
            f"{name} must be a number or have one value for each {entry}, shape ({size},), "
            f"but its shape is {array.shape}"
        )
    return read_only(np.full(size, array) if array.ndim == 0 else array)


def checked_matrix(value: Any, name: str) -> Array:
    """A finite, non-empty matrix in one piece of memory, read-only."""
    array = finite_array(value, name)
    if array.ndim != 2 or array.size == 0:
        raise ValueError(
            f"{name} must be a matrix with at least one row and one column, "
            f"but its shape is {array.shape}"
        )
    return read_only(array if array.flags.forc else np.ascontiguousarray(array))


def checked_symmetric(value: Any, name: str) -> Array:
    """A symmetric matrix. Asymmetry at the rounding level of the input's type is accepted."""
    array = checked_matrix(value, name)
    if array.shape[0] != array.shape[1]:
        raise ValueError(f"{name} must be square, but its shape is {array.shape}")
    gap = _asymmetry(array)
    size = max(array.max(), -array.min()) if gap else 0.0
    if gap <= 1e-13 * size:
        return array
    if gap <= rounding(value) * size:
        return read_only((array + array.T) / 2)
    row, column = np.unravel_index(np.abs(array - array.T).argmax(), array.shape)
    raise asymmetry_error(array, name, row, column)


def asymmetry_error(array: Any, name: str, row: Any, column: Any) -> ValueError:
    """The refusal of a dense or sparse matrix that differs from its transpose at this entry."""
    return ValueError(
        f"{name} must be symmetric, but [{row}, {column}] is {array[row, column]:.10g} and "
        f"[{column}, {row}] is {array[column, row]:.10g}. Pass A + A.T if A lists each pair "
        "once (a triangle), or (A + A.T) / 2 if both halves describe the same pairs"
    )


def checked_kernel(value: Any, symmetric: Callable[[Any, str], Array] = checked_symmetric) -> Array:
    """A symmetric matrix with no eigenvalue below rounding level; it may be singular."""
    if (size := max(getattr(value, "shape", ()), default=0)) > 1000:
        remedy = "Use inducing points (n_inducing), or a Model whose design is a low-rank root"
        require_memory(40.0 * size**2, f"a kernel model of {size:,} rows", remedy)
    kernel = symmetric(value, "kernel_matrix")
    diagonal = kernel.diagonal()
    slack = rounding(value) * np.sqrt(len(kernel)) * (diagonal + 1e-6 * diagonal.max()) + 1e-300
    if diagonal.min() < 0 or not is_positive_definite(column_major(kernel), slack):
        raise ValueError(
            "kernel_matrix is indefinite: it has a negative eigenvalue, so it is not a "
            "covariance. A kernel must be positive semi-definite"
        )
    return kernel


def rounding(value: Any) -> float:
    """The relative error to forgive in an input of this type."""
    library = library_of(value)
    single = library.is_single(value) if library else getattr(value, "dtype", None) == np.float32
    return 1e-6 if single else 1e-10


def _asymmetry(matrix: Array) -> float:
    """The largest |A - A'|, tile by tile so that the transposed reads stay in cache."""
    gap = 0.0
    for row in range(0, len(matrix), _TILE):
        for column in range(0, row + 1, _TILE):
            rows, columns = slice(row, row + _TILE), slice(column, column + _TILE)
            gap = max(gap, np.abs(matrix[rows, columns] - matrix[columns, rows].T).max())
    return gap
