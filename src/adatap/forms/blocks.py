"""Weight space for sites that are blocks: N^3 + M N^2 for N flat variables and M rows."""

from functools import cached_property

import numpy as np

from adatap.forms.base import Form, Gaussian, Shifts, Sites
from adatap.numerics import small
from adatap.numerics.arrays import Array
from adatap.numerics.cholesky import SignedCholesky
from adatap.numerics.families import Family
from adatap.numerics.matrices import Dense, Matrix, interactions


class BlockForm(Form):
    """The precision matrix Lambda + X' T X - J, where Lambda or T has blocks on its diagonal."""

    is_costly = False  # the means alone are not iterated: a block's moments cost too much

    def __init__(
        self,
        design: Matrix,
        fields: Array,
        variables: Family,
        rows: Family,
        couplings: Matrix | None,
    ) -> None:
        design.require_entries()
        self.design, self.fields, self.size = design, fields, len(fields)
        self.variables, self.rows, self.couplings = variables, rows, couplings
        self._last: tuple[Array, Array] | None = None

    def factorise(self, variables: Sites, rows: Sites, *, rough: bool = False) -> Gaussian | None:
        if self._last is None or not np.array_equal(self._last[0], rows.precision):
            lower = interactions(self.design, rows.precision, self.couplings)
            self._last = rows.precision, lower.mirrored().toarray()
        matrix = gram = self._last[1]
        diagonal = self.variables.flat_diagonal(variables.precision)
        if self.variables.shape:
            matrix = gram.copy()
            across = variables.precision - self.variables.of_diagonal(diagonal)
            small.diagonal_blocks(matrix, self.variables.size)[:] += across
        if (factor := Dense(matrix).triangle().factorise(diagonal)) is None:
            return None
        return BlockGaussian(self, factor, gram, rows.precision)


class BlockGaussian(Gaussian):
    """chi is the factor's inverse."""

    def __init__(self, form: BlockForm, factor: SignedCholesky, gram: Array, rows: Array) -> None:
        self.form, self.factor, self.row_precision = form, factor, rows
        self._variables = -factor.reaction, factor.inverse_diagonal
        if form.variables.shape:
            self._variables = _block_cavities(gram, factor.inverse(), form.variables)

    def shifts(self, variables: Sites, rows: Sites) -> Shifts:
        form, design = self.form, self.form.design
        gap = rows.location - design.product(variables.location)
        pull = design.T.product(rows.force + form.rows.times(self.row_precision, gap))
        shift = self.factor.solve(self._fields(variables.location) + pull + variables.force)
        moved = design.product(shift) - gap
        row_forces = rows.force - form.rows.times(self.row_precision, moved)
        # From the balance of forces, which keeps its digits where a site is frozen.
        forces = -self._fields(variables.location + shift) - design.T.product(row_forces)
        return Shifts(shift, forces, moved, row_forces)

    def _fields(self, point: Array) -> Array:
        couplings, fields = self.form.couplings, self.form.fields
        return fields if couplings is None else fields + couplings.symmetric_product(point)

    def variable_cavities(self) -> tuple[Array, Array]:
        return self._variables

    def row_cavities(self) -> Array:
        return self._rows

    def log_correlation(self) -> float:
        form, factor = self.form, self.factor
        within = np.log(factor.inverse_diagonal).sum()
        within -= form.variables.log_det(self._variables[1]).sum()
        rows = form.rows.log_narrowing(self._rows, self.row_precision).sum()
        return float(factor.log_correlation + within + rows)

    def covariance(self) -> Array:
        return self.factor.inverse()

    def quadratic(self, rows: Matrix) -> Array:
        return rows.quadratic(self.factor.quadratic, self.factor.inverse)

    @cached_property
    def _rows(self) -> Array:
        return self.form.rows.narrowed(self.quadratic(self.form.design), -self.row_precision)


def _block_cavities(interactions: Array, chi: Array, family: Family) -> tuple[Array, Array]:
    """V and the variance of each block, where chi^-1 is `interactions` plus the blocks' sites.

    V is the site's precision less the inverse variance, which would cancel at a frozen variable.
    It is also -(interactions chi)_ii chi_ii^-1, which does not.
    """
    first, second = (each.reshape(-1, family.size, len(chi)) for each in (interactions, chi))
    variance = small.diagonal_blocks(chi, family.size).copy()
    return -family.quotient(first @ second.mT, variance), variance
