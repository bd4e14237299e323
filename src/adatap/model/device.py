"""Checks of PyTorch and CuPy matrices, made on their device.

A matrix that fails is copied to NumPy, whose checks find the entry and word the refusal.
"""

from typing import Any

import numpy as np

from adatap.model.checks import checked_matrix, checked_symmetric, rounding
from adatap.numerics.arrays import read_only
from adatap.numerics.device.library import library_of
from adatap.numerics.device.matrix import DeviceMatrix, device_blocks


def is_device_matrix(value: Any) -> bool:
    """Whether `value` is a matrix of PyTorch or CuPy, or a model's wrapper of one."""
    return (isinstance(value, DeviceMatrix) or library_of(value) is not None) and value.ndim == 2


def checked_device_matrix(value: Any, name: str) -> Any:
    """A finite, non-empty `DeviceMatrix` in float64."""
    array = value.array if isinstance(value, DeviceMatrix) else value
    library = library_of(array)
    assert library is not None
    try:
        matrix = DeviceMatrix(library.adopt(array), library)
    except TypeError as error:
        raise ValueError(f"{name} must be an array of real numbers, but {error}") from None
    if not matrix.size or not np.isfinite(matrix.largest()):
        checked_matrix(matrix, name)
    return matrix


def checked_device_symmetric(value: Any, name: str) -> Any:
    """The same, and symmetric to the rounding level of the input's type."""
    matrix = checked_device_matrix(value, name)
    array, size, gap = matrix.array, matrix.largest(), np.inf
    if matrix.shape[0] == matrix.shape[1]:
        gap = max(float(abs(array[b] - array.T[b]).max()) for b in device_blocks(*matrix.shape))
    if gap <= 1e-13 * size:
        return matrix
    if gap > rounding(value) * size:
        checked_symmetric(matrix, name)
    return matrix.like((array + array.T) / 2)


def taken_back(matrix: Any) -> Any:
    """A `DeviceMatrix` as a read-only NumPy copy; anything else as it is."""
    return read_only(np.asarray(matrix)) if isinstance(matrix, DeviceMatrix) else matrix


def on_one_device(couplings: Any, design: Any) -> tuple[Any, Any]:
    """If one of the two is on a device, both: a NumPy matrix is copied there."""
    placed = [matrix for matrix in (couplings, design) if isinstance(matrix, DeviceMatrix)]
    if not placed or couplings is None or design is None:
        return couplings, design
    first = placed[0]
    if first.library != placed[-1].library:
        raise ValueError(
            "couplings and design must be in one library and on one device, but they are in "
            f"{couplings.library} and {design.library}"
        )
    for name, matrix in ("couplings", couplings), ("design", design):
        if not isinstance(matrix, np.ndarray | DeviceMatrix) or matrix.ndim != 2:
            raise ValueError(f"{name} must be one dense matrix if the other matrix is on a device")
    return first.like(first.resident(couplings)), first.like(first.resident(design))
