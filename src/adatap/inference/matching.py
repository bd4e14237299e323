"""Moment matching: from cavities to tilted moments and Gaussian sites, and back.

A model is a Gaussian part and two terms: a factor of each variable, and one of each row. Both
give their sites, their distance from a fixed point and their share of ln Z, for `solve`, a stack
and a cluster alike. Sites lie along the last axis. Where a lone problem gets None, a problem of
a stack gets NaN. Each term's `family` says whether its sites are numbers or blocks.
"""

import copy
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from adatap.forms import Sites
from adatap.forms.base import EMPTY
from adatap.model import KernelModel, Model, Observations
from adatap.numerics.arrays import Array
from adatap.numerics.families import SCALARS, Family
from adatap.priors import Prior

_PIECE = 1 << 14  # rows whose temporaries stay in cache
MANY_ROWS = 50  # for each variable; so many end with narrow cavities
# Of the squared distance between two values: the least variance that sets a discrete site's
# scale. A decoder's beliefs go down to 1e-300, and bounds in that unit would overflow.
_SUREST = 1e-12
_CANCELLING = 1e5  # a difference of terms this large is good to 1e-11


class Cavities(NamedTuple):
    """(a, V) of the variables and (w, Vh) of the rows; empty for factors that are Gaussian."""

    field: Array = EMPTY
    onsager: Array = EMPTY
    mean: Array = EMPTY
    variance: Array = EMPTY


class Tilted(NamedTuple):
    """Cavity times factor: its moments, and the site that would give a Gaussian the same."""

    sites: Sites
    log_partition: Array = EMPTY
    mean: Array = EMPTY
    variance: Array = EMPTY
    bounded: Array = EMPTY.astype(bool)


class RowMatch(NamedTuple):
    """The rows under a Gaussian. `log_z` is their whole share, beside that of the variables."""

    cavities: Cavities
    tilted: Tilted
    residual: Array
    log_z: Array


def centred_log_partition(
    prior: Prior, log_partition: Array, mean: Array, pull: Array, onsager: Array
) -> Array:
    """ln Z0 - a m - V m^2 / 2, each variable's term of ln Z. `pull` is a + V m."""
    removed = mean * (pull - prior.family.times(onsager, mean) / 2)
    if not (np.abs(removed) > _CANCELLING).any():
        return log_partition - removed.reshape(*log_partition.shape, -1).sum(axis=-1)
    return prior._log_partition_about(mean, pull, onsager)


