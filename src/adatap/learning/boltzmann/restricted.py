"""A machine whose couplings all join a visible spin to a hidden one, and sums over its spins."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from adatap.inference.batch.solver import solve_batch_quietly
from adatap.learning.boltzmann.sampling import drawn
from adatap.likelihoods import Likelihood
from adatap.likelihoods.rows import Response
from adatap.model import Model
from adatap.numerics.arrays import Array
from adatap.priors import Discrete, Ising

# TAP sums over one hidden spin in five, and three at most. With more, a clamped machine still has
# several modes, and the fit learns to hide weight in those that the solver misses.
_SHARE, _FREE = 5, 3
_COUNTING, _COOLER = 0.6, 0.7  # the least effective share of the draws; a step of tempering
_LEAN = 0.9  # the size of those spins' means at the start
_STEPS, _TOL = 8, 0.05  # of the solve; its error is then below the noise of the clamps


def log_two_cosh(x: Array) -> Array:
    """ln of the sum of exp(S x) over a spin S."""
    size = np.abs(x)
    return size + np.log1p(np.exp(-2 * size))


class Restricted(NamedTuple):
    """The weight exp(v' couplings h + visible' v + hidden' h), for spins v and h."""

    couplings: Array
    visible: Array
    hidden: Array

    @classmethod
    def of(cls, couplings: Array, fields: Array, size: int) -> "Restricted":
        """From the couplings and fields of all spins, of which the first `size` are visible."""
        return cls(couplings[:size, size:], fields[:size], fields[size:])

    def whole(self) -> tuple[Array, Array]:
        """The reverse of `of`."""
        size, count = self.couplings.shape
        upper = np.pad(self.couplings, ((0, count), (size, 0)))
        return upper + upper.T, np.concatenate([self.visible, self.hidden])

    def to_hidden(self, rows: Array) -> Array:
        """The inputs of the hidden spins, given rows of visible ones."""
        return rows @ self.couplings + self.hidden

    def to_visible(self, states: Array) -> Array:
        """The inputs of the visible spins, given rows of hidden ones."""
        return states @ self.couplings.T + self.visible

    def redrawn(self, rows: Array, rng: np.random.Generator) -> Array:
        """Rows of visible spins after one Gibbs sweep."""
        return drawn(self.to_visible(drawn(self.to_hidden(rows), rng)), rng)


class SummedSpin(Likelihood):
    """2 cosh(h): what is left of a visible spin with input h, once it is summed over."""

    def log_density(self, targets: Array, h: Array) -> Array:
        return log_two_cosh(h)

    def response(self, targets: Array, mean: Array, variance: Array) -> Response:
        slope = np.tanh(mean)
        spread = 1 - slope**2
        return Response(log_two_cosh(mean) + variance / 2, slope, -spread, 1 + variance * spread)


def free_energy_slopes(
    machine: Restricted, chains: Array, count: int, rng: np.random.Generator
) -> Restricted:
    """The gradient of TAP's ln Z, which is the machine's own `<v h>`, `<v>` and `<h>`.

    A trained machine has many modes, and a fixed point describes one. So some hidden spins are
    clamped, at `count` values drawn given the visible rows `chains`, and TAP sums over the rest.
    Each clamped Z, over the chance of its draw, estimates the whole Z. Modes thus get their
    weights from their free energies, even if the chains cannot cross between them.
    """
    order = rng.permutation(len(machine.hidden))
    free, held = np.split(order, [min(_FREE, len(order) // _SHARE)])
    inputs = machine.to_hidden(chains)
    draws = drawn(inputs[np.linspace(0, len(chains) - 1, count).astype(int)], rng)
    clamps, first, copies = np.unique(draws[:, held], axis=0, return_index=True, return_counts=True)
    log_chances = clamps @ inputs[:, held].T - log_two_cosh(inputs[:, held]).sum(axis=1)
    sums = _clamped(machine, draws[first], free)
    shares = _shares(sums.log_z - logsumexp(log_chances, axis=1), copies)
    pairs = sums.visible.T * shares @ sums.hidden
    pairs[:, free] += np.tensordot(shares, sums.covariance, 1)
    return Restricted(pairs, shares @ sums.visible, shares @ sums.hidden)


def _shares(log_weights: Array, copies: Array) -> Array:
    """Tempered until enough draws count. With many hidden spins one would outweigh the rest."""
    power = 1.0
    while True:
        shares = softmax(power * log_weights + np.log(copies))
        if not _COUNTING * copies.sum() * (shares**2 / copies).sum() > 1:
            return shares
        power *= _COOLER


class _Sums(NamedTuple):
    """For each clamped machine: ln Z up to a constant, the means, and visible by free spins."""

    log_z: Array
    visible: Array
    hidden: Array
    covariance: Array


def _clamped(machine: Restricted, states: Array, free: Array) -> _Sums:
    """By adaptive TAP on the `free` hidden spins, which start from their values in `states`."""
    design, hidden = machine.couplings[:, free], states.copy()
    hidden[:, free] = 0
    offsets, constant = machine.to_visible(hidden), hidden @ machine.hidden
    if not len(free):
        log_z = constant + log_two_cosh(offsets).sum(axis=1)
        return _Sums(log_z, np.tanh(offsets), hidden, np.empty((*offsets.shape, 0)))
    targets, factor = np.zeros(len(design)), SummedSpin()
    with_prior = partial(Model, design=design, targets=targets, likelihood=factor, offsets=offsets)
    leaning = Discrete([-1, 1], (1 + _LEAN * states[:, free, None] * [-1, 1]) / 2)
    start = solve_batch_quietly(with_prior(leaning), max_iter=1)
    model = with_prior(Ising(), fields=machine.hidden[free])
    batch = solve_batch_quietly(model, tol=_TOL, max_iter=_STEPS, init=start)
    hidden[:, free] = batch.mean
    _, visible, curvature, ratio = factor.response(targets, *batch._row_cavities)
    # Linear response: a visible spin follows its input, and so the free spins.
    covariance = -(curvature / ratio)[:, :, None] * (design @ batch.covariance())
    return _Sums(constant + batch.log_z, visible, hidden, covariance)
