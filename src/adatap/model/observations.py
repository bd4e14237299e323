"""The rows of a model: what was observed, and how each observation counts."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from adatap.likelihoods import Likelihood
from adatap.model.checks import checked_vector
from adatap.model.cluster_order import refuse_reordered
from adatap.model.stacks import checked_vectors, count_problems, parameters, select
from adatap.numerics.arrays import Array, finite_array, read_only
from adatap.numerics.errors import RowError
from adatap.numerics.families import SCALARS, Family, family_of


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
    family: Family = SCALARS
    paired: bool = False  # whether each two rows in turn are the parts of one complex row

    @classmethod
    def checked(
        cls, size: int, targets: Any, likelihood: Any, offsets: Any, weights: Any
    ) -> "Observations":
        """Validate the user's arguments for `size` rows."""
        likelihood = checked_likelihood(likelihood, size, targets)
        refuse_reordered(targets=targets, offsets=offsets, weights=weights)
        targets = read_only(likelihood.check_targets(targets, size))
        axes = 1 + (likelihood.target_columns > 1)
        if not axes <= targets.ndim <= axes + 1 or targets.shape[-axes] != size or not targets.size:
            raise ValueError(f"targets must have {size} rows, but its shape is {targets.shape}")
        count_problems({"targets": (targets, axes), **parameters(likelihood)})
        family = family_of(likelihood.components(targets), relative=likelihood.is_relative)
        offsets = checked_offsets(offsets, size, family)
        weights = checked_vector(weights, "weights", size, "row")
        if weights.min() < 0:
            row = weights.argmin()
            raise RowError("weights must not be negative, but row ", row, f" has {weights[row]:g}")
        factor = likelihood.power(np.minimum(weights, 1)) if weights.min() < 1 else likelihood
        noise = likelihood.gaussian_noise(targets) + np.zeros(size)
        repeated = np.nonzero((noise == 0) & (weights != 0) & (weights != 1))[-1]
        if len(repeated):
            raise RowError(
                "weights must be 0 or 1 for an exact constraint, but row ",
                repeated[0],
                f" has {weights[repeated[0]]:g}: such a model cannot be normalised",
            )
        if noise.ndim > 1 and np.array_equal(noise, noise[:1] + 0 * noise, equal_nan=True):
            noise = noise[0]  # problems that share it can share a Gram matrix
        noise = noise / np.where(weights > 0, np.minimum(weights, 1), np.nan)
        copies = np.maximum(weights, 1)
        return cls(likelihood, targets, offsets, weights, factor, copies, noise, family)

    @cached_property
    def whole(self) -> "Observations":
        """The rows as the user gave them, so that a complex one is one block."""
        if not self.paired:
            return self
        likelihood, targets = self.likelihood.in_pairs(self.targets)
        given = targets, likelihood, self.offsets.reshape(-1, 2), self.weights[::2]
        return Observations.checked(len(targets), *given)

    def under(self, likelihood: Likelihood) -> "Observations":
        """The same rows under another likelihood of the same kind."""
        return Observations.checked(len(self), self.targets, likelihood, self.offsets, self.weights)

    def without(self, row: int) -> "Observations":
        """With one copy of that row of `whole` removed."""
        weights, parts = self.weights.copy(), 1 + self.paired
        weights[parts * row : parts * (row + 1)] = max(weights[parts * row] - 1, 0)
        rows = Observations.checked(len(self), self.targets, self.likelihood, self.offsets, weights)
        return replace(rows, paired=self.paired)

    @property
    def target_axes(self) -> int:
        """The axes of one problem's targets."""
        return 1 + (self.likelihood.target_columns > 1)

    def select(self, index: Any) -> "Observations":
        """The rows of the problems `index` of a stack."""
        return replace(
            self,
            likelihood=self.likelihood._of_problems(index),
            factor=self.factor._of_problems(index),
            targets=select(self.targets, self.target_axes, index),
            offsets=select(self.offsets, 1, index),
            noise=select(self.noise, 1, index),
        )

    def __len__(self) -> int:
        return len(self.weights)


def checked_offsets(offsets: Any, size: int, family: Family) -> Array:
    """A number, or one for each row; for blocks, for each of its components."""
    if not family.shape:
        return checked_vectors(offsets, "offsets", size, "row")
    array, shape = finite_array(offsets, "offsets"), (size, family.size)
    if array.shape not in ((), shape):
        raise ValueError(
            f"offsets must be a number or have a value for each row and class, shape {shape}, "
            f"but its shape is {array.shape}"
        )
    return read_only(array + np.zeros(shape))


def checked_likelihood(likelihood: object, size: int, targets: Any = None) -> Likelihood:
    """A copy of a likelihood that suits `size` rows."""
    if not isinstance(likelihood, Likelihood):
        raise ValueError(
            "likelihood must be an object from adatap.likelihoods, such as Probit(), "
            f"but it is {likelihood!r}"
        )
    likelihood = likelihood._for_stack(targets, size)
    likelihood.check(size)
    return copy.deepcopy(likelihood)
