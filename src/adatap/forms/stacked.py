"""Weight space for a stack of small problems, by operations on the whole stack."""

from typing import NamedTuple

import numpy as np

from adatap.numerics.arrays import Array


class StackedGaussian(NamedTuple):
    """For each problem chi, V and ln det chi; NaN where the Gaussian is improper."""

    covariance: Array
    onsager: Array
    log_determinant: Array


def factorise_stack(interactions: Array, precision: Array) -> StackedGaussian:
    """The Gaussians of precision `interactions + diag(precision)`; all may share the first."""
    count, size = precision.shape
    work = np.empty((count, size, size))
    work[:] = interactions
    work.reshape(count, -1)[:, :: size + 1] += precision
    root = _inverse_roots(work)
    covariance = root.mT @ root
    # (Jeff chi)_ii / chi_ii has no cancellation at a frozen variable.
    pulled = np.einsum("...ij,...ij->...i", interactions, covariance)
    log_determinant = 2 * np.log(diagonals(root)).sum(axis=-1)
    return StackedGaussian(covariance, -pulled / diagonals(covariance), log_determinant)


def diagonals(stack: Array) -> Array:
    """The diagonal of each matrix."""
    return np.diagonal(stack, axis1=-2, axis2=-1)


def apply(matrices: Array, vectors: Array) -> Array:
    """Each matrix, or the one shared matrix, times each vector."""
    if matrices.ndim == 2:
        return vectors @ matrices.T
    return (matrices @ vectors[..., None])[..., 0]


def _inverse_roots(work: Array) -> Array:
    """L^-1 of each Cholesky factor, by halves and in place.

    NumPy's own routine raises for the whole stack if one matrix fails; here that one gets NaN.
    """
    size = work.shape[-1]
    if size <= 4:
        work[:] = _small_inverse_roots(work.transpose(1, 2, 0).copy()).transpose(2, 0, 1)
        return work
    half = size // 2
    first = _inverse_roots(work[:, :half, :half])
    below = first @ work[:, :half, half:]
    work[:, half:, half:] -= below.mT.copy() @ below
    second = _inverse_roots(work[:, half:, half:])
    work[:, half:, :half] = second @ (-below.mT @ first)
    work[:, :half, half:] = 0
    return work


def _small_inverse_roots(work: Array) -> Array:
    """The same by elimination, with the problems along the last axis."""
    root = np.zeros_like(work)
    for k in range(len(work)):
        root[k, k] = 1
        scale = 1 / np.sqrt(work[k, k])
        root[k, : k + 1] *= scale
        column = work[k + 1 :, k] * scale
        work[k + 1 :, k + 1 :] -= column[:, None] * column
        root[k + 1 :, : k + 1] -= column[:, None] * root[k, : k + 1]
    return root
