"""Many one-dimensional integrals of several integrands at once, on panels that split as needed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from adatap.numerics.arrays import Array

_SIZE = 20
_NODES, _WEIGHTS = legendre.leggauss(_SIZE)
_LAST_TERMS = legendre.legvander(_NODES, _SIZE - 1)[:, -2:] * _WEIGHTS[:, None]
_MOST_PANELS = 20_000


class Rule(NamedTuple):
    """Nodes and weights (n,), and the integrands there (k, n)."""

    nodes: Array
    weights: Array
    values: Array


def refine(integrands: Callable[[Array, Array], Array], edges: Array, tol: float = 1e-7) -> Rule:
    """A rule for the sum over rows of the integrals between the first and last of `edges`.

    `integrands(x, row)` returns shape (k, n). A panel is split until the last Legendre terms on
    it are below `tol` of the whole; the error of a Gauss rule is far below those terms.
    """
    edges = np.sort(np.atleast_2d(edges), axis=1)
    row, column = np.nonzero(np.diff(edges, axis=1) > 0)
    low, half = edges[row, column], (edges[row, column + 1] - edges[row, column]) / 2
    parts, settled = [], 0.0
    for _ in range(60):
        nodes, weights = low[:, None] + half[:, None] * (1 + _NODES), half[:, None] * _WEIGHTS
        values = integrands(nodes.ravel(), np.repeat(row, _SIZE)).reshape(-1, *nodes.shape)
        if not np.isfinite(values).all():
            raise ValueError(
                "prior and likelihood have no finite averages under this teacher: the student "
                "rules out its data, or a tilted distribution does not exist"
            )
        sizes = (np.abs(values) * weights).sum(axis=2)
        errors = np.abs(values @ _LAST_TERMS).max(axis=2) * half
        good = (errors <= tol * (settled + sizes.sum(axis=1, keepdims=True)) + 1e-30).all(axis=0)
        settled = settled + sizes[:, good].sum(axis=1, keepdims=True)
        parts.append((nodes[good], weights[good], values[:, good]))
        if good.all():
            nodes, weights, values = (np.concatenate(p, axis=-2) for p in zip(*parts, strict=True))
            return Rule(nodes.ravel(), weights.ravel(), values.reshape(len(values), -1))
        low, half, row = low[~good], half[~good] / 2, row[~good]
        low, half, row = np.append(low, low + 2 * half), np.tile(half, 2), np.tile(row, 2)
        if len(row) > _MOST_PANELS:
            break
    raise ValueError("an average over prior or likelihood did not settle; state its breakpoints")


def around(marks: Array, width: float, reach: float) -> Array:
    """Edges (rows, n) at `marks` (rows, k), and from `width` to `reach` away on either side."""
    count = int(np.clip(np.ceil(np.log(reach / width) / np.log(3)), 0, 40)) if width > 0 else 0
    steps = width * 3.0 ** np.arange(1, count + 1)
    return (marks[..., None] + np.concatenate([-steps, [0], steps])).reshape(len(marks), -1)


def weighted(log_density: Array, *values: Array) -> Array:
    """The density, then its product with each value, which is 0 where the density underflows."""
    density = np.exp(log_density)
    return np.where(density == 0, 0, density * np.stack([np.ones_like(density), *values]))


def means(rule: Rule, name: str, tol: float = 1e-6) -> Array:
    """The integrals of `weighted` values, once the density is seen to have mass 1."""
    mass, *sums = rule.values @ rule.weights
    if not abs(mass - 1) < tol:
        raise ValueError(
            f"{name} has mass {mass:.8g} in an average, not 1. Normalise it, and list its "
            "narrow peaks in `breakpoints`"
        )
    return np.array(sums) / mass
