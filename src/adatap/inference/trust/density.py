"""A model's exact density, and draws that are near an answer but cover what it may have lost."""

import numpy as np
from scipy.special import softmax

from adatap.inference.answer import Answer
from adatap.inference.matching import prior_moments
from adatap.inference.symbols import listed
from adatap.model import KernelModel, Model
from adatap.model.models import ClusterModel
from adatap.numerics.arrays import Array, as_complex
from adatap.priors import Prior

_MOST_ENTRIES = 100_000  # of the design and couplings together
_BODY = np.linspace(-5, 5, 41)  # edges of cells, in deviations of a marginal and of the prior
_RUNGS = np.linspace(0, 1, 24)[1:]  # more, in equal ratios from the one scale to the other


class ExactDensity:
    """The log weight of a model beside its prior, at many points at once, one a row."""

    IMPOSSIBLE = -1e30  # stands for ln 0 in a row, so that fewer such rows are better

    def __init__(self, model: Model) -> None:
        self.model, self.rows = model, model._observations
        self.parts = model.prior.family.size  # of each variable
        self.couplings = None if model._couplings is None else model._couplings.toarray()
        self.design = None if model._design is None else model._design.toarray()

    @classmethod
    def of(cls, model: Model | KernelModel) -> "ExactDensity | None":
        """None without the matrices' entries, few enough of them, and the likelihood's density."""
        if isinstance(model, KernelModel | ClusterModel) or model._products_only:
            return None
        if not (model._scalar or model.prior.family.shape):  # a constellation has full blocks
            return None
        rows, size = model._observations, model.n_variables
        entries = size * (model._n_rows + size * (model.couplings is not None))
        if entries > _MOST_ENTRIES or (rows is not None and (rows.noise == 0).any()):
            return None
        density = cls(model)
        try:
            density(np.zeros((1, size)))
        except (NotImplementedError, ValueError):  # a user's factor that `tilted` alone defines
            return None
        return density

    def latent(self, points: Array) -> Array:
        """The rows' latent values at each point."""
        if self.rows is None or self.design is None:
            return np.zeros((len(points), 0))
        return points @ self.design.T + self.rows.offsets

    @np.errstate(all="ignore")
    def of_rows(self, latent: Array) -> Array:
        """The rows' share of the log weight."""
        if (rows := self.rows) is None:
            return np.zeros(len(latent))
        each = rows.factor.log_density(rows.targets, latent)
        if (steps := rows.likelihood._is_step(rows.targets)).any():
            # On its very edge a step counts half, as in the limit of small noise.
            beside = [rows.factor.log_density(rows.targets, latent + d) for d in (-1e-300, 1e-300)]
            each = np.where(steps, np.logaddexp(*beside) - np.log(2), each)
        return np.fmax(each, self.IMPOSSIBLE) @ np.where(rows.weights > 0, rows.copies, 0)

    def moved(self, points: Array, latent: Array, which: Array, by: Array) -> tuple[Array, Array]:
        """If one variable of each point moves: the gain from fields and couplings, and `latent`."""
        if self.design is not None and self.parts > 1:  # complex, so with no fields or couplings
            real, imaginary = self.design.T[2 * which], self.design.T[2 * which + 1]
            return 0 * by.real, latent + by.real[:, None] * real + by.imag[:, None] * imaginary
        slope = self.model.fields[which]
        if self.couplings is not None:
            slope = slope + (self.couplings[which] * points).sum(axis=1)
            slope += self.couplings[which, which] * by / 2
        if self.design is not None:
            latent = latent + by[:, None] * self.design.T[which]
        return slope * by, latent

    def __call__(self, points: Array) -> Array:
        total = points @ self.model.fields + self.of_rows(self.latent(points))
        if self.couplings is None:
            return total
        return total + ((points @ self.couplings) * points).sum(axis=1) / 2


