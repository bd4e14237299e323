"""The directions that a trajectory has explored, and a matrix with them projected out."""

import numpy as np
from scipy.sparse.linalg import LinearOperator

from adatap.numerics.arrays import Array

_ROUNDING = 1e-13


def gram_schmidt(vectors: Array) -> Array:
    """Orthogonal rows e[k] of mean square 1 that span the first k rows, with `<e[k], row>` > 0.

    It stops at the first row whose new part is at rounding level, so it may return fewer rows.
    """
    basis = np.empty(vectors.shape)
    for index, vector in enumerate(vectors):
        remainder = project_out(basis[:index], project_out(basis[:index], vector))
        size = np.sqrt(np.mean(remainder**2))
        if size <= _ROUNDING * np.sqrt(np.mean(vector**2)):
            return basis[:index]
        basis[index] = remainder / size
    return basis


def project_out(basis: Array, vectors: Array) -> Array:
    """A vector, or columns, less the parts along the rows of a `gram_schmidt` basis."""
    return vectors - basis.T @ (basis @ vectors) / basis.shape[1]


def split_fields(fields: Array, parts: Array, new: Array, gamma: Array) -> tuple[Array, Array]:
    """Each field's `new` part, eta, and the size of what that and the earlier parts leave of it."""
    eta, terms = new[:, None] * parts, gamma[:, None] * parts
    earlier = np.cumsum(terms, axis=0) - terms
    return eta, np.sqrt(np.mean((fields - earlier - eta) ** 2, axis=1))


def projected(matrix: Array, left: Array, right: Array) -> LinearOperator:
    """Q matrix P, where Q and P remove the rows of the bases `left` and `right`.

    The matrix may be rectangular, and is not copied.
    """

    def forward(vectors: Array) -> Array:
        return project_out(left, matrix @ project_out(right, vectors))

    def backward(vectors: Array) -> Array:
        return project_out(right, matrix.T @ project_out(left, vectors))

    return LinearOperator(
        matrix.shape, forward, rmatvec=backward, matmat=forward, rmatmat=backward, dtype=float
    )
