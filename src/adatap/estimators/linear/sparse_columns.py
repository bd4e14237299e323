"""Standardised columns of a sparse X, with the centring kept apart as a rank-one term.

A column that is mostly stored is centred in place, which at most doubles its entries. The mean
of any other is no larger than its deviation, so subtracting it later loses no digits.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from adatap.numerics.arrays import Array
from adatap.numerics.sparse import Shifted


def moments(features: Any, shares: Array, *, centre: bool) -> tuple[Array, Array]:
    """Each column's weighted centre, or 0, and its root mean square about that."""
    entries, (size, width) = features.tocoo(), features.shape
    column, share = entries.col, shares[entries.row]

    def sums(values: Array) -> Array:
        return np.bincount(column, share * values, minlength=width).astype(float)

    full = np.bincount(column, minlength=width) == size
    zeros = np.where(full, 0, np.maximum(1 - sums(np.ones(len(column))), 0))
    # Measured from one of its own values, a constant column centres to exactly zero.
    first = features[[0]].toarray()[0] * full
    centres = first + sums(entries.data - first[column]) if centre else np.zeros(width)
    centred, sizes = entries.data - centres[column], np.maximum(np.abs(centres), 1e-300)
    np.maximum.at(sizes, column, np.abs(centred))
    squares = sums((centred / sizes[column]) ** 2) + zeros * (centres / sizes) ** 2
    return centres, sizes * np.sqrt(squares)


def standardised(features: Any, centres: Array, scales: Array, intercept: bool) -> Any:
    """(features - centres) / scales, and a last column of ones if there is an intercept."""
    size, width = features.shape
    mostly = (2 * np.bincount(features.indices, minlength=width) > size) & (centres != 0)
    ones = csr_array(np.ones((size, 1)))
    columns = csr_array(features - ones @ csr_array((centres * mostly)[None]))
    columns.data /= scales[columns.indices]
    if not intercept:
        return columns
    shifts = np.append(np.where(mostly, 0, -centres / scales), 0)
    return Shifted(hstack([columns, ones], format="csr"), np.ones(size), shifts)


def varying(design: Shifted) -> Array:
    """Whether each column has an entry other than zero."""
    entries = design.sparse.tocoo()
    size, width = design.shape
    differs = np.bincount(entries.col, entries.data != -design.right[entries.col], width) > 0
    return differs | ((np.bincount(entries.col, minlength=width) < size) & (design.right != 0))
