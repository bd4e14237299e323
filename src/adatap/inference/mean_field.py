"""Equations in which the variables are independent: the naive and the self-averaging ones."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from adatap.forms.base import EMPTY
from adatap.inference.matching import VariableFactors
from adatap.inference.scheme import Solution
from adatap.model import Model, Observations
from adatap.numerics.arrays import Array
from adatap.numerics.families import SCALARS
from adatap.numerics.matrices import Matrix
from adatap.numerics.products import dot


class Reply(NamedTuple):
    """What the rows add to the variables' force and V, and to ln Z; then their cavities, if any."""

    pull: Array | float = 0.0
    onsager: Array | float = 0.0
    energy: float = 0.0
    mean: Array = EMPTY
    variance: float = 0.0
    force: Array = EMPTY  # of all the copies of a row
    shifts: Array = EMPTY  # how far the new forces move the cavity means, in cavity deviations


@dataclass(frozen=True)
class Messages:
    """One iterate. `given` and `target` join a, V and the rows' forces; a solution equates them."""

    given: Array
    target: Array
    mean: Array
    variance: Array
    reaction: float  # the couplings' share of V, without their diagonal
    lagged: Array  # the means that the given fields were computed from
    rows: Reply
    log_z: float
    residual: float


class MeanField(ABC):
    """Each variable has a cavity (a, V). The rest of the model replies to the tilted moments."""

    def __init__(self, model: Model) -> None:
        self.model, self.size = model, model.n_variables
        self.factors = VariableFactors(model)
        self.diagonal = np.zeros(self.size)
        if model._couplings is not None:
            self.diagonal = np.array(model._couplings.diagonal())

    @abstractmethod
    def solution(self, state: Messages) -> Solution:
        """The answer at this state."""

    @abstractmethod
    def _guesses(self, earlier: Solution | None) -> Iterator[tuple[Array, Array | None]]:
        """Arguments of `evaluate` to start from, the best first."""

    @abstractmethod
    def _reaction(self, variance: Array) -> tuple[float, float]:
        """What the couplings off the diagonal add to V, and to ln Z beyond the means' energy."""

    @abstractmethod
    def _rows_reply(
        self, design: Matrix, rows: Observations, mean: Array, variance: Array, force: Array
    ) -> Reply:
        """To variables of these moments. `force` is the rows' part of `given`."""

    def split(self, joined: Array) -> tuple[Array, Array, Array]:
        """The fields, Onsager terms and forces in `given` or `target`."""
        return joined[: self.size], joined[self.size : 2 * self.size], joined[2 * self.size :]

    def start(self, earlier: Solution | None) -> Messages | None:
        """The first guess that is proper."""
        states = (self.evaluate(*guess) for guess in self._guesses(earlier))
        return next((state for state in states if state is not None), None)

    def evaluate(self, given: Array, lagged: Array | None = None) -> Messages | None:
        """The state at these cavities, or None if it is improper."""
        field, onsager, force = self.split(given)
        if not np.isfinite(given).all():
            return None
        log_partition, mean, variance = self.model.prior.tilted(field, onsager)
        if not np.isfinite(log_partition + mean + variance).all():
            return None
        target, reaction, rows, energy = self._reply(mean, variance, force)
        entropy = (log_partition - field * mean - onsager * (mean**2 + variance) / 2).sum()
        log_z = float(entropy + energy)
        if not np.isfinite(log_z + target.sum()):
            return None
        gaps = np.append(self._gaps(target, mean, variance), rows.shifts)
        residual = float(np.abs(gaps).max())
        lagged = mean if lagged is None else lagged
        return Messages(given, target, mean, variance, reaction, lagged, rows, log_z, residual)

    def error(self, state: Messages) -> Array:
        """The distance to the target, as a smooth vector in each site's own scale."""
        field, onsager, _ = self.split(state.target - state.given)
        centred = (field + state.mean * onsager) * np.sqrt(state.variance)
        return np.concatenate([centred, onsager * state.variance, state.rows.shifts])

    def _reply(
        self, mean: Array, variance: Array, force: Array = EMPTY
    ) -> tuple[Array, float, Reply, float]:
        """The target, the couplings' reaction, the rows' reply, and ln Z but for the entropy."""
        model, rows = self.model, Reply()
        pull, reaction, energy = model.fields, 0.0, dot(model.fields, mean)
        if model._couplings is not None:
            reaction, gain = self._reaction(variance)
            local = model._couplings.symmetric_product(mean)
            pull = pull + local
            energy += (dot(mean, local) + dot(self.diagonal, variance)) / 2 + gain
        if model._design is not None and model._observations is not None:
            rows = self._rows_reply(model._design, model._observations, mean, variance, force)
        onsager = self.diagonal + reaction + rows.onsager
        target = np.concatenate([pull + rows.pull - onsager * mean, onsager, rows.force])
        return target, reaction, rows, energy + rows.energy

    def _gaps(self, target: Array, mean: Array, variance: Array) -> Array:
        """How far each variable's moments are from those at the target."""
        field, onsager, _ = self.split(target)
        goal = self.model.prior.tilted(field, onsager)[1:]
        scale = self.factors.cavity_scale(onsager)
        gaps = SCALARS.mismatch(goal, (mean, variance), scale, np.array(False))
        return np.where(np.isfinite(gaps), gaps, 1e30)
