"""The adaptive TAP equations for a stack of problems. A problem that fails holds NaN."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from adatap.forms import Sites
from adatap.forms.stacked import StackedGaussian, apply, factorise_stack
from adatap.inference.adaptive.starts import SETTLING_FLOOR
from adatap.inference.matching import Cavities, RowFactors, VariableFactors, stiffened
from adatap.inference.phases import has_free_phase, spectral_start
from adatap.model import Model
from adatap.model.stacks import select
from adatap.numerics.arrays import Array
from adatap.numerics.products import BLOCK_ENTRIES
from adatap.numerics.small import diagonals

Found = TypeVar("Found")
Record = TypeVar("Record", bound=tuple[Array, ...])
Index = Array | slice
_ROUNDING = 1e-13  # of a Gram matrix, beside its largest entry
_BLOCKS = 12  # of `BLOCK_ENTRIES` in a piece: with fewer, the calls cost more than the cache saves


class StackState(NamedTuple):
    """A row for each problem. A cavity is a, V, and for non-Gaussian rows w and Vh, end to end."""

    given: Array
    stiffness: Array
    found: Array
    mean: Array
    variance: Array
    precision: Array
    row_precision: Array  # of all copies; empty for Gaussian rows
    centre: Array  # the Gaussian's mean
    log_z: Array  # but for `fixed_log_weight` at the centre, which no step needs
    residual: Array

    def of(self, index: Index) -> "StackState":
        """The rows `index`."""
        return StackState(*(part[index] for part in self))

    def put(self, index: Array, other: "StackState") -> None:
        """Overwrite the rows `index` with all those of `other`."""
        for whole, part in zip(self, other, strict=True):
            whole[index] = part


class Response(NamedTuple):
    """The variables' moments and cavities under the Gaussians that hold some sites."""

    mean: Array
    variance: Array
    pull: Array  # a + V mean
    field: Array
    onsager: Array
    precision: Array  # of the sites
    log_correlation: Array


