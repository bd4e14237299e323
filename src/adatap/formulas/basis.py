"""Columns freed of their marginal terms, on which the default priors are independent.

Each column loses its projection on the constant, and on the earlier terms that read only its own
variables: x:z on x and z, I(x^2) on x. That leaves the model as it is, and makes the default
priors the same wherever a variable's origin lies. Otherwise `treated * year` would need a huge
coefficient of `treated`, which its prior would forbid.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lstsq, qr

from adatap.formulas.columns import Columns, Run
from adatap.numerics.arrays import Array

_DEPENDENT = 1e-11  # of a column's size. Rounding leaves 1e-15, and the cube of a year 1e-9
_NAMED_SHARE = 1e-6  # of a dependent column, below which another is not named as part of it


class Basis(NamedTuple):
    """The columns `matrix @ change`, whose coefficients b are `change @ b` in the user's terms.

    Attributes:
        change: the identity, but for the projections.
        sizes: the root mean square of each column without its marginal terms.
        constant: which columns add up to 1: the intercept, or the levels of a factor.
        dependent: for each column that earlier ones determine, those.
    """

    change: Array
    sizes: Array
    constant: Array
    dependent: dict[int, list[int]]

    @classmethod
    def of(cls, columns: Columns, weights: Array, held: Array) -> "Basis":
        """The columns that are `held` keep their coefficients, since a user's prior is on them."""
        matrix, count = columns.fitted, len(columns.names)
        if not count:
            return cls(np.eye(0), np.zeros(0), np.zeros(0, dtype=bool), {})
        # The triangular factor has the columns' inner products, in few rows.
        gains = np.sqrt(weights / weights.sum())[:, None]
        _, root = qr(matrix * gains, mode="raw", overwrite_a=True)
        norms = np.linalg.norm(root, axis=0)
        norms[norms == 0] = 1
        root /= norms
        constant = np.zeros(count, dtype=bool)
        constant[next((r.places for r in columns.runs if _is_constant(matrix, r)), [])] = True
        change, sizes = np.eye(count), np.ones(count)
        for own, margins in _margins(columns.runs, constant):
            left = np.linalg.norm(_projected(root, own, margins)[1], axis=0)
            if not (free := left > _DEPENDENT).all():  # then a prior must settle the coefficient
                spread = np.linalg.norm(_projected(root, own, np.flatnonzero(constant))[1], axis=0)
                left = np.where(free, left, np.where(spread > _DEPENDENT, spread, 1))
            sizes[own], margins = left * norms[own], margins[~held[margins]]
            shares = _projected(root, own, margins)[0]
            change[np.ix_(margins, own)] = -shares * norms[own] / norms[margins, None]
        return cls(change, sizes, constant, _dependent(root) if len(matrix) > count else {})

    @property
    def moved(self) -> Array:
        """Which of the user's coefficients differ from those of the new columns."""
        return np.count_nonzero(self.change, axis=1) > 1


def _is_constant(matrix: Array, run: Run) -> bool:
    return not run.reads or (run.has_factor and bool(np.all(matrix[:, run.places].sum(1) == 1)))


def _margins(runs: list[Run], constant: Array) -> list[tuple[Array, Array]]:
    """Pairs of some columns, and those on which they are projected."""
    pairs, ones = [], np.flatnonzero(constant).tolist()
    for k, run in enumerate(runs):
        if not run.places or constant[run.places[0]]:
            continue
        earlier = [j for other in runs[:k] if other.reads <= run.reads for j in other.places]
        margins = sorted({*ones, *earlier})
        if run.has_factor:  # its levels are treated alike
            pairs.append((run.places, margins))
        else:
            pairs += [([own], margins + run.places[:j]) for j, own in enumerate(run.places)]
    return [(np.array(own), np.array(margins, dtype=int)) for own, margins in pairs]


def _projected(root: Array, own: Array, others: Array) -> tuple[Array, Array]:
    """The least-squares coefficients of some columns on others, and what is left."""
    if not len(others):
        return np.zeros((0, len(own))), root[:, own]
    shares = lstsq(root[:, others], root[:, own], _DEPENDENT, check_finite=False)[0]
    return shares, root[:, own] - root[:, others] @ shares


def _dependent(root: Array) -> dict[int, list[int]]:
    if np.abs(np.diagonal(root)).min() > _DEPENDENT:
        return {}
    # Past the first dependent column that diagonal misleads, so they are taken in turn.
    kept: list[int] = []
    directions, lost = np.zeros_like(root), []
    for k, column in enumerate(root.T):
        for _ in range(2):  # the second pass removes the rounding of the first
            column = column - directions[: len(kept)].T @ (directions[: len(kept)] @ column)
        if (size := np.linalg.norm(column)) > _DEPENDENT:
            directions[len(kept)] = column / size
            kept.append(k)
        else:
            lost.append(k)
    others = np.array(kept, dtype=int)
    named = np.abs(_projected(root, np.array(lost), others)[0].T) > _NAMED_SHARE
    return {k: others[own].tolist() for k, own in zip(lost, named, strict=True)}
