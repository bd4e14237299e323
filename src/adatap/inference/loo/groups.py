"""Leave-one-group-out: each row is predicted without any row of its group.

The group's sites are taken out of the Gaussian together, as a cavity takes out one. A mixture's
parts are weighted afresh for each group, by the joint probability that they give it.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse import csr_array, eye_array, kron
from scipy.special import log_softmax, logsumexp

from adatap.inference.groups import Corrected, grouped_gaussian
from adatap.inference.loo.mixed import strained
from adatap.inference.loo.scores import LeaveOneOut, Totals, log_densities
from adatap.inference.posterior import Posterior
from adatap.inference.weighted import Weighted
from adatap.marginal import mixed_moments
from adatap.numerics.arrays import Array
from adatap.numerics.matrices.shared import Shared

_PIECE = 128  # rows of small groups that are treated at once
_JITTER = 1e-11  # of each variance: a group has more rows than degrees of freedom


def loo_by(mixture: Weighted[Posterior], groups: Array) -> LeaveOneOut:
    """`groups` numbers each row's group from 0. The standard error counts groups, not rows."""
    each = [
        _without_groups(p.plain if isinstance(p, Corrected) else p, groups) for p in mixture.parts
    ]
    means, variances, scores, joint = map(np.array, zip(*each, strict=True))
    log_shares = log_softmax(mixture._log_weights[:, None] - joint, axis=0)[:, groups]
    mean, variance = mixed_moments(np.exp(log_shares), means, variances)
    score, weights = logsumexp(log_shares + scores, axis=0), mixture.parts[0].loo.weights
    flags = strained(mixture, log_shares) | (not mixture.converged)
    sums, sizes = np.bincount(groups, weights * score), np.bincount(groups, weights)
    error = np.linalg.norm(sums - sizes * sums.sum() / sizes.sum())
    totals = Totals(float(sums.sum()), float(error), len(groups))
    return LeaveOneOut(mean, variance, score, weights, _flags=flags, _known_totals=totals)


def _without_groups(part: Posterior, groups: Array) -> tuple[Array, Array, Array, Array]:
    """Each row's mean, variance and score; and what each group adds to log_z."""
    (rows, centre, width), solution = part._row_cavities(), part._solution
    assert solution.sites is not None
    assert solution.row_force is not None
    family, precision, force = rows.family, solution.sites[1].precision, solution.row_force
    one_force = force / family.on_vectors(rows.copies)
    moved = family.times(width, one_force)
    # ln E[factor / site] of each row, where the site is 1 at the row's mean.
    own = family.log_narrowing(width, precision / family.on_matrices(rows.copies))
    own += family.total(one_force * moved)
    own = rows.copies * (log_densities(rows.factor, rows.targets, centre, width) + own / 2)
    joint = np.bincount(groups, np.where(rows.weights > 0, own, 0))
    mean, variance, size = centre + moved, np.empty(width.shape), family.size
    for entries, root, owners in _pieces(part, groups.repeat(size)):
        at = entries[::size] // size
        weighted = precision[at].reshape(-1, size, size) @ root.reshape(len(at), size, -1)
        left = np.eye(len(owners)) - root.T @ weighted.reshape(root.shape)
        try:
            lower = np.linalg.cholesky(left)
        except np.linalg.LinAlgError:
            raise ValueError(
                "without one of the groups the posterior is improper, or too wide to compute: "
                "narrow the priors, or refit without that group"
            ) from None
        cavity = solve_triangular(lower, root.T, lower=True)
        pull, each = cavity @ force[at].ravel(), cavity.T.reshape(len(at), size, -1)
        mean[at] -= (pull @ cavity).reshape(-1, *family.shape)
        variance[at] = (each @ each.mT).reshape(-1, *width.shape[1:])
        np.add.at(joint, owners, np.log(np.diag(lower)) - pull**2 / 2)
    return mean, variance, log_densities(rows.likelihood, rows.targets, mean, variance), joint


def _pieces(part: Posterior, groups: Array) -> Iterator[tuple[Array, Array, Array]]:
    """Rows of whole groups, a root of their covariance within groups, and each column's group.

    Each component of a block counts as a row here.
    """
    matrix, gaussian = part.model._design, grouped_gaussian(part)
    assert matrix is not None
    if isinstance(matrix, Shared):
        design = kron(csr_array(matrix.array), eye_array(matrix.size), "csr")
    else:
        design = csr_array(matrix.array)
    inner = None if gaussian else part.covariance()

    def root(rows: csr_array, mask: Array | float = 1.0) -> Array:
        matrix = gaussian.system.between(rows) if gaussian else rows @ (rows @ inner).T
        return np.linalg.cholesky(matrix * mask + np.diag(_JITTER * np.diag(matrix) + 1e-300))

    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    small = order[sizes[groups[order]] <= _PIECE]
    starts = np.r_[np.flatnonzero(np.diff(groups[small], prepend=-1)), len(small)]
    cuts = np.unique(starts[np.searchsorted(starts, np.r_[: len(small) : _PIECE, len(small)])])
    for first, last in pairwise(cuts):
        at = small[first:last]
        yield at, root(design[at], groups[at, None] == groups[at]), groups[at]
    for group in np.flatnonzero(sizes > _PIECE):  # these touch fewer variables than they have rows
        rows = design[at := np.flatnonzero(groups == group)]
        touched = np.unique(rows.indices)
        variables = eye_array(design.shape[1], format="csr")[touched]
        yield at, rows[:, touched] @ root(variables), np.full(len(touched), group)