class StackEquations:
    """A stack's arrays. Methods take the numbers `index` of the problems to work on."""

    def __init__(self, model: Model) -> None:
        self.model, self.size, self.rows = model, model.n_variables, model._observations
        self.variables, self.held = VariableFactors(model), VariableFactors(model, SETTLING_FLOOR)
        self.family, self.count = self.variables.family, model.n_problems or 0
        self.couplings = None if model._couplings is None else model._couplings.toarray()
        self.free_rows = 0
        # The Gaussian part that no iteration changes: exp(linear' S - S' fixed S / 2).
        self.linear = model.fields
        self.fixed = np.zeros((self.size,) * 2) if self.couplings is None else -self.couplings
        if (rows := self.rows) is None or (design := model.design) is None:
            return
        if (rows.noise == 0).any():
            raise ValueError(
                "solve_batch takes no exact constraints: give a small noise_variance, or solve "
                "the problems one by one"
            )
        if not (gaussian := RowFactors(rows).fixed):
            self.free_rows = len(rows)
            return
        self.row_sites = sites = gaussian.sites
        self.linear = self.linear + apply(design.mT, sites.precision * sites.location)
        gram = _gram(design, sites.precision)
        self.fixed = gram if self.couplings is None else self.fixed + gram

    def split(self, cavities: Array) -> Cavities:
        """a, V, w and Vh."""
        size, rows = self.size, self.size * (1 + self.family.size)
        onsager = cavities[:, size:rows].reshape(
            len(cavities), size // self.family.size, *self.family.shape * 2
        )
        end = rows + self.free_rows
        return Cavities(cavities[:, :size], onsager, cavities[:, rows:end], cavities[:, end:])

    @staticmethod
    def joined(*parts: Array) -> Array:
        """The reverse of `split`."""
        return np.hstack([part.reshape(len(part), np.prod(part.shape[1:])) for part in parts])

    def in_pieces(
        self, task: Callable[..., Record], index: Array, *each: Array, cost: int = 1
    ) -> Record:
        """task(some of `index`, their rows of each array), for all of them.

        The pieces stay in cache, and no array of all the covariances exists.
        """
        entries = cost * self.size * (self.size + self.model._n_rows)
        length = max(_BLOCKS * BLOCK_ENTRIES // entries, 1)
        pieces = [slice(start, start + length) for start in range(0, len(index), length)]
        whole = len(index) == self.count  # then slices spare a copy of each matrix
        parts: list[Any] = [
            task(at if whole else index[at], *(array[at] for array in each)) for at in pieces
        ]
        if len(parts) == 1:
            return parts[0]
        kind: Any = getattr(parts[0], "_make", tuple)
        return kind(map(np.concatenate, zip(*parts, strict=True)))

    def cold_start(self) -> Array:
        """Each factor under the prior alone, or where the phase is free, as `solve` begins."""
        mean, variance = self.variables.mean, self.variables.variance
        field = onsager = np.zeros((self.count, self.size))
        if has_free_phase(self.model):
            starts = [spectral_start(self.model._problem(i)) for i in range(self.count)]
            each = [(s.mean, s.variance, s.cavity_field, s.onsager) for s in starts]
            mean, variance, field, onsager = np.stack(each, axis=1)
        parts = [field, self.family.of_diagonal(onsager)]
        if self.free_rows and self.rows is not None and (design := self.model.design) is not None:
            for part in (apply(design, mean) + self.rows.offsets, apply(design**2, variance)):
                parts.append(np.broadcast_to(part, (self.count, self.free_rows)))
        return self.joined(*parts)

    def covariance(self, state: StackState) -> Array:
        """Of every problem's Gaussian."""
        interactions = self.fixed
        if self.free_rows and self.model._design is not None:
            interactions = interactions + _gram(self.model.design, state.row_precision)
        root = factorise_stack(interactions, state.precision).root
        return root.mT @ root

    def evaluate(
        self, index: Index, given: Array, stiffness: Array, *, held: bool = False
    ) -> StackState:
        """One factorisation each. `stiffness` is extra precision, as in `Iterate`.

        If `held`, the variables' site precisions stay positive in this step.
        """
        variables, cavities = (self.held if held else self.variables), self.split(given)
        sites = certain(variables.select(index).tilt(cavities)).sites
        row_sites = Sites(given[:, :0])
        if variables.fixed:
            sites = Sites(*(np.tile(part, (len(given), 1)) for part in sites))
        if self.free_rows:
            row_sites = certain(self._rows(index, held).tilt(cavities)).sites
        if stiffness.any():
            sites, row_sites = stiffened(sites, row_sites, stiffness[:, None], self.model._families)
        gaussian, response = self.respond(index, sites, row_sites)
        state = self.assess(index, response)
        residual = state.residual
        if self.free_rows:
            design = select(self.model.design, 2, index)
            latent = apply(design, response.mean), gaussian.quadratic(design)
            match = certain(self._rows(index, held).match(row_sites, *latent))
            found, log_z = self.joined(state.found, *match.cavities[2:]), state.log_z + match.log_z
            state = state._replace(found=found, row_precision=row_sites.precision, log_z=log_z)
            residual = np.where(np.isfinite(log_z), np.maximum(residual, match.residual), np.nan)
        return state._replace(given=given, stiffness=stiffness, residual=residual + stiffness)

    def assess(self, index: Index, response: Response) -> StackState:
        """As far as the variables go. The cavities that are found stand in for those given."""
        variables = self.variables.select(index)
        centre, variance, pull, field, onsager, *_ = response
        moments, residual = (centre.copy(), variance), np.zeros(len(centre))
        tilted = certain(variables.tilt(Cavities(field, onsager)))
        log_z = variables.log_z(tilted, *moments, pull, onsager) + response.log_correlation / 2
        if not variables.fixed:
            residual = variables.residual(tilted, onsager, *moments)
            moments = tilted.mean, tilted.variance
        residual = np.where(np.isfinite(log_z), residual, np.nan)
        found = self.joined(field, onsager)
        ends = response.precision, found[:, :0], centre, log_z, residual
        return StackState(found.copy(), np.zeros(len(centre)), found, *moments, *ends)

    def respond(
        self, index: Index, sites: Sites, row_sites: Sites | None = None
    ) -> tuple[StackedGaussian, Response]:
        """The Gaussian part times these sites. Gaussian rows are in it already."""
        centre, fixed, family = sites.location, select(self.fixed, 2, index), self.family
        push = select(self.linear, 1, index) + sites.force - apply(fixed, centre)
        if self.free_rows and row_sites is not None:
            design = select(self.model.design, 2, index)
            gap = row_sites.location - apply(design, centre)
            push += apply(design.mT, row_sites.force + row_sites.precision * gap)
            fixed = fixed + _gram(design, row_sites.precision)
        gaussian = factorise_stack(fixed, sites.precision)
        shift = gaussian.solve(push)
        mean, pull = centre + shift, family.times(sites.precision, shift) - sites.force
        field = pull - family.times(gaussian.onsager, mean)
        ends = gaussian.onsager, sites.precision, gaussian.log_correlation
        return gaussian, Response(mean, gaussian.variance, pull, field, *ends)

    def guarded(self, index: Index, sites: Sites) -> Sites:
        """With enough precision to outlast the rounding of rows that are all but exact."""
        largest = diagonals(select(self.fixed, 2, index)).max(axis=-1, keepdims=True)
        return sites._replace(precision=sites.precision + self.family.spread(_ROUNDING * largest))

    def fixed_log_weight(self, index: Index, points: Array) -> Array:
        """What the fields, the couplings and any Gaussian rows give to a point of each problem."""
        total = self._energy(index, points)
        if self.free_rows or self.model.design is None:
            return total
        rows, design = self._rows(index), select(self.model.design, 2, index)
        return total + rows.log_likelihood(apply(design, points) + rows.offsets)

    def merit(self, index: Array, state: StackState) -> Array:
        """As `Equations.merit`, for states of the problems `index`."""
        variables, found, mean = self.variables.select(index), self.split(state.found), state.mean
        rows, design = self._rows(index), select(self.model.design, 2, index)
        total = rows.score(apply(design, mean) + rows.offsets, apply(design**2, state.variance))
        tilted = certain(variables.tilt(found))
        total -= variables.divergence(tilted, mean, state.variance, *found[:2])
        return total + self._energy(index, mean)

    def row_cavities(self, state: StackState) -> Cavities:
        """Of every problem. Those of Gaussian rows take no part in the iteration."""
        if self.free_rows or (design := self.model.design) is None:
            return self.split(state.found)
        marginal = ((design @ self.covariance(state)) * design).sum(axis=-1)
        with np.errstate(divide="ignore"):
            match = RowFactors(self.rows).match(self.row_sites, apply(design, state.mean), marginal)
        return certain(match).cavities

    def _rows(self, index: Index, bound: bool = False) -> RowFactors:
        return RowFactors(self.rows and self.rows.select(index), bound)

    def _energy(self, index: Index, mean: Array) -> Array:
        """The log weight at the means, of the fields and couplings."""
        pull = select(self.model.fields, 1, index)
        if self.couplings is not None:
            pull = pull + apply(select(self.couplings, 2, index), mean) / 2
        return (pull * mean).sum(axis=1)


def _gram(design: Array, precision: Array) -> Array:
    return (design.mT * precision[..., None, :]) @ design


def certain(answer: Found | None) -> Found:
    """A term gives None only for a lone problem."""
    assert answer is not None
    return answer
