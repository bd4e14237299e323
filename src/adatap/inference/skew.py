"""The skewed distribution of a new latent value h, where its Gaussian would mislead.

Zero counts bound h from above and hardly from below. A Gaussian of the right mean and variance
then has an upper tail that the data rule out, and that tail decides E exp(h). So each site is put
back as its true factor, the training rows being taken as independent given h:

    p(h) = q(h) prod_i E_q[factor_i / site_i | h]    (Cseke & Heskes 2011).

That is exact where the rows are perfectly correlated with h, or not at all.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from adatap.forms.kernel import KernelGaussian
from adatap.inference.answer import Answer
from adatap.likelihoods import Likelihood
from adatap.likelihoods.latent import LatentLaw
from adatap.model.matrices import checked_new_rows
from adatap.model.models import ClusterModel
from adatap.numerics.arrays import Array
from adatap.numerics.matrices import Matrix
from adatap.numerics.tails import quiet

_WIDE = 0.5  # below this variance, skew moves E exp(h) by a few per cent at most
_INFLUENTIAL = 0.02  # the least total influence of the sites that is worth a correction
_MATERIAL = 0.3  # a row stays Gaussian unless its ln E exp(2 h) moves by more
_SITES, _POSTERIORS = 12, 5  # so many stand for all, since each costs a quadrature a node
_COARSE, _FINE = 32, 64  # nodes: to find where the density lies, and to describe it
_DEVIATIONS, _NEGLIGIBLE = 5.5, 10.0  # the reach of the first grid; and of the second, in nats
_LONGEST = 100.0  # a range of h that an even grid can describe
_NEAR_TOP = 4.0  # past such a range the nodes' spacing grows, and is doubled so far below the top
_WIDEST_PART = 0.4  # a wider Gaussian would bring a tail of its own


class Projection(NamedTuple):
    """One posterior's Gaussian at new rows. `design(i)` is row i of what its `predict` takes."""

    posterior: Answer
    mean: Array
    variance: Array
    design: Callable[[int], Array]

    @classmethod
    def of(cls, posterior: Answer, design: Any) -> "Projection":
        """At the new rows of a linear model, dense or sparse."""

        @cache
        def rows() -> Matrix:
            return checked_new_rows(design, "design", len(posterior.mean))

        mean, variance = posterior.predict(design)
        return cls(posterior, mean, variance, lambda i: rows().row(i))


def latent_law(
    weights: Array,
    parts: Sequence[Projection],
    laws: Sequence[Likelihood] = (),
    *,
    skewed: bool = False,
) -> LatentLaw:
    """The mixture of the parts' Gaussians; if `skewed`, corrected in the rows that need it.

    `laws` has each part's likelihood, if they differ.
    """
    law = LatentLaw.mixed(weights, [(part.mean, part.variance) for part in parts], laws)
    first = parts[0].posterior
    if not skewed or isinstance(first.model, ClusterModel) or first.method == "sample":
        return law
    wide = np.flatnonzero(law.average(law.variances) > _WIDE)
    if not len(wide):
        return law
    # Few posteriors are kept, spread from the narrowest to the widest.
    order = np.argsort([part.variance[wide].mean() for part in parts])
    chosen, shares = _representatives(weights[order], _POSTERIORS)
    corrections = [_Correction(parts[k]) for k in order[chosen]]
    source = np.full(_FINE, weights.argmax())
    found = {
        row: LatentLaw(1, np.zeros(_FINE, int), *own, source)
        for row in map(int, wide)
        if (own := _skewed_row(shares, corrections, row))
    }
    plain = np.setdiff1d(np.arange(law.size), list(found))
    joined = LatentLaw.stacked([law.take(plain), *found.values()])
    return replace(joined, rows=np.r_[plain, list(found)].astype(int)[joined.rows])


def _representatives(sizes: Array, count: int) -> tuple[Array, Array]:
    """At most `count` evenly spaced picks by size, and the share of the total that each carries."""
    total = np.cumsum(sizes)
    picks = np.searchsorted(total, (np.arange(count) + 0.5) / count * total[-1])
    chosen, times = np.unique(picks, return_counts=True)
    return chosen, times / count


