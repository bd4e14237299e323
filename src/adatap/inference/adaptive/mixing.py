"""Damped moves of the cavities, mixed with earlier ones by Anderson's method."""

from itertools import accumulate, pairwise
from typing import Protocol

import numpy as np

from adatap.inference.matching import Cavities, Tilted
from adatap.numerics.anderson import Anderson
from adatap.numerics.arrays import Array
from adatap.numerics.families import Family
from adatap.numerics.products import dot

_FAR = 0.2  # a residual above which plain steps do better on a log-concave model
# Like rows, such as those of a rare level, all correct the same error, so that full steps swing.
# Once a step has multiplied the residual by this, all are halved and mixed.
_SWING = 1.5
_QUICK = 5  # nearly Newton's steps need no mixing while they divide the residual by this


class Step(Protocol):
    """What is read of an `Iterate`, or of several end to end."""

    @property
    def given(self) -> Cavities: ...
    @property
    def found(self) -> Cavities: ...
    @property
    def variables(self) -> Tilted: ...
    @property
    def rows(self) -> Tilted: ...
    @property
    def stiffness(self) -> float: ...
    @property
    def residual(self) -> float: ...


class Mixing:
    """Mixes the last `memory` steps while they keep improving. With none, it only damps."""

    def __init__(self, memory: int, families: tuple[Family, Family], *, log_concave: bool) -> None:
        self._variables, self._rows = families
        self._anderson, self._log_concave = Anderson(memory), log_concave and memory > 0
        self._error = self._residual = np.inf
        self._swings = False

    def moved(
        self, state: Step, target: Cavities, damping: float, *, retry: bool, newton: bool
    ) -> tuple[Cavities, float]:
        """The next cavities and stiffness. With `newton`, the target is nearly Newton's."""
        quick = newton and state.residual < self._residual / _QUICK
        self._swings |= self._log_concave and state.residual > _SWING * self._residual
        self._residual, damping = state.residual, min(damping, 0.5 if self._swings else 1.0)
        plain = self._log_concave and damping == 1 and not state.stiffness
        if plain and (quick or state.residual > _FAR):
            return target, 0.0
        here = self._packed(state.given, state.stiffness)
        move = self._packed(target, 0.0) - here
        error = self._weighted(state, move)
        size = dot(error, error)
        if retry or state.stiffness or size > 4 * self._error:  # the error has doubled
            self._anderson.forget()
        self._error = size
        there = here + damping * move
        mixed = there if retry else self._anderson.mix(there, error)
        if plain and mixed is there:  # the target itself, whose tilted moments may be known
            return target, 0.0
        return self._unpacked(mixed, state.given)

    def _weighted(self, state: Step, move: Array) -> Array:
        """A change of the cavities, measured by its effect on the tilted distributions."""
        change, parts = _split(move, state.given), []
        if len(change.field):
            parts += felt(self._variables, change, state.variables.mean, state.variables.variance)
        if len(change.mean):
            family = self._rows
            both = state.found.variance, state.rows.variance
            variance, tilted = (family.flat_diagonal(family.felt_matrix(own)) for own in both)
            variance = np.maximum(variance, 1e-300)
            reach = np.abs(1 - tilted / variance)
            shift = family.felt_vector(change.mean).ravel() * np.sqrt(reach / variance)
            parts += [shift, change.variance * family.pairs(reach)]
        return np.concatenate([*parts, move[-1:]], axis=None)

    def _packed(self, cavities: Cavities, stiffness: float) -> Array:
        free = self._rows.unconstrained(cavities.variance)
        return np.concatenate([*cavities[:3], free, [stiffness]], axis=None)

    def _unpacked(self, vector: Array, like: Cavities) -> tuple[Cavities, float]:
        cavities, stiffness = _split(vector, like), float(vector[-1]) if vector[-1] > 1e-3 else 0.0
        return cavities._replace(variance=self._rows.constrained(cavities.variance)), stiffness


def felt(family: Family, change: Cavities, mean: Array, variance: Array) -> list[Array]:
    """A change of the variables' cavities, by its effect on marginals with these moments."""
    flat, push = family.flat_diagonal(variance), change.field + family.times(change.onsager, mean)
    return [push * np.sqrt(flat), change.onsager * family.pairs(flat)]


def _split(vector: Array, like: Cavities) -> Cavities:
    ends = [0, *accumulate(part.size for part in like)]
    spans = zip(like, pairwise(ends), strict=True)
    return Cavities(*(vector[start:end].reshape(part.shape) for part, (start, end) in spans))