class VariableFactors:
    """A model's priors. Gaussian ones are `fixed`: they are their own sites.

    With a `floor`, site precisions stay above that multiple of the prior's own precision. The
    mean is still matched, but the fixed point is another one, so such sites are `bounded`.
    """

    def __init__(self, model: Model | KernelModel, floor: float | None = None) -> None:
        self.fixed: Tilted | None = Tilted(Sites())
        self.family = SCALARS
        if isinstance(model, KernelModel):  # its prior is the Gaussian part
            self.mean, self.variance = np.zeros(model.n_variables), model.kernel_matrix.diagonal()
            return
        self.prior, size = model.prior, model.n_variables
        self.mean, self.variance = prior_moments(self.prior, size)
        self.fixed, self.family = None, self.prior.family
        self.level = self.variance[..., :: self.family.size]  # one variance for each site
        if self.prior.as_gaussian() is not None:
            self.fixed = Tilted(Sites(1 / self.variance, self.mean, np.zeros(size), self.variance))
        limit = np.asarray(np.inf if (tails := self.prior.onsager_limit) is None else tails)
        unit = np.where((limit > 0) & np.isfinite(limit), limit, 1 / self.level)
        self.least = -np.inf if floor is None else floor * unit
        # Under exact constraints and steps, which have no scale, variances can collapse to 0.
        # They must stop above rounding level.
        rows = model._observations
        constrained = rows is not None and rows.likelihood._is_step(rows.targets).any()
        self.most = (1e12 if constrained else 1e100) / self.level

    def select(self, index: Array | slice | int) -> "VariableFactors":
        """Those of the problems `index` of a stack."""
        if not self.prior._per_problem():
            return self
        chosen = copy.copy(self)
        chosen.prior = self.prior._of_problems(index)
        for name in ("mean", "variance", "level", "least", "most"):
            if np.ndim(value := getattr(self, name)):
                setattr(chosen, name, value[index])
        return chosen

    def tilt(self, cavities: Cavities) -> Tilted | None:
        """None if some tilted distribution does not exist."""
        if self.fixed is not None:
            return self.fixed
        family, field, onsager = self.family, cavities.field, cavities.onsager
        if family.shape:  # their closed forms pass NaN on
            log_partition, mean, variance = self.prior.tilted(field, onsager)
        else:
            log_partition, mean, variance = _where_finite(self.prior.tilted, field, onsager, -1)
        if _fails(log_partition + mean[..., :: family.size] + family.level(variance)):
            return None
        precision, attainable, held = family.matched(variance, onsager, self.least, self.most)
        sites = Sites(precision, mean, -(field + family.times(onsager, mean)), attainable)
        return Tilted(sites, log_partition, mean, variance, held)

    def residual(self, tilted: Tilted, onsager: Array, mean: Array, variance: Array) -> Array:
        """The largest mismatch with a Gaussian of these moments."""
        moments, scale = (tilted.mean, tilted.variance), self.cavity_scale(onsager)
        return self.family.mismatch(moments, (mean, variance), scale, tilted.bounded).max(axis=-1)

    def log_z(
        self, tilted: Tilted, mean: Array, variance: Array, pull: Array, onsager: Array
    ) -> Array:
        """The priors' share of ln Z, at the Gaussian's moments. `pull` is a + V mean."""
        if not self.fixed:
            terms = centred_log_partition(self.prior, tilted.log_partition, mean, pull, onsager)
            return terms.sum(axis=-1)
        distance = (mean - self.mean) ** 2 / self.variance
        return (np.log(variance / self.variance) - distance).sum(axis=-1) / 2

    def divergence(
        self, tilted: Tilted, mean: Array, variance: Array, field: Array, onsager: Array
    ) -> Array:
        """The Kullback-Leibler divergence of the marginals, of these moments, from the priors."""
        family = self.family
        own = self.log_z(tilted, mean, variance, field + family.times(onsager, mean), onsager)
        if self.fixed:
            return (variance / self.variance - 1).sum(axis=-1) / 2 - own
        return family.flat_diagonal(family.product(onsager, variance)).sum(axis=-1) / 2 - own

    def cavity_scale(self, onsager: Array) -> Array:
        """A variance that the cavity sets for each site, even where V >= 0."""
        return 1 / (np.abs(self.family.level(onsager)) + 1 / self.level)

    def safeguards(self, tilted: Tilted) -> dict[str, int]:
        """How many sites are held at each bound."""
        if self.fixed is not None:
            return {}
        frozen = self.family.level(tilted.sites.precision) >= self.most
        bounded = tilted.bounded & ~frozen
        return {"frozen_variable": int(frozen.sum()), "bounded_variable": int(bounded.sum())}