class Proposal:
    """Independent variables, each over atoms and over cells in which it is uniform.

    Arrays have a column for each variable. An atom is a cell of width 0, at one of the `values`.
    """

    @np.errstate(all="ignore")
    def __init__(self, posterior: Answer, density: ExactDensity) -> None:
        model = density.model
        self.prior, self.size, self.mean = model.prior, model.n_variables, posterior.mean
        if density.parts > 1:
            self.values, self._atom = listed(self.prior, (self.size,))
            self.mean, self.size = as_complex(self.mean), self.size // density.parts
            continuous = np.zeros(self.size, dtype=bool)
        else:
            self.values, self._atom, continuous = _atoms(self.prior, self.size)
        self.low, self.width = self.values, np.zeros(self.values.shape)
        if continuous.any():
            edges = _edges(posterior, model)
            self.low = np.vstack([edges[:-1], self.low])
            self.width = np.vstack([np.diff(edges, axis=0) * continuous, self.width])
            self._atom = np.vstack([np.full_like(edges[1:], -np.inf), self._atom])
        middle = self.low + self.width / 2
        mass = self.log_prior(middle, self.width, self._atom)
        if density.parts > 1:
            self.answer = posterior.probabilities.T
        else:
            step = middle - posterior.mean
            pull = posterior.cavity_field + posterior.onsager * posterior.mean
            self.answer = softmax(mass + step * (pull + posterior.onsager * step / 2), axis=0)
        possible = np.isfinite(mass)
        self.cover = (softmax(mass, axis=0) + possible / possible.sum(axis=0)) / 2

    def log_prior(self, points: Array, width: Array, atom: Array) -> Array:
        """The prior's mass in each cell, if its density were that at `points` throughout."""
        if not width.any():
            return atom
        return np.where(width > 0, self.prior.log_density(points) + np.log(width), atom)

    def draw(
        self, chances: Array, count: int, rng: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        """Points, the cell of each entry, and ln(prior / proposal) of each entry."""
        chances = chances / chances.sum(axis=0)
        cells: Array = np.column_stack([rng.choice(len(p), count, p=p) for p in chances.T])
        at = cells, np.arange(self.size)
        points = self.low[at] + self.width[at] * rng.random(cells.shape)
        return points, cells, self._log_ratios(points, at, chances)

    def centre(self, chances: Array) -> tuple[Array, Array]:
        """The answer's mean, or an atom where one holds most of the mass; and as in `draw`."""
        holds = (self.width > 0) & (self.low <= self.mean) & (self.mean <= self.low + self.width)
        at = np.where(self.width > 0, holds / 2, self.answer).argmax(axis=0), np.arange(self.size)
        point = np.where(self.width[at] > 0, self.mean, self.low[at])
        return point, self._log_ratios(point, at, chances)

    def _log_ratios(self, points: Array, at: tuple[Array, Array], chances: Array) -> Array:
        return self.log_prior(points, self.width[at], self._atom[at]) - np.log(chances[at])


def _atoms(prior: Prior, size: int) -> tuple[Array, Array, Array]:
    """The atoms' values and log masses, and which variables have a density too.

    Such a variable has one atom, at zero, whose mass may be none.
    """
    if prior.is_discrete:
        return *prior._atom_table(size), np.zeros(size, dtype=bool)
    kinds, which = prior._distinct_sites()
    tables = {k: kind._atom_table(1) for k, kind in enumerate(kinds) if kind.is_discrete}
    values = np.zeros((max((len(own) for own, _ in tables.values()), default=1), size))
    log_mass, which = np.full(values.shape, -np.inf), np.broadcast_to(which, size)
    log_mass[0] = np.log(1 - prior.inclusion_probability(values[0], values[0]))
    for k, (own, logs) in tables.items():
        values[: len(own), which == k], log_mass[: len(own), which == k] = own, logs
    return values, log_mass, ~np.isin(which, list(tables))


def _edges(posterior: Answer, model: Model) -> Array:
    """Fine at the answer, and reaching from there to the whole of the prior."""
    centre, variance = prior_moments(model.prior, model.n_variables)
    broad = np.sqrt(variance)
    narrow = np.sqrt(posterior.variance) + 1e-12 * (np.abs(posterior.mean) + 1e-8 * broad)
    ladder = 3 * narrow * (10 * broad / narrow) ** _RUNGS[:, None]
    near = posterior.mean + np.vstack([narrow * _BODY[:, None], ladder, -ladder])
    edges = np.vstack([near, centre + 1.5 * broad * _BODY[:, None]])
    return np.sort(np.clip(edges, *model.prior.support), axis=0)
