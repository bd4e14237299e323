"""Bolthausen's iteration for the perceptron on a given matrix, and its structure theorem."""

import warnings
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from adatap.likelihoods import Likelihood
from adatap.numerics.arrays import Array, read_only
from adatap.numerics.counts import check_count
from adatap.numerics.matrices import Dense
from adatap.theory.overlaps import gamma_recursion
from adatap.theory.perceptron.formula import Gardner, gardner
from adatap.theory.perceptron.predictions import GapMaps, LateIterates
from adatap.theory.projections import gram_schmidt, projected, split_fields

_LARGE = 2500  # entries enough to measure their mean square to 3%


@dataclass(frozen=True, eq=False)
class PerceptronSide:
    """The weights' or the rows' half of the structure theorem. Index n - 1 holds step n.

    `basis` holds the Gram-Schmidt vectors of this side's iterates, and `gamma` the predicted
    overlap of each with all later iterates. The field that makes this side's iterate n + 1 is
    `eta[n]`, plus the earlier `xi` weighted by the other side's `gamma` (times sqrt(alpha) for
    the weights), up to the root mean square `residual`. `eta_variance` is a prediction.
    """

    basis: Array
    gamma: Array
    xi: Array
    eta: Array
    eta_variance: Array
    residual: Array


@dataclass(frozen=True, eq=False)
class PerceptronDecomposition:
    """Both halves, and the operators X[n] = Q_(n-1) X P_(n-1), which share the one matrix.

    weights.xi[n] = X[n]' f[n] / sqrt(alpha),   weights.eta[n] = X[n]' rho[n],
    rows.xi[n] = X[n] e[n],                     rows.eta[n] = X[n] m[n].
    """

    weights: PerceptronSide
    rows: PerceptronSide
    reduced_matrices: tuple[LinearOperator, ...]


@dataclass(frozen=True, eq=False)
class PerceptronTrajectory(LateIterates):
    """Row n of `magnetizations` is m[n] and row n of `responses` is rho[n], for n = 0..steps."""

    magnetizations: Array
    responses: Array
    solution: Gardner
    _design: Array = field(repr=False)

    def decompose(self) -> PerceptronDecomposition:
        """Split each field into independent Gaussian parts, with no Onsager term left.

        It covers n = 1..steps, or stops where an iterate has no new direction above rounding.
        """
        solution, m, rho = self.solution, self.magnetizations, self.responses
        e, f = gram_schmidt(m[1:]), gram_schmidt(rho[1:])
        count = min(len(e), len(f))
        e, f, root = e[:count], f[:count], np.sqrt(solution.alpha)
        reduced = tuple(projected(self._design, f[:n], e[:n]) for n in range(count))
        xi, on_weights = np.empty((2, *e.shape))
        zeta, on_rows = np.empty((2, *f.shape))
        for n, operator in enumerate(reduced):
            xi[n], zeta[n] = operator.rmatvec(f[n]) / root, operator.matvec(e[n])
            on_weights[n], on_rows[n] = _fields(self._design, solution, m, rho, n + 1)
        m_gaps, rho_gaps = GapMaps(solution).gaps(count)
        m_gamma, m_left = gamma_recursion(m_gaps, solution.overlap)
        rho_gamma, rho_left = gamma_recursion(rho_gaps, solution.r)
        m_new = np.mean(m[1 : count + 1] * e, axis=1)
        rho_new = np.mean(rho[1 : count + 1] * f, axis=1)
        eta, residual = split_fields(on_weights, root * xi, rho_new, rho_gamma)
        weights = PerceptronSide(e, m_gamma, xi, eta, solution.alpha * rho_left, residual)
        eta, residual = split_fields(on_rows, zeta, m_new, m_gamma)
        rows = PerceptronSide(f, rho_gamma, zeta, eta, m_left, residual)
        return PerceptronDecomposition(weights, rows, reduced)


def perceptron_iteration(
    design: ArrayLike, likelihood: Likelihood, steps: int
) -> PerceptronTrajectory:
    """Iterate from m[0] = rho[0] = 0, m[1] = sqrt(q) and rho[1] = sqrt(r):

        m[n+1] = tanh(X' rho[n] - alpha d m[n-1]),    rho[n+1] = psi(X m[n] - (1 - q) rho[n-1]).

    The design X is M x N with entries of variance 1/N, and is not copied. Every target is +1, so
    multiply each row by its label first. q, r, psi and d = E psi' are those of `gardner` at
    alpha = M/N throughout. A step costs two products with X.
    """
    design = _checked_design(design)
    check_count(steps, "steps")
    n_rows, n_weights = design.shape
    solution = gardner(n_rows / n_weights, likelihood)
    m, rho = np.zeros((steps + 1, n_weights)), np.zeros((steps + 1, n_rows))
    m[1], rho[1] = np.sqrt(solution.overlap), np.sqrt(solution.r)
    for n in range(1, steps):
        on_weights, on_rows = _fields(design, solution, m, rho, n)
        m[n + 1], rho[n + 1] = np.tanh(on_weights), solution.psi(on_rows)
    return PerceptronTrajectory(read_only(m), read_only(rho), solution, design)


def _fields(design: Array, solution: Gardner, m: Array, rho: Array, n: int) -> tuple[Array, Array]:
    """The arguments of tanh and of psi that make iterate n + 1."""
    return (
        Dense(design.T).product(rho[n]) - solution.alpha * solution.mean_psi_derivative * m[n - 1],
        Dense(design).product(m[n]) - solution.variance * rho[n - 1],
    )


def _checked_design(value: ArrayLike) -> Array:
    design = Dense.checked(value, "design").array
    scale = np.einsum("ij,ij->", design, design) / len(design)
    if design.size >= _LARGE and not 0.8 < scale < 1.25:
        warnings.warn(
            f"the entries of design have mean square {scale:.3g}/N, but q, r and the Onsager terms "
            "hold for 1/N, with N the number of columns. Rescale it",
            stacklevel=3,
        )
    return design
