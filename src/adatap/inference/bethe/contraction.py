"""Sums out the trees and chains of a graph exactly, before any message is iterated.

Each round removes every leaf and a fixed share of the variables with two neighbours (parallel
tree contraction). A forest vanishes in O(log N) rounds however deep it is. In a graph with
loops, neither move changes the fixed points of belief propagation or their free energy.
"""

from typing import NamedTuple

import numpy as np

from adatap.inference.bethe.graph import Graph, gather, send
from adatap.inference.symbols import log_total
from adatap.numerics.arrays import Array


class Leaves(NamedTuple):
    """Variables that were summed into their only neighbours."""

    variables: Array
    parents: Array
    halves: Array
    tables: Array
    messages: Array

    def restore(self, beliefs: Array, cavities: Array) -> None:
        """Turn their local weights in `beliefs` into beliefs, and give their edges cavities."""
        outer = beliefs[:, self.parents] - self.messages
        cavities[:, self.halves], cavities[:, self.halves ^ 1] = beliefs[:, self.variables], outer
        beliefs[:, self.variables] += send(outer, self.tables.swapaxes(0, 1))


class Links(NamedTuple):
    """Variables whose two edges were merged into one, which took the place of the `kept` half."""

    variables: Array
    kept: Array
    dropped: Array
    kept_tables: Array
    dropped_tables: Array

    def restore(self, beliefs: Array, cavities: Array) -> None:
        """As `Leaves.restore`."""
        local = beliefs[:, self.variables]
        cavities[:, self.dropped ^ 1] = cavities[:, self.kept]
        left = send(cavities[:, self.kept ^ 1], self.kept_tables.swapaxes(0, 1))
        right = send(cavities[:, self.dropped ^ 1], self.dropped_tables.swapaxes(0, 1))
        cavities[:, self.kept], cavities[:, self.dropped] = local + right, local + left
        beliefs[:, self.variables] = local + left + right


class Contraction:
    """Reduces `graph`, in place, to a `core` over the `variables` that it could not remove."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._size = graph, graph.local.shape[1]
        self._halves = np.arange(len(graph.owner))
        self._rounds: list[Leaves | Links] = []
        remains = np.ones(self._size, dtype=bool)
        rng = np.random.default_rng(0)  # decides only the order of exact sums
        while True:
            moves = [move for move in (self._leaves(), self._links(rng)) if len(move.variables)]
            if not moves:
                break
            for move in moves:
                remains[move.variables] = False
            self._rounds += moves
        self.variables = np.flatnonzero(remains)
        self.core = Graph(
            graph.local.take(self.variables, axis=1),
            graph.tables.take(self._halves[::2] >> 1, axis=2),
            (np.cumsum(remains) - 1)[graph.owner[self._halves]],
            graph.constant,
        )

    def expand(self, core_beliefs: Array, core_cavities: Array) -> Array:
        """The log beliefs of all variables, each up to a constant, from those of the core."""
        beliefs = self._graph.local.copy()
        cavities = np.empty((len(beliefs), len(self._graph.owner)))
        beliefs[:, self.variables], cavities[:, self._halves] = core_beliefs, core_cavities
        for move in reversed(self._rounds):
            move.restore(beliefs, cavities)
        return beliefs

    def _leaves(self) -> Leaves:
        graph, degree = self._graph, self._degrees()
        halves = self._halves[degree[graph.owner[self._halves]] == 1]
        # Of two leaves that hold only each other, one stays.
        halves = halves[(degree[graph.owner[halves ^ 1]] > 1) | (halves & 1 == 0)]
        variables, parents = graph.owner[halves], graph.owner[halves ^ 1]
        tables = graph.facing(halves)
        messages = graph.lowered(log_total(graph.local[:, None, variables] + tables))
        receivers, places = np.unique(parents, return_inverse=True)
        received = graph.local[:, receivers] + gather(messages, places, len(receivers))
        graph.local[:, receivers] = graph.lowered(received)
        self._drop(halves)
        return Leaves(variables, parents, halves, tables, messages)

    def _links(self, rng: np.random.Generator) -> Links:
        graph, owner = self._graph, self._graph.owner
        halves = self._halves[self._degrees()[owner[self._halves]] == 2]
        pairs = halves[np.argsort(owner[halves], kind="stable")].reshape(-1, 2).T
        pairs = pairs[:, owner[pairs[0] ^ 1] != owner[pairs[1] ^ 1]]  # or a loop would close
        # Those that outrank both neighbours share no edge, so they can go together.
        rank = np.full(self._size, -1)
        rank[owner[pairs[0]]] = rng.permutation(pairs.shape[1])
        kept, dropped = pairs[:, (rank[owner[pairs]] > rank[owner[pairs ^ 1]]).all(axis=0)]
        links = Links(owner[kept], kept, dropped, graph.facing(kept), graph.facing(dropped))
        inner = graph.local[:, None, links.variables] + links.kept_tables
        far = links.dropped_tables.swapaxes(0, 1)
        merged = graph.lowered(np.array([log_total(inner + column[:, None]) for column in far]))
        graph.tables[:, :, kept >> 1] = np.where(kept & 1, merged.swapaxes(0, 1), merged)
        owner[kept] = owner[dropped ^ 1]
        self._drop(dropped)
        return links

    def _degrees(self) -> Array:
        return np.bincount(self._graph.owner[self._halves], minlength=self._size)

    def _drop(self, halves: Array) -> None:
        gone = np.zeros(len(self._graph.owner), dtype=bool)
        gone[halves] = gone[halves ^ 1] = True
        self._halves = self._halves[~gone[self._halves]]
