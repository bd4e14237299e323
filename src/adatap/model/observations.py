"""The rows of a model: what was observed, and how each observation counts."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from adatap.likelihoods import Likelihood
from adatap.model.checks import checked_vector
from adatap.numerics.arrays import Array, read_only


@dataclass(frozen=True)
class Observations:
    """Targets with their likelihood, offsets and weights.

    A row of weight w >= 1 is w `copies` of one site. Below 1 it is one copy of F^w, which is
    what `factor` computes; `likelihood` is always F itself.
    """

    likelihood: Likelihood
    targets: Array
    offsets: Array
    weights: Array
    factor: Likelihood
    copies: Array
    noise: Array  # of `factor`, where it is Gaussian in h; NaN elsewhere

    @classmethod
    def checked(
        cls, size: int, targets: Any, likelihood: Any, offsets: Any, weights: Any
    ) -> "Observations":
        """Validate the user's arguments for `size` rows."""
        if not isinstance(likelihood, Likelihood):
            raise ValueError(
                "likelihood must be an object from adatap.likelihoods, such as Probit(), "
                f"but it is {likelihood!r}"
            )
        likelihood = copy.deepcopy(likelihood)
        likelihood.check(size)
        targets = read_only(likelihood.check_targets(targets, size))
        if targets.ndim > 2 or len(targets) != size:
            raise ValueError(f"targets must have {size} rows, but its shape is {targets.shape}")
        offsets = checked_vector(offsets, "offsets", size, "row")
        weights = checked_vector(weights, "weights", size, "row")
        if weights.min() < 0:
            row = weights.argmin()
            raise ValueError(f"weights must not be negative, but row {row} has {weights[row]:g}")
        factor = likelihood.power(np.minimum(weights, 1)) if weights.min() < 1 else likelihood
        noise = np.broadcast_to(likelihood.gaussian_noise(targets), size)
        repeated = np.flatnonzero((noise == 0) & (weights != 0) & (weights != 1))
        if len(repeated):
            raise ValueError(
                f"weights must be 0 or 1 for an exact constraint, but row {repeated[0]} has "
                f"{weights[repeated[0]]:g}: such a model cannot be normalised"
            )
        noise = noise / np.where(weights > 0, np.minimum(weights, 1), np.nan)
        return cls(likelihood, targets, offsets, weights, factor, np.maximum(weights, 1), noise)

    def __len__(self) -> int:
        return len(self.weights)
