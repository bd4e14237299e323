"""The missing spins of each row given its observed ones, by adaptive TAP."""

from typing import NamedTuple

import numpy as np

from adatap.inference.batch.solver import solve_batch_quietly
from adatap.inference.states.mixture import find_states
from adatap.learning.boltzmann.fit import distinct_rows
from adatap.model import Model
from adatap.numerics.arrays import Array
from adatap.priors import Ising

_ENTRIES = 2**21  # of the couplings in one batch
_RELAXATIONS = 40


class Conditional(NamedTuple):
    """For each row: the mean spins, ln of the weight summed over its gaps, and convergence."""

    mean: Array
    log_weight: Array
    converged: Array


def condition(couplings: Array, fields: Array, spins: Array, corrected: bool) -> Conditional:
    """Sum over the spins marked 0. A row of zeros gives the machine's own means and ln Z.

    If `corrected`, each sum includes the leading correction to adaptive TAP.
    """
    rows, index = distinct_rows(spins)
    inputs = rows @ couplings + fields
    n_missing = (rows == 0).sum(axis=1)
    log_weight = ((inputs + fields) * rows).sum(axis=1) / 2 + n_missing * np.log(2)
    converged = np.ones(len(rows), dtype=bool)
    for size in np.unique(n_missing[n_missing > 0]):
        group, length = np.flatnonzero(n_missing == size), max(1, _ENTRIES // size**2)
        for block in np.split(group, np.arange(length, len(group), length)):
            gaps = np.nonzero(rows[block] == 0)[1].reshape(len(block), size)
            where = block[:, None], gaps
            part = _solve_stack(
                couplings[gaps[:, :, None], gaps[:, None, :]], inputs[where], corrected
            )
            rows[where], converged[block] = part.mean, part.converged
            log_weight[block] += part.log_weight
    return Conditional(rows[index], log_weight[index], converged[index])


def _solve_stack(couplings: Array, fields: Array, corrected: bool) -> Conditional:
    """One batch for the problems with a single mode, and a search of states for each other."""
    mean, log_z = np.empty(fields.shape), np.empty(len(fields))
    converged = np.zeros(len(fields), dtype=bool)
    if (plain := _has_one_mode(couplings, fields)).any():
        batch = solve_batch_quietly(
            Model(Ising(), couplings=couplings[plain], fields=fields[plain])
        )
        mean[plain], log_z[plain], converged[plain] = batch.mean, batch.log_z, batch.converged
        if corrected:
            log_z[plain] += batch.log_z_correction()
    for row in np.flatnonzero(~converged):
        states = find_states(Model(Ising(), couplings=couplings[row], fields=fields[row]))
        mean[row], log_z[row], converged[row] = states.mean, states.log_z, states.converged
        if corrected:
            log_z[row] += states.weights @ [state.log_z_correction() for state in states.states]
    return Conditional(mean, log_z, converged)


def _has_one_mode(couplings: Array, fields: Array) -> Array:
    """Whether naive mean field, which splits into modes sooner than TAP, is seen not to split.

    It cannot if the top eigenvalue is below 1. Otherwise it is relaxed from both signs of the
    two top eigenvectors, and all must meet.
    """
    values, vectors = np.linalg.eigh(couplings)
    plain = values[:, -1] < 1
    corners = np.where(vectors[~plain][:, :, -2:] < 0, -1.0, 1.0)
    means = np.concatenate([corners, -corners], axis=2)
    couplings, fields = couplings[~plain], fields[~plain, :, None]
    for _ in range(_RELAXATIONS):
        means = (means + np.tanh(couplings @ means + fields)) / 2
    plain[~plain] = np.ptp(means, axis=2).max(axis=1) < 0.05
    return plain
