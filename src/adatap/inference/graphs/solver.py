"""From a `FactorGraph` and a method to its answer."""

from collections.abc import Iterator

import numpy as np

from adatap.inference.driver import Driver
from adatap.inference.graphs.approximation import Approximations, Run, averaged
from adatap.inference.graphs.ascent import ascend
from adatap.inference.graphs.decoding import decode, eliminated_if_short
from adatap.inference.graphs.exact import Eliminated, if_narrow
from adatap.inference.graphs.order import MOST_ENTRIES, find_order, too_wide
from adatap.inference.graphs.posterior import GraphPosterior
from adatap.inference.graphs.tables import Tables, tables_of
from adatap.inference.graphs.verdict import against_exact, unconverged, wide_findings
from adatap.inference.trust.verdict import Finding
from adatap.model.graph import FactorGraph
from adatap.numerics.arrays import Array

METHODS = ("auto", "bethe", "kikuchi")
_LEAST_START = 1e-6  # the probability with which a state starts that `init` had ruled out


def eliminate(graph: FactorGraph) -> GraphPosterior:
    """The exact answer, or a refusal that gives its cost."""
    _refuse_stack(graph)
    tables = tables_of(graph)
    if (order := find_order(tables.sizes, tables.scopes)).entries > MOST_ENTRIES:
        raise too_wide(order.entries, "Use solve, which approximates.")
    return Eliminated(graph, tables, order)


def solve_graph(graph: FactorGraph, method: object, init: object, driver: Driver) -> GraphPosterior:
    """The answer of `method`, with no warning."""
    _refuse_stack(graph)
    if not isinstance(method, str) or method not in METHODS:
        names = ", ".join(map(repr, METHODS))
        raise ValueError(
            f"method must be one of {names} for a FactorGraph, but it is {method!r}. To insist on "
            "elimination, call exact(graph)"
        )
    if init is not None and not (
        isinstance(init, GraphPosterior) and np.array_equal(init.model.n_states, graph.n_states)
    ):
        raise ValueError("init must come from solve, for a FactorGraph with the same n_states")
    if graph._code and method != "kikuchi":
        return (method == "auto" and eliminated_if_short(graph)) or decode(graph, init, driver)
    tables = tables_of(graph)
    if method == "auto" and (found := if_narrow(graph, tables)):
        return found
    ways, guess = Approximations(tables), None if init is None else _guess(tables, init)
    earlier = init._runs if isinstance(init, Approximate) else []
    if method == "auto":
        return Approximate(graph, ways, ways.default(driver, earlier, guess), driver, chosen=True)
    return Approximate(graph, ways, ways.runs(method, driver, earlier, guess), driver)


class Approximate(GraphPosterior):
    """The answer of message passing on tables."""

    def __init__(
        self,
        graph: FactorGraph,
        ways: Approximations,
        runs: list[Run],
        driver: Driver,
        chosen: bool = False,
    ) -> None:
        self._chosen = chosen
        self._ways, self._runs, (self._marginals, log_z) = ways, runs, averaged(runs)
        super().__init__(graph, runs[0].method, ways.tables.all_marginals(self._marginals), log_z)
        self.status = runs[0].outcome.status
        self.residual = max(run.outcome.residual for run in runs)
        self.history, self._steps = tuple(driver.history), len(driver.history)
        self.safeguards = dict(+driver.counts)

    def _best(self) -> Array:
        tables = self._ways.tables
        return tables.whole_state(ascend(tables, self._marginals))

    def _findings(self, rng: np.random.Generator) -> Iterator[Finding]:
        if not self.converged:
            yield unconverged(self)
        elif truth := if_narrow(self.model, self._ways.tables):
            yield against_exact(self, truth)
        else:
            yield from wide_findings(self._ways, self._runs, self._chosen, rng)


def _guess(tables: Tables, init: GraphPosterior) -> list[Array]:
    """The free variables' log marginals in `init`. Those that parity checks bring are flat."""
    return [
        np.log(init.probabilities[v][tables.possible[v]] + _LEAST_START)
        if v < len(init.probabilities)
        else np.zeros(2)
        for v in tables.free
    ]


def _refuse_stack(graph: FactorGraph) -> None:
    if graph._code and graph._code.log_ratios.ndim > 1:
        raise ValueError("the graph holds a stack of words: use solve_batch")
