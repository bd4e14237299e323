"""Monte Carlo draws of -1/+1 spins with pairwise couplings."""

import numpy as np

from adatap.numerics.arrays import Array

_FEWEST_CHAINS = 1000  # a smaller population would not weigh the modes
_SWEEPS_FOR_Z = 200


def drawn(inputs: Array, rng: np.random.Generator) -> Array:
    """Independent spins with these inputs."""
    return np.where(rng.uniform(-1, 1, inputs.shape) < np.tanh(inputs), 1.0, -1.0)


def sweep(
    spins: Array,
    couplings: Array,
    fields: Array,
    rng: np.random.Generator,
    free: Array | None = None,
) -> None:
    """Redraw each spin of each row in turn from its conditional, in place; only where `free`."""
    for i in range(spins.shape[1]) if free is None else np.flatnonzero(free.any(axis=0)):
        new = drawn(spins @ couplings[i] + fields[i], rng)
        spins[:, i] = new if free is None else np.where(free[:, i], new, spins[:, i])


def draw(
    couplings: Array, fields: Array, count: int, n_sweeps: int, rng: np.random.Generator
) -> Array:
    """Population annealing for `n_sweeps`, then as many Gibbs sweeps to part the copies.

    Resampling gives each mode its weight, which chains that cannot cross between modes lack.
    """
    size = max(count, _FEWEST_CHAINS)
    spins = _annealed(couplings, fields, size, n_sweeps, rng)[0]
    spins = np.asfortranarray(spins[rng.permutation(size)[:count]])
    for _ in range(n_sweeps):
        sweep(spins, couplings, fields, rng)
    return spins


def annealed_log_z(couplings: Array, fields: Array) -> float:
    """ln of the sum over all spins. The seed is fixed, so that a machine has one score."""
    rng = np.random.default_rng(0)
    return _annealed(couplings, fields, _FEWEST_CHAINS, _SWEEPS_FOR_Z, rng)[1]


def _annealed(
    couplings: Array, fields: Array, size: int, n_sweeps: int, rng: np.random.Generator
) -> tuple[Array, float]:
    """A population of `size` rows, and its estimate of ln Z."""
    spins = np.asfortranarray(rng.choice([-1.0, 1.0], (size, len(fields))))
    log_weights, log_z = np.zeros(size), len(fields) * np.log(2)
    # Steps grow, so that very strong couplings also pass slowly through their freezing point.
    schedule = np.linspace(0, 1, n_sweeps + 1) ** 2
    for beta, step in zip(schedule[1:], np.diff(schedule), strict=True):
        log_weights += step * ((spins @ couplings / 2 + fields) * spins).sum(axis=1)
        weights = np.exp(log_weights - log_weights.max())
        if beta == 1 or weights.sum() ** 2 < size * (weights @ weights) / 2:
            log_z += log_weights.max() + np.log(weights.mean())
            edges = np.cumsum(weights)
            chosen = np.searchsorted(edges, (rng.random() + np.arange(size)) / size * edges[-1])
            spins, log_weights = np.asfortranarray(spins[chosen]), np.zeros(size)
        sweep(spins, beta * couplings, beta * fields, rng)
    return spins, float(log_z)
