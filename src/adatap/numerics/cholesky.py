"""The one factorisation behind every form: H = matrix + diag(diagonal) = L S L'."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, get_blas_funcs, get_lapack_funcs, lapack

from adatap.numerics.arrays import Array
from adatap.numerics.device.matrix import DeviceMatrix
from adatap.numerics.products import row_blocks

_ROUNDING = 4 * np.finfo(float).eps
_PANEL = 128  # a triangle is summed so many lines at a time, which skips most of its zeros
_ROUGH_RANGE = 1e8  # float32 keeps the squares of L^-1 normal for entries this far apart


@dataclass(frozen=True)
class SignedCholesky:
    """H = L S L', where S is +1 on the first `n_positive` entries and -1 on the rest.

    `reaction` is 1 / (H^-1)_ii - diagonal_i: what the other entries add to entry i. It is
    summed from L and L^-1, so it keeps its digits even where the diagonal is 1e100.
    `log_correlation` is -ln|det H| - sum_i ln|(H^-1)_ii|. Cost: 2 n^3 / 3.
    """

    inverse_root: Array
    n_positive: int
    diagonal: Array
    inverse_diagonal: Array
    reaction: Array
    log_correlation: float

    @classmethod
    def of(
        cls, root: Array, split: int, own: Array, diagonal: Array, sums: tuple[Array, Array, Array]
    ) -> "SignedCholesky | None":
        """From L^-1 and, for each i, L_ii^2 and the other signed squares of L_i. and (L^-1)_.i."""
        pivot, before, after = sums
        pivot[split:] *= -1
        inverse_diagonal = 1 / pivot + after
        reaction = own - before - pivot * after / inverse_diagonal
        if not np.isfinite(reaction).all():
            return None
        log_correlation = -float(np.log(np.abs(pivot * inverse_diagonal)).sum())
        return cls(root, split, diagonal, inverse_diagonal, reaction, log_correlation)

    @property
    def rough(self) -> bool:
        """Whether the factor is in float32."""
        return self.inverse_root.dtype == np.float32

    def solve(self, vector: Array) -> Array:
        """H^-1 vector."""
        root = self.inverse_root
        multiply = blas.strmv if self.rough else blas.dtrmv
        half = multiply(root, vector, lower=1)
        half[self.n_positive :] *= -1
        return multiply(root, half, lower=1, trans=1).astype(np.float64, copy=False)

    def quadratic(self, rows: Array, place: Array | slice | None = None) -> Array:
        """The diagonal of rows H^-1 rows'. Narrower rows fill the entries `place`, the rest 0."""
        root, split = self.inverse_root, self.n_positive
        multiply = get_blas_funcs("trmm", (root,))
        result = np.empty(len(rows))
        for block in row_blocks(len(rows), len(root)):
            if place is None:
                padded = np.array(rows[block], dtype=root.dtype, order="C")
            else:
                padded = np.zeros((len(rows[block]), len(root)), dtype=root.dtype)
                padded[:, place] = rows[block]
            half = multiply(1.0, root, padded.T, lower=1, overwrite_b=1)
            result[block] = _column_squares(half, split)
        return result

    def inverse(self) -> Array:
        """H^-1, in full."""
        lower, _ = lapack.dlauum(self.inverse_root, lower=1)
        if self.n_positive < len(lower):
            negative = self.inverse_root[self.n_positive :]
            lower = blas.dsyrk(-2.0, negative, 1.0, lower, trans=1, lower=1, overwrite_c=1)
        lower += np.tril(lower, -1).T
        return lower

    def sandwich(self, columns: Array) -> Array:
        """columns' H^-1 columns."""
        split = self.n_positive
        half = blas.dtrmm(1.0, self.inverse_root, columns, lower=1)
        result = half[:split].T @ half[:split]
        if split < len(half):
            result -= half[split:].T @ half[split:]
        return result