class _Correction:
    """One posterior's training rows, each with its marginal and the site of one copy."""

    @quiet
    def __init__(self, part: Projection) -> None:
        self.part = part
        self.rows, mean, variance = part.posterior._row_cavities()
        _, self.force, _, ratio = self.rows.factor.response(self.rows.targets, mean, variance)
        self.mean, self.variance = mean + variance * self.force, variance * ratio
        self.precision = np.where(self.rows.weights > 0, (1 - ratio) / self.variance, 0)

    @quiet
    def density(self, row: int) -> tuple[Callable[[Array], Array], float]:
        """The log density of a new row, up to a constant, and the total influence of the sites.

        A site's influence is the variance that it explains, less if its own row is narrow and so
        nearly Gaussian.
        """
        centre, width = self.part.mean[row], self.part.variance[row]
        covariance = _covariance(self.part.posterior, self.part.design(row))
        each = np.nan_to_num(np.abs(self.precision) * covariance**2 * np.minimum(self.variance, 1))
        influence = self.rows.copies * each
        order = np.argsort(each)
        chosen, shares = _representatives(influence[order], _SITES)
        sites, total = order[chosen], float(influence.sum())
        times = np.nan_to_num(shares * total / each[sites])

        def log_density(h: Array) -> Array:
            gain = covariance[sites] / width
            rest = np.maximum(self.variance[sites] - gain * covariance[sites], 0)
            terms = self._log_ratios(sites, np.outer(h - centre, gain), rest)
            return np.where(times > 0, terms, 0) @ times - (h - centre) ** 2 / (2 * width)

        return log_density, total

    def _log_ratios(self, sites: Array, shift: Array, rest: Array) -> Array:
        """ln E[factor / site], for rows of variance `rest` that lie `shift` from their means."""
        precision, force = self.precision[sites], self.force[sites]
        kept = 1 - precision * rest
        without = shift * (precision * shift / 2 - force)
        without += rest * (precision * shift - force) ** 2 / (2 * kept)
        cavity = self.mean[sites] + (shift - rest * force) / kept, rest / kept
        factor = self.rows.factor.take(sites, len(self.rows))
        return without + factor.response(self.rows.targets[sites], *cavity).log_partition


def _covariance(posterior: Answer, design: Array) -> Array:
    """Of one new latent value with that of each training row."""
    gaussian, sites = posterior._gaussian("predictions"), posterior._solution.sites
    if isinstance(gaussian, KernelGaussian):
        return design - gaussian.kernel.symmetric_product(gaussian.system.solve(design))
    assert sites is not None
    variables, rows = sites  # by linear response: how the rows move under a force along `design`
    pushed = variables._replace(force=variables.force + design)
    return gaussian.shifts(pushed, rows).rows - gaussian.shifts(variables, rows).rows


@quiet
def _skewed_row(
    shares: Array, corrections: list[_Correction], row: int
) -> tuple[Array, Array, Array] | None:
    """The weights, means and variances of Gaussians on a grid; None if they would change little."""
    densities, influences = zip(*(each.density(row) for each in corrections), strict=True)
    if shares @ influences < _INFLUENTIAL:
        return None

    def log_masses(h: Array) -> Array:
        logs = np.array([density(h) for density in densities])
        logs[np.isnan(logs)] = -np.inf  # exp(h) overflowed, far above what the counts allow
        logs -= logsumexp(logs, axis=1, keepdims=True)
        return logsumexp(logs, axis=0, b=shares[:, None])

    mean, variance = np.transpose([(c.part.mean[row], c.part.variance[row]) for c in corrections])
    reach = _DEVIATIONS * np.sqrt(variance)
    # The variance of a count needs E exp(2 h), whose mass a Gaussian has at mean + 2 variance.
    nodes = _grid(log_masses, (mean - reach).min(), (mean + 2 * variance + reach).max())
    steps, gaussian = np.gradient(nodes), logsumexp(2 * (mean + variance), b=shares)
    masses = softmax(log_masses(nodes) + np.log(steps))
    if abs(logsumexp(2 * nodes, b=masses) - gaussian) < _MATERIAL:
        return None
    blur = np.minimum(steps / 2, _WIDEST_PART) ** 2
    # Each part is lowered so that its E exp(h) is that of its node.
    return masses, nodes - blur / 2, blur


def _grid(log_masses: Callable[[Array], Array], low: float, high: float) -> Array:
    """Nodes between these ends, wherever the density or E exp(2 h) has its mass.

    Under a vague prior the density reaches far below the few units that decide E exp(h).
    """

    def narrowed(low: float, high: float, tilt: float) -> tuple[float, float]:
        logs = log_masses(h := np.linspace(low, high, _COARSE))
        lower, upper = logs + tilt * h, logs + 2 * h
        first = np.flatnonzero(lower > lower.max() - _NEGLIGIBLE)[0]
        last = np.flatnonzero(upper > upper.max() - _NEGLIGIBLE)[-1]
        return h[max(first - 1, 0)], h[min(last + 1, _COARSE - 1)]

    low, high = narrowed(low, high, 0)
    if high - low <= _LONGEST:
        return np.linspace(low, high, _FINE)
    below, length = low, np.inf
    while _NEGLIGIBLE < high - below < length / 2:
        length, (below, high) = high - below, narrowed(below, high, 2)
    return high + _NEAR_TOP - np.geomspace(high - low + _NEAR_TOP, _NEAR_TOP, _FINE)
