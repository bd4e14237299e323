"""The rows as Gaussian data for the sampler, and their leave-one-out cavities from its draws.

A row that is not Gaussian is replaced by a site, as in TAP. The sites are matched to cavities that
short runs of the sampler give, and are then held fixed.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from adatap.inference.loo.scores import LeaveOneOut, log_densities
from adatap.inference.matching import RowFactors
from adatap.inference.sparse.collapsed import Collapsed, Draw, Learned
from adatap.inference.sparse.regression import Columns, Regression
from adatap.inference.trust.verdict import Finding
from adatap.marginal import mixed_moments
from adatap.model import Model, Observations
from adatap.numerics.arrays import Array
from adatap.numerics.tails import LOG_2PI

# From the rows and their cavities' means and variances, to the rows under a better likelihood.
Relearn = Callable[[Observations, Array, Array], Observations]

_SWEEPS = (2,) * 8 + (4,) * 4 + (8, 12, 20)  # of each round: long only once the sites are near
_DAMPING = 0.6
_MOST_ENTRIES, _FEWEST_DRAWS = 1_000_000, 24  # rows times draws; many rows move a fit little
_EFFECTIVE = 0.1  # of the draws. If fewer carry a row's weight, a refit may find other columns
_SETTLED = 0.1  # root mean square, over the rows, of the last change in a latent mean's deviations
_NARROWER = "Use a narrower slab, or a log-concave prior such as Laplace."


class Sites(NamedTuple):
    """One copy of a row is exp(linear h - precision h^2 / 2), for h without its offset."""

    precision: Array
    linear: Array

    @classmethod
    def matched(cls, rows: Observations, mean: Array, variance: Array) -> "Sites":
        """To cavities of h with its offset. A Gaussian row gets itself, whatever its cavity."""
        _, slope, curvature, ratio = rows.factor.response(rows.targets, mean, variance)
        precision = np.maximum(curvature / ratio, 0)  # log-concave: only rounding is negative
        linear = slope + precision * (mean - rows.offsets + variance * slope)
        return cls(*np.where(rows.weights > 0, [precision, linear], 0))

    def regression(self, columns: Columns, rows: Observations) -> Regression:
        return Regression(columns, rows.copies * self.precision, rows.copies * self.linear)

    def log_mass(self, mean: Array, variance: Array) -> Array:
        """Of each site under a Gaussian."""
        precision, linear = self
        gain, slope = precision * variance, linear - precision * mean
        spread = variance * slope**2 / (1 + gain) - np.log1p(gain)
        return mean * (linear - precision * mean / 2) + spread / 2


def are_gaussian(rows: Observations) -> bool:
    return RowFactors(rows).fixed is not None


def first_sites(rows: Observations) -> Sites:
    """As if the columns explained nothing. A cavity's width keeps a steep site finite."""
    return Sites.matched(rows, rows.offsets, np.ones(len(rows)))


class Prepared(NamedTuple):
    """Chains that have left their starts, and the `sites` of their `rows`."""

    chains: Collapsed
    rows: Observations
    sites: Sites


def prepare(
    model: Model,
    rng: np.random.Generator,
    learned: Learned,
    most: float = np.inf,
    relearn: Relearn | None = None,
) -> Prepared:
    """For a model with no `obstacle`. Of `learned.rows`, only whether it is 0 counts."""
    rows, columns, change = model._observations, Columns(model), 0.0
    assert rows is not None
    sites = first_sites(rows)
    if learned.rows:
        squares = rows.copies @ (sites.linear**2 / np.where(rows.weights > 0, sites.precision, 1))
        learned = learned._replace(rows=float(rows.weights.sum()), squares=float(squares))
    chains = Collapsed(sites.regression(columns, rows), rng, learned, most)
    for n_sweeps in () if are_gaussian(rows) else _SWEEPS:
        chains.advance(n_sweeps)
        mean, variance = Cavities(columns, rows, sites, draws_of(chains)).moments()
        rows = relearn(rows, mean, variance) if relearn else rows
        new = Sites.matched(rows, mean, variance)
        change = _change(rows, sites, new, mean - rows.offsets, variance)
        sites = Sites(*(np.array(sites) + _DAMPING * np.subtract(new, sites)))
        chains.restart(sites.regression(columns, rows))
    if not are_gaussian(rows):
        reason = (
            "The rows are approximated by Gaussian sites, whose last update moved them by "
            f"{change:.2g} standard deviations (limit {_SETTLED:g})."
        )
        chains.caveats = [Finding(reason, "" if change <= _SETTLED else _NARROWER)]
    chains.advance(5)
    chains.most_sweeps = chains.affordable()
    return Prepared(chains, rows, sites)


