"""First guesses at a mixing matrix, for centred samples and sources of unit variance."""

import warnings

import numpy as np
from sklearn.decomposition import fastica
from sklearn.exceptions import ConvergenceWarning

from adatap.numerics.arrays import Array

_NULL = 1e-10  # of the largest eigenvalue: directions that the samples do not span


def first_mixing(
    samples: Array, skews: Array, attempt: int, generator: np.random.RandomState
) -> Array:
    """A matrix that explains the samples' covariance, with each source skewed like `skews`.

    Attempts take turns: noise-free ICA where it applies, the lines along which large samples
    lie, which suits sparse sources, and random directions.
    """
    count = len(skews)
    variances, axes = np.linalg.eigh(samples.T @ samples / len(samples))
    kept = np.flatnonzero(variances > _NULL * variances[-1])[-count:]
    if not kept.size:
        return np.zeros((samples.shape[1], count))
    deviations, axes = np.sqrt(variances[kept]), axes[:, kept]
    white = samples @ axes / deviations
    directions = generator.normal(size=(len(kept), count))
    if attempt % 3 == 0 and len(kept) == count:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # any rotation is a valid start
            directions = fastica(white, whiten=False, w_init=directions, max_iter=50)[1].T
    elif attempt % 3 != 2:
        directions = _lines(white, count, generator)
    left, _, right = np.linalg.svd(directions, full_matrices=False)
    directions = left @ right
    opposed = np.mean((white @ directions) ** 3, axis=0) * skews < 0
    return (axes * deviations) @ (directions * np.where(opposed, -1, 1))


def _lines(white: Array, count: int, generator: np.random.RandomState) -> Array:
    """Cluster the samples around lines through the origin, seeded far apart."""
    lines = generator.normal(size=(white.shape[1], count))
    lines /= np.linalg.norm(lines, axis=0)
    squares = np.sum(white**2, axis=1)
    for index in range(count):
        missed = (squares - np.max((white @ lines[:, :index]) ** 2, axis=1, initial=0)) ** 2
        if missed.sum() > _NULL:
            row = generator.choice(len(white), p=missed / missed.sum())
            lines[:, index] = white[row] / np.sqrt(squares[row])
    for _ in range(20):
        along = white @ lines
        nearest = np.abs(along) == np.abs(along).max(axis=1, keepdims=True)
        lines = lines + white.T @ (along * nearest)  # a line with no sample stays where it is
        lines /= np.linalg.norm(lines, axis=0)
    return lines
