"""How much the loops of a graph can matter to belief propagation, in time linear in its edges."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from adatap.inference.bethe.graph import edges_of
from adatap.model import KernelModel, Model
from adatap.numerics.arrays import Array

_STEPS = 24


def loop_gains(model: Model | KernelModel) -> tuple[float, float]:
    """Upper bounds on how the influence along all walks, and its square, grow with each step.

    The walks never turn straight back, and an edge passes on at most tanh(|J_ij| r_i r_j), where
    r is half a variable's range. Below a gain of 1 there is one fixed point (Mooij & Kappen
    2007). Both gains are 0 for a forest.
    """
    assert model.prior is not None
    edges, size = edges_of(model), model.n_variables
    if edges.nnz == size - connected_components(edges, directed=False)[0]:
        return 0.0, 0.0
    reach = np.ptp(model.prior._atom_table(size)[0], axis=0) / 2
    passed = np.tanh(np.abs(edges.data) * reach[edges.row] * reach[edges.col])
    ends = np.array([edges.row, edges.col])
    return _gain(ends, passed, size), _gain(ends, passed**2, size)


def _gain(ends: Array, passed: Array, size: int) -> float:
    """The root of the largest entry of a power of the walks' matrix bounds its spectral radius."""
    arriving, log_growth = np.ones(ends.shape), 0.0
    for _ in range(_STEPS):
        total = np.bincount(ends.ravel(), arriving.ravel(), size)
        arriving = (passed * (total[ends] - arriving))[::-1]
        if (peak := arriving.max()) <= 0:
            return 0.0
        arriving, log_growth = arriving / peak, log_growth + np.log(peak)
    return float(np.exp(log_growth / _STEPS))
