"""A binary pairwise problem as its source wrote it, and its conversion to a `Model` of spins."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from adatap.model import Model
from adatap.numerics.arrays import Array
from adatap.priors import Ising

MOST_VARIABLES = 1_000_000
LARGEST_TERM = 1e100
VALUES = {"spin": (-1, 1), "binary": (0, 1)}


@dataclass(frozen=True, eq=False, repr=False)
class IsingProblem:
    """States x of weight exp(-beta E), where -E = constant + fields'x + x'(couplings)x/2.

    Attributes:
        labels: the source's name for each variable, in the order of the arrays.
        vartype: the coding of x, "spin" for -1/+1 or "binary" for 0/1.
        couplings: sparse and symmetric, with no diagonal. Positive ones align, whatever the
            sign of the source.
        fields: one for each variable.
        constant: the term that no variable enters.
        clamped: the value of each variable that can take only one, by label.
        convention: the source's sign and index base, in words.
        notes: what else the reader found, such as skipped titles or an evidence file.
    """

    labels: tuple[Hashable, ...]
    vartype: str
    couplings: sparse.csr_array
    fields: Array
    constant: float
    clamped: Mapping[Hashable, int] = field(default_factory=dict)
    convention: str = ""
    notes: tuple[str, ...] = ()

    @property
    def free(self) -> Array:
        """The positions in `labels` of the variables that are not clamped: those of `model`."""
        return np.flatnonzero([label not in self.clamped for label in self.labels])

    def energy(self, states: ArrayLike) -> Array:
        """E of a state, or of each row, in the source's coding. Against a clamp it is infinite."""
        x, values = np.asarray(states), VALUES[self.vartype]
        if x.ndim not in (1, 2) or x.shape[-1] != len(self.labels):
            raise ValueError(f"states must have {len(self.labels)} columns, not shape {x.shape}")
        if not np.isin(x, values).all():
            raise ValueError(f"states of {self.vartype} variables must hold only {values}")
        held = self._held()
        allowed = (np.isnan(held) | (x == held)).all(axis=-1)
        return np.where(allowed, -self._log_weight(x.astype(float)), np.inf)[()]

    def model(self, *, beta: float = 1.0) -> Model:
        """The model of the free variables as spins, with +1 for the higher state."""
        _check_beta(beta)
        free, (low, high) = self.free, VALUES[self.vartype]
        if not len(free):
            raise ValueError("the problem has no free variable, so there is nothing to solve")
        half = (high - low) / 2
        fields = beta * half * (self.fields + self.couplings @ self._centre())[free]
        couplings = beta * half**2 * self.couplings[free][:, free]
        return Model(Ising(), couplings=couplings, fields=fields)

    def log_partition(self, log_z: float, *, beta: float = 1.0) -> float:
        """ln of the sum of exp(-beta E) over states, from the `log_z` of `model` at that beta."""
        _check_beta(beta)
        return float(log_z + len(self.free) * np.log(2) + beta * self._log_weight(self._centre()))

    def _held(self) -> Array:
        return np.array([self.clamped.get(label, np.nan) for label in self.labels], dtype=float)

    def _centre(self) -> Array:
        """x where every free spin is 0."""
        return np.nan_to_num(self._held(), nan=sum(VALUES[self.vartype]) / 2)

    def _log_weight(self, x: Array) -> Array:
        return self.constant + ((self.fields + (self.couplings @ x.T).T / 2) * x).sum(axis=-1)

    def __repr__(self) -> str:
        return (
            f"<IsingProblem: {len(self.labels)} {self.vartype} variables, "
            f"{self.couplings.nnz // 2} couplings, {len(self.clamped)} clamped>"
        )


def from_terms(
    labels: Sequence[Hashable],
    vartype: str,
    terms: Sequence[tuple[int, int, float]] | Array,
    constant: float = 0.0,
    **details: Any,
) -> IsingProblem:
    """Sum terms (i, j, w) of the log weight, by position: w x_i x_j, or w x_i where j is i."""
    size, table = len(labels), np.asarray(terms, dtype=float).reshape(-1, 3)
    check_size(size)
    (first, second), weights = table[:, :2].T.astype(np.intp), table[:, 2]
    if not (np.abs(np.append(weights, constant)) <= LARGEST_TERM).all():
        raise ValueError(f"every term must be finite, and at most {LARGEST_TERM:g} in size")
    pair = first != second
    fields = np.bincount(first[~pair], weights[~pair], size).astype(float)
    once = sparse.csr_array((weights[pair], (first[pair], second[pair])), shape=(size, size))
    return IsingProblem(tuple(labels), vartype, once + once.T, fields, float(constant), **details)


def check_size(size: int, place: str = "") -> None:
    """Refuse a number of variables before anything of that size is made."""
    if size > MOST_VARIABLES:
        raise ValueError(f"{place}{size:,} variables are past the limit of {MOST_VARIABLES:,}")


def _check_beta(beta: float) -> None:
    if not abs(beta) <= LARGEST_TERM:
        raise ValueError(f"beta must be finite, and at most {LARGEST_TERM:g} in size, not {beta}")
