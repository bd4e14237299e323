"""The correction for small groups of non-Gaussian rows.

A few binary rows leave their group's effect u skewed, and each row's site was matched as if the
others were Gaussian. So the true factors of a group are put back together, its rows being taken as
independent given u, which they are once the coefficients are known:

    p(u) = q(u) prod_i E_q[factor_i / site_i | u] / R.

ln Z gains the sum of ln R, and the mean slope of ln(factor / site) is a force that moves all means.
"""

from dataclasses import replace
from functools import cache
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from adatap.forms.grouped import GroupedGaussian
from adatap.inference.matching import RowFactors
from adatap.inference.posterior import Posterior
from adatap.likelihoods import Likelihood
from adatap.numerics.arrays import Array
from adatap.numerics.products import BLOCK_ENTRIES
from adatap.numerics.small import diagonals
from adatap.numerics.tails import quiet

# For one, two and three effects a level: the step and the radius of a grid over them, in
# deviations. Its spacing grows outwards, since p has the prior's tail on one side.
_GRIDS = {1: (0.5, 6.0), 2: (0.7, 4.3), 3: (1.0, 4.0)}
_STRETCH = 3.0
# Nodes over what u leaves open of a row, up to these variances: in units of its site's, and plain.
_INNER = (2, 0.01, 0.03), (3, 0.1, 0.5), (5, np.inf, np.inf)
_LEAST_OPEN = 1e-8  # of a row's variance, so that those nodes still give a slope


class GroupCorrection(NamedTuple):
    """For one term: ln R, and the covariance and third cumulants of p, for each level."""

    log_ratios: Array
    covariances: Array
    third: Array
    row_forces: Array


class Corrected(Posterior):
    """`plain`, with the `corrections` of some terms in its means, variances and `log_z`."""

    def __init__(self, plain: Posterior, corrections: dict[int, GroupCorrection]) -> None:
        gaussian, solution = grouped_gaussian(plain), plain._solution
        assert gaussian is not None
        forces = np.sum([own.row_forces for own in corrections.values()], axis=0)
        force = gaussian.design.transposed_product(forces)
        variance, log_z = solution.variance.copy(), solution.log_z
        for index, own in corrections.items():
            variance[gaussian.design.runs[index]] = diagonals(own.covariances).ravel()
            log_z += own.log_ratios.sum()
        # Each R is taken at the plain coefficients. Very many groups move those far together.
        log_z += gaussian.system.rest_quadratic(force) / 2
        mean = solution.mean + gaussian.system.solve(force)
        changed = replace(solution, mean=mean, variance=variance, log_z=float(log_z))
        super().__init__(plain.model, plain.method, replace(plain._outcome, solution=changed))
        self.plain, self.corrections = plain, corrections


def grouped_gaussian(posterior: Posterior) -> GroupedGaussian | None:
    """The Gaussian of a model that has grouping factors."""
    gaussian = posterior._factorised
    return gaussian if isinstance(gaussian, GroupedGaussian) else None


def correctable_terms(posterior: Posterior) -> list[int]:
    """Those with few enough effects a level, under a smooth density of one number."""
    gaussian, rows = grouped_gaussian(posterior), posterior.model._observations
    assert rows is not None
    known = type(rows.likelihood).log_density is not Likelihood.log_density
    if gaussian is None or rows.family.shape or RowFactors(rows).fixed:
        return []
    if not known or rows.likelihood._is_step(rows.targets).any():
        return []
    return [k for k, term in enumerate(gaussian.design.terms) if term.width in _GRIDS]


def group_corrections(posterior: Posterior, terms: list[int]) -> dict[int, GroupCorrection]:
    """Of each of these terms, as if it were the only one to need it."""
    gaussian = grouped_gaussian(posterior)
    if gaussian is None or not terms:
        return {}
    covariances = gaussian.system.row_covariances(gaussian.design)
    return {k: _Groups(posterior, gaussian, k, covariances[k + 1]).correction() for k in terms}


@cache
def _grid(width: int) -> tuple[Array, Array]:
    """Nodes, one a row, and log weights for a standard normal vector."""
    step, radius = _GRIDS[width]
    line = step * np.arange(-int(radius / step), int(radius / step) + 1)
    points = np.array([p for p in product(line, repeat=width) if np.linalg.norm(p) <= radius])
    nodes = _STRETCH * np.sinh(points / _STRETCH)
    weights = (np.cosh(points / _STRETCH) * np.exp(-(nodes**2) / 2)).prod(axis=1)
    return nodes, np.log(weights / weights.sum())


