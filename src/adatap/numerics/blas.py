"""The steps of dense linear algebra on the host. `DeviceAlgebra` has the same ones.

All goes through SciPy's BLAS and LAPACK: NumPy brings a second thread pool, and alternating
between the two stalls on few cores.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas, get_blas_funcs, get_lapack_funcs

from adatap.numerics.arrays import Array
from adatap.numerics.products import row_blocks

# Triangles of these sizes are inverted by halves, up to twice as fast as OpenBLAS does it. For
# larger ones the gain is small, and the copies would take room.
_BY_HALVES = range(97, 3000)
_PANEL = 128  # a triangle is summed so many lines at a time, which skips most of its zeros


class Blas:
    """Operators, slices, `.T` and `.diagonal()` are alike in every library; these steps are not.

    A *work* array is symmetric and may be overwritten; here only its lower triangle is kept.
    A *root* is lower triangular. Signed sums subtract the rows from `split` on.
    A root may be empty, which the wrappers of BLAS and LAPACK refuse.
    """

    def resident(self, array: Array, *, single: bool = False) -> Array:
        """The array where this algebra works, in float64 or float32."""
        return array.astype(np.float32 if single else np.float64, copy=False)

    def download(self, array: Array) -> Array:
        """As a NumPy array."""
        return array

    def blocks(self, n_rows: int, width: int) -> Iterator[slice]:
        """Slices that cover the rows, of a size that suits this memory."""
        return row_blocks(n_rows, width)

    def zeros(self, size: int) -> Array:
        """A square matrix of zeros."""
        return np.zeros((size, size), order="F")

    def mirrored(self, lower: Array) -> Array:
        """The symmetric matrix with this lower triangle."""
        return self.completed(np.tril(lower))

    def fill_diagonal(self, square: Array, diagonal: Array) -> None:
        """Overwrite the diagonal."""
        np.fill_diagonal(square, diagonal)

    def work(self, lower: Array, floor: float | None) -> Array:
        """A work array from a lower triangle; with a `floor`, that much larger and in float32."""
        if floor is None:
            return np.array(lower, order="F")
        work = np.empty(lower.shape, dtype=np.float32, order="F")
        return np.add(lower, floor, out=work, casting="same_kind")

    def completed(self, work: Array) -> Array:
        """All entries of a work array, in NumPy."""
        work += np.tril(work, -1).T
        return work

    def symmetric_product(self, work: Array, vector: Array) -> Array:
        """`work @ vector`."""
        return (blas.ssymv if work.itemsize == 4 else blas.dsymv)(1.0, work, vector, lower=1)

    def add_square(self, work: Array, rows: Array, weight: float) -> Array:
        """`work + weight * rows.T @ rows`."""
        if rows.flags.f_contiguous:
            return blas.dsyrk(weight, rows, 1.0, work, trans=1, lower=1, overwrite_c=1)
        return blas.dsyrk(weight, rows.T, 1.0, work, lower=1, overwrite_c=1)

    def cholesky(self, work: Array) -> Array | None:
        """The root, or None if the matrix is not positive definite."""
        small, factorise = len(work) <= _PANEL, get_lapack_funcs("potrf", (work,))
        root, failed = factorise(work, lower=1, overwrite_a=1, clean=small)
        for column in range(0 if small else len(root)):  # SciPy would clear these across the grain
            root[:column, column] = 0
        return None if failed else root

    def divided(self, rows: Array, root: Array) -> Array:
        """`rows @ inv(root).T`."""
        return blas.dtrsm(1.0, root, rows, side=1, lower=1, trans_a=1)

    def inverted(self, root: Array) -> Array:
        """`inv(root)`; the root may be overwritten."""
        if len(root) not in _BY_HALVES:
            invert = get_lapack_funcs("trtri", (root,))
            return invert(root, lower=1, overwrite_c=1)[0] if len(root) else root
        half, multiply = len(root) // 2, get_blas_funcs("trmm", (root,))
        below = np.asfortranarray(root[half:, :half])
        for part, right, sign in (slice(half), 1, 1.0), (slice(half, None), 0, -1.0):
            root[part, part] = own = self.inverted(np.asfortranarray(root[part, part]))
            below = multiply(sign, own, below, side=right, lower=1, overwrite_b=1)
            del own
        root[half:, :half] = below
        return root

    def square(self, root: Array, *, overwrite: bool) -> Array:
        """The work array `root.T @ root`."""
        square = get_lapack_funcs("lauum", (root,))
        return square(root, lower=1, overwrite_c=overwrite)[0] if len(root) else root

    def root_product(self, root: Array, vector: Array, *, transposed: bool) -> Array:
        """`root @ vector`, or `root.T @ vector`."""
        multiply = blas.strmv if root.itemsize == 4 else blas.dtrmv
        return multiply(root, vector, lower=1, trans=transposed) if len(root) else vector

    def root_images(self, root: Array, rows: Array, place: Array | slice | None) -> Array:
        """`root[:, place] @ rows.T`."""
        if place is None:
            padded = np.array(rows, dtype=root.dtype, order="C")
        else:
            padded = np.zeros((len(rows), len(root)), dtype=root.dtype)
            padded[:, place] = rows
        multiply = get_blas_funcs("trmm", (root,))
        return multiply(1.0, root, padded.T, lower=1, overwrite_b=1) if len(root) else padded.T

    def column_squares(self, matrix: Array, split: int) -> Array:
        """Signed sums of squares down each column."""
        if split < len(matrix):
            first, rest = matrix[:split], matrix[split:]
            return self.column_squares(first, split) - self.column_squares(rest, len(rest))
        # Summed in float32, the rounding would cost the solver one more factorisation.
        return np.einsum("ij,ij->j", matrix, matrix, dtype=np.float64)

    def off_diagonal_squares(self, triangle: Array, split: int, *, lower: bool) -> Array:
        """The same for a lower or upper triangle, leaving the diagonal out."""
        diagonal, size = triangle.diagonal().copy(), len(triangle)
        np.fill_diagonal(triangle, 0)
        squares = np.zeros(size)
        for start in range(0, size, _PANEL):
            panel, rest = slice(start, start + _PANEL), slice(start, None)
            rows, columns = (rest, panel) if lower else (panel, rest)
            squares[columns] += self.column_squares(triangle[rows, columns], max(split - start, 0))
        np.fill_diagonal(triangle, diagonal)
        return squares
