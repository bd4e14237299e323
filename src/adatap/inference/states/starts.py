"""Scattered starting points, each relaxed towards a mode by cheap steps."""

from collections.abc import Iterator
from itertools import chain, zip_longest

import numpy as np

from adatap.forms import Sites
from adatap.inference.adaptive.equations import Equations, Iterate
from adatap.inference.adaptive.starts import cold_start, warm_start
from adatap.inference.matching import Cavities
from adatap.inference.scheme import Solution
from adatap.inference.states.rounding import rounded_starts
from adatap.inference.states.symmetry import both_sides
from adatap.model import Model
from adatap.numerics.arrays import Array
from adatap.numerics.matrices import Dense, Matrix
from adatap.priors import Moments, Prior

_TRIALS = 4  # mean-field runs for each start that is asked for
_HOT_SWEEPS, _COLD_SWEEPS = 12, 6
_BLOCKS = 256  # larger pairwise models update several variables at once
_REWEIGHTINGS = 5


def scattered_starts(
    equations: Equations, reference: Solution, count: int, rng: np.random.Generator
) -> Iterator[Iterate]:
    """Proper states to iterate from, the most promising first. Alike ones come only once."""
    model = equations.model
    sources: list[Iterator[Cavities]] = []
    if isinstance(model, Model) and not equations.variables.fixed:
        sources.append(rounded_starts(equations))
        sources.append(_mean_field(equations, model, warm_start(equations, reference), count, rng))
    if not equations.rows.fixed and not equations.rows.observations.factor.log_concave:
        fits = _subset_fits(equations, cold_start(equations), count, rng)
        sources.append(chain(both_sides(equations, reference), fits))
    for group in zip_longest(*sources):
        for given in group:
            if given is not None and (state := _proper(equations, given)) is not None:
                yield state


def _proper(equations: Equations, given: Cavities) -> Iterate | None:
    for stiffness in (0.0, 0.25, 1.0, 16.0, 1e3):
        if (state := equations.evaluate(given, stiffness)) is not None:
            return state
    return None


class _MeanField:
    """Many naive mean-field runs at once, one a row of `means`, with Gaussian sites for the data.

    The energy is S'JS/2 + fields'S - S'X'TXS/2. With more columns than rows X'TX is not formed.
    """

    def __init__(self, equations: Equations, model: Model, rows: Sites) -> None:
        self.prior, self.size = model.prior, model.n_variables
        self.centre = equations.variables.mean
        self.deviation = np.sqrt(equations.variables.variance)
        self.couplings, self.fields = None, model.fields
        if model._couplings is not None:
            self.couplings = model._couplings.toarray()
        self.root: Matrix = Dense(np.zeros((self.size, 0)))
        if model._design is not None:
            family, precision = equations.rows.family, rows.precision
            if not family.shape:
                most = _constraint_precision(model._design, self.deviation)
                precision = np.clip(precision, 0, most)
            pull = rows.force + family.times(precision, rows.location)
            self.fields = self.fields + model._design.T.product(pull)
            if len(precision) > self.size or family.shape:
                seen = model._design.gram(precision).mirrored().toarray()
                self.couplings = -seen if self.couplings is None else self.couplings - seen
            else:
                self.root = model._design.T.scaled(np.sqrt(precision))
        self.own = -self.root.row_squares()
        if self.couplings is not None:
            self.own += np.diagonal(self.couplings)
        # Columns of a design may be nearly parallel, and then a joint update overshoots.
        blocks = min(self.size, _BLOCKS if model._design is None else self.size)
        self.blocks = [slice(i, None, blocks) for i in range(blocks)]
        if model._paired:
            self.blocks = [slice(i, i + 2) for i in range(0, self.size, 2)]
        self.priors = [self.prior.take(block, self.size) for block in self.blocks]

    def coupled(self, means: Array) -> Array:
        """The field that the other variables exert on each."""
        field = -(means @ self.root) @ self.root.T - self.own * means
        return field if self.couplings is None else field + means @ self.couplings

    def sweep(
        self, means: Array, rng: np.random.Generator, beta: Array | None = None, share: float = 1
    ) -> None:
        """Update a random `share` of the variables, in place and in random order.

        With a `beta` for each run, add noise of the tilted variance, much as a sampler would.
        """
        scale = np.ones((len(means), 1)) if beta is None else beta
        latent = means @ self.root
        for index in rng.permutation(len(self.blocks)):
            block = self.blocks[index]
            own, root, before = self.own[block], self.root[block].toarray(), means[:, block]
            field = self.fields[block] - own * before - latent @ root.T
            if self.couplings is not None:
                field += means @ self.couplings[block].T
            _, mean, variance = _tilted(self.priors[index], scale * field, scale * own)
            if beta is not None:
                mean = mean + np.sqrt(variance) * rng.standard_normal(mean.shape)
            mean = np.where(np.isfinite(mean) & (rng.random(mean.shape) < share), mean, before)
            latent += (mean - before) @ root
            means[:, block] = mean

    def scattered(self, count: int, rng: np.random.Generator) -> Array:
        """Runs cooled from a range of temperatures, and the mirror image of each."""
        means = self.centre + self.deviation * rng.standard_normal((count, self.size))
        strength = np.sqrt(np.mean((self.coupled(means) * self.deviation) ** 2))
        hottest = np.geomspace(1, 1 / max(strength, 1.0), count)[:, None]
        for left in np.linspace(1, 0, _HOT_SWEEPS):
            # The runs share one order. Skipping lets rival variables come first in some of each.
            self.sweep(means, rng, hottest**left, share=1 - 0.7 * left**4)
        means = np.vstack([means, 2 * self.centre - means, self._principal(rng)])
        for _ in range(_COLD_SWEEPS):
            self.sweep(means, rng)
        return means

    def _principal(self, rng: np.random.Generator) -> Array:
        """Both signs of the direction that the couplings favour most, by power iteration."""
        vector, shift = rng.standard_normal(self.size), 0.0
        for step in range(60):
            image = self.deviation * self.coupled(self.deviation * vector) + shift * vector
            length = np.linalg.norm(image) + 1e-300
            vector = image / length
            if step == 9:  # the spectral radius, which lifts the negative end
                shift = float(length)
        return self.centre + np.outer([1, -1], self.deviation * np.sign(vector))


