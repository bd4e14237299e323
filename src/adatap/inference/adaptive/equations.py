"""One evaluation of the adaptive TAP equations: cavities in, Gaussian and new cavities out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from adatap.forms import Form, Gaussian, Sites
from adatap.forms.base import EMPTY
from adatap.inference.matching import (
    Cavities,
    RowFactors,
    Tilted,
    VariableFactors,
    stiffened,
)
from adatap.model import KernelModel, Model
from adatap.numerics.arrays import Array
from adatap.numerics.products import dot

_FARTHEST = 1e8  # times the size of the answer, which then keeps eight digits
_COLLAPSED = 1e-280  # a variance so near to underflow that no mismatch in it can be seen


class Means(NamedTuple):
    """The Gaussian's means; `pull` is the rest of the model's force on each variable."""

    variables: Array
    pull: Array
    rows: Array  # with offsets
    row_force: Array  # of one copy


class Reply(NamedTuple):
    """Some sites, their Gaussian, and its means and cavities."""

    variable_sites: Sites
    row_sites: Sites
    gaussian: Gaussian
    means: Means
    found: Cavities


@dataclass(frozen=True)
class Iterate:
    """`given` cavities made the sites, whose Gaussian has the cavities `found`.

    `stiffness` is extra precision that keeps the first Gaussians proper. It decays to 0.
    """

    given: Cavities
    stiffness: float
    variable_sites: Sites
    row_sites: Sites
    gaussian: Gaussian
    means: Means
    found: Cavities
    variables: Tilted
    rows: Tilted
    residual: float


class Equations:
    """A model's factors and form, and the maps between them."""

    def __init__(self, model: Model | KernelModel, form: Form, floor: float | None = None) -> None:
        self.model, self.form = model, form
        self.variables = VariableFactors(model, floor)
        self.rows = RowFactors(model._observations, bound=floor is not None)
        self.families = self.variables.family, self.rows.family

    def evaluate(
        self,
        given: Cavities,
        stiffness: float = 0.0,
        *,
        rough: bool = False,
        after: Iterate | None = None,
    ) -> Iterate | None:
        """One factorisation. None if the Gaussian or a tilted distribution is improper.

        If `given` is what the iterate `after` found, its tilted moments serve again.
        """
        sites = self.sites(given, stiffness, after)
        return sites and self.evaluate_sites(*sites, given=given, stiffness=stiffness, rough=rough)

    def sites(
        self, given: Cavities, stiffness: float, after: Iterate | None = None
    ) -> tuple[Sites, Sites] | None:
        """Of the variables and of the rows, as in `evaluate`."""
        reuse = after if after is not None and given is after.found else None
        variables = reuse.variables if reuse else self.variables.tilt(given)
        rows = reuse.rows if reuse else self.rows.tilt(given)
        if variables is None or rows is None:
            return None
        sites = variables.sites, rows.sites
        return stiffened(*sites, stiffness, self.families) if stiffness else sites

    def evaluate_sites(
        self,
        variable_sites: Sites,
        row_sites: Sites,
        *,
        given: Cavities | None = None,
        stiffness: float = 0.0,
        rough: bool = False,
    ) -> Iterate | None:
        """As `evaluate`, from sites. Without `given`, the found cavities stand in for it."""
        reply = self.reply(variable_sites, row_sites, rough=rough)
        return reply and self.measured(reply, given, stiffness)

    def reply(
        self, variable_sites: Sites, row_sites: Sites, *, rough: bool = False
    ) -> Reply | None:
        """The Gaussian with these sites and its cavities, or None if it is improper."""
        gaussian = self.form.factorise(variable_sites, row_sites, rough=rough)
        if gaussian is None:
            return None
        means = self.means(gaussian, variable_sites, row_sites)
        spreads = Cavities(
            onsager=EMPTY if self.variables.fixed else gaussian.variable_cavities()[0],
            variance=EMPTY if self.rows.fixed else self.row_variance(gaussian, row_sites),
        )
        return Reply(variable_sites, row_sites, gaussian, means, self.centred(spreads, means))

    def measured(self, reply: Reply, given: Cavities | None, stiffness: float) -> Iterate | None:
        """With the factors' moments under the found cavities, and their mismatch."""
        _, row_sites, gaussian, means, found = reply
        variables, rows = self.variables.tilt(found), self.rows.tilt(found)
        if variables is None or rows is None:
            return None
        gaps: list[Array | float] = [0.0]
        if not self.variables.fixed:
            moments = means.variables, gaussian.variable_cavities()[1]
            gaps.append(self.variables.residual(variables, found.onsager, *moments))
        if not self.rows.fixed:
            gaps.append(self.rows.residual(rows, means.rows, found.variance, row_sites.precision))
            gaps.append(_lost_digits(row_sites.location, means.rows, found.variance))
        residual = float(max(gaps) + stiffness)
        if not np.isfinite(sum(gaps) + means.variables.sum() + means.rows.sum()):
            return None
        return Iterate(given or found, stiffness, *reply, variables, rows, residual)

    def means(self, gaussian: Gaussian, variables: Sites, rows: Sites) -> Means:
        """The means under new locations and forces, at the Gaussian's own precisions."""
        shifts = gaussian.shifts(variables, rows)
        mean, pull = variables.location + shifts.variables, -shifts.variable_forces
        if not len(rows.location):
            return Means(mean, pull, EMPTY, EMPTY)
        latent = rows.location + shifts.rows + self.rows.offsets
        copies = self.rows.family.on_vectors(self.rows.copies)
        return Means(mean, pull, latent, shifts.row_forces / copies)

    def row_variance(self, gaussian: Gaussian, rows: Sites) -> Array:
        """The cavity variance of one copy of each row."""
        return self.rows.without_one_copy(gaussian.row_cavities(), rows.precision)

    def centred(self, spreads: Cavities, means: Means) -> Cavities:
        """The cavities that these means imply, at the given V and Vh (eq. 20)."""
        onsager, variance = spreads.onsager, spreads.variance
        variables, rows = self.families
        field = means.pull - variables.times(onsager, means.variables) if len(onsager) else EMPTY
        mean = means.rows - rows.times(variance, means.row_force) if len(variance) else EMPTY
        return Cavities(field, onsager, mean, variance)

    def merit(self, state: Iterate) -> float | None:
        """How well the marginals predict the targets, less their divergence from the prior.

        It falls for a state that is wrong and confident, and the prior itself has a finite one.
        None for a model with one mode or with no design, where the residual is the better guide.
        """
        model = self.model
        if model._design is None or model._log_concave:
            return None
        mean, variance, field, onsager = self.marginals(state)
        total = -self.variables.divergence(state.variables, mean, variance, field, onsager)
        latent = self.latent(mean, self.variables.family.flat_diagonal(variance))
        total += self.rows.score(*latent) + energy(model, mean)
        return float(np.nan_to_num(total, nan=-np.inf))

    def marginals(self, state: Iterate) -> tuple[Array, Array, Array, Array]:
        """The variables' means and variances, and their cavities' fields and Onsager terms."""
        mean, tilted = state.means.variables, state.variables
        onsager, variance = state.gaussian.variable_cavities()
        moments = (mean, variance) if self.variables.fixed else (tilted.mean, tilted.variance)
        return *moments, state.means.pull - self.variables.family.times(onsager, mean), onsager

    def latent(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The rows' latent means and variances, if the variables are independent."""
        if (design := self.model._design) is not None:
            mean, variance = design.product(mean), design.squared_product(variance)
        elif (family := self.rows.family).shape:  # of a kernel: for each class, or one for all
            ones = np.ones(self.rows.offsets.shape)
            mean, variance = (own.reshape(len(own), -1) * ones for own in (mean, variance))
            variance = family.of_diagonal(variance.ravel())
        return mean + self.rows.offsets, variance


def _lost_digits(locations: Array, means: Array, variances: Array) -> float:
    """1 if the cavities have collapsed, or the sites lie so far off that the means are rounding."""
    widest = variances.max()
    size = np.abs(means).max() + np.sqrt(widest)
    return float(0 < widest < _COLLAPSED or np.abs(locations).max() > _FARTHEST * size)


def energy(model: Model, mean: Array) -> float:
    """The log weight that the fields and couplings give to one point."""
    if model._couplings is None:
        return dot(model.fields, mean)
    return dot(model.fields + model._couplings.symmetric_product(mean) / 2, mean)
