"""A' diag(weights) A + diag(diagonal) for a `Grouped` A, with its largest term eliminated.

That term's block D is block diagonal. With B its coupling to the rest C, E = D^-1 B and
T = (C - B'E)^-1, the inverse has the blocks T, -E T and D^-1 + E T E'. Only T is held in full, so
the cost is linear in the rows and in that term's levels, and cubic in the size of the rest.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import bsr_array, csr_array, hstack

from adatap.numerics.arrays import Array
from adatap.numerics.cholesky import SignedCholesky
from adatap.numerics.matrices import Dense
from adatap.numerics.matrices.grouped import Effects, Grouped
from adatap.numerics.products import matrix_product, row_blocks
from adatap.numerics.small import diagonals


class Partition:
    """A design's variables: `own` are those of its largest term, `rest` the others in order."""

    def __init__(self, design: Grouped) -> None:
        self.design, self.index = design, design.largest_term
        self.own = design.runs[self.index]
        self.rest = np.r_[: self.own.start, self.own.stop : design.shape[1]]
        term, rest = self.split(design)
        self._own_columns = term.sparse().T
        self._others = hstack([t.sparse() for t in rest.terms], "csr") if rest.terms else None

    def split(self, rows: Grouped) -> tuple[Effects, Grouped]:
        """Some rows' largest term, and their rest."""
        others = rows.terms[: self.index] + rows.terms[self.index + 1 :]
        return rows.terms[self.index], Grouped(rows.fixed, others)

    def factorise(self, weights: Array, diagonal: Array) -> "Elimination | None":
        """None unless the matrix is positive definite."""
        term, fixed = self.design.terms[self.index], self.design.fixed
        shape, dense = (term.n_levels, term.width), fixed.shape[1]
        blocks = (self._own_columns @ (term.columns * weights[:, None])).reshape(*shape, -1)
        blocks += diagonal[self.own].reshape(*shape, 1) * np.eye(term.width)
        if (inverted := _inverted(blocks)) is None:
            return None
        weighted, (inverse, log_determinant) = fixed * weights[:, None], inverted
        coupling = self._own_columns @ weighted
        gain = _times(inverse, coupling.reshape(*shape, dense)).reshape(term.size, dense)
        matrix, sparse_gain = np.zeros((len(self.rest),) * 2, order="F"), None
        matrix[:dense, :dense] = matrix_product(fixed.T, weighted)
        matrix[:dense, :dense] -= matrix_product(coupling.T, gain)
        if (others := self._others) is not None:
            entries = others.data * np.repeat(weights, np.diff(others.indptr))
            scaled = csr_array((entries, others.indices, others.indptr), others.shape)
            crossing = csr_array(self._own_columns @ scaled)
            sparse_gain = _block_diagonal(inverse) @ crossing
            matrix[dense:, :dense] = others.T @ weighted - crossing.T @ gain
            matrix[dense:, dense:] = (others.T @ scaled - crossing.T @ sparse_gain).toarray()
        if (factor := Dense(matrix).factorise(diagonal[self.rest])) is None:
            return None
        return Elimination(self, weights, inverse, log_determinant, gain, sparse_gain, factor)


