"""What the solvers may ask of a matrix. Vectors go in and come out as NumPy arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from adatap.numerics.arrays import Array, Resident
from adatap.numerics.cholesky import Algebra, SignedCholesky, factorise, signed_root
from adatap.numerics.products import dot, row_blocks

_SYMMETRIC = 1e-13  # an asymmetry this small changes no result, so it is not worth a copy
LEAST_SIZE = 1e-300  # the unit of a column of zeros


class Matrix(ABC):
    """A matrix that is never written to. What a kind does not do itself, its `full` form does."""

    ndim = 2
    has_entries = True  # and not only products
    largest_spectrum: float = 32_766  # LAPACK counts its workspace, 2 n^2 + 6 n + 1, in 32 bits
    __array_ufunc__: Any = None  # so that `array @ self` comes to __rmatmul__

    def __init__(self, array: Any) -> None:
        self.array = array
        self.shape: tuple[int, ...] = tuple(array.shape)

    @classmethod
    @abstractmethod
    def checked(cls, value: Any, name: str) -> "Matrix":
        """A user's matrix of this kind: real, finite and not empty, or refused by `name`."""

    @abstractmethod
    def full(self) -> "Full":
        """With every entry stored. The caller sees to it that they fit."""

    @abstractmethod
    def product(self, vector: Array) -> Array:
        """`matrix @ vector`."""

    @property
    def public(self) -> Any:
        """What a user who reads the matrix back is given."""
        return self.array

    @property
    def T(self) -> Self:
        """The transpose, as a view."""
        return type(self)(self.array.T)

    def __getitem__(self, index: Any) -> Self:
        """Some rows, or rows and columns, by slices, masks or arrays of positions."""
        return type(self)(self.array[index])

    def __matmul__(self, other: Any) -> Array:
        """The product with an array or a SciPy sparse matrix."""
        return self.array @ other

    def __rmatmul__(self, other: Array) -> Array:
        return (self.T @ other.T).T

    def toarray(self) -> Array:
        """All entries, with no copy of a NumPy array."""
        full = self.full()
        return full.algebra.download(full.array)

    def row(self, index: int) -> Array:
        """One row's entries. It takes a product, which an operator has too."""
        return self.T.product(np.eye(1, self.shape[0], int(index))[0])

    def diagonal(self) -> Array:
        """The diagonal."""
        return self.full().diagonal()

    def symmetric_product(self, vector: Array) -> Array:
        """`product`, for a symmetric matrix."""
        return self.product(vector)

    def squared_product(self, vector: Array) -> Array:
        """`(matrix ** 2) @ vector`."""
        return self.full().squared_product(vector)

    def row_squares(self) -> Array:
        """The sum of squares of each row."""
        return self.squared_product(np.ones(self.shape[1]))

    def weighted_squares(self, weights: Array) -> float:
        """sum_ki weights_k X_ki^2."""
        return dot(self.row_squares(), weights)

    def column_moments(self, shares: Array) -> tuple[Array, Array]:
        """Each column's mean and standard deviation, under shares that sum to 1.

        A column is measured from one of its own values, so that a constant is centred exactly,
        and squared in units of its largest entry, so that nothing overflows or vanishes.
        """
        array, blocks = self.toarray(), list(row_blocks(*self.shape))
        mean, sizes, squares = array[0].copy(), np.full(self.shape[1], LEAST_SIZE), 0.0
        mean += sum(shares[block] @ (array[block] - array[0]) for block in blocks)
        for block in blocks:
            centred = np.abs(array[block] - mean)
            before, sizes = sizes, np.maximum(sizes, centred.max(axis=0))
            centred /= sizes
            squares = squares * (before / sizes) ** 2 + shares[block] @ np.square(centred, centred)
        return mean, sizes * np.sqrt(squares)

    def nonzero_columns(self) -> Array:
        """Whether each column has an entry other than zero."""
        return np.asarray(self.toarray().any(axis=0))

    def row_products(self, other: "Matrix") -> Array:
        """`matrix @ other.T`."""
        return (other @ self.array.T).T

    def scaled(self, factors: Array) -> "Matrix":
        """With each column multiplied by its factor."""
        return self.full().scaled(factors)

    def gram(self, weights: Array) -> "Full":
        """The lower triangle of `matrix.T @ diag(weights) @ matrix`, for weights of either sign."""
        return self.full().gram(weights)

    def quadratic(self, of_rows: Callable[[Resident], Array], inner: Callable[[], Array]) -> Array:
        """The diagonal of `matrix @ inner() @ matrix.T`, which `of_rows` gives for full rows."""
        return of_rows(self.full().array)

    def triangle(self) -> "Full":
        """A symmetric matrix, laid out for the methods that read a lower triangle."""
        return self.full().triangle()

    def symmetrised(self, tolerance: float) -> "Matrix | None":
        """Made symmetric, or None if it is not so within this share of its largest entry."""
        return self.full().symmetrised(tolerance)

    def orthogonal_norm(self) -> float | None:
        """c if it is known, without a decomposition, that X X' = c I with c > 0."""
        return None

    def require_entries(self) -> None:  # noqa: B027
        """Refuse early, if the work to come will read entries and there are none."""

    def require_room(self, n_arrays: int, what: str) -> None:  # noqa: B027
        """Refuse couplings that are not yet `full`, if `what` cannot hold so many such arrays."""


