"""The spectral method: V and Vh shared among sites, from the matrix's own spectrum."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from adatap.factor import Moments
from adatap.forms import Sites
from adatap.forms.base import EMPTY
from adatap.forms.probed import operator_form
from adatap.forms.spectral import Pooled, PooledForm, Shared, SharedCavities, spectral_form
from adatap.inference.adaptive.equations import energy
from adatap.inference.matching import centred_log_partition, prior_moments
from adatap.inference.scheme import Scheme, Solution
from adatap.likelihoods.base import Response
from adatap.model import KernelModel, Model
from adatap.numerics.anderson import Anderson
from adatap.numerics.arrays import Array
from adatap.numerics.products import dot

_MIX_BELOW = 0.3  # further out, plain steps follow the state evolution and mixing does harm
_WIDE = 4.0  # of its pool's variance: beyond this a variable takes shorter steps
_FROZEN = 1e-12  # of the prior's variance: the mean variance is held above this


class Cavity(NamedTuple):
    """A field for each variable and a mean for each row, with their shared V and Vh."""

    field: Array
    onsager: Pooled
    mean: Array
    variance: Pooled


class Tilt(NamedTuple):
    """The factors' answers to a cavity."""

    cavity: Cavity
    variables: Moments
    rows: Response


@dataclass(frozen=True)
class Pass:
    """The `given` cavity made the sites, whose Gaussian has the cavity of `found`."""

    given: Cavity
    given_variance: Array  # of each variable under it
    shared: Shared
    averages: SharedCavities
    mean: Array
    row_force: Array
    found: Tilt
    residual: float
    exempt: tuple[Any, Any]  # the variables and rows whose precision is held at a bound