def factorise(
    matrix: Array, diagonal: Array, n_positive: int | None = None, *, rough: bool = False
) -> SignedCholesky | None:
    """Factorise from the lower triangle of `matrix`, or None if H has another signature.

    `rough` allows float32, with the diagonal capped at a size that float32 can carry.
    """
    split = len(diagonal) if n_positive is None else n_positive
    own, floor = matrix.diagonal(), None
    scale = max(np.abs(own).max(), np.abs(diagonal).min())
    if rough and split == len(diagonal) and 1 / _ROUGH_RANGE < scale < _ROUGH_RANGE:
        diagonal = np.minimum(diagonal, _ROUGH_RANGE * scale)
        # A constant far below rounding keeps the factor clear of slow subnormal numbers.
        floor = 1e-12 * scale
    if isinstance(matrix, DeviceMatrix):
        from adatap.numerics.device.cholesky import factorise_on_device  # it builds on this module

        return factorise_on_device(matrix, diagonal, split, rough=rough, floor=floor)
    if floor is not None:
        work = np.empty(matrix.shape, dtype=np.float32, order="F")
        np.add(matrix, floor, out=work, casting="same_kind")
    else:
        work = np.array(matrix, order="F")
    np.fill_diagonal(work, own + diagonal)
    root = _signed_root(work, split)
    if root is None:
        return None
    pivot = np.diagonal(root).astype(np.float64) ** 2
    summed = np.abs(own + diagonal)
    summed[split:] += _column_squares(root[split:, :split].T, split)
    if not rough and is_singular(pivot, summed):
        return None
    before = _off_diagonal_squares(root.T, split, lower=False)
    root, _ = get_lapack_funcs("trtri", (root,))(root, lower=1, overwrite_c=1)
    after = _off_diagonal_squares(root, split, lower=True)
    return SignedCholesky.of(root, split, own, diagonal, (pivot, before, after))


def is_singular(pivot: Array, summed: Array) -> bool:
    """Whether some pivot is positive only by the rounding of terms of this size."""
    return bool((pivot < _ROUNDING * summed).any())


def is_positive_definite(matrix: Array, diagonal: Array) -> bool:
    """Whether matrix + diag(diagonal) has a Cholesky factor."""
    if isinstance(matrix, DeviceMatrix):
        whole = matrix.mirrored(matrix.diagonal() + diagonal)
        return matrix.library.cholesky(whole.array) is not None
    work = np.array(matrix, order="F")
    np.fill_diagonal(work, np.diagonal(matrix) + diagonal)
    return lapack.dpotrf(work, lower=1, clean=0, overwrite_a=1)[1] == 0


def _root(work: Array) -> Array | None:
    root, failed = get_lapack_funcs("potrf", (work,))(work, lower=1, overwrite_a=1)
    return None if failed else root


def _signed_root(work: Array, split: int) -> Array | None:
    if split == len(work):
        return _root(work)
    rest = -work[split:, split:]
    if split:
        first = _root(work[:split, :split])
        if first is None:
            return None
        below = blas.dtrsm(1.0, first, work[split:, :split], side=1, lower=1, trans_a=1)
        rest = blas.dsyrk(1.0, below, 1.0, rest, lower=1)
        work[:split, :split], work[split:, :split], work[:split, split:] = first, below, 0
    second = _root(rest)
    if second is None:
        return None
    work[split:, split:] = second
    return work


def _column_squares(matrix: Array, split: int) -> Array:
    """Sums of squares down each column, with the rows from `split` on subtracted."""
    if split < len(matrix):
        rest = matrix[split:]
        return _column_squares(matrix[:split], split) - _column_squares(rest, len(rest))
    # Summed in float32, the rounding would cost the solver one more factorisation.
    return np.einsum("ij,ij->j", matrix, matrix, dtype=np.float64)


def _off_diagonal_squares(triangle: Array, split: int, *, lower: bool) -> Array:
    """Signed sums of squares down each column, leaving the diagonal out."""
    diagonal, size = np.diagonal(triangle).copy(), len(triangle)
    np.fill_diagonal(triangle, 0)
    squares = np.zeros(size)
    for start in range(0, size, _PANEL):
        end = start + _PANEL
        if lower:
            squares[start:end] = _column_squares(triangle[start:, start:end], max(split - start, 0))
        else:
            squares[start:] += _column_squares(triangle[start:end, start:], max(split - start, 0))
    np.fill_diagonal(triangle, diagonal)
    return squares
