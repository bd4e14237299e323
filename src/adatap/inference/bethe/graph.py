"""A discrete pairwise model as tables of log weights, and the sums that run over them.

Values lie along the first axes, and variables or edges along the last. Edge e has two halves,
2e and 2e + 1, one at each of its variables, so `half ^ 1` is the other end.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array, triu

from adatap.inference.graphs.network import Group, Network
from adatap.inference.symbols import log_total
from adatap.model import KernelModel, Model
from adatap.numerics.arrays import Array


@dataclass
class Graph:
    """The weight exp(constant + sum local[s_i, i] + sum tables[s_i, s_j, e]).

    A variable with fewer values than the others has -inf in `local`. Tables are finite.
    """

    local: Array
    tables: Array
    owner: Array  # the variable at each half
    constant: float

    def facing(self, halves: Array) -> Array:
        """The tables of these halves, with the value of each half's own variable first."""
        tables = self.tables.take(halves >> 1, axis=2)
        return np.where(halves & 1, tables.swapaxes(0, 1), tables)

    def network(self) -> Network:
        """The variables as nodes. The messages are in the order of the halves."""
        values, size = self.local.shape
        edges = Group(np.moveaxis(self.tables, 2, 0), self.owner.reshape(-1, 2), [(0,), (1,)])
        counts = 1 - np.bincount(self.owner, minlength=size)
        return Network(np.full(size, values), counts, self.local.T.ravel(), [edges])

    def lowered(self, logs: Array) -> Array:
        """`logs` with a largest entry of 0 for each variable or edge; `constant` takes the rest."""
        top = logs.max(axis=tuple(range(logs.ndim - 1)))
        self.constant += top.sum()
        return logs - top


def edges_of(model: Model | KernelModel) -> coo_array:
    """The couplings above the diagonal."""
    size = model.n_variables
    return triu(coo_array((size, size) if model.couplings is None else model.couplings), k=1)


@np.errstate(all="ignore")
def graph_of(model: Model, edges: coo_array) -> Graph:
    """The graph of a model with a discrete prior, given its `edges_of`."""
    values, log_mass = model.prior._atom_table(model.n_variables)
    diagonal = 0.0 if model.couplings is None else model.couplings.diagonal()
    owner = np.column_stack([edges.row, edges.col]).ravel().astype(np.intp)
    tables = values.take(edges.row, axis=1)[:, None] * values.take(edges.col, axis=1) * edges.data
    graph = Graph(log_mass, tables, owner, 0.0)
    graph.tables = graph.lowered(tables)
    # The squares are lowered apart, or a huge diagonal would round away the field.
    squares = graph.lowered(np.where(np.isfinite(log_mass), diagonal * values**2 / 2, -np.inf))
    graph.local = graph.lowered(graph.lowered(squares + model.fields * values) + log_mass)
    if not (np.isfinite(graph.constant) and np.isfinite(graph.tables).all()):
        raise ValueError("couplings or fields times the prior's values overflow: rescale them")
    return graph


def send(cavities: Array, tables: Array) -> Array:
    """The log messages across `tables`, from variables with these log weights."""
    return log_total((cavities - cavities.max(axis=0))[:, None] + tables)


def gather(messages: Array, receivers: Array, size: int) -> Array:
    """The sum of the log messages that each of `size` variables receives."""
    return np.array([np.bincount(receivers, row, size) for row in messages])
