"""Which fixed points describe the same mass, and which of them to keep."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations
from typing import Protocol, TypeVar

import numpy as np

from adatap.inference.answer import Answer
from adatap.model import KernelModel
from adatap.numerics.arrays import Array

APART = 1.5  # at this separation each of two Gaussians has 7% of its mass past the divide
_STRADDLING = 0.1  # discounts a state that spans two others: its Gaussian fills the gap between
_NEGLIGIBLE = 1e-6  # of the heaviest state's weight
_SEARCHED = 24  # the best set is exact among this many of the heaviest states


class _Weighed(Protocol):
    @property
    def log_z(self) -> float: ...


State = TypeVar("State", bound=_Weighed)


def separation(one: Answer, other: Answer) -> float:
    """The distance between two means, over the sum of the two deviations along that line.

    Tried along each variable, and along the direction that would be best without correlations.
    """
    gap = one.mean - other.mean
    rounding = 1e-5 * np.maximum(np.abs(one.mean), np.abs(other.mean)) + 1e-100
    width = np.sqrt(one.variance) + np.sqrt(other.variance) + rounding
    scaled = gap / width
    single = float(np.abs(scaled).max())
    if single < 1e-3:
        return single
    direction = scaled / width
    along = _deviation(one, direction) + _deviation(other, direction) + np.abs(direction) @ rounding
    return max(single, float(scaled @ scaled / along))


def overlap(one: Answer, other: Answer) -> bool:
    """Whether adding the two weights would count some mass twice."""
    return separation(one, other) < APART


def distinct(states: Sequence[Answer]) -> list[Answer]:
    """The states that do not overlap and together weigh most, the heaviest first.

    A broad state that spans two separate ones gives way to them, unless it is far heavier. Of
    two copies of one fixed point, the earlier stays.
    """
    unique: list[Answer] = []
    heaviest = max(state.log_z for state in states)
    for state in states:
        heavy = state.log_z - heaviest > np.log(_NEGLIGIBLE)
        if heavy and all(separation(state, other) > 0.01 for other in unique):
            unique.append(state)
    return heaviest_apart(unique, overlap)


def heaviest_apart(states: Sequence[State], overlap: Callable[[State, State], bool]) -> list[State]:
    """The choice of `distinct`, under any test of overlap."""
    states = sorted(states, key=lambda state: -state.log_z)
    weights = np.exp([state.log_z - states[0].log_z for state in states])
    clashes: list[set[int]] = [set() for _ in states]
    for i, j in combinations(range(len(states)), 2):
        if overlap(states[i], states[j]):
            clashes[i].add(j)
            clashes[j].add(i)
    for index, others in enumerate(clashes):
        if any(j not in clashes[i] for i, j in combinations(others, 2)):
            weights[index] *= _STRADDLING
    return [states[index] for index in _heaviest_set(weights, clashes)]


def _heaviest_set(weights: Array, clashes: list[set[int]]) -> list[int]:
    @cache
    def best(free: frozenset[int]) -> tuple[int, ...]:
        if not free:
            return ()
        first = min(free)
        options = [(first, *best(free - {first} - clashes[first]))]
        if clashes[first] & free:
            options.append(best(free - {first}))
        return max(options, key=lambda chosen: weights[list(chosen)].sum())

    kept = list(best(frozenset(range(min(len(weights), _SEARCHED)))))
    for index in range(_SEARCHED, len(weights)):
        if not any(index in clashes[other] for other in kept):
            kept.append(index)
    return kept


def _deviation(state: Answer, direction: Array) -> float:
    if isinstance(state.model, KernelModel) or state.model._has_blocks:
        return float(np.sqrt(max(direction @ state.covariance() @ direction, 0.0)))
    return float(np.sqrt(state.predict(direction[None])[1][0]))
