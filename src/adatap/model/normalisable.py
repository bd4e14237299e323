"""Refusal of models whose weight provably has no finite integral."""

import numpy as np
from scipy.linalg import eigh

from adatap.model.observations import Observations
from adatap.numerics.arrays import Array
from adatap.numerics.cholesky import is_positive_definite
from adatap.numerics.products import column_major, gram
from adatap.priors import Prior


def check_normalisable(
    prior: Prior, couplings: Array, design: Array | None, observations: Observations | None
) -> None:
    """Raise if the couplings outgrow the prior's and the likelihood's tails in some direction.

    A model that passes may still be improper; the solver then finds no proper cavity.
    """
    if prior.onsager_limit is None:
        return
    size = len(couplings)
    tails = np.broadcast_to(prior.onsager_limit, size)
    free = np.flatnonzero(np.isfinite(tails))
    if not len(free):
        return
    curvature = -column_major(couplings if len(free) == size else couplings[np.ix_(free, free)])
    if design is not None and observations is not None:
        decay = observations.likelihood.tail_precision(observations.targets)
        decay = np.where(observations.weights > 0, decay, 0.0) * observations.weights
        if np.isinf(decay).any():
            return
        curvature = curvature + gram(design[:, free], decay)
    scale = max(curvature.max(), -curvature.min())
    # A flat direction is left to the solver: an exponential tail can still close it.
    if is_positive_definite(curvature, tails[free] + 1e-10 * scale + 1e-300):
        return
    curvature = np.tril(curvature) + np.tril(curvature, -1).T + np.diag(tails[free])
    low, high = (np.broadcast_to(edge, size)[free] for edge in prior.support)
    lowest = eigh(curvature, subset_by_index=(0, 0))[1][:, 0]
    for direction in (lowest, -lowest):
        reachable = np.where(np.isinf(np.where(direction > 0, high, low)), direction, 0.0)
        if reachable @ curvature @ reachable < -1e-12 * scale:
            raise ValueError(
                "the model cannot be normalised: couplings grows faster than the prior decays "
                f"in a direction led by variable {free[np.abs(reachable).argmax()]}. Weaken "
                "the couplings, or take a narrower or bounded prior"
            )
