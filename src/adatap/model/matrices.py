"""A user's matrices, checked and given their kind. What lies above sees only a `Matrix`."""

from typing import Any

import numpy as np

from adatap.model import stacks
from adatap.numerics.arrays import finite_array
from adatap.numerics.device.library import library_of
from adatap.numerics.matrices import Dense, Full, Matrix, as_matrix, kind_of
from adatap.numerics.matrices.device import DeviceMatrix
from adatap.numerics.matrices.operator import Operator
from adatap.numerics.matrices.sparse import Sparse, finite_rows
from adatap.numerics.memory import require_memory

FEWER_POINTS = "Use inducing points (n_inducing), or a Model whose design is a low-rank root"


class PublicMatrix:
    """An attribute in the user's kind of array. Its name after an underscore holds the `Matrix`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.held = f"_{name}"

    def __get__(self, model: object, owner: type) -> Any:
        if model is None:
            return self
        matrix = getattr(model, self.held)
        return None if matrix is None else matrix.public

    def __set__(self, model: object, value: Any) -> None:
        setattr(model, self.held, None if value is None else as_matrix(value))


def checked_design(value: Any) -> Matrix:
    """One matrix of any kind, or a dense stack."""
    if stacks.is_matrix_stack(value):
        return Dense(stacks.checked_matrices(value, "design"))
    return kind_of(value).checked(value, "design")


def checked_couplings(value: Any) -> Matrix:
    """A symmetric matrix, or a dense stack, whose least symmetric one is checked as if alone."""
    if not stacks.is_matrix_stack(value):
        return checked_symmetric(value, "couplings")
    stack = stacks.checked_matrices(value, "couplings")
    if stack.shape[1] != stack.shape[2]:
        raise ValueError(f"couplings must be square, but its shape is {stack.shape}")
    gaps = np.abs(stack - stack.mT).max(axis=(1, 2)) / (np.abs(stack).max(axis=(1, 2)) + 1e-300)
    _symmetrised(Dense(stack[gaps.argmax()]), f"couplings of problem {gaps.argmax()}", value)
    return Dense(
        stacks.checked_matrices((stack + stack.mT) / 2, "couplings") if gaps.any() else stack
    )


def checked_symmetric(value: Any, name: str) -> Matrix:
    """A symmetric matrix. Asymmetry at the rounding level of the input's type is accepted."""
    kind = kind_of(value)
    if not kind.has_entries:
        raise ValueError(f"{name} must be a dense or sparse matrix, but it is a LinearOperator")
    matrix = kind.checked(value, name)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be square, but its shape is {matrix.shape}")
    symmetric = _symmetrised(matrix, name, value)
    return matrix if symmetric is matrix else kind.checked(symmetric.public, name)


def checked_kernel(value: Any) -> Full:
    """A symmetric matrix with no eigenvalue below rounding level; it may be singular."""
    size = max(getattr(value, "shape", ()), default=0)
    require_memory(40.0 * size**2, f"a kernel model of {size:,} rows", FEWER_POINTS)
    kernel = checked_symmetric(value, "kernel_matrix").full()
    diagonal = kernel.diagonal()
    # Each entry's rounding, summed at random along a row; a zero on the diagonal gets some too.
    slack = _rounding(value) * np.sqrt(len(diagonal)) * (diagonal + 1e-6 * diagonal.max()) + 1e-300
    if diagonal.min() < 0 or not kernel.triangle().is_positive_definite(slack):
        raise ValueError(
            "kernel_matrix is indefinite: it has a negative eigenvalue, so it is not a "
            "covariance. A kernel must be positive semi-definite"
        )
    return kernel


def checked_new_rows(value: Any, name: str, width: int, *, operators: bool = False) -> Matrix:
    """Rows to predict at, of which there may be none. Those on a device are copied to the host."""
    kind = kind_of(value)
    if kind is Operator and not operators:
        raise ValueError(
            f"{name} must be a dense or sparse matrix, as variances need its entries: "
            "for the means alone, use operator @ posterior.mean"
        )
    rows = value if issubclass(kind, Sparse | Operator) else finite_array(value, name)
    if rows.ndim != 2 or rows.shape[1] != width:
        raise ValueError(
            f"{name} must have a row for each new point and {width} columns, "
            f"but its shape is {rows.shape}"
        )
    if kind is Operator:
        return Operator.checked(value, name)
    return as_matrix(finite_rows(rows, name) if kind is Sparse else rows)


def on_one_device(couplings: Matrix, design: Matrix) -> tuple[Matrix, Matrix]:
    """If one of the two is on a device, both: a NumPy matrix is copied there."""
    placed = [matrix for matrix in (couplings, design) if isinstance(matrix, DeviceMatrix)]
    if not placed:
        return couplings, design
    if placed[0].library != placed[-1].library:
        raise ValueError(
            "couplings and design must be in one library and on one device, but they are in "
            f"{placed[0].library} and {placed[-1].library}"
        )
    for name, matrix in ("couplings", couplings), ("design", design):
        if not isinstance(matrix, Full) or len(matrix.shape) != 2:
            raise ValueError(f"{name} must be one dense matrix if the other matrix is on a device")
    resident = placed[0].algebra.resident
    return DeviceMatrix(resident(couplings.array)), DeviceMatrix(resident(design.array))


def on_the_host(matrix: Matrix) -> Matrix:
    """A matrix on a device is copied back."""
    return Dense.checked(matrix, "design") if isinstance(matrix, DeviceMatrix) else matrix


def for_a_batch(couplings: Matrix | None, design: Matrix | None) -> list[Matrix | None]:
    """A stack of problems is solved in NumPy, so a matrix on a device is copied back."""
    if not isinstance(design, Full | None):
        raise ValueError(
            "design must be a dense array in a stack of problems: with a sparse matrix or "
            "an operator, build a model for each problem and use solve"
        )
    return [matrix and on_the_host(matrix) for matrix in (couplings, design)]


def _symmetrised(matrix: Matrix, name: str, given: Any) -> Matrix:
    if (symmetric := matrix.symmetrised(_rounding(given))) is not None:
        return symmetric
    array = matrix.public
    row, column = divmod(abs(array - array.T).argmax(), matrix.shape[1])
    raise ValueError(
        f"{name} must be symmetric, but [{row}, {column}] is {array[row, column]:.10g} and "
        f"[{column}, {row}] is {array[column, row]:.10g}. Pass A + A.T if A lists each pair "
        "once (a triangle), or (A + A.T) / 2 if both halves describe the same pairs"
    )


def _rounding(value: Any) -> float:
    """The relative error to forgive: some ten roundings of float32, else ten printed digits."""
    library = library_of(value)
    single = library.is_single(value) if library else getattr(value, "dtype", None) == np.float32
    return 1e-6 if single else 1e-10