class Spectral(Scheme[Pass]):
    """Expectation propagation with pooled variances; for a design, vector message passing."""

    name = "spectral"
    most_steps = 1000
    patience = 30

    def __init__(
        self, model: Model, form: PooledForm, earlier: Solution | None, accelerated: bool = True
    ) -> None:
        self.model, self.form, self.earlier = model, form, earlier
        self.rows = model._observations
        self.offsets = EMPTY if self.rows is None else self.rows.offsets
        self.prior_mean, self.prior_variances = prior_moments(model.prior, model.n_variables)
        self.prior_variance, self.damping = form.pooled(self.prior_variances), form.damping
        self._anderson = Anderson(8 if accelerated else 0)
        self._last: Pass | None = None
        if not accelerated:
            self.damping, self.least_damping = 0.4, 0.05

    def start(self) -> Pass | None:
        for field, onsager, mean, variance in self._beginnings():
            latent = self.form.design.product(mean) + self.offsets
            width = self.form.first_width(variance)
            state = self.at(Cavity(field, onsager, latent, width))
            if state is not None:
                return state
        return None

    def _beginnings(self) -> Iterator[tuple[Array, Pooled, Array, Pooled]]:
        if (earlier := self.earlier) is not None:
            onsager = self.form.pooled(earlier.onsager)
            onsager = onsager if np.ndim(onsager) else float(np.median(earlier.onsager))
            field = earlier.cavity_field + (earlier.onsager - onsager) * earlier.mean
            yield field, onsager, earlier.mean, self.form.pooled(earlier.variance) + 1e-300
        yield self.model.fields, 0 * self.prior_variance, self.prior_mean, self.prior_variance
        yield 0 * self.prior_mean, -1 / self.prior_variance, self.prior_mean, self.prior_variance

    def step(self, state: Pass, damping: float) -> Pass | None:
        last, self._last = self._last, state
        plain = last is None or last is state or state.residual > min(_MIX_BELOW, 2 * last.residual)
        if plain:
            self._anderson.forget()
            if damping == 1:
                return self._evaluate(state.found)
        here = _packed(state.given)
        move = _packed(state.found.cavity) - here
        there = self._anderson.mix(
            here + damping * self._paced(state, move), self._weighted(state, move)
        )
        return self.at(_restored(there, state.found.cavity))

    def at(self, cavity: Cavity) -> Pass | None:
        """The pass that begins with this cavity."""
        return self._evaluate(self._tilt(cavity))

    def damped(self, state: Pass, damping: float) -> Cavity:
        """That share of the way from the given cavity to the one found."""
        here, there = _packed(state.given), _packed(state.found.cavity)
        return _restored(here + damping * self._paced(state, there - here), state.found.cavity)

    def _paced(self, state: Pass, move: Array) -> Array:
        """Slower for a variable far wider than its pool, which overshoots by that ratio."""
        if not self.form.is_local:
            return move
        change, (_, mean, variance) = _unpacked(move, state.found.cavity), state.found.variables
        widest = np.maximum(variance, state.given_variance)
        lag = 1 - 1 / np.maximum(widest / (_WIDE * state.averages.variance), 1)
        return np.r_[change.field - lag * (change.field + mean * change.onsager), move[len(mean) :]]

    def finish(self, state: Pass) -> Solution:
        model, counts, size = self.model, self.form.counts, len(state.mean)
        cavity, (log_partition, mean, variance), response = state.found
        onsager = np.full(size, cavity.onsager)
        about = state.mean, cavity.field + onsager * state.mean, onsager
        log_z = centred_log_partition(model.prior, log_partition, *about).sum()
        log_z += self.form.log_correlation(state.shared, state.averages) / 2
        log_z += energy(model, state.mean)
        rows: tuple[Any, Any, Any] = None, None, None
        row_sites = Sites()
        if self.rows is not None:
            log_z += dot(counts, response[0] + cavity.variance * state.row_force**2 / 2)
            rows = cavity.mean, np.full(len(counts), cavity.variance), counts * state.row_force
            tau = np.divide(state.shared.curvature, state.shared.ratio)
            row_sites = Sites(np.where(counts > 0, counts * tau, 0.0))
        sites = Sites(np.full(size, state.shared.precision))
        sites = sites._replace(variance=np.full(size, state.averages.variance))
        frozen = self.form.pooled(variance) < _FROZEN * self.prior_variance
        held = {"frozen_variable": frozen, "widest_pool": state.exempt[0]}
        held = {name: int(np.broadcast_to(own, size).sum()) for name, own in held.items()}
        return Solution(
            *(mean, variance, cavity.field, onsager, float(log_z), *rows),
            safeguards=held | {"bounded_row": int(np.sum(state.exempt[1]))},
            sites=(sites, row_sites),
        )

    def _tilt(self, cavity: Cavity) -> Tilt | None:
        variables = self.model.prior.tilted(
            cavity.field, np.full_like(cavity.field, cavity.onsager)
        )
        response = Response(EMPTY, EMPTY, EMPTY, EMPTY)
        if self.rows is not None:
            if not np.all((cavity.variance >= 0) & np.isfinite(cavity.mean + cavity.variance)):
                return None
            variance = np.full_like(cavity.mean, cavity.variance)
            response = self.rows.factor.response(self.rows.targets, cavity.mean, variance)
        if not all(np.isfinite(part).all() for part in (*variables, *response)):
            return None
        return Tilt(cavity, variables, response)

    def _pooled(self, tilt: Tilt) -> tuple[Pooled, Pooled, Pooled]:
        """The mean variance, and the rows' mean curvature and variance ratio."""
        form = self.form
        variance = np.maximum(form.pooled(tilt.variables.variance), _FROZEN * self.prior_variance)
        if not form.n_rows:
            return variance, 0.0, np.float64(1.0)
        return variance, form.pooled_rows(tilt.rows[2]), form.pooled_rows(tilt.rows[3])

    def _evaluate(self, tilt: Tilt | None) -> Pass | None:
        if tilt is None:
            return None
        form, (given, (_, mean, _), (_, slope, _, _)) = self.form, tilt
        variance, curvature, ratio = self._pooled(tilt)
        wanted = Shared(1 / variance + given.onsager, curvature, ratio)
        shared = form.proper(wanted, variance, self.prior_variances)
        averages = form.cavities(shared)
        force = -(given.field + given.onsager * mean)
        push = form.fields + force + form.design.T.product(form.counts * slope)
        goal = given.mean + given.variance * slope - self.offsets
        shift, extra = form.shifts(shared, mean, push, goal)
        mean, row_force = mean + shift, (slope + extra) * (form.counts > 0)
        latent = form.design.product(mean) + self.offsets
        field = shared.precision * shift - force - averages.onsager * mean
        row_mean = latent - averages.row_variance * row_force
        found = self._tilt(Cavity(field, averages.onsager, row_mean, averages.row_variance))
        if found is None:
            return None
        before, exempt = tilt.variables.variance, form.exempt(shared, wanted)
        state = Pass(given, before, shared, averages, mean, row_force, found, 0, exempt)
        residual = max(self._residual(state), form.unsolved)
        if not np.isfinite(residual + averages.log_correlation):
            return None
        return replace(state, residual=residual)

    def _residual(self, state: Pass) -> float:
        found, shared, averages = state.found, state.shared, state.averages
        variance, _, ratio = self._pooled(found)
        claimed = np.maximum(averages.variance, _FROZEN * self.prior_variance)
        scale = np.maximum(variance, claimed)
        gaps = [
            np.abs(found.variables.mean - state.mean) / np.sqrt(scale),
            np.where(state.exempt[0], 0, np.abs(variance - claimed) / scale),
        ]
        if self.form.n_rows:
            width = averages.row_variance
            kept = shared.ratio / (shared.ratio + shared.curvature * width)
            scale = np.maximum(ratio, kept) + 1e-6
            gap = np.abs(found.rows[1] - state.row_force) * self.form.counts
            gaps.append(gap * np.sqrt(width / scale))
            idle = state.exempt[1] | (np.ndim(ratio) > 0) & (self.form.counts == 0)
            gaps.append(np.where(idle, 0, np.abs(ratio - kept) / scale))
        return float(np.max([gap.max() for gap in gaps]))

    def _weighted(self, state: Pass, move: Array) -> Array:
        """A change of the cavity, measured by its effect on the tilted distributions."""
        (_, variables, rows), change = state.found, _unpacked(move, state.found.cavity)
        field = (change.field + variables.mean * change.onsager) * np.sqrt(variables.variance)
        parts = [field, _felt(change.onsager, variables.variance)]
        if self.rows is not None and np.isnan(self.rows.noise).any():  # else they are their sites
            parts += [change.mean * np.sqrt(np.abs(rows[2])), _felt(change.variance, 1 - rows[3])]
        return np.concatenate(parts, axis=None)