@cache
def _inner_rule(size: int) -> tuple[Array, Array]:
    """Nodes for a standard normal variable, and weights for a mean and for Stein's slope."""
    nodes, weights = hermegauss(size)
    return nodes[:, None, None], np.array([weights, weights * nodes]) / weights.sum()


class _Groups:
    """One term's rows. Each is its mean, plus `gains @` its level's standard u, plus the rest."""

    def __init__(
        self, posterior: Posterior, gaussian: GroupedGaussian, index: int, covariances: Array
    ) -> None:
        rows, system = posterior._row_cavities()[0], gaussian.system
        assert posterior._solution.row_force is not None
        self.rows, self.term = rows, gaussian.design.terms[index]
        self.roots = np.linalg.cholesky(system.level_covariances(index))
        inverses = np.linalg.inv(self.roots).take(self.term.levels, axis=0)
        self.gains = np.einsum("ijk,ik->ij", inverses, covariances)
        self.mean = gaussian.design.product(posterior.mean) + rows.offsets
        self.precision = system.weights / rows.copies
        self.force = posterior._solution.row_force / rows.copies
        variance = system.variances(gaussian.design)
        rest = np.maximum(variance - (self.gains**2).sum(axis=1), _LEAST_OPEN * variance + 1e-20)
        relative, plain = np.abs(rest * self.precision).max(), rest.max()
        self.inner = next(n for n, most, widest in _INNER if relative <= most and plain <= widest)
        self.open = np.sqrt(rest)

    @quiet
    def correction(self) -> GroupCorrection:
        term, (nodes, _) = self.term, _grid(self.term.width)
        order = np.argsort(term.levels, kind="stable")
        seen, starts = np.unique(term.levels[order], return_index=True)
        log_ratios, forces = np.zeros(term.n_levels), np.empty(len(order))
        covariances, thirds = self.roots @ self.roots.mT, np.zeros((*self.roots.shape, term.width))
        piece = max(BLOCK_ENTRIES // (len(nodes) * self.inner), 1)
        cuts = np.unique(np.searchsorted(starts, np.r_[0 : len(order) : piece, len(order)]))
        edges = np.r_[starts, len(order)]
        for first, last in pairwise(cuts):  # whole groups at a time
            at, levels = order[edges[first] : edges[last]], seen[first:last]
            sizes = np.diff(edges[first : last + 1])
            log_ratios[levels], shares, forces[at] = self._joined(at, sizes)
            centred = (nodes - (shares.T @ nodes)[:, None]) @ self.roots[levels].mT
            weighted = centred * shares.T[:, :, None]
            covariances[levels] = weighted.mT @ centred
            pairs = weighted[..., None] * centred[:, :, None]
            thirds[levels] = np.moveaxis(pairs, 1, -1) @ centred[:, None]
        return GroupCorrection(log_ratios, covariances, thirds, forces)

    def _joined(self, at: Array, sizes: Array) -> tuple[Array, Array, Array]:
        """For runs of rows of these sizes: ln R, p at the nodes, and each row's force."""
        log_weights, copies = _grid(self.term.width)[1], self.rows.copies[at]
        ratios, slopes = self._ratios(at)
        # Each row is measured against itself alone under the same rule, whose errors then cancel.
        alone = np.exp(log_weights) @ ratios
        logs = np.add.reduceat(copies * np.log(ratios / alone), sizes.cumsum() - sizes, axis=1)
        logs += log_weights[:, None]
        top = logs.max(axis=0)
        shares = np.exp(logs - top)
        total = shares.sum(axis=0)
        shares /= total
        force = np.einsum("ki,ki->i", np.repeat(shares, sizes, axis=1), slopes / ratios)
        return top + np.log(total), shares, copies * (force - np.exp(log_weights) @ slopes / alone)

    def _ratios(self, at: Array) -> tuple[Array, Array]:
        """E[factor / site | u] and its slope in the row's mean, at each node, up to a constant."""
        (spread, sums), rows = _inner_rule(self.inner), self.rows
        shift = _grid(self.term.width)[0] @ self.gains[at].T + spread * self.open[at]
        logs = rows.factor.take(at, len(rows)).log_density(rows.targets[at], self.mean[at] + shift)
        logs = logs + shift * (shift * (self.precision[at] / 2) - self.force[at])
        logs -= logs.max(axis=(0, 1))
        ratios, slopes = np.tensordot(sums, np.exp(logs, out=logs), axes=1)
        return ratios + 1e-300, slopes / self.open[at]