class RowFactors:
    """A model's likelihood. Gaussian ones are `fixed`; with `bound`, no site is negative."""

    def __init__(self, observations: Observations | None, bound: bool = False) -> None:
        self.fixed: Tilted | None = Tilted(Sites())
        self.repeated, self.count = False, len(observations or ())
        self.family = observations.family if observations else SCALARS
        if observations is None:
            return
        self.observations, self.bound = observations, bound
        self.copies, self.offsets = observations.copies, observations.offsets
        self.repeated = bool((self.copies > 1).any())
        self.fixed = None
        kept, targets = observations.weights > 0, observations.targets
        if not np.isnan(observations.noise[..., kept]).any():
            with np.errstate(divide="ignore"):
                precision = np.where(kept, self.copies / observations.noise, 0.0)
            centre = np.where(
                kept, targets if observations.target_axes == 1 else targets[..., 0], 0
            )
            self.fixed = Tilted(Sites(precision, centre - self.offsets, np.zeros(len(kept))))

    def tilt(self, cavities: Cavities) -> Tilted | None:
        """None if some cavity is improper or some target impossible."""
        if self.fixed is not None:
            return self.fixed
        family, mean, variance = self.family, cavities.mean, cavities.variance
        if not (proper := family.is_proper(variance)).all():
            variance = np.where(family.on_matrices(proper), variance, np.nan)
        if _fails(family.total(mean) + family.level(variance)):
            return None
        log_partition, slope, curvature, ratio = self._responses(mean, variance)
        if _fails(log_partition + family.total(slope) + family.level(curvature + ratio)):
            return None
        precision, bounded = family.quotient(curvature, ratio), np.zeros(log_partition.shape, bool)
        if self.bound:
            precision, bounded = family.at_least(precision, 0.0)
        tilted_mean = mean + family.times(variance, slope)
        if self.repeated:
            precision = precision * family.on_matrices(self.copies)
            slope = slope * family.on_vectors(self.copies)
        sites = Sites(precision, tilted_mean - self.offsets, slope)
        return Tilted(sites, log_partition, tilted_mean, family.product(ratio, variance), bounded)

    def first_cavities(self, mean: Array, variance: Array, rows_a_variable: float) -> Cavities:
        """From the latent values' prior. Many rows begin narrower, near Newton's method."""
        rows, many = self.observations, rows_a_variable > MANY_ROWS
        if many and rows.factor.log_concave and not self.fixed:
            curvature = rows.factor.response(rows.targets, mean, 0 * variance)[2]
            if self.family.shape:
                variance = self.family.narrowed(variance, curvature)
            else:
                variance = np.where(curvature > 0, np.minimum(variance, 1 / curvature), variance)
        return Cavities(mean=mean, variance=variance)

    def cavities(self, latent: Array, force: Array, variance: Array) -> Cavities:
        """An improper cavity predicts nothing: it is infinitely wide, about the row's own mean."""
        family = self.family
        proper = family.on_matrices(family.is_proper(variance) & (family.level(variance) < np.inf))
        mean = latent - family.times(np.where(proper, variance, 0), force)
        return Cavities(mean=mean, variance=np.where(proper, variance, np.inf))

    def residual(self, tilted: Tilted, latent: Array, variance: Array, precision: Array) -> Array:
        """The largest mismatch with a Gaussian, from its means, and the cavities and sites."""
        family, goal = self.family, (tilted.mean, tilted.variance)
        found = latent, family.narrowed(variance, self._of_one_copy(precision))
        gaps = family.mismatch(goal, found, family.level(variance), tilted.bounded)
        return (self.copies * gaps).max(axis=-1)

    def log_z(self, tilted: Tilted, force: Array, variance: Array) -> Array:
        """The factors' share of ln Z, but for `narrowing`. `force` is that of one copy."""
        moved = self.family.total(force * self.family.times(variance, force))
        return (self.copies * (tilted.log_partition + moved / 2)).sum(axis=-1)

    def narrowing(self, precision: Array, variance: Array) -> Array:
        """For each row, how its copies narrow their cavities: the sum of ln(1 + tau Vh) / 2."""
        return self.copies * self.family.log_narrowing(variance, self._of_one_copy(precision)) / 2

    def score(self, latent: Array, variance: Array) -> Array:
        """The log probability of the targets, if each latent value is Gaussian on its own."""
        return (self.copies * next(iter(self._responses(latent, variance)))).sum(axis=-1)

    def log_likelihood(self, latent: Array) -> Array:
        """Of the targets, at these latent values."""
        rows, kept = self.observations, self.observations.weights > 0
        scores = rows.likelihood.log_density(rows.targets, latent)
        return (scores[..., kept] * rows.weights[kept]).sum(axis=-1)

    def match(self, sites: Sites, projection: Array, marginal: Array) -> RowMatch | None:
        """Under a Gaussian that holds these sites, and gives design @ S this mean and variance."""
        force = (sites.force + sites.precision * (sites.location - projection)) / self.copies
        latent, kept = projection + self.offsets, 1 - sites.precision / self.copies * marginal
        found = self.cavities(latent, force, marginal / kept)
        if (tilted := self.tilt(found)) is None:
            return None
        if self.fixed:
            return RowMatch(found, tilted, np.zeros(latent.shape[:-1]), self.log_likelihood(latent))
        log_z = self.log_z(tilted, force, found.variance)
        log_z += self.narrowing(sites.precision, found.variance).sum(axis=-1)
        residual = self.residual(tilted, latent, found.variance, sites.precision)
        return RowMatch(found, tilted, residual, log_z)

    def _of_one_copy(self, precision: Array) -> Array:
        return precision / self.family.on_matrices(self.copies)

    def _responses(self, mean: Array, variance: Array) -> Iterable[Array]:
        if self.family.shape:  # blocks come in no stack
            return self.observations.factor.response(self.observations.targets, mean, variance)
        return _where_finite(self._response, mean, variance, 1)

    def _response(self, mean: Array, variance: Array) -> Iterable[Array]:
        rows = self.observations
        if self.count <= _PIECE or mean.ndim > 1:
            return rows.factor.response(rows.targets, mean, variance)
        wholes = [np.empty(self.count) for _ in range(4)]
        for start in range(0, self.count, _PIECE):
            at = slice(start, start + _PIECE)
            parts = rows.factor.take(at, self.count).response(
                rows.targets[at], mean[at], variance[at]
            )
            for whole, part in zip(wholes, parts, strict=True):
                whole[at] = part
        return wholes

    def without_one_copy(self, variance: Array, precision: Array) -> Array:
        """The cavity variance of one copy, from that with all of the row's copies removed."""
        if not self.repeated:
            return variance
        copies = self.family.on_matrices(self.copies)
        return self.family.narrowed(variance, np.where(copies > 1, precision * (1 - 1 / copies), 0))


