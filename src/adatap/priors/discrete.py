"""Priors on finitely many values."""

from typing import Any, Self

import numpy as np

from adatap.factor import Moments, filled, floats
from adatap.numerics.arrays import Array, complex_array, finite_array
from adatap.numerics.tails import Cumulants, mixture, quiet
from adatap.priors.base import Prior


class Discrete(Prior):
    """A variable that takes one of k `values`, which are real or complex.

    `probabilities` are equal by default, and may be zero. Their shape is (k,) for all sites,
    (N, k) for each site, or (B, N, k) for each site of each problem of a stack.
    """

    shared = ("values",)
    onsager_limit = np.inf

    def __init__(self, values: Any, probabilities: Any = None) -> None:
        points = _checked_values(values)
        if probabilities is not None:
            _check_probabilities(finite_array(probabilities, "probabilities"), len(points))
        self.values = values
        self.probabilities = probabilities

    @property
    def support(self) -> tuple[Any, Any]:
        values, log_mass = self._real_atoms()
        possible = np.isfinite(log_mass)
        return (
            values.min(axis=0, where=possible, initial=np.inf),
            values.max(axis=0, where=possible, initial=-np.inf),
        )

    def atoms(self) -> tuple[Array, Array]:
        values, log_mass = self._listed_atoms()
        used = np.isfinite(log_mass).reshape(len(values), -1).any(axis=1)
        return (values, log_mass) if used.all() else (values[used], log_mass[used])

    def log_density(self, s: Array) -> Array:
        """The log probability of exactly s."""
        values, log_mass = (np.moveaxis(table, 0, -1) for table in self.atoms())
        return np.where(np.asarray(s)[..., None] == values, log_mass, -np.inf).max(axis=-1)

    def check(self, n: int) -> None:
        if (shape := np.shape(self.probabilities))[-2:-1] not in ((), (n,)):
            raise ValueError(
                f"probabilities of Discrete has shape {shape}, but there are {n} sites: give "
                f"shape ({shape[-1]},), ({n}, {shape[-1]}) or (problems, {n}, {shape[-1]})"
            )

    def take(self, index: Array | slice, n: int) -> Self:
        if self.same_at_every_site:
            return self
        return self._with(probabilities=np.asarray(self.probabilities)[..., index, :])

    @quiet
    def tilted(self, field: Array, onsager: Array) -> Moments:
        values, mass, log_partition = self._logs(field, onsager)
        top = mass.max(axis=0)
        mass -= top
        total = np.exp(mass, out=mass).sum(axis=0)
        mean = (mass * values).sum(axis=0) / total
        gaps = values - mean
        mass *= gaps
        mass *= gaps
        return Moments(top + np.log(total) + log_partition, mean, mass.sum(axis=0) / total)

    @quiet
    def cumulants(self, field: Array, onsager: Array) -> tuple[Array, Array]:
        (values, logs, _), zero = self._logs(field, onsager), np.zeros(())
        return mixture(Cumulants(logs, values, zero, zero, zero))[3:]

    def _logs(self, field: Array, onsager: Array) -> tuple[Array, Array, Array]:
        """Values and tilted log weights along a new first axis, and what all the logs lack."""
        (field, onsager), (values, log_mass) = floats(field, onsager), self._real_atoms()
        extra = tuple(range(1, max(field.ndim, onsager.ndim) + 2 - log_mass.ndim))
        values, log_mass = np.expand_dims(values, extra), np.expand_dims(log_mass, extra)
        # The largest square is taken out, or a huge onsager would round away the field.
        squares, possible = values * values / 2, np.isfinite(log_mass)
        largest = squares.max(axis=0, where=possible, initial=0)
        top = np.where(onsager > 0, largest, squares.min(axis=0, where=possible, initial=np.inf))
        return values, log_mass + field * values + onsager * (squares - top), onsager * top

    @quiet
    def _listed_atoms(self) -> tuple[Array, Array]:
        values = np.asarray(self.values)
        values = values.astype(np.complex128 if np.iscomplexobj(values) else np.float64)
        (masses,) = floats(
            np.ones(len(values)) if self.probabilities is None else self.probabilities
        )
        masses = np.ascontiguousarray(np.moveaxis(masses, -1, 0))
        column = values.reshape(-1, *[1] * (masses.ndim - 1))
        return np.broadcast_to(column, masses.shape), np.log(masses / masses.sum(axis=0))

    def _real_atoms(self) -> tuple[Array, Array]:
        if np.iscomplexobj(self.values):
            raise ValueError("this needs real values, and those of Discrete are complex")
        return self.atoms()

    def _per_site(self) -> dict[str, Array]:
        given = self.probabilities
        return {"probabilities": np.asarray(given)} if np.ndim(given) > 1 else {}

    def _per_problem(self) -> dict[str, Array]:
        return {name: value for name, value in self._per_site().items() if value.ndim > 2}

    def _distinct_sites(self) -> tuple[list[Any], Array]:
        if self.same_at_every_site:
            return super()._distinct_sites()
        rows, which = np.unique(self.probabilities, axis=0, return_inverse=True)
        return [self._with(probabilities=row) for row in rows], which.ravel()


class Ising(Prior):
    """A variable equal to -1 or +1 with equal probability."""

    support = (-1.0, 1.0)

    def atoms(self) -> tuple[Array, Array]:
        return np.array([-1.0, 1.0]), np.log([0.5, 0.5])

    def log_density(self, s: Array) -> Array:
        """The log probability of exactly s."""
        return np.where(np.abs(s) == 1, np.log(0.5), -np.inf)

    @quiet
    def tilted(self, field: Array, onsager: Array) -> Moments:
        field, onsager = floats(field, onsager)
        size = np.abs(field)
        odds = np.exp(-2 * size)
        log_partition = size + np.log1p(odds) + (onsager / 2 - np.log(2))
        variance = 4 * odds / (1 + odds) ** 2  # 1 - tanh^2 cancels to zero
        shape = log_partition.shape
        return Moments(log_partition, filled(shape, np.tanh(field)), filled(shape, variance))

    @quiet
    def cumulants(self, field: Array, onsager: Array) -> tuple[Array, Array]:
        _, mean, variance = self.tilted(field, onsager)
        return -2 * mean * variance, variance * (4 - 6 * variance)

    def inclusion_probability(self, field: Array, onsager: Array) -> Array:
        return np.ones(np.broadcast_shapes(np.shape(field), np.shape(onsager)))


def _checked_values(values: Any) -> Array:
    points = complex_array(values, "values")
    if points.ndim != 1 or not points.size:
        raise ValueError(f"values must list one or more numbers, not shape {points.shape}")
    if len(np.unique(points)) < len(points):
        raise ValueError("values must be distinct")
    return points


def _check_probabilities(masses: Array, count: int) -> None:
    if not 1 <= masses.ndim <= 3 or masses.shape[-1] != count:
        raise ValueError(
            f"probabilities must have one entry for each of {count} values, along the last of at "
            f"most three axes, but its shape is {masses.shape}"
        )
    totals = np.ravel(masses @ np.ones(count))
    if masses.size and (masses.min() < 0 or np.abs(totals - 1).max() > 1e-6):
        raise ValueError(
            "probabilities must be zero or positive and sum to 1, but the least is "
            f"{masses.min():g} and the sum {totals[np.abs(totals - 1).argmax()]:.8g}"
        )
