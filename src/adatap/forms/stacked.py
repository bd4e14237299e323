"""Weight space for a stack of small problems, by operations on the whole stack."""

from typing import NamedTuple

import numpy as np

from adatap.numerics import small
from adatap.numerics.arrays import Array


class StackedGaussian(NamedTuple):
    """For each problem L^-1, with chi = L^-T L^-1; NaN where the Gaussian is improper.

    The variances and Onsager terms are numbers or 2 x 2 blocks, as the sites' precisions were.
    """

    root: Array
    variance: Array
    onsager: Array
    log_correlation: Array  # ln det chi - sum ln chi_ii

    def solve(self, vectors: Array) -> Array:
        """chi times each vector."""
        return (apply(self.root, vectors)[:, None] @ self.root)[:, 0]

    def quadratic(self, rows: Array) -> Array:
        """The variance of `rows @ S`."""
        half = rows @ self.root.mT
        return np.einsum("bij,bij->bi", half, half)


def factorise_stack(interactions: Array, precision: Array) -> StackedGaussian:
    """The Gaussians of precision `interactions + diag(precision)`; all may share the first.

    V is summed as in `numerics.cholesky`, with no cancellation at a frozen variable.
    """
    if precision.ndim > 2:
        return _with_pairs(interactions, precision)
    count, size = precision.shape
    root, before = np.empty((count, size, size)), np.zeros((count, size))
    root[:] = interactions
    diagonal = root.reshape(count, -1)[:, :: size + 1]
    diagonal += precision
    _invert_roots(root, before)
    own = diagonal.copy()
    diagonal[:] = 0
    after = _dots(root, root)
    diagonal[:] = own
    variance = own**2 + after
    onsager = before + after / (own**2 * variance) - small.diagonals(interactions)
    return StackedGaussian(root, variance, onsager, np.log(own**2 / variance).sum(axis=-1))


def _with_pairs(interactions: Array, precision: Array) -> StackedGaussian:
    """V_i = -(interactions chi)_ii chi_ii^-1, in which a frozen site's precision has no part."""
    count, size = len(precision), interactions.shape[-1]
    root = np.empty((count, size, size))
    root[:] = interactions
    small.diagonal_blocks(root, 2)[...] += precision
    _invert_roots(root, np.zeros((count, size)))
    pushed, x, y = root @ interactions, root[..., ::2], root[..., 1::2]
    squares, own, xy = _dots(root, root), _dots(pushed, root), _dots(x, y)
    xx, yy, a, d = squares[:, ::2], squares[:, 1::2], own[:, ::2], own[:, 1::2]
    b, c, area = _dots(pushed[..., ::2], y), _dots(pushed[..., 1::2], x), xx * yy - xy * xy
    across = ((a + d) * xy - b * xx - c * yy) / (2 * area)
    onsager = small.of_entries((b * xy - a * yy) / area, across, across, (c * xy - d * xx) / area)
    pivots = small.diagonals(root)
    logs = np.log((pivots[:, ::2] * pivots[:, 1::2]) ** 2 / area).sum(axis=-1)
    return StackedGaussian(root, small.of_entries(xx, xy, xy, yy), onsager, logs)


def _dots(first: Array, second: Array) -> Array:
    """Of the matching columns of each two matrices."""
    return np.einsum("bij,bij->bj", first, second)


def apply(matrices: Array, vectors: Array) -> Array:
    """Each matrix, or the one shared matrix, times each vector."""
    if matrices.ndim == 2:
        return vectors @ matrices.T
    return (matrices @ vectors[..., None])[..., 0]


def _invert_roots(work: Array, before: Array) -> Array:
    """L^-1 of each Cholesky factor, by halves and in place; `before` gains sum_(j<i) L_ij^2.

    NumPy's own routine raises for the whole stack if one matrix fails; here that one gets NaN.
    """
    size = work.shape[-1]
    if size <= 8:
        work[:] = _eliminate(work.transpose(1, 2, 0).copy(), before.T).transpose(2, 0, 1)
        return work
    half = size // 2
    first = _invert_roots(work[:, :half, :half], before[:, :half])
    below = first @ work[:, :half, half:]
    across = np.negative(below.mT, order="C")
    removed = across @ below
    before[:, half:] -= small.diagonals(removed)
    removed += work[:, half:, half:]
    work[:, half:, half:] = second = _invert_roots(removed, before[:, half:])
    np.matmul(second, across @ first, out=work[:, half:, :half])
    work[:, :half, half:] = 0
    return work


def _eliminate(work: Array, before: Array) -> Array:
    """The same row by row, with the problems along the last axis."""
    root = np.zeros_like(work)
    for k in range(len(work)):
        row = np.einsum("ijb,jb->ib", root[:k, :k], work[k, :k])  # of L
        squares = np.einsum("ib,ib->b", row, row)
        before[k] += squares
        root[k, k] = 1 / np.sqrt(work[k, k] - squares)
        root[k, :k] = np.einsum("ib,ijb->jb", row * -root[k, k], root[:k, :k])
    return root
