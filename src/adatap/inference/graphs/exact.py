"""Exact answers by elimination, for a `FactorGraph` and for a discrete pairwise `Model`."""

from collections.abc import Iterator

import numpy as np

from adatap.inference.bethe.graph import edges_of, graph_of
from adatap.inference.graphs.elimination import Elimination
from adatap.inference.graphs.order import MOST_ENTRIES, Order, find_order, surely_too_wide
from adatap.inference.graphs.posterior import GraphPosterior
from adatap.inference.graphs.tables import ImpossibleError, Tables, reduced
from adatap.inference.symbols import moments_of
from adatap.inference.trust.verdict import Finding
from adatap.model import Model
from adatap.model.graph import FactorGraph, Scope
from adatap.numerics.arrays import Array
from adatap.numerics.memory import require_memory

ELIMINATED = "Every variable was summed out in turn, so the answer is exact."
# A model's covariance takes an elimination for each variable: so many entries take a minute.
_COVARIANCE_ENTRIES = 8 * MOST_ENTRIES
_STEP_ENTRIES = 1000  # take as long as the calls for one variable do


def planned(tables: Tables, order: Order) -> Elimination:
    """The elimination in this order, if it fits in memory."""
    require_memory(16.0 * order.entries, "exact elimination", "Use method='bethe'.")
    return Elimination(tables.sizes, tables.scopes, order.variables)


class Eliminated(GraphPosterior):
    """The exact answer for a graph."""

    def __init__(self, graph: FactorGraph, tables: Tables, order: Order) -> None:
        self._tables, self._plan = tables, planned(tables, order)
        sums = self._plan.sums(tables.logs)
        if (log_z := tables.constant + sums.log_z[0]) == -np.inf:
            raise ImpossibleError()
        super().__init__(graph, "elimination", tables.all_marginals(sums.variables), log_z)

    def _best(self) -> Array:
        return self._tables.whole_state(self._plan.best(self._tables.logs))

    def _findings(self, rng: np.random.Generator) -> Iterator[Finding]:
        yield Finding(ELIMINATED)


def if_narrow(graph: FactorGraph, tables: Tables, limit: float = MOST_ENTRIES) -> Eliminated | None:
    """The exact answer, unless it takes more table entries than `limit`."""
    order = find_order(tables.sizes, tables.scopes, limit)
    return Eliminated(graph, tables, order) if order.entries <= limit else None


class PairwiseSum:
    """A `Model` with a discrete prior and no design, and the cost of eliminating it."""

    def __init__(self, model: Model) -> None:
        self.model, size = model, model.n_variables
        self.order, couplings = Order([], np.inf), model.couplings
        if couplings is not None and surely_too_wide(size, ((couplings != 0).sum() - size) // 2):
            return
        self._values, log_mass = (table.T for table in model.prior._atom_table(size))
        graph = graph_of(model, edges_of(model))
        factors: list[tuple[Scope, Array]] = [((i,), row) for i, row in enumerate(graph.local.T)]
        pairs = map(tuple, graph.owner.reshape(-1, 2).tolist())
        factors += zip(pairs, np.moveaxis(graph.tables, 2, 0), strict=True)
        factors.append(((), np.array(graph.constant)))
        self._tables = reduced(factors, list(np.isfinite(log_mass)))
        self.order = find_order(self._tables.sizes, self._tables.scopes)

    @property
    def has_covariance(self) -> bool:
        """Whether `covariance` is within its limit."""
        size = len(self.order.variables)
        return size * (self.order.entries + _STEP_ENTRIES * size) <= _COVARIANCE_ENTRIES

    def moments(self) -> tuple[Array, Array, float]:
        """The means, the variances and ln Z."""
        mass, log_z = self._marginals(planned(self._tables, self.order), self._tables.logs)
        return *moments_of(self._values.T, mass.T), log_z

    def marginals(self) -> tuple[Array, Array]:
        """The values and their probabilities, a column a variable."""
        mass, _ = self._marginals(planned(self._tables, self.order), self._tables.logs)
        return self._values.T, mass.T

    def best(self) -> Array:
        """A state of the largest weight."""
        tables = self._tables
        state = tables.whole_state(planned(tables, self.order).best(tables.logs))
        return self._values[np.arange(len(state)), state]

    def covariance(self) -> Array:
        """Weighting the states by w = s_j - min s_j moves the mean of s_i by Cov(s_i, w) / E w."""
        if not self.has_covariance:
            raise ValueError(
                "the exact covariance takes an elimination for each variable, which for this "
                f"model is past the limit of {_COVARIANCE_ENTRIES:.2g} table entries: use solve"
            )
        tables, (mean, variance, log_z) = self._tables, self.moments()
        plan, matrix = planned(tables, self.order), np.zeros((len(mean),) * 2)
        for own, variable in enumerate(tables.free):  # the variables' own tables come first
            values, logs = self._values[variable, tables.possible[variable]], list(tables.logs)
            with np.errstate(divide="ignore"):
                logs[own] = logs[own] + np.log(values - values.min())
            mass, weighted = self._marginals(plan, logs)
            matrix[variable] = np.exp(weighted - log_z) * ((mass * self._values).sum(axis=1) - mean)
        np.fill_diagonal(matrix, variance)
        return (matrix + matrix.T) / 2

    def _marginals(self, plan: Elimination, logs: list[Array]) -> tuple[Array, float]:
        sums, tables = plan.sums(logs), self._tables
        return np.array(tables.all_marginals(sums.variables)), sums.log_z[0] + tables.constant
