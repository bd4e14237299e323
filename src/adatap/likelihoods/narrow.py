"""The response of a smooth likelihood that varies little across its cavities, as with many rows.

A few Gauss-Hermite nodes about the cavity's own mean then do, with no search for a mode. The
differences of ln F between the nodes come from integrating its two derivatives, so they do not
cancel where ln F is large, and ln F itself is needed at the mean alone.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import hermite_e

from adatap.likelihoods.rows import Rows
from adatap.numerics.arrays import Array
from adatap.numerics.products import matrix_product

Averaged = Callable[[Rows, Array], Array]  # a function of h, given at points (k, rows)

_ENTRIES = 12_000  # rows times nodes, whose temporaries stay in cache
_COVERED = 0.98  # of the rows, by the rule that all of them get. The rest get a longer one


class _Rule(NamedTuple):
    """For a standard normal. At the nodes, f - f(0) is `of_slopes @ f' + of_bends @ f''`."""

    nodes: Array
    weights: Array
    of_slopes: Array
    of_bends: Array


def _rule(size: int) -> _Rule:
    nodes, weights = hermite_e.hermegauss(size)
    basis = np.eye(2 * size)  # of the polynomial that f' is taken to be
    known = [hermite_e.hermeval(nodes, own).T for own in (basis, hermite_e.hermeder(basis))]
    rises = hermite_e.hermeval(nodes, hermite_e.hermeint(basis)).T
    both = np.linalg.solve(np.vstack(known).T, rises.T).T
    return _Rule(nodes[:, None], weights[None] / weights.sum(), *map(np.copy, np.hsplit(both, 2)))


_RULES = [_rule(size) for size in (3, 4, 5, 6, 8, 10)]
# Up to this `_variation`, each rule errs by about 1e-10 at most for the built-in likelihoods.
_LIMITS = np.array([7e-4, 7e-3, 0.02, 0.045, 0.1, 0.18])


def narrow_response(rows: Rows, *averaged: Averaged) -> tuple[Array, Array]:
    """The four parts of the response, then the tilted mean of each function; and the wide rows.

    The entries of the wide rows are the caller's to fill. If most are wide, all count as such.
    """
    variation, result = _variation(rows), np.empty((4 + len(averaged), len(rows.mean)))
    wide = np.flatnonzero(~(variation <= _LIMITS[-1]))
    if 2 * len(wide) >= len(variation):
        return result, np.arange(len(variation))
    _fill(rows, variation, averaged, result)
    return result, wide


def _variation(rows: Rows) -> Array:
    """The squared change of ln F, or of its shape, across a deviation of each cavity."""
    own, targets, mean, variance = rows
    if not np.any(length := own._smooth_length(rows)):
        return np.full(len(mean), np.inf)
    slope, bend = own._derivatives(targets, mean)
    return variance * (slope * slope + 3 * np.abs(bend) + 2 / length**2)


def _fill(rows: Rows, variation: Array, averaged: Sequence[Averaged], result: Array) -> None:
    needed = _COVERED * np.count_nonzero(variation <= _LIMITS[-1])
    which = next(i for i, own in enumerate(_LIMITS) if np.count_nonzero(variation <= own) >= needed)
    step = _ENTRIES // len(_RULES[which].nodes)
    for first in range(0, len(variation), step):
        at = slice(first, first + step)
        _apply(_RULES[which], rows.take(at), averaged, result[:, at])
    if len(index := np.flatnonzero((variation > _LIMITS[which]) & (variation <= _LIMITS[-1]))):
        longer = np.empty((len(result), len(index)))
        _fill(rows.take(index), variation[index], averaged, longer)
        result[:, index] = longer


def _apply(rule: _Rule, rows: Rows, averaged: Sequence[Averaged], result: Array) -> None:
    own, targets, mean, variance = rows
    deviation = np.sqrt(variance)
    h = deviation * rule.nodes
    h += mean
    slopes, bends = own._derivatives(targets, h)
    shares = matrix_product(rule.of_slopes, slopes)
    shares -= deviation * matrix_product(rule.of_bends, bends)
    shares *= deviation
    np.exp(shares, out=shares)
    mass = matrix_product(rule.weights, shares)[0]
    result[0] = own.log_density(targets, mean) + np.log(mass)
    result[1] = matrix_product(rule.weights, shares * slopes)[0] / mass
    slopes -= result[1]
    bends -= np.square(slopes, out=slopes)
    bends *= shares
    result[2] = matrix_product(rule.weights, bends)[0] / mass
    result[3] = 1 - variance * result[2]
    for line, function in zip(result[4:], averaged, strict=True):
        line[:] = matrix_product(rule.weights, shares * function(rows, h))[0] / mass