class Full(Matrix):
    """Every entry stored, on the host or on a device. Only such a matrix is factorised."""

    algebra: Algebra

    @abstractmethod
    def largest(self) -> float:
        """The largest absolute entry; NaN if there is one."""

    @abstractmethod
    def asymmetry(self) -> float:
        """The largest entry of |matrix - matrix.T|."""

    @abstractmethod
    def eigh(self) -> tuple[Array, "Full"]:
        """Rising eigenvalues and their vectors, from a lower triangle that may be overwritten."""

    def full(self) -> "Full":
        return self

    def triangle(self) -> "Full":
        return self

    def diagonal(self) -> Array:
        return self.algebra.download(self.array.diagonal())

    def scaled(self, factors: Array) -> Self:
        return type(self)(self.array * self.algebra.resident(factors))

    def symmetrised(self, tolerance: float) -> "Full | None":
        gap = self.asymmetry()
        size = self.largest() if gap else 0.0
        if gap <= _SYMMETRIC * size:
            return self
        return type(self)((self.array + self.array.T) / 2) if gap <= tolerance * size else None

    def mirrored(self) -> Self:
        """The symmetric matrix with this one's lower triangle."""
        return type(self)(self.algebra.mirrored(self.array))

    def bordered(self, rows: Matrix, corner: Array) -> Self:
        """The lower triangle of [[matrix, rows'], [rows, diag(corner)]]."""
        size = self.shape[0]
        whole = self.algebra.zeros(size + len(corner))
        whole[:size, :size], whole[size:, :size] = self.array, rows.full().array
        self.algebra.fill_diagonal(whole[size:, size:], corner)
        return type(self)(whole)

    def factorise(
        self, diagonal: Array, n_positive: int | None = None, *, rough: bool = False
    ) -> SignedCholesky | None:
        """The factor of this lower triangle plus diag(diagonal); None for another signature.

        `rough` allows float32, with the diagonal capped at a size that float32 can carry.
        """
        split = len(diagonal) if n_positive is None else n_positive
        return factorise(self.algebra, self.array, diagonal, split, rough=rough)

    def is_positive_definite(self, diagonal: Array) -> bool:
        """Whether this lower triangle plus diag(diagonal) has a Cholesky factor."""
        whole = self.diagonal() + diagonal
        return signed_root(self.algebra, self.array, whole, len(whole)) is not None


def interactions(design: Matrix, weights: Array, couplings: Matrix | None) -> Full:
    """The lower triangle of X' diag(weights) X - J, new. A design with rows lives where J does."""
    if couplings is None:
        return design.gram(weights)
    pairs = couplings.triangle()
    if not len(weights):
        return type(pairs)(-pairs.array)
    total = design.gram(weights)
    total.array -= pairs.array
    return total


def require_matrix(shape: tuple[int, ...], name: str) -> None:
    """Refuse a shape that is not that of a matrix with entries."""
    if len(shape) != 2 or not all(shape):
        raise ValueError(
            f"{name} must be a matrix with at least one row and one column, "
            f"but its shape is {shape}"
        )
