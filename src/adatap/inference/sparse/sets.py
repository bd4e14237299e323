"""Credible sets: groups of similar columns, of which one at least has an effect."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from adatap.model import Model
from adatap.numerics.arrays import Array
from adatap.numerics.matrices.shared import Shared

_PURITY = 0.5  # the least correlation within a set, as in SuSiE (Wang et al. 2020)
_SAME = 1 - 1e-9  # a correlation at which the data cannot tell two columns apart
_FAINT = 1e-3  # a column of lower inclusion probability joins no set but with its copies
_MOST_CANDIDATES, _MOST_FAILURES = 2000, 20


class CredibleSet(NamedTuple):
    """With this `probability`, the coefficient of one at least of the `columns` is not zero."""

    columns: tuple[int, ...]
    probability: float


def credible_sets(
    model: Model, inclusion: Array, draws: csr_array | None, level: float
) -> list[CredibleSet]:
    """Disjoint sets among the first columns, whose `inclusion` is given. The likeliest come first.

    `draws` has a row for each draw, which is not zero at the columns that are in. Without it the
    columns are taken as independent.
    """
    if not 0 < level < 1:
        raise ValueError(f"level must be above 0 and below 1, but is {level}")
    order = np.argsort(-inclusion, kind="stable")[:_MOST_CANDIDATES]
    order = order[inclusion[order] > _FAINT / 10]
    odds, found, failures = inclusion[order], [], 0
    hits = odds[None] if draws is None else draws[:, order].toarray() != 0
    units, unused = _unit_columns(model, order), np.ones(len(order), bool)
    for lead in np.flatnonzero(odds > _FAINT).tolist():
        if failures == _MOST_FAILURES:
            break
        if not unused[lead]:
            continue
        members, probability = _grown(lead, units, hits, odds * unused, level)
        if probability < level:
            failures += 1
            continue
        unused[members] = False
        found.append(CredibleSet(tuple(order[members].tolist()), probability))
    return found


def _grown(lead: int, units: Array, hits: Array, odds: Array, level: float) -> tuple[Array, float]:
    """Add the column that covers most of what is missed, while it resembles all the members."""
    near = np.flatnonzero((np.abs(units[:, lead] @ units) >= _PURITY) & (odds > 0))
    near = np.union1d(near, lead)  # a constant column resembles none
    units, hits, odds = units[:, near], hits[:, near], odds[near]
    inside, allowed = np.zeros(len(near), bool), np.ones(len(near), bool)
    missed = np.ones(len(hits))
    new = near.searchsorted(lead)
    while True:
        likeness = np.abs(units[:, new] @ units)
        joining = (likeness >= _SAME) & ~inside
        joining[new] = True
        inside |= joining
        allowed &= (likeness >= _PURITY) & ~inside
        missed = missed * np.prod(1.0 - hits[:, joining], axis=1)
        gains = (missed @ hits) * odds * allowed
        if 1 - missed.mean() >= level or not gains.any():
            return near[inside], float(1 - missed.mean())
        new = gains.argmax()


def _unit_columns(model: Model, chosen: Array) -> Array:
    """Centred and of length 1 under the rows' weights, so that their products are correlations."""
    if model._observations is None or model._design is None:
        raise ValueError("credible sets need a design")
    shares = model._observations.weights / model._observations.weights.sum()
    columns = model._design.design if isinstance(model._design, Shared) else model._design
    design = columns[:, chosen].toarray()
    design = (design - shares @ design) * np.sqrt(shares)[:, None]
    lengths = np.linalg.norm(design, axis=0)
    return design / np.where(lengths > 0, lengths, 1)
