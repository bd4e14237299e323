"""Exact moments of the SK partition function, given what the iteration has seen of the matrix."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from adatap.numerics.arrays import Array
from adatap.theory.projections import project_out
from adatap.theory.sk.phases import checked_point
from adatap.theory.sk.trajectory import sk_iteration

_MAX_SPINS_FIRST = 24
_MAX_SPINS_SECOND = 12
_BLOCK_SPINS = 14


@dataclass(frozen=True, eq=False)
class ConditionalMoments:
    """Moments of Z given xi[1..k]. Entry k of each array is for k = 0..steps.

    Attributes:
        log_first_moment: ln E[Z | xi[1..k]].
        directions: how many entry k is conditioned on. It is k unless the iterates have stopped
            adding new ones; the moments then stay as they are.
    """

    log_first_moment: Array
    directions: Array
    _beta: float = field(repr=False)
    _field: float = field(repr=False)
    _basis: Array = field(repr=False)
    _xi: Array = field(repr=False)

    @property
    def free_entropy(self) -> Array:
        """(1/N) ln E[Z | xi[1..k]], which tends to `conditional_free_entropy`."""
        return self.log_first_moment / self._basis.shape[1]

    @property
    def log_second_moment(self) -> Array:
        """ln E[Z^2 | xi[1..k]], for N <= 12."""
        return 2 * self.log_first_moment + self.log_ratio

    @property
    def ratio(self) -> Array:
        """The second moment over the square of the first, for N <= 12. It is at least 1."""
        return np.exp(self.log_ratio)

    @cached_property
    def log_ratio(self) -> Array:
        """ln `ratio`, which cannot overflow. The first use costs 4^(N-1) terms for each k."""
        size = self._basis.shape[1]
        if size > _MAX_SPINS_SECOND:
            raise ValueError(
                f"the second moment sums over pairs of states and needs a matrix with "
                f"N <= {_MAX_SPINS_SECOND}, not N = {size}"
            )
        spins = _states(size)
        exponents = _exponents(spins, self._beta, self._field, self._basis, self._xi)
        values = [
            _log_ratio(spins, exponent, self._beta, self._basis[:k])
            for k, exponent in enumerate(exponents)
        ]
        return np.array(values)[self.directions]


def conditional_moments(
    matrix: ArrayLike, beta: float, field: float, steps: int
) -> ConditionalMoments:
    """The first two moments of Z = 2^-N sum_S exp(beta S'AS/2 + field sum S), given xi[1..k].

    The xi and the basis e are those of `sk_iteration(matrix, beta, field, steps).decompose()`.
    The average redraws the block of A orthogonal to e[1..k], with variance 1/N off the diagonal
    and 2/N on it. With `<x,y>` the mean of x_i y_i, a_r = `<S,e[r]>` and b_r = `<T,e[r]>`,

        K(S) = field <S,1> + beta sum_r a_r (<S,xi[r]> - a_r <e[r],xi[r]>/2)
               + beta^2 (1 - sum_r a_r^2)^2 / 4
        E Z = 2^-N sum_S exp(N K(S))
        E Z^2 = 4^-N sum_(S,T) exp(N [K(S) + K(T) + beta^2 (<S,T> - sum_r a_r b_r)^2 / 2])

    Both are exact. The first needs N <= 24 and the second, computed on first use, N <= 12;
    larger sizes raise `ValueError`. `conditional_free_entropy` gives the large-N value.
    """
    size = max(np.shape(matrix), default=0)
    if size > _MAX_SPINS_FIRST:
        raise ValueError(
            f"matrix must have N <= {_MAX_SPINS_FIRST} for a sum over all states, not N = {size}; "
            "conditional_free_entropy(beta, field, steps) gives the large-N value"
        )
    beta, field = checked_point(beta, field)
    structure = sk_iteration(matrix, beta, field, steps).decompose()
    basis, xi = structure.basis, structure.xi
    directions = np.minimum(np.arange(steps + 1), len(basis))
    log_first = _log_first_moments(beta, field, basis, xi)[directions]
    return ConditionalMoments(log_first, directions, beta, field, basis, xi)


def _states(size: int) -> Array:
    """All states as columns. Column j and column -1 - j are opposite."""
    return 1.0 - 2 * (np.arange(2**size) >> np.arange(size)[:, None] & 1)


def _exponents(spins: Array, beta: float, field: float, basis: Array, xi: Array) -> Array:
    """N K(S), with a row for each k from 0 and a column for each state."""
    size = len(spins)
    along = basis @ spins / size
    known = along * (xi @ spins - along * (basis * xi).sum(axis=1)[:, None] / 2)
    exponents = np.empty((len(basis) + 1, spins.shape[1]))
    energy, free = field * spins.sum(axis=0), np.ones(spins.shape[1])
    for k in range(len(exponents)):
        if k:
            energy += beta * known[k - 1]
            free -= along[k - 1] ** 2
        exponents[k] = energy + size * beta**2 / 4 * free**2
    return exponents


def _log_first_moments(beta: float, field: float, basis: Array, xi: Array) -> Array:
    size = basis.shape[1]
    inner = min(size, _BLOCK_SPINS)
    spins = np.empty((size, 2**inner))
    spins[:inner] = _states(inner)
    total = np.full(len(basis) + 1, -np.inf)
    for outer in _states(size - inner).T:
        spins[inner:] = outer[:, None]
        total = np.logaddexp(total, logsumexp(_exponents(spins, beta, field, basis, xi), axis=1))
    return total - size * np.log(2)


def _log_ratio(spins: Array, exponent: Array, beta: float, basis: Array) -> float:
    """ln of the mean of exp(N beta^2 <PS,PT>^2 / 2), for S and T drawn with weight exp(N K)."""
    size, half = len(spins), len(exponent) // 2
    # The pair term is even in S and in T, so each state is merged with its opposite.
    log_weights = np.logaddexp(exponent, exponent[::-1])[:half] - logsumexp(exponent)
    free = project_out(basis, spins[:, :half])
    sums = []
    for start in range(0, half, 64):
        rows = slice(start, start + 64)
        terms = beta**2 / (2 * size) * (free[:, rows].T @ free) ** 2
        terms += log_weights[rows, None] + log_weights
        top = terms.max()
        sums.append(top + np.log(np.exp(terms - top).sum()))
    return float(logsumexp(sums))
