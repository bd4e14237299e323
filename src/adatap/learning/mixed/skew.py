"""The skewness that non-Gaussian rows give to coefficients and effects, at one node.

To first order, a row of third cumulant k and variance v adds k (c / v)^3 to the third cumulant of
anything that has the covariance c with it. A row of several classes counts along its slope.
"""

from collections.abc import Sequence

import numpy as np

from adatap.inference.groups import Corrected, grouped_gaussian
from adatap.inference.posterior import Posterior
from adatap.learning.mixed.objective import Hierarchy
from adatap.likelihoods.components import BlockLikelihood
from adatap.numerics.arrays import Array
from adatap.numerics.matrices import as_matrix
from adatap.numerics.matrices.grouped import Grouped
from adatap.numerics.tails import quiet


class Skews:
    """`dense` has the skewness of the coefficients and the smooths' variables."""

    @quiet
    def __init__(self, hierarchy: Hierarchy, posterior: Posterior, roots: Sequence[Array]) -> None:
        self.hierarchy, self.posterior, self.roots = hierarchy, posterior, roots
        rows, mean, variance = posterior._row_cavities()
        design, third, width = posterior.model.design, np.zeros(len(rows)), np.ones(len(rows))
        if isinstance(rows.factor, BlockLikelihood):
            directions, width, third, _ = rows.factor.leading(rows.targets, mean, variance)
            design, third = design.along(directions).public, third * (rows.weights > 0)
        elif np.isnan(rows.noise).any() and posterior._proper_rows:
            width = rows.factor.tilted(rows.targets, mean, variance).variance
            third = rows.factor.cumulants(rows.targets, mean, variance)[0]
        self._weights = np.nan_to_num(rows.copies * third / width**3, posinf=0, neginf=0)
        if (gaussian := grouped_gaussian(posterior)) is None:
            self._covariances = [design @ posterior.covariance()]
        else:
            self._covariances = gaussian.system.row_covariances(design)
        third = self._weights @ self._covariances[0] ** 3
        self.dense = third / posterior.variance[: len(third)] ** 1.5

    @quiet
    def of_effects(self, term: int) -> Array:
        """From each level's own rows, or from their correction if it has one."""
        hierarchy, posterior, root = self.hierarchy, self.posterior, self.roots[term]
        if term in hierarchy.smooths:
            return self.dense[hierarchy.runs[term]]
        index = hierarchy.factors.index(term)
        variances = hierarchy.level_covariances(posterior, term)
        if isinstance(posterior, Corrected) and index in posterior.corrections:
            third = np.einsum("ai,aj,ak,gijk->ga", *[root] * 3, posterior.corrections[index].third)
        else:
            each = self._weights[:, None] * (self._covariances[index + 1] @ root.T) ** 3
            third = hierarchy.design.terms[term].totals(each)
        return third / ((variances @ root.T) * root.T).sum(axis=1) ** 1.5

    @quiet
    def of_rows(self, rows: Grouped) -> Array:
        """Of combinations of coefficients and smooths. One with a group's effect is given none."""
        design = self.hierarchy.standardised(rows, self.roots)
        dense, result = getattr(design, "fixed", design), np.zeros(len(rows.fixed))
        plain = np.flatnonzero(as_matrix(design).row_squares() <= as_matrix(dense).row_squares())
        for row in plain if self._weights.any() else ():
            covariance = self._covariances[0] @ dense[row]
            result[row] = (self._weights * covariance) @ (covariance * covariance)
        return result / combination_moments(self.posterior, design)[1] ** 1.5


def combination_moments(posterior: Posterior, rows: Grouped | Array) -> tuple[Array, Array]:
    """Of `rows @` all the variables, whatever components the model's own rows have."""
    mean, variance = posterior._predict(as_matrix(rows))
    return mean, np.maximum(variance, 0)  # only rounding can be negative
