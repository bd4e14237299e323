"""Belief propagation, with the Bethe free energy, for discrete variables with couplings."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from adatap.inference.bethe.contraction import Contraction
from adatap.inference.bethe.graph import edges_of, graph_of
from adatap.inference.graphs.propagation import Messages, Propagation
from adatap.inference.scheme import Beliefs, Scheme, Solution
from adatap.inference.symbols import log_total, moments_of
from adatap.model import KernelModel, Model
from adatap.numerics.arrays import Array
from adatap.numerics.memory import require_memory


class Bethe(Propagation[Solution], Scheme[Messages]):
    """Passes messages on what is left after `Contraction`, at k^2 an edge for k values."""

    def __init__(self, model: Model, earlier: Solution | None) -> None:
        self.model, size = model, model.n_variables
        self._values, self._log_mass = model.prior._atom_table(size)
        self._diagonal = np.zeros(size) if model.couplings is None else model.couplings.diagonal()
        edges, count = edges_of(model), len(self._values)
        require_memory(
            8.0 * edges.nnz * count * (12 * count + 24),
            f"belief propagation on {edges.nnz:,} edges with {count} values a variable",
            "Use fewer values, or sparser couplings.",
        )
        with np.errstate(all="ignore"):
            graph = graph_of(model, edges)
            self._own = graph.local.copy()
            self._contraction = Contraction(graph)
            self._core = self._contraction.core.network()
            super().__init__(self._core, self._first_messages(earlier))

    def _first_messages(self, earlier: Solution | None) -> Array:
        receivers, values = self._core.receivers, self._values
        if earlier is None:
            return np.zeros(len(receivers))
        if (old := earlier.beliefs) and np.array_equal(old.receivers, receivers):
            return old.messages
        tilted = self._log_mass + values * (earlier.cavity_field + earlier.onsager * values / 2)
        return self._core.messages_giving(tilted[:, self._contraction.variables].T.ravel())

    def finish(self, state: Messages) -> Solution:
        beliefs, _, log_z = self._core.marginals(state.given)
        core = (
            part.reshape(-1, len(self._values)).T
            for part in (beliefs, self._core.cavities(state.given))
        )
        logs = self._contraction.expand(*core)
        logs -= logs.max(axis=0)
        mass, values = np.exp(logs - log_total(logs)), self._values
        field, onsager = _parabola(values, logs - self._own, logs)
        return Solution(
            *moments_of(values, mass),
            self.model.fields + field,
            self._diagonal + onsager,
            float(log_z + self._contraction.core.constant),
            beliefs=Beliefs(values, mass, state.given, self._core.receivers),
        )


def _parabola(values: Array, heights: Array, logs: Array) -> tuple[Array, Array]:
    """(a, V) of c + a s + V s^2 / 2 through `heights` at the three values of largest `logs`.

    Two values give a line, and one a constant.
    """
    count = np.isfinite(logs).sum(axis=0)
    best = np.argsort(-logs, axis=0).take(range(3), axis=0, mode="clip")
    x, y = (np.take_along_axis(table, best, axis=0) for table in (values, heights))
    slope = np.where(count > 1, (y[1] - y[0]) / (x[1] - x[0]), 0.0)
    bend = np.where(count > 2, ((y[2] - y[0]) / (x[2] - x[0]) - slope) / (x[2] - x[1]), 0.0)
    return slope - bend * (x[0] + x[1]), 2 * bend


def bethe_schemes(model: Model | KernelModel, earlier: Solution | None) -> Iterator[Scheme[Any]]:
    """Belief propagation, or a refusal of a model that is not discrete and pairwise."""
    if isinstance(model, KernelModel) or model.design is not None:
        raise ValueError(
            "method 'bethe' needs a Model with couplings and fields only, but model has "
            f"{'a kernel' if isinstance(model, KernelModel) else 'a design'}: use method='adaptive'"
        )
    if model.prior.atoms() is None:
        raise ValueError(
            "method 'bethe' needs a discrete prior, such as Ising() or Discrete(values), but "
            f"prior is {model.prior!r}: use method='adaptive'"
        )
    yield Bethe(model, earlier)