def _change(rows: Observations, old: Sites, new: Sites, mean: Array, variance: Array) -> float:
    """How far the new sites move the rows' latent means, in the cavities' deviations."""
    pulls = [(s.linear - s.precision * mean) / (1 + s.precision * variance) for s in (old, new)]
    return float(np.sqrt(np.average(variance * (pulls[0] - pulls[1]) ** 2, weights=rows.weights)))


def draws_of(chains: Collapsed, n_sweeps: int = 0, most: int = 2000) -> list[Draw]:
    """Of the last sweeps, or of all; evenly thinned to about `most`."""
    sweeps = chains.sweeps[-n_sweeps:]
    return [draw for sweep in sweeps[:: len(sweeps) * len(sweeps[0]) // most + 1] for draw in sweep]


class Cavities:
    """Each row's latent value without one copy of the row: a Gaussian for each draw, and a weight.

    The coefficients are integrated out exactly. Only the sets of columns are reweighted, by one
    over their prediction of the row. A row that is not `removed` keeps its posterior.
    """

    def __init__(
        self,
        columns: Columns,
        rows: Observations,
        sites: Sites,
        draws: Sequence[Draw],
        removed: Array | bool = True,
    ) -> None:
        removed = removed & (rows.weights > 0)
        sites = Sites(sites.precision * removed, sites.linear * removed)
        count = min(max(_MOST_ENTRIES // len(rows), _FEWEST_DRAWS), len(draws))
        draws = [draws[k] for k in np.linspace(0, len(draws) - 1, count).astype(int)]
        mean, spread = np.empty((2, count, len(rows)))
        for k, draw in enumerate(draws):
            design = columns.design[:, draw.members]
            mean[k], spread[k] = design @ draw.mean, np.square(design @ draw.root.T).sum(axis=1)
        self._rows = rows
        self._noise = noise = np.array([draw.scales.noise for draw in draws])[:, None]
        left = np.maximum(1 - sites.precision * spread, 1e-15)  # only rounding can reach 0
        self._means, self._variances = (mean - spread * sites.linear) / left, noise * spread / left
        if are_gaussian(rows):  # with the constant of a site, which depends on the noise
            logs = self._gaussian(1 / np.where(removed, sites.precision, 1)) * removed
        else:
            logs = sites.log_mass(self._means, self._variances)
        self._log_shares = -logs - logsumexp(-logs, axis=0)

    def moments(self) -> tuple[Array, Array]:
        """The mean, with its offset, and the variance of each row's mixture."""
        mean, variance = mixed_moments(np.exp(self._log_shares), self._means, self._variances)
        return mean + self._rows.offsets, variance

    def loo(self) -> LeaveOneOut:
        rows, (mean, variance) = self._rows, self.moments()
        if are_gaussian(rows):
            noise = rows.likelihood.gaussian_noise(rows.targets)
            scores = logsumexp(self._log_shares + self._gaussian(noise), axis=0)
        else:
            scores = log_densities(rows.likelihood, rows.targets, mean, variance)
        effective = np.exp(-logsumexp(2 * self._log_shares, axis=0))
        flags = (effective < _EFFECTIVE * len(self._means)) & (rows.weights > 0)
        return LeaveOneOut(mean, variance, scores, rows.weights, _flags=flags)

    def _gaussian(self, noise: Array) -> Array:
        """The log density of each target under each draw, for this noise in the model."""
        rows = self._rows
        values = rows.targets if rows.target_axes == 1 else rows.targets[:, 0]
        total = self._variances + self._noise * noise
        return -((values - rows.offsets - self._means) ** 2 / total + np.log(total) + LOG_2PI) / 2