def _felt(change: Pooled, effects: Array) -> Pooled:
    return change * (effects if np.ndim(change) else np.linalg.norm(effects))


def _packed(cavity: Cavity) -> Array:
    return np.concatenate([*cavity[:3], np.log(cavity.variance + 1e-300)], axis=None)


def _unpacked(vector: Array, like: Cavity) -> Cavity:
    """With the logarithm of the rows' variance."""
    parts = np.split(vector, np.cumsum([np.size(part) for part in like[:3]]))
    return Cavity(*(part.reshape(np.shape(own))[()] for part, own in zip(parts, like, strict=True)))


def _restored(vector: Array, like: Cavity) -> Cavity:
    cavity = _unpacked(vector, like)
    return cavity._replace(variance=np.exp(cavity.variance))


def pooled_form(model: Model, earlier: Solution | None) -> PooledForm:
    """The form that suits the model's matrices."""
    if not model._products_only:
        return spectral_form(model)
    variance = prior_moments(model.prior, model.n_variables)[1]
    return operator_form(model, variance, earlier.mean if earlier else None)


def spectral_schemes(
    model: Model | KernelModel, earlier: Solution | None, before: PooledForm | None = None
) -> Iterator[Scheme[Any]]:
    """Mixed steps, then plain damped ones. `before` is the form that found `earlier`."""
    if isinstance(model, KernelModel):
        raise ValueError("method 'spectral' needs couplings or a design: use method='adaptive'")
    form = pooled_form(model, earlier)
    form.resume(before)
    yield Spectral(model, form, earlier)
    yield Spectral(model, form, None, accelerated=False)
