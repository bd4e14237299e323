"""Parallel tempering for spins.

A ladder holds a copy of the spins at each of several inverse temperatures, its rungs. Neighbouring
rungs swap their copies, so a copy that is stuck in one mode can melt and freeze into another.
All copies of all ladders are the columns of one array.
"""

from collections.abc import Iterator
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import block_array, csr_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.special import logsumexp

from adatap.inference.sampling.chains import MORE_SWEEPS, Averages, Chains, standard_error
from adatap.inference.trust.verdict import Finding
from adatap.model.spins import Spins
from adatap.numerics.arrays import Array
from adatap.numerics.memory import require_memory

_MELTED = 1.0  # beta times the couplings' top eigenvalue, below which spins move freely
_RUNGS = 0.6  # for each e-fold of beta and each root of the size: about half of all swaps succeed
_MOST_RUNGS = 200
_LADDERS = 16, 64  # fewer give no steady error bar; more only share the bias of short runs
_ENTRIES = 50_000  # spins in all copies, which still fit in the processor's cache
_BUDGET = 2e9  # updates of one spin: about 25 seconds
_CALL, _PRODUCT = 4000, 1 / 30  # the cost in updates of one group's calls, and of one coupling
_TRIPS = 3  # of each copy on average, from the hottest rung to the coldest, to forget its start
_FROZEN = 3.0  # beta times a typical coupling, at which annealing ends
_ANNEALED, _GREEDY = 4, 10  # sweeps of tempering for one of annealing; then, at zero temperature
_DENSE = 0.1  # the share of nonzero couplings from which a dense product is faster
_SINGLE = 1e4  # the largest log weight that single precision holds to 0.001


class _Group(NamedTuple):
    """Spins with no coupling among them, and their couplings to those before and after."""

    rows: slice
    before: Array | csr_array
    after: Array | csr_array