@dataclass(frozen=True)
class Elimination:
    """The factorised matrix. Its inverse is read as the covariance of the variables S."""

    partition: Partition
    weights: Array
    block_inverse: Array  # D^-1, a block for each level
    log_determinant: float  # of D
    dense_gain: Array  # the columns of E under the dense variables
    sparse_gain: csr_array | None  # and those under the other terms
    factor: SignedCholesky  # of C - B'E

    def solve(self, vector: Array) -> Array:
        """The inverse times a vector."""
        own, rest, result = self.partition.own, self.partition.rest, np.empty(len(vector))
        result[rest] = self.factor.solve(self._reduced(vector))
        alone = _times(self.block_inverse, vector[own].reshape(len(self.block_inverse), -1, 1))
        result[own] = (alone.reshape(-1, 1) - self._gained(result[rest, None])).ravel()
        return result

    def rest_quadratic(self, vector: Array) -> float:
        """The part of `vector @ solve(vector)` that comes through the rest, and not through D."""
        reduced = self._reduced(vector)
        return float(reduced @ self.factor.solve(reduced))

    def deviations(self, noise: Array) -> Array:
        """Draws of S about its mean, one a column, from standard normal ones."""
        own, rest, result = self.partition.own, self.partition.rest, np.empty(noise.shape)
        result[rest] = matrix_product(self.factor.inverse_root.T, noise[rest])
        roots = np.linalg.cholesky(self.block_inverse)
        alone = roots @ noise[own].reshape(*roots.shape[:2], -1)
        result[own] = alone.reshape(-1, noise.shape[1]) - self._gained(result[rest])
        return result

    def between(self, rows: csr_array) -> Array:
        """The covariance matrix of `rows @ S`."""
        own, split = rows[:, self.partition.own], self.dense_gain.shape[1]
        reduced = rows[:, self.partition.rest].toarray()
        reduced[:, :split] -= own @ self.dense_gain
        if self.sparse_gain is not None:
            reduced[:, split:] -= (own @ self.sparse_gain).toarray()
        alone = own @ _block_diagonal(self.block_inverse) @ own.T
        return alone.toarray() + self.factor.sandwich(reduced.T)

    def level_covariances(self, index: int) -> Array:
        """For each level of a term, the covariance matrix of its variables."""
        if index == self.partition.index:
            return self._selected[0]
        design = self.partition.design
        term, start = design.terms[index], design.runs[index].start
        places = np.searchsorted(self.partition.rest, start) + np.arange(term.size)
        places = places.reshape(term.n_levels, term.width)
        return self.factor.inverse()[places[:, :, None], places[:, None, :]]

    def row_covariances(self, rows: Grouped) -> list[Array]:
        """Of each of `rows @ S` with the dense variables, then with its level of each term."""
        return self._completed(rows, self._selected[0], *self._with_rest(rows))

    def variances(self, rows: Grouped) -> Array:
        """Of `rows @ S`."""
        if rows is self.partition.design:
            return self._selected[1]
        return _summed(rows, self.row_covariances(rows))

    @cached_property
    def _selected(self) -> tuple[Array, Array]:
        """The covariance within each level of the largest term, and the variance of each row."""
        design, inverse = self.partition.design, self.block_inverse
        term, (pushed, parts) = design.terms[self.partition.index], self._with_rest(design)
        # E T E' is D^-1 B T E', and B is a sum over the rows.
        outer = (term.columns * self.weights[:, None])[:, :, None] * pushed[:, None, :]
        sums = term.totals(outer.reshape(len(outer), -1)).reshape(inverse.shape)
        blocks = inverse + _times(inverse, sums)
        return blocks, _summed(design, self._completed(design, blocks, pushed, parts))

    def _completed(
        self, rows: Grouped, blocks: Array, pushed: Array, parts: list[Array]
    ) -> list[Array]:
        term, place = rows.terms[self.partition.index], self.partition.index + 1
        own = np.einsum("ijk,ik->ij", blocks.take(term.levels, axis=0), term.columns) - pushed
        return [*parts[:place], own, *parts[place:]]

    def _with_rest(self, rows: Grouped) -> tuple[Array, list[Array]]:
        """E T times each row's rest, at its level; and its covariances with the rest's parts."""
        (term, rest), inverse = self.partition.split(rows), self.factor.inverse()
        own, fixed, dense = term.places(), rest.fixed, rest.fixed.shape[1]
        crossed = self._gained(inverse[:, :dense]).take(own, axis=0)
        pushed = np.einsum("ijk,ik->ij", crossed, fixed)
        with_dense = matrix_product(fixed, inverse[:dense, :dense])
        with_dense -= np.einsum("ijk,ij->ik", crossed, term.columns)
        if not rest.terms:
            return pushed, [with_dense]
        starts = (run.start + t.places() for t, run in zip(rest.terms, rest.runs, strict=True))
        places, values = np.hstack(list(starts)), np.hstack([t.columns for t in rest.terms])
        crossed, beside = self._picked(inverse, own, places), inverse[:, :dense][places]
        pushed += np.einsum("ijk,ik->ij", crossed, values)
        with_dense += np.einsum("ijk,ij->ik", beside, values)
        with_others = np.einsum("ijk,ik->ij", beside, fixed)
        with_others += np.einsum("ijk,ik->ij", inverse[places[..., None], places[:, None]], values)
        with_others -= np.einsum("ijk,ij->ik", crossed, term.columns)
        ends = np.cumsum([t.width for t in rest.terms])[:-1]
        return pushed, [with_dense, *np.split(with_others, ends, axis=1)]

    def _picked(self, inverse: Array, own: Array, places: Array) -> Array:
        """(E T)[own[i, j], places[i, k]], from a block of E T at a time."""
        flat, inverse = own.ravel(), np.ascontiguousarray(inverse.T)
        order, result = np.argsort(flat, kind="stable"), np.empty((own.size, places.shape[1]))
        ranked = flat[order]
        for block in row_blocks(len(self.dense_gain), len(inverse)):
            at = order[slice(*np.searchsorted(ranked, [block.start, block.stop]))]
            if len(at):
                product = self._gained(inverse, block)
                result[at] = product[flat[at, None] - block.start, places[at // own.shape[1]]]
        return result.reshape(*own.shape, places.shape[1])

    def _gained(self, matrix: Array, rows: slice | None = None) -> Array:
        """`E @ matrix`, or some rows of it."""
        dense, sparse = self.dense_gain[rows or slice(None)], self.sparse_gain
        total = matrix_product(dense, matrix[: dense.shape[1]])
        if sparse is not None:
            total += (sparse[rows] if rows else sparse) @ matrix[dense.shape[1] :]
        return total

    def _reduced(self, vector: Array) -> Array:
        own, reduced = vector[self.partition.own], vector[self.partition.rest]
        split = self.dense_gain.shape[1]
        reduced[:split] -= Dense(self.dense_gain.T).product(own)
        if self.sparse_gain is not None:
            reduced[split:] -= own @ self.sparse_gain
        return reduced


def _summed(rows: Grouped, covariances: list[Array]) -> Array:
    entries = [rows.fixed, *(term.columns for term in rows.terms)]
    pairs = zip(entries, covariances, strict=True)
    return np.sum([np.einsum("ij,ij->i", *pair) for pair in pairs], axis=0)


def _inverted(blocks: Array) -> tuple[Array, float] | None:
    """The blocks' inverses and their total log determinant; None if one is not positive."""
    if blocks.shape[1] == 1:
        return (1 / blocks, float(np.log(blocks).sum())) if (blocks > 0).all() else None
    try:
        pivots = diagonals(np.linalg.cholesky(blocks))
    except np.linalg.LinAlgError:
        return None
    return np.linalg.inv(blocks), 2 * float(np.log(pivots).sum())


def _times(blocks: Array, others: Array) -> Array:
    return blocks * others if blocks.shape[1] == 1 else blocks @ others


def _block_diagonal(blocks: Array) -> csr_array:
    count = len(blocks)
    return csr_array(bsr_array((blocks, np.arange(count), np.arange(count + 1))))