def _tilted(prior: Prior, field: Array, onsager: Array) -> Moments:
    """With a flat Onsager term and variance, whatever the prior's family."""
    found = prior.tilted(field, prior.family.of_diagonal(onsager))
    return found._replace(variance=prior.family.flat_diagonal(found.variance))


def _constraint_precision(design: Matrix, deviation: Array) -> Array:
    """A finite precision that stands in for an exact constraint."""
    return 1e8 / (design.squared_product(deviation**2) + 1e-100)


def _mean_field(
    equations: Equations, model: Model, reference: Cavities, count: int, rng: np.random.Generator
) -> Iterator[Cavities]:
    """The distinct ends of many mean-field runs, in the order of their free energies."""
    if (rows := equations.rows.tilt(reference)) is None:
        return
    runs = _MeanField(equations, model, rows.sites)
    fields = runs.fields + runs.coupled(runs.scattered(_TRIALS * count, rng))
    log_partition, means, variances = _tilted(model.prior, fields, runs.own + 0 * fields)
    bound = (means * (runs.fields - fields + runs.coupled(means) / 2)).sum(axis=1)
    bound += log_partition.sum(axis=1)
    taken: list[int] = []
    for run in np.argsort(-bound):
        gaps = (means[taken] - means[run]) ** 2 - (variances[taken] + variances[run]) / 2
        if not np.isfinite(bound[run]) or (gaps <= 1e-12 * runs.deviation**2).all(axis=1).any():
            continue
        taken.append(run)
        given = Cavities(fields[run], model.prior.family.of_diagonal(runs.own))
        if model._design is not None and not equations.rows.fixed:
            latent = model._design @ means[run] + equations.rows.offsets
            given = given._replace(mean=latent, variance=reference.variance)
        yield given


def _subset_fits(
    equations: Equations, cold: Cavities, count: int, rng: np.random.Generator
) -> Iterator[Cavities]:
    """Fits to a few random rows, then reweighted so that the rows far from the fit count little."""
    variables, rows = equations.variables.tilt(cold), equations.rows
    alone = rows.tilt(cold)
    for _ in range(2):  # climb to where each row alone would put its latent value
        alone = alone and rows.tilt(cold._replace(mean=alone.mean))
    if variables is None or alone is None:
        return
    peak, size, zero = alone.mean, len(cold.mean), np.zeros(len(cold.mean))
    seen, at_peak = rows.observations, np.maximum(alone.sites.precision, 0)
    few = min(equations.model.n_variables, max(size // 2, 1))
    for _ in range(count):
        precision = at_peak * (rng.permutation(size) < few)
        for _ in range(_REWEIGHTINGS):
            sites = Sites(precision, peak - rows.offsets, zero)
            if (gaussian := equations.form.factorise(variables.sites, sites)) is None:
                break
            means = equations.means(gaussian, variables.sites, sites)
            slope = seen.factor.response(seen.targets, means.rows, zero)[1]
            ratio = rows.copies * slope / (peak - means.rows)
            precision = np.where(np.isfinite(ratio) & (ratio > 0), ratio, at_peak)
            precision = np.minimum(precision, 10 * at_peak)
        if gaussian is not None:
            onsager = cold.onsager if equations.variables.fixed else gaussian.variable_cavities()[0]
            widths = Cavities(onsager=onsager, variance=equations.row_variance(gaussian, sites))
            yield equations.centred(widths, means)
