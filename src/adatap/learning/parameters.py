"""A factor's learnable parameters as a vector for an optimiser, with the evidence's gradient."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from scipy.special import expit, logit

from adatap.factor import Factor
from adatap.inference.posterior import Posterior
from adatap.learning import hyperpriors
from adatap.likelihoods import Likelihood
from adatap.model import Model, Observations
from adatap.numerics.arrays import Array
from adatap.priors import Prior

FactorT = TypeVar("FactorT", bound=Factor)


class _Scale(NamedTuple):
    coordinate: Callable[[Array], Array]
    value: Callable[[Array], Array]
    slope: Callable[[Array], Array]  # d value / d coordinate, from the value


def _logit(p: Array) -> Array:
    return logit(np.minimum(p, 1 - 1e-9))


def _logistic_slope(p: Array) -> Array:
    return p * (1 - p)


_SCALES = {  # with no lambda, which could not be pickled
    "positive": _Scale(np.log, np.exp, np.asarray),
    "unit": _Scale(_logit, expit, _logistic_slope),
    "real": _Scale(np.asarray, np.asarray, np.ones_like),
}


class FactorParameters(Generic[FactorT]):
    """The parameters named in `bounds`, as logarithms or logits.

    A parameter with one value a site moves as a whole, by one shift of its coordinates.
    """

    def __init__(self, factor: FactorT, bounds: Mapping[str, tuple[float, float]]) -> None:
        self.factor, self.names = factor, list(bounds)
        self._scales = [_SCALES[factor.learnable[name]] for name in self.names]
        values = factor.get_params()
        given = [
            scale.coordinate(np.asarray(values[name], dtype=float))
            for name, scale in zip(self.names, self._scales, strict=True)
        ]
        self._departures = [coordinates - coordinates.mean() for coordinates in given]
        limits = zip(self._scales, bounds.values(), strict=True)
        self.bounds = np.reshape([s.coordinate(np.array(pair)) for s, pair in limits], (-1, 2))
        self.start = self.coordinates(factor)

    @property
    def powers(self) -> list[int]:
        """For each parameter that is a scale, the power of the variable's unit in it; else 0."""
        return [
            self.factor.unit_powers.get(name.rsplit("__", 1)[-1], 0)
            * (scale is _SCALES["positive"])
            for name, scale in zip(self.names, self._scales, strict=True)
        ]

    @property
    def owners(self) -> list[Any]:
        """For each coordinate a label of its sites. Different labels share no site."""
        return [name.rpartition("__")[0] for name in self.names]

    def weak_densities(
        self, width: float, mode: Array, *, light: bool = False
    ) -> list[hyperpriors.Density]:
        """A weakly informative prior for each coordinate.

        A scale is half Student t, of this `width` unless it is larger at `mode`. So is the root
        of any other positive parameter, of width 1. A probability is uniform, and the rest flat.
        `light` takes a half Gaussian in place of the t, whose tail would decide the answer if the
        evidence set no upper limit.
        """
        positive = hyperpriors.half_normal if light else hyperpriors.half_student
        densities: list[hyperpriors.Density] = []
        for scale, power, x in zip(self._scales, self.powers, mode, strict=True):
            if scale is _SCALES["positive"]:
                own = max(width if power else 1.0, np.exp(x / (power or 2)))
                densities.append(partial(positive, own, power or 2))
            else:
                unit = scale is _SCALES["unit"]
                densities.append(hyperpriors.uniform_probability if unit else hyperpriors.flat)
        return densities

    def coordinates(self, factor: FactorT) -> Array:
        """The point within the bounds that is nearest to another factor of this kind."""
        values = factor.get_params()
        pairs = zip(self.names, self._scales, strict=True)
        means = [scale.coordinate(np.asarray(values[name], float)).mean() for name, scale in pairs]
        return np.clip(means, *self.bounds.T)

    def at(self, vector: Array) -> FactorT:
        """The factor at these coordinates."""
        if not self.names:
            return self.factor
        parts = zip(self.names, self._scales, self._departures, vector, strict=True)
        values = {name: scale.value(departure + shift) for name, scale, departure, shift in parts}
        return self.factor._with(**{k: v if np.ndim(v) else float(v) for k, v in values.items()})

    def gradient(self, posteriors: Sequence[Posterior]) -> Array:
        """d sum(log_z) / d coordinates. At a fixed point only the explicit dependence counts."""
        return np.sum([self._slopes(p) for p in posteriors], axis=0) if self.names else np.empty(0)

    def held_slope(self, posterior: Posterior, vector: Array) -> Array:
        """The same at other coordinates, were the cavities to stay those of `posterior`."""
        if isinstance(factor := self.at(vector), Prior):
            return self._variable_slopes(factor, posterior.cavity_field, posterior.onsager)
        return posterior._sum_over_rows(partial(self._row_slopes_at, vector))

    def _row_slopes_at(
        self, vector: Array, rows: Observations, mean: Array, variance: Array
    ) -> Array:
        likelihood = self.at(vector)
        assert isinstance(likelihood, Likelihood)
        return self._row_slopes(rows.under(likelihood), mean, variance)

    def _slopes(self, posterior: Posterior) -> Array:
        model = posterior.model
        if isinstance(self.factor, Prior):
            assert isinstance(model, Model)
            return self._variable_slopes(model.prior, posterior.cavity_field, posterior.onsager)
        return posterior._sum_over_rows(self._row_slopes)

    def _variable_slopes(self, prior: Prior, field: Array, onsager: Array) -> Array:
        return self._chained(prior, prior.gradient(field, onsager))

    def _row_slopes(self, rows: Observations, mean: Array, variance: Array) -> Array:
        slopes = rows.factor.gradient(rows.targets, mean, variance)
        counted = {k: np.where(rows.weights > 0, rows.copies * v, 0) for k, v in slopes.items()}
        return self._chained(rows.likelihood, counted)

    def _chained(self, factor: Factor, slopes: Mapping[str, Array]) -> Array:
        """Derivatives in the coordinates, from those in the parameters of `factor`."""
        values = factor.get_params()
        return np.array(
            [
                _chain_rule(slopes[name], scale.slope(np.asarray(values[name], dtype=float)))
                for name, scale in zip(self.names, self._scales, strict=True)
            ]
        )


def _chain_rule(by_value: Array, slope: Array) -> float:
    if slope.ndim and slope.shape != by_value.shape:
        raise ValueError("a parameter with one value a site cannot be learned inside Blocks")
    return float((by_value * slope).sum())