class Tempering(Chains):
    """Independent ladders, whose coldest rung is the model."""

    name = "tempering"
    first_sweeps = 1000

    def __init__(self, spins: Spins, rng: np.random.Generator) -> None:
        self.spins, self._rng, size = spins, rng, len(spins.fields)
        colours = _colours(spins.couplings)
        self._order = np.argsort(colours, kind="stable")
        total = np.abs(spins.couplings.data).sum() / 2 + np.abs(spins.fields).sum()
        kind = np.float32 if total < _SINGLE else np.float64
        couplings = spins.couplings[self._order][:, self._order].astype(kind)
        if couplings.nnz > _DENSE * size**2:
            couplings = couplings.toarray()
        self._fields = spins.fields[self._order].astype(kind)
        self._groups = [
            _Group(slice(a, b), couplings[a:b, :a], couplings[a:b, b:])
            for a, b in pairwise([0, *np.cumsum(np.bincount(colours))])
        ]
        self.betas = _ladder(spins.couplings, rng)
        n_ladders = int(np.clip(_ENTRIES // (size * len(self.betas)), *_LADDERS))
        copies = len(self.betas) * n_ladders
        require_memory(48.0 * size * copies, f"tempering {size:,} spins", "Use solve.")
        self._x = rng.choice(np.array([-1, 1], kind), (size, copies))
        # Cooling from disorder seldom finds a narrow ordered mode, so half the copies start in one.
        self._x[:, rng.random(copies) < 0.5] = _ordered(spins.couplings)[self._order, None]
        self._column = np.arange(copies).reshape(-1, n_ladders)  # of each rung of each ladder
        self._melted = np.zeros(copies, bool)  # since it was last on the coldest rung
        self._trips, self._turn, self._top = np.zeros(n_ladders), 0, -np.inf
        cost = copies * (size + _PRODUCT * spins.couplings.nnz) + _CALL * len(self._groups)
        self.most_sweeps = max(int(_BUDGET / cost), Chains.first_sweeps)

    def advance(self, n_sweeps: int) -> Averages:
        total = np.zeros((len(self._x), len(self._trips)))
        beta = np.empty(self._x.shape[1], self._x.dtype)
        steps = -np.diff(self.betas)[:, None]
        ratios = np.full(self._column[1:].shape, -np.inf)
        for _ in range(n_sweeps):
            beta[self._column] = self.betas[:, None]
            log_weights = self._sweep(beta, total)
            if log_weights.max() > self._top:
                self._consider(self._x[:, log_weights.argmax()])
            np.logaddexp(ratios, steps * log_weights[self._column[1:]], out=ratios)
            self._swap(log_weights)
        self._log_ratios = ratios - np.log(n_sweeps)
        self._anneal(n_sweeps // _ANNEALED)
        up = np.empty(total.shape[::-1])
        up[:, self._order] = (1 + total.T / n_sweeps) / 2
        low, high = self.spins.centre - self.spins.half, self.spins.centre + self.spins.half
        both = (low, high), (low**2, high**2), (low != 0, high != 0)
        return Averages(*((1 - up) * a + up * b for a, b in both), up)  # type: ignore[call-arg]

    def states(self) -> Array:
        """The spins on each ladder's coldest rung, one a row, the heaviest first."""
        states = self._x[np.argsort(self._order)][:, self._column[0]].T.astype(float)
        return np.array(sorted(states, key=self.spins.log_weight, reverse=True))

    def log_z_gain(self) -> tuple[float, float]:
        """ln Z of the coldest rung less that of the hottest, and its standard error.

        The ratio of two neighbours' Z is the mean ratio of their weights on the hotter one. The
        sweeps are those of the last advance.
        """
        each = logsumexp(self._log_ratios, axis=1, keepdims=True) - np.log(len(self._trips))
        return each.sum(), float(standard_error(np.exp(self._log_ratios - each).sum(axis=0)))

    @property
    def mixing(self) -> float:
        """The trips down the ladder so far, as a share of those that are needed."""
        return self._trips.mean() / len(self.betas) / _TRIPS

    def findings(self) -> Iterator[Finding]:
        trips = self.mixing * _TRIPS
        yield Finding(
            f"Each copy of the spins came from the hottest of {len(self.betas)} temperatures to "
            f"the coldest {trips:.3g} times on average (at least {_TRIPS} are needed).",
            "" if trips >= _TRIPS else MORE_SWEEPS,
        )

    def unseen(self, n_sweeps: int) -> Array:
        """One excursion to the other value, of ten sweeps, in one of the ladders."""
        return 2 * self.spins.half * 10 / (n_sweeps * len(self._trips))

    def _sweep(self, beta: Array, total: Array) -> Array:
        """Redraw every spin, then offer to flip them all. Returns each copy's log weight.

        `total` gains the cold spins' conditional means, which vary less than the spins do.
        """
        x, pairs = self._x, np.zeros(len(beta))
        for rows, before, after in self._groups:
            earlier = before @ x[: rows.start]
            mean = after @ x[rows.stop :]
            mean += earlier
            mean += self._fields[rows, None]
            mean *= beta
            np.tanh(mean, out=mean)
            total[rows] += mean[:, self._column[0]]
            noise = self._rng.random(mean.shape, x.dtype)
            noise *= 2
            noise -= 1
            np.greater(mean, noise, out=x[rows])
            x[rows] *= 2
            x[rows] -= 1
            pairs += np.einsum("ij,ij->j", x[rows], earlier)
        singles = self._fields @ x
        signs = np.where(2 * beta * singles > self._rng.logistic(size=len(beta)), 1, -1)
        x *= signs.astype(x.dtype)
        return pairs + signs * singles

    def _swap(self, log_weights: Array) -> None:
        """Even and odd pairs of rungs take turns, which keeps a copy moving in one direction."""
        self._turn = first = 1 - self._turn
        cold, hot = self._column[first:-1:2], self._column[first + 1 :: 2]
        steps = -np.diff(self.betas)[first::2, None]
        gain = steps * (log_weights[hot] - log_weights[cold])
        swapped = gain > -self._rng.exponential(size=gain.shape)
        cold[swapped], hot[swapped] = hot[swapped], cold[swapped]
        self._melted[self._column[-1]] = True
        self._trips += self._melted[self._column[0]]
        self._melted[self._column[0]] = False

    def _anneal(self, n_sweeps: int) -> None:
        """Offer as `best` what the cold copies become when they are cooled until they freeze."""
        x, typical = self._x[:, self._column[0]], np.abs(self.spins.couplings.data)
        frozen = max(_FROZEN / np.median(typical), 1) if len(typical) else 1
        for beta in [*np.geomspace(1, frozen, n_sweeps), *[np.inf] * _GREEDY]:
            for rows, before, after in self._groups:
                field = before @ x[: rows.start] + after @ x[rows.stop :] + self._fields[rows, None]
                noise = self._rng.logistic(size=field.shape) / (2 * beta)
                x[rows] = np.where(field > noise, 1, -1)
        for state in x.T:
            self._consider(state)

    def _consider(self, copy: Array) -> None:
        spins, state = self.spins, np.empty(len(copy))
        state[self._order] = copy
        if (log_weight := spins._replace(constant=0.0).log_weight(state)) > self._top:
            self._top, self.best = log_weight, spins.centre + spins.half * state


def _colours(couplings: csr_array) -> Array:
    """A small number for each spin that none of its neighbours has."""
    colours = np.full(couplings.shape[0], -1)
    for i, (start, stop) in enumerate(pairwise(couplings.indptr)):
        taken = set(colours[couplings.indices[start:stop]].tolist())
        colours[i] = next(colour for colour in count() if colour not in taken)
    return colours


def _ordered(couplings: csr_array) -> Array:
    """A state that satisfies every coupling on the tree of the strongest ones."""
    costs = -abs(couplings)
    # SciPy 1.13 finds a tree only with 32-bit indices.
    costs.indices, costs.indptr = costs.indices.astype(np.int32), costs.indptr.astype(np.int32)
    tree = couplings * (minimum_spanning_tree(costs) != 0)
    # A node for each value of each spin: the tree links them into a state and its mirror image.
    links = block_array([[tree > 0, tree < 0], [tree < 0, tree > 0]])
    up, down = connected_components(links, directed=False)[1].reshape(2, -1)
    return np.sign(down - up)


def _ladder(couplings: csr_array, rng: np.random.Generator) -> Array:
    """Inverse temperatures from 1 down to where the spins melt."""
    if not couplings.nnz:
        return np.ones(1)
    scale = np.abs(couplings.data).max()
    vector, top = rng.standard_normal(couplings.shape[0]), 0.0
    for _ in range(30):  # the power method
        vector = couplings @ vector / scale
        vector /= (top := float(np.linalg.norm(vector)))
    span = max(np.log(top * scale / _MELTED), 0)
    rungs = 1 + int(np.ceil(_RUNGS * np.sqrt(len(vector)) * span))
    return np.exp(-np.linspace(0, span, min(rungs, _MOST_RUNGS)))
