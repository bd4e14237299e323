"""A likelihood raised to a power between 0 and 1, for rows of fractional weight."""

from typing import Any, Self

import numpy as np

from adatap.factor import checked, floats
from adatap.likelihoods.base import Likelihood
from adatap.likelihoods.derived import Derived
from adatap.likelihoods.gaussian import observed_response
from adatap.likelihoods.rows import Response, Rows
from adatap.numerics.arrays import Array
from adatap.numerics.tails import LOG_2PI, quiet


class Power(Derived):
    """F^exponents. A step or an exact constraint is its own power, and F^0 is 1 everywhere."""

    def __init__(self, likelihood: Likelihood, exponents: Any) -> None:
        self.likelihood = likelihood
        self.exponents = checked(exponents, "exponents", "fraction")

    @property
    def support(self) -> tuple[Array, Array]:
        (low, high), kept = self.likelihood.support, np.greater(self.exponents, 0)
        return np.where(kept, low, -np.inf), np.where(kept, high, np.inf)

    @quiet
    def log_density(self, targets: Array, h: Array) -> Array:
        (exponents,) = floats(self.exponents)
        return np.where(exponents > 0, exponents * self.likelihood.log_density(targets, h), 0)

    @quiet
    def gaussian_noise(self, targets: Array) -> Array:
        (exponents,) = floats(self.exponents)
        return np.where(exponents > 0, self.likelihood.gaussian_noise(targets) / exponents, np.nan)

    @quiet
    def tail_precision(self, targets: Array) -> Array:
        (exponents,) = floats(self.exponents)
        return np.where(exponents > 0, self.likelihood.tail_precision(targets) * exponents, 0)

    @quiet
    def response(self, targets: Array, mean: Array, variance: Array) -> Response:
        rows, shape = self._rows(targets, mean, variance)
        result = np.zeros((4, len(rows.mean)))
        result[3] = 1
        whole, gaussian, other = _kinds(rows)
        if len(whole):
            power, *inputs = rows.take(whole)
            result[:, whole] = power.likelihood.response(*inputs)
        if len(gaussian):
            result[:, gaussian] = _gaussian_power(rows.take(gaussian))
        if len(other):
            result[:, other] = Likelihood.response(*rows.take(other))
        return Response(*result.reshape(4, *shape))

    def cumulants(self, targets: Array, mean: Array, variance: Array) -> tuple[Array, Array]:
        rows, shape = self._rows(targets, mean, variance)
        result = np.zeros((2, len(rows.mean)))
        whole, _, other = _kinds(rows)
        if len(whole):
            power, *inputs = rows.take(whole)
            result[:, whole] = power.likelihood.cumulants(*inputs)
        if len(other):
            result[:, other] = Likelihood.cumulants(*rows.take(other))
        return result[0].reshape(shape), result[1].reshape(shape)

    @quiet
    def gradient(self, targets: Array, mean: Array, variance: Array) -> dict[str, Array]:
        def log_partition(likelihood: Likelihood) -> Array:
            return Power(likelihood, self.exponents).response(targets, mean, variance)[0]

        return {name: self.likelihood._differences(log_partition, name) for name in self.learnable}

    def _marks(self, targets: Array) -> list[Any]:
        return self.likelihood._marks(targets)

    def _per_site(self) -> dict[str, Array]:
        own = {"exponents": np.asarray(self.exponents)} if np.ndim(self.exponents) else {}
        return self.likelihood._per_site() | own

    def _with(self, **changes: Any) -> Self:
        likelihood = changes.pop("likelihood", self.likelihood)
        exponents = changes.pop("exponents", self.exponents)
        return type(self)(likelihood._with(**changes) if changes else likelihood, exponents)


def _kinds(rows: Rows) -> list[Array]:
    """The rows that equal the likelihood itself, the Gaussian ones, and those for quadrature."""
    likelihood, exponents = rows.likelihood.likelihood, np.asarray(rows.likelihood.exponents)
    whole = (exponents > 0) & ((exponents == 1) | likelihood._is_step(rows.targets))
    rest = (exponents > 0) & ~whole
    gaussian = likelihood.gaussian_noise(rows.targets) > 0
    return [np.flatnonzero(kind) for kind in (whole, rest & gaussian, rest & ~gaussian)]


def _gaussian_power(rows: Rows) -> Response:
    power, targets, mean, variance = rows
    exponents, noise = np.asarray(power.exponents), power.likelihood.gaussian_noise(targets)
    values = targets if power.target_columns == 1 else targets[:, 0]
    result = observed_response(values - mean, variance, noise / exponents)
    constant = ((1 - exponents) * (LOG_2PI + np.log(noise)) - np.log(exponents)) / 2
    return result._replace(log_partition=result.log_partition + constant)
