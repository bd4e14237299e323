"""Random effects: weight space, with the largest grouping factor eliminated."""

import numpy as np
from scipy.sparse import eye_array, vstack

from adatap.forms.base import Form, Gaussian, Shifts, Sites
from adatap.numerics.arrays import Array
from adatap.numerics.elimination import Elimination, Partition
from adatap.numerics.matrices import Matrix
from adatap.numerics.matrices.grouped import Grouped
from adatap.numerics.small import diagonals

_QUADRATURE = 3e5  # operations of a factorisation that take as long as updating a row several times


class GroupedForm(Form):
    """For a design with at least one term, and rows that are not exact constraints."""

    def __init__(self, design: Grouped, fields: Array) -> None:
        self.partition, self.fields, self.size = Partition(design), fields, design.dense_size

    @property
    def is_costly(self) -> bool:
        return self.size**3 > _QUADRATURE * self.partition.design.shape[0]

    def factorise(self, variables: Sites, rows: Sites, *, rough: bool = False) -> Gaussian | None:
        system = self.partition.factorise(rows.precision, variables.precision)
        return GroupedGaussian(system, variables.precision, self.fields) if system else None


class GroupedGaussian(Gaussian):
    """`system` also gives the covariances within a level, and of a level with its rows."""

    def __init__(self, system: Elimination, precision: Array, fields: Array) -> None:
        self.system, self.precision, self.fields = system, precision, fields
        self.design = system.partition.design
        self._own_variance = diagonals(system.level_covariances(system.partition.index))

    def shifts(self, variables: Sites, rows: Sites) -> Shifts:
        design, weights = self.design, self.system.weights
        gap = rows.location - design.product(variables.location)
        pull = design.transposed_product(rows.force + weights * gap)
        shift = self.system.solve(self.fields + variables.force + pull)
        moved = design.product(shift) - gap
        forces = variables.force - self.precision * shift
        return Shifts(shift, forces, moved, rows.force - weights * moved)

    def variable_cavities(self) -> tuple[Array, Array]:
        partition, factor = self.system.partition, self.system.factor
        own, rest = partition.own, partition.rest
        onsager, variance = np.empty((2, len(self.precision)))
        variance[own], variance[rest] = self._own_variance.ravel(), factor.inverse_diagonal
        onsager[own], onsager[rest] = self.precision[own] - 1 / variance[own], -factor.reaction
        return onsager, variance

    def row_cavities(self) -> Array:
        return self.system.variances(self.design) / self._kept()

    def log_correlation(self) -> float:
        own = self.system.log_determinant + np.log(self._own_variance).sum()
        return self.system.factor.log_correlation - own + self._log_narrowing()

    def covariance(self) -> Array:
        return self.system.between(eye_array(len(self.precision), format="csr"))

    def quadratic(self, rows: Matrix) -> Array:
        if isinstance(rows, Grouped):
            return self.system.variances(rows)
        return np.array([row @ self.system.solve(row) for row in rows.toarray()])

    def between(self, rows: Matrix, variables: Array) -> Array:
        """The covariance matrix of `rows @ S`, followed by some variables."""
        chosen = eye_array(len(self.precision), format="csr")[variables]
        return self.system.between(vstack([rows.array, chosen], "csr"))

    def _log_narrowing(self) -> float:
        return -np.log(np.abs(self._kept())).sum()

    def _kept(self) -> Array:
        """The share of each row's precision that does not come from its own site."""
        return 1 - self.system.weights * self.system.variances(self.design)
