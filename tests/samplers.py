"""Exact samplers, as independent truth."""

import numpy as np
from scipy.linalg import blas


def spike_and_slab_gibbs(design, targets, density, slab, noise, sweeps, seed=0):
    """Inclusion probabilities, with the coefficients integrated out."""
    rng = np.random.default_rng(seed)
    size = design.shape[1]
    both = np.c_[design, targets]
    seen = np.asfortranarray(both.T @ both / noise)  # both' (noise I + slab X_in X_in')^-1 both
    included, total = np.zeros(size, bool), np.zeros(size)
    for _ in range(sweeps):
        thresholds, start = rng.logistic(size=size), 0
        while True:
            own, sign = np.diagonal(seen)[:size], np.where(included, -1, 1)
            gain = sign * slab / (1 + sign * slab * own)
            odds = sign * (gain * seen[-1, :size] ** 2 - np.log1p(sign * slab * own)) / 2
            odds += np.log(density / (1 - density))
            flips = start + np.flatnonzero(((odds > thresholds) != included)[start:])
            if not len(flips):
                break
            start = flips[0] + 1
            column = seen[:, start - 1].copy()
            blas.dger(-gain[start - 1], column, column, a=seen, overwrite_a=1)
            included[start - 1] ^= True
        total += 1 / (1 + np.exp(-odds))
    return total / sweeps
