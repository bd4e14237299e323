"""Clamping: fix a spin at each of its values, solve both halves, and weight them by their Z.

That removes the strongest correlations, above all the flip of all spins together. The models
with clamped spins are the leaves of a tree, and each may hold several fixed points.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from adatap.inference.driver import Driver, Outcome
from adatap.inference.sampling.tempering import Tempering
from adatap.inference.states.overlap import APART, heaviest_apart
from adatap.inference.structured.scheme import FixedPoint, Iterate, Lagging, Structured
from adatap.inference.structured.structure import Structure
from adatap.model.spins import Spins
from adatap.numerics.arrays import Array

_SPLITS = 3
_SPIN_STEPS, _FEWEST_STEPS, _HURRIED = 60_000, 300, 20  # of a search, and then of a solve
_RUNS = 4  # of the driver, from a rough fixed point to the tolerance
_SMALL, _LARGE = 30, 300  # spins: up to the first a parent is start enough; then solves are dear
_LONG_RANGE = 0.05  # of all variance, which a clamp must explain to be worth it on a large model
_ROUGH = 3e-3  # the residual at which a fixed point's weight and place are known
_NEAR = 0.02  # a residual beyond which a state is no fixed point even roughly
_MAGNETISED = 0.15  # the mean square of the means, from which the mirror image may be a mode
_FOREIGN = 4  # deviations along a state's mean, beyond which a draw is not of that state
_STALLED = 3.0  # nats added to a leaf that did not converge, so that it is split sooner
_NEGLIGIBLE = 1e-6  # of the weight
_GUESSING = 40  # sweeps of tempering, for the starts


class Piece(NamedTuple):
    """A fixed point of one leaf, over all the spins."""

    mean: Array
    covariance: Array
    log_z: float
    free: Array  # which spins are not clamped
    outcome: Outcome[FixedPoint]


def mixed(pieces: Sequence[Piece]) -> tuple[Array, Array, float]:
    """The mean, the covariance and ln Z of these pieces together."""
    logs, means = [p.log_z for p in pieces], np.array([p.mean for p in pieces])
    weights = softmax(logs)
    spread = (means - weights @ means).T * np.sqrt(weights)
    within = sum(weight * piece.covariance for weight, piece in zip(weights, pieces, strict=True))
    return weights @ means, within + spread @ spread.T, float(np.logaddexp.reduce(logs))


class _Budget:
    """The steps of all the rough solves of a search. Once they are spent, each gets only a few."""

    def __init__(self, size: int) -> None:
        self.left = max(_SPIN_STEPS // size, _FEWEST_STEPS)

    @property
    def max_iter(self) -> int | None:
        return None if self.left > 0 else _HURRIED


class _Leaf:
    """The model with the spins fixed where `clamps` is not 0."""

    def __init__(self, spins: Spins, clamps: Array, structure: Structure, budget: _Budget) -> None:
        self.clamps, self._structure, self._budget = clamps, structure, budget
        self._free = np.flatnonzero(clamps == 0)[structure.order]
        self._fields = (spins.fields + spins.couplings @ clamps)[self._free]
        self._constant = spins.log_weight(clamps)
        self._found: list[Piece] = []
        self.pieces: list[Piece] = []

    @property
    def urgency(self) -> float:
        """Its ln Z, and more if it did not converge."""
        stalled = self.pieces[0].outcome.status != "converged"
        return np.logaddexp.reduce([piece.log_z for piece in self.pieces]) + _STALLED * stalled

    def search(self, starts: Sequence[Array], guesses: Array, n_starts: int) -> None:
        """Solve from all `starts`, then from the mirror image and the guesses that are new."""
        for start in starts:
            self._add(start)
        best = self.pieces[0].mean
        if self.clamps.any() and len(best) <= _LARGE and np.mean(best**2) > _MAGNETISED:
            self._add(-best)
        for guess in guesses[(guesses * self.clamps >= 0).all(axis=1)]:
            if n_starts and all(_is_foreign(guess, piece) for piece in self.pieces):
                self._add(guess)
                n_starts -= 1

    def finished(self, least: float, tol: float) -> list[Piece]:
        """The pieces whose ln Z reaches `least`, solved to `tol`. Two may then turn out as one."""
        found = [self._polished(piece, tol) for piece in self.pieces if piece.log_z >= least]
        return heaviest_apart(found, _overlap) if len(found) > 1 else found

    def _polished(self, piece: Piece, tol: float) -> Piece:
        """Slow convergence gets further runs, as long as each one pays."""
        for _ in range(_RUNS):
            before, piece = piece.outcome.residual, self._solved(piece.outcome.solution.last, tol)
            if not tol < piece.outcome.residual < before / 2:
                break
        return piece

    def _solved(self, start: Array | Iterate, tol: float, max_iter: int | None = None) -> Piece:
        """The fixed point that a guess of all the means, or an iterate, leads to."""
        if not isinstance(start, Iterate):
            start = start[self._free]
        schemes = (kind(self._structure, self._fields, start) for kind in (Structured, Lagging))
        outcome = Driver(tol, max_iter).run(schemes)
        found, mean = outcome.solution, self.clamps.copy()
        covariance = np.zeros((len(mean),) * 2)
        mean[self._free], covariance[np.ix_(self._free, self._free)] = found.mean, found.covariance
        return Piece(mean, covariance, found.log_z + self._constant, self.clamps == 0, outcome)

    def _add(self, start: Array) -> None:
        """Keep the best fixed points that do not overlap, or else the nearest thing to one."""
        self._found.append(new := self._solved(start, _ROUGH, self._budget.max_iter))
        self._budget.left -= len(new.outcome.history)
        if near := [piece for piece in self._found if piece.outcome.residual <= _NEAR]:
            self.pieces = heaviest_apart(near, _overlap)
        else:
            self.pieces = [min(self._found, key=lambda piece: piece.outcome.residual)]


def clamped(
    spins: Spins, width: int, rng: np.random.Generator, n_starts: int, tol: float
) -> list[Piece]:
    """The pieces that carry weight, after splitting the heaviest leaf a few times."""
    couplings, size = spins.couplings.toarray(), len(spins.fields)
    guesses, cold, budget = np.empty((0, size)), np.zeros(size), _Budget(size)
    if size > _SMALL:
        chains = Tempering(spins, rng)
        chains.advance(_GUESSING)
        guesses = chains.states()
    leaves = [_Leaf(spins, cold, Structure(couplings, width), budget)]
    leaves[0].search([cold], guesses, n_starts)
    # With no fields, one half of the first split is the mirror image of the other.
    mirrored = size > 1 and not spins.fields.any()
    for split in range(min(_SPLITS, size - 1)):
        halving = mirrored and not split
        parent = max(leaves, key=lambda leaf: leaf.urgency)
        covariance, free = mixed(parent.pieces)[1], parent.clamps == 0
        explained = (covariance**2).sum(axis=1) / (covariance.diagonal() + _NEGLIGIBLE)
        if size > _LARGE and not halving and explained.max() < _LONG_RANGE * np.trace(covariance):
            break
        spin = np.where(free, explained, -1).argmax()
        free[spin] = False
        structure = Structure(couplings[np.ix_(free, free)], width)
        starts = [piece.mean for piece in parent.pieces[:n_starts]] + [cold] * (size > _SMALL)
        leaves.remove(parent)
        for value in (1,) if halving else (-1, 1):
            clamps = parent.clamps + value * (np.arange(size) == spin)
            leaves.append(_Leaf(spins, clamps, structure, budget))
            leaves[-1].search(starts, guesses, n_starts)
    least = logsumexp([p.log_z for leaf in leaves for p in leaf.pieces]) + np.log(_NEGLIGIBLE)
    pieces = [piece for leaf in leaves for piece in leaf.finished(least, tol)]
    return pieces + [piece._replace(mean=-piece.mean) for piece in pieces if mirrored]


def apart(one: Piece, other: Piece) -> bool:
    """Whether two pieces are different modes of the spins that are free in both."""
    gap = (one.mean - other.mean) * (one.free & other.free)
    deviations = sum(np.sqrt(max(gap @ piece.covariance @ gap, 0)) for piece in (one, other))
    return bool(gap @ gap > max(APART * deviations, _NEAR))


def _overlap(one: Piece, other: Piece) -> bool:
    return not apart(one, other)


def _is_foreign(draw: Array, piece: Piece) -> bool:
    mean = piece.mean
    return bool(mean @ (mean - draw) > _FOREIGN * np.sqrt(abs(mean @ piece.covariance @ mean)) + 1)