def stiffened(
    variables: Sites, rows: Sites, stiffness: Array | float, families: tuple[Family, Family]
) -> tuple[Sites, Sites]:
    """With extra precision, in units of each variable's own. From 1 on no site is negative."""
    stiffness, raised = np.asarray(stiffness), []
    for sites, family in zip((variables, rows), families, strict=True):
        given, (positive, held) = sites.precision, family.at_least(sites.precision, 0.0)
        lift = np.subtract(
            positive, given, out=np.zeros(given.shape), where=family.on_matrices(held)
        )
        raised.append(given + family.on_matrices(np.minimum(stiffness, 1)) * lift)
    own = raised[0] + families[0].on_matrices(stiffness) * families[0].inverse(variables.variance)
    return variables._replace(precision=own), rows._replace(precision=raised[1])


def _fails(values: Array) -> bool:
    return values.ndim == 1 and not np.isfinite(values).all()


def _where_finite(
    function: Callable[[Array, Array], Iterable[Array]], first: Array, second: Array, safe: float
) -> Iterable[Array]:
    """A factor's answer, with NaN at those sites of a stack whose cavity is not finite."""
    if first.ndim == 1 or (finite := np.isfinite(first + second)).all():
        return function(first, second)
    parts = function(np.where(finite, first, 0), np.where(finite, second, safe))
    return [np.where(finite, part, np.nan) for part in parts]


def prior_moments(prior: Prior, size: int) -> tuple[Array, Array]:
    """A centre and a variance for each variable; heavy tails are tamed by a unit Gaussian."""
    zero = np.zeros(size)
    gaussian = (zero, zero + 1) if prior.on_sphere else prior.as_gaussian()
    if gaussian is not None:
        return gaussian[0] + zero, gaussian[1] + zero
    with np.errstate(all="ignore"):
        _, mean, variance = prior.tilted(zero, prior.family.of_diagonal(zero))
        variance = prior.family.level(variance).repeat(prior.family.size, axis=-1)
        wild = ~np.isfinite(mean + variance)
        if wild.any():
            _, tame_mean, tame_variance = prior.tilted(zero, zero - 1)
            mean, variance = (
                np.where(wild, tame_mean, mean),
                np.where(wild, tame_variance, variance),
            )
    if (atoms := prior._listed_atoms()) is not None:
        reach = np.abs(atoms[0][-1] - atoms[0][0]).max()
        variance = np.where(variance > 0, np.maximum(variance, _SUREST * reach**2), 0)
    return mean, np.where(variance > 0, variance, 1.0)
