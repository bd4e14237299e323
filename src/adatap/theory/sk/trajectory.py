"""Bolthausen's iteration for the TAP equations of the SK model, and its structure theorem."""

import warnings
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from adatap.model.matrices import checked_symmetric
from adatap.numerics.arrays import Array, read_only
from adatap.numerics.products import dot
from adatap.theory.projections import gram_schmidt, project_out, projected, split_fields
from adatap.theory.sk.predictions import SKPrediction, sk_prediction

_LARGE = 50


@dataclass(frozen=True, eq=False)
class SKDecomposition:
    """artanh m[k+1] = field + beta sum_(r<k) gamma_r xi[r] + eta[k], up to O(N^-1/2).

    Index 0 of every attribute is k = 1. There is an entry for each step, until a new iterate lies
    in the span of the earlier ones to within rounding.
    """

    basis: Array
    """e[k], the Gram-Schmidt vectors of m[1], m[2], ..., with mean square 1."""
    xi: Array
    """A[k] e[k]. At large N the entries are independent standard normals."""
    gamma: Array
    """The large-N value of `<m[l], e[k]>` for l > k."""
    eta: Array
    """beta A[k] m[k]."""
    reduced_matrices: tuple[LinearOperator, ...]
    """A[k] = P A P, where P removes e[1], ..., e[k-1]. All share the one matrix."""
    residual: Array
    """The root mean square difference between the two sides."""


@dataclass(frozen=True, eq=False)
class Trajectory:
    """The iterates on one matrix, beside their large-N prediction."""

    magnetizations: Array
    """Row k is m[k], for k = 0, ..., steps."""
    prediction: SKPrediction

    @property
    def overlap(self) -> float:
        """The constant q of the iteration."""
        return self.prediction.overlap

    @property
    def at_number(self) -> float:
        """The de Almeida-Thouless number."""
        return self.prediction.at_number

    @property
    def converges(self) -> bool:
        """Whether the iterates converge at large N. It is not measured on this matrix."""
        return self.prediction.converges

    @property
    def limit_distance(self) -> float:
        """The predicted mean squared difference between late iterates."""
        return self.prediction.limit_distance


@dataclass(frozen=True, eq=False)
class SKTrajectory(Trajectory):
    """A `Trajectory` of the SK model, which keeps its matrix."""

    _matrix: Array = field(repr=False)

    def decompose(self) -> SKDecomposition:
        """The terms of the structure theorem, in O(steps N^2) time and O(steps N) memory."""
        iterates, beta = self.magnetizations, self.prediction.beta
        basis = read_only(gram_schmidt(iterates[1:]))
        count = len(basis)
        current, gamma = iterates[1 : count + 1], self.prediction.gamma[:count]
        xi = basis @ self._matrix
        for index in range(count):
            xi[index] = project_out(basis[:index], xi[index])
        # The argument of tanh is recomputed: artanh loses it for a frozen spin.
        left = beta * (current @ self._matrix) - beta**2 * (1 - self.overlap) * iterates[:count]
        eta, residual = split_fields(left, beta * xi, np.mean(current * basis, axis=1), gamma)
        reduced = tuple(projected(self._matrix, basis[:k], basis[:k]) for k in range(count))
        return SKDecomposition(basis, xi, gamma, eta, reduced, residual)


def sk_iteration(matrix: ArrayLike, beta: float, field: float, steps: int) -> SKTrajectory:
    """Run m[k+1] = tanh(field + beta A m[k] - beta^2 (1 - q) m[k-1]) (Bolthausen 2017).

    It starts from m[0] = 0 and m[1] = sqrt(q), and q stays at its large-N value. `matrix` is A:
    symmetric, with entries of variance 1/N and no beta, as from `SK(1).sample(N)`. A diagonal
    counts as written. A float64 matrix is not copied, so leave it unchanged while you use the
    result. Each step costs one product with it.
    """
    prediction = sk_prediction(beta, field, steps)
    couplings = checked_symmetric(matrix, "matrix")
    matrix = couplings.toarray()
    _warn_if_off_scale(matrix)
    beta, field, overlap = prediction.beta, prediction.field, prediction.overlap
    iterates = np.zeros((steps + 1, len(matrix)))
    iterates[1:2] = np.sqrt(overlap)
    for k in range(1, steps):
        reaction = beta**2 * (1 - overlap) * iterates[k - 1]
        iterates[k + 1] = np.tanh(
            field + beta * couplings.symmetric_product(iterates[k]) - reaction
        )
    return SKTrajectory(read_only(iterates), prediction, matrix)


def _warn_if_off_scale(matrix: Array) -> None:
    """Both limits are over five standard deviations of an SK matrix."""
    size, flat, diagonal = len(matrix), matrix.ravel(order="K"), matrix.diagonal()
    if size < _LARGE:
        return
    variance = (dot(flat, flat) - dot(diagonal, diagonal)) / (size - 1)
    mean = (flat.sum() - diagonal.sum()) / (size - 1)
    if abs(variance - 1) > 0.1 + 10 / size or abs(mean) > 8:
        warnings.warn(
            f"matrix has entries of mean {mean:.3g}/N and mean square {variance:.3g}/N, but the "
            "iteration and its predictions need mean 0 and variance 1/N. Centre and rescale it, "
            "and leave beta out, as SK(1).sample(N) does",
            stacklevel=3,
        )
