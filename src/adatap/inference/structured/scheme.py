"""Expectation consistent inference on a `Structure` (Opper & Winther 2005, with any width).

Spins with the subgraph's couplings + A and the fields + a must agree, in their means and in their
covariances on the subgraph, with a Gaussian that has the other couplings - A and the fields -a.
The Gaussian's site is stored as moments. Its precision U'U diverges as spins lock together, so
the algebra runs in the site's own standard variables z, with x = mean + L z and L = U^-1.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrmm
from scipy.linalg.lapack import dpotrf, dpotri, dtrtri

from adatap.inference.scheme import Iteration
from adatap.inference.structured.structure import Moments, Structure
from adatap.numerics.arrays import Array

_LEAST_VARIANCE = 1e-13  # of a spin given its parents, below which only rounding is left
_SHIFTS = 0, *(2.0 ** np.arange(-3, 40))  # of A's diagonal, until the first Gaussian is proper


class Cavity(NamedTuple):
    """A and a: what the couplings outside the subgraph do to the spins."""

    couplings: Array
    fields: Array


class Iterate(NamedTuple):
    """The two sets of moments under one cavity. `felt` is the cavity that the spins were given."""

    gaussian: Moments
    spins: Moments
    cavity: Cavity
    felt: Cavity
    mismatch: Array
    residual: float
    rate: float  # the share of the mismatch that the next step removes


@dataclass(frozen=True)
class FixedPoint:
    """Where an iteration ended, in the structure's numbering."""

    mean: Array
    covariance: Array
    log_z: float
    correction: float  # an estimate of the error of `log_z`
    last: Iterate
    proper: bool = True
    safeguards: dict[str, int] = field(default_factory=dict)


class _Gaussian(NamedTuple):
    mean: Array
    covariance: Array
    log_z: float  # over that of its site alone
    whitening: Array  # the rows of U, on the cliques
    response: Array  # L E, where I + E is the covariance of z
    excess: Array  # E


