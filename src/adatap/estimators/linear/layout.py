"""How the columns of X become those of the design, and its variables become coefficients."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, eye_array, hstack, issparse

from adatap.estimators.columns import ColumnMoments
from adatap.estimators.linear import sparse_columns
from adatap.numerics.arrays import Array
from adatap.numerics.matrices.operator import Centred, Operator
from adatap.numerics.products import row_blocks

Levels = Sequence[Sequence[int]] | None
_ROUNDING = 1e-6  # of the moments of a 0/1 column


class Layout(NamedTuple):
    """The design is (X - centres) / scales, then reference levels, then the intercept's ones.

    Each entry of `levels` has the positions of the 0/1 columns of one category, which share a
    scale. The level that has no column in X gets one in the design, so that no level is special.
    """

    centres: Array
    scales: Array
    levels: Sequence[Array]
    intercept: bool

    @classmethod
    def of(cls, columns: ColumnMoments, levels: list[Array], *, centre: bool, scale: bool) -> Self:
        """From the moments of X. There is an intercept if the columns are centred."""
        centres, scales = columns.scaling(centre=centre, scale=scale)
        scales = scales.copy()
        for own in levels if scale else ():
            scales[own] = np.sqrt(np.mean(_level_variances(columns.mean[own]))) or 1.0
        return cls(centres, scales, levels, centre)

    @property
    def size(self) -> int:
        """The number of variables without the intercept."""
        return len(self.scales) + len(self.levels)

    def mean_squares(self, columns: ColumnMoments) -> Array:
        """Of each column of the design but the intercept's."""
        squares = np.square(np.hypot(columns.deviation, columns.mean - self.centres) / self.scales)
        references = [
            _level_variances(columns.mean[own])[-1] / self.scales[own[0]] ** 2
            for own in self.levels
        ]
        return np.r_[squares, references]

    def design(self, features: Any) -> Any:
        """Of rows of X, dense or sparse, or of an `Operator`, which is never scaled."""
        if isinstance(features, Operator):
            if not self.intercept:
                return features.array
            return Centred(features, self.centres, intercept=True)
        centres = np.r_[self.centres, [1 - self.centres[own].sum() for own in self.levels]]
        scales = np.r_[self.scales, [self.scales[own[0]] for own in self.levels]]
        if not issparse(features):
            features = np.asarray(features, dtype=float)
        references = [1 - features[:, own].sum(axis=1)[:, None] for own in self.levels]
        if issparse(features):
            if references:
                features = hstack([features, *map(csr_array, references)], format="csr")
            return sparse_columns.standardised(features, centres, scales, self.intercept)
        features = np.hstack([features, *references]) if references else features
        design = np.empty((len(features), self.size + self.intercept))
        for block in row_blocks(*design.shape):
            design[block, : self.size] = (features[block] - centres) / scales
            design[block, self.size :] = 1
        return design

    def contrasts(self) -> csr_array:
        """From the variables to the coefficients times `scales`: each level less its reference."""
        shape = len(self.scales), self.size + self.intercept
        matrix = eye_array(*shape, format="lil")
        for reference, own in enumerate(self.levels, start=len(self.scales)):
            matrix[own, reference] = -1.0
        return csr_array(matrix)


def _level_variances(shares: Array) -> Array:
    """Of each level's 0/1 column, the reference's last."""
    shares = np.append(shares, max(1 - shares.sum(), 0.0))
    return shares * (1 - shares)


def checked_levels(levels: Levels, columns: ColumnMoments) -> list[Array]:
    """The categories of three or more levels. Two levels are alike already."""
    size = len(columns.mean)
    groups = [] if levels is None else list(map(np.asarray, levels if np.iterable(levels) else [0]))
    valid = all(own.ndim == 1 and (own.dtype.kind in "iu" or not len(own)) for own in groups)
    groups = [own for own in groups if own.size]
    every = np.concatenate([np.empty(0, int), *groups]) if valid else np.array([-1])
    if len(np.intersect1d(every, np.arange(size))) < len(every):
        raise ValueError(
            f"levels must be lists of column positions from 0 to {size - 1}, none of them twice, "
            f"but it is {levels!r}"
        )
    for own in groups:
        shares, variances = columns.mean[own], columns.deviation[own] ** 2
        if shares.sum() > 1 + _ROUNDING or np.any(
            abs(shares * (1 - shares) - variances) > _ROUNDING
        ):
            raise ValueError(
                f"levels names the columns {own.tolist()}, which must hold 0 or 1, with at most "
                "one 1 in a row"
            )
    # Columns that always hold one 1 have their reference among them.
    return [own for own in groups if len(own) > 1 and columns.mean[own].sum() < 1 - _ROUNDING**2]