class Structured(Iteration[Iterate, FixedPoint]):
    """Damped in the moments, by a rate that falls when the mismatch swings."""

    name = "structured"
    most_steps, least_damping = 60, 0.5
    first_rate, lag = 0.7, 0.0

    def __init__(self, structure: Structure, fields: Array, start: Array | Iterate) -> None:
        """`start` is a guess of the means, or an iterate to go on from."""
        self._structure, self._fields, self._start = structure, fields, start

    def start(self) -> Iterate | None:
        if isinstance(self._start, Iterate):
            return self._start
        rest = self._structure.rest
        site = self._structure.sums(self._fields + rest @ self._start, 0 * rest)[0]
        for shift in _SHIFTS:
            onsager = rest**2 @ site.blocks[:, 0, 0] + shift
            cavity = Cavity(np.diag(onsager), rest @ self._start - onsager * site.mean)
            if (first := self._evaluated(site, cavity, None)) is not None:
                return first
        return None

    def step(self, state: Iterate, damping: float) -> Iterate | None:
        rate, pairs = damping * state.rate, zip(state.gaussian, state.spins, strict=True)
        return self._evaluated(
            Moments(*(a + rate * (b - a) for a, b in pairs)), state.cavity, state
        )

    def finish(self, state: Iterate) -> FixedPoint:
        given = self._fields + state.cavity.fields, state.cavity.couplings
        spins, log_z = self._structure.sums(*given)
        variance = np.maximum(1 - spins.mean**2, 0)
        if (gaussian := self._gaussian(state.gaussian, state.cavity)) is None:
            return FixedPoint(spins.mean, np.diag(variance), -np.inf, 0.0, state, proper=False)
        # Scaled to the spins' own variances, which it has anyway at a fixed point.
        scale = np.sqrt(variance / gaussian.covariance.diagonal())
        covariance = gaussian.covariance * np.outer(scale, scale)
        # The correction of adaptive TAP, with the z in place of the spins.
        third, fourth = self._structure.shapes(*given, gaussian.whitening)
        pairs = np.triu(gaussian.excess, 1)
        cubes = pairs * pairs * pairs
        correction = third @ cubes @ third / 6 + fourth @ (cubes * pairs) @ fourth / 24
        return FixedPoint(spins.mean, covariance, log_z + gaussian.log_z, correction, state)

    def _evaluated(self, site: Moments, cavity: Cavity, before: Iterate | None) -> Iterate | None:
        structure = self._structure
        if (found := self._gaussian(site, cavity)) is None:
            return None
        gaussian = Moments(found.mean, structure.gathered(found.covariance))
        couplings = cavity.couplings + structure.scattered(self._change(found, gaussian.blocks))
        felt = cavity = Cavity(couplings, structure.rest @ found.mean - couplings @ found.mean)
        if before is not None and self.lag:
            felt = Cavity(*(a + self.lag * (b - a) for a, b in zip(felt, before.felt, strict=True)))
        spins = structure.sums(self._fields + felt.fields, felt.couplings)[0]
        mismatch = np.append(spins.mean - found.mean, (spins.blocks - gaussian.blocks)[:, 0])
        if not np.isfinite(residual := float(np.abs(mismatch).max())):
            return None
        rate = self.first_rate
        if before is not None:
            swings = mismatch @ before.mismatch < 0 and residual > 0.7 * before.residual
            rate = max(0.6 * before.rate, 0.1) if swings else min(1.1 * before.rate, 1.0)
        return Iterate(gaussian, spins, cavity, felt, mismatch, residual, rate)

    def _gaussian(self, site: Moments, cavity: Cavity) -> _Gaussian | None:
        """The site times exp(x'Wx/2 - a'x), with W the other couplings - A; None if improper."""
        structure, size = self._structure, len(site.mean)
        slopes = _on_parents(site.blocks, site.blocks[:, 0])
        left = site.blocks[:, 0, 0] - (slopes * site.blocks[:, 0]).sum(axis=1)
        slopes[:, 0] = -1
        whitening = -slopes / np.sqrt(np.maximum(left, _LEAST_VARIANCE))[:, None]
        upper, real = np.zeros((size, size), order="F"), structure.real
        upper[real.nonzero()[0], structure.members[real]] = whitening[real]
        root = dtrtri(upper, overwrite_c=True)[0]
        others = structure.rest - cavity.couplings
        force = others @ site.mean - cavity.fields
        matrix = dtrmm(1, root, others.T, side=1, overwrite_b=True)
        matrix = dtrmm(-1, root, matrix, trans_a=True, overwrite_b=True)
        matrix.flat[:: size + 1] += 1
        factor, failed = dpotrf(matrix, overwrite_a=True)
        if failed:
            return None
        log_z = site.mean @ (force - cavity.fields) / 2 - np.log(factor.diagonal()).sum()
        excess = dpotri(factor, overwrite_c=True)[0]
        diagonal = excess.diagonal() - 1
        excess += excess.T
        excess.flat[:: size + 1] = diagonal
        pull = force @ root
        shift = pull + excess @ pull
        response = dtrmm(1, root, excess)
        covariance = dtrmm(1, root, root + response, side=1, trans_a=True, overwrite_b=True).T
        mean = site.mean + root @ shift
        return _Gaussian(mean, covariance, log_z + pull @ shift / 2, whitening, response, excess)

    def _change(self, gaussian: _Gaussian, blocks: Array) -> Array:
        """For each clique, the site's precision less that of the Gaussian's moments.

        It is written so that no two large terms cancel.
        """
        members, real = self._structure.members, self._structure.real
        cross = gaussian.response[members, members[:, :1]] * real
        d = _on_parents(blocks, cross)
        t = (gaussian.excess.diagonal() - (cross * d).sum(axis=1))[:, None]
        u = gaussian.whitening
        change = u[:, :, None] * (t * u + d)[:, None] + d[:, :, None] * (u - d)[:, None]
        return change / (1 + t[:, None])


class Lagging(Structured):
    """For frustrated spins, which overreact: they feel a change of the cavity only gradually."""

    name = "structured, lagging"
    most_steps, patience = 200, 20
    first_rate, lag = 0.5, 0.7


def _on_parents(blocks: Array, vectors: Array) -> Array:
    """Solve each clique's block of parents. The spin's own entry is 0."""
    solved = np.zeros(vectors.shape)
    solved[:, 1:] = np.linalg.solve(blocks[:, 1:, 1:], vectors[:, 1:, None])[..., 0]
    return solved
