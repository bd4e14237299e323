"""From standardised columns and targets to a linear model for each choice of hyperparameters."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from adatap import priors
from adatap.estimators import factors
from adatap.estimators.factors import Learn
from adatap.inference.posterior import Posterior
from adatap.learning import hyperpriors
from adatap.learning.objective import HASTY_TOL, Gradient, Hyperprior, Objective
from adatap.learning.parameters import FactorParameters
from adatap.likelihoods import Likelihood
from adatap.likelihoods.summary import TargetSummary
from adatap.model import Model
from adatap.model.blocks import for_each_class
from adatap.model.matrices import checked_design
from adatap.numerics.arrays import Array
from adatap.numerics.matrices.shared import Shared
from adatap.priors import Prior

_INTERCEPT_WIDTH = 10  # the deviation of its prior, in latent deviations
SMALL = 1e7  # operations in one factorisation
_ROUGH = 1e-3  # the tolerance of a solve that only guides the search
_HEAVY = 1e6  # rows, from which rounding can hide the slope of the evidence
_LABELS = ("labels", "classes")
_STEEPEST = 3  # a slab's deviation, in noise deviations for one deviation of a column


class Sizes(NamedTuple):
    """What the defaults and bounds need to know of the rows."""

    weight: float
    squares: Array  # the mean square of each column of the design, without the intercept's
    columns: int  # of X, that are not constant
    targets: TargetSummary


class LinearObjective(Objective):
    """One model as a function of its free hyperparameters.

    `rows` holds the model's design, targets, weights and offsets, in memory or on Dask. The last
    column of the design is the intercept's, if there is one. That variable is measured from
    `centre`, which the model carries in its offsets. Each column has `width` variables: one for
    each class under a softmax, and else one.

    The latent value varies by about `deviation`. A coefficient of `column_unit` would give it all
    of that through one column, and one of `unit` through all the columns together.
    """

    def __init__(
        self,
        rows: Mapping[str, Any],
        sizes: Sizes,
        *,
        prior: str | Prior,
        likelihood: str | Likelihood,
        learn: Learn,
        intercept: bool,
        tol: float = 1e-6,
        max_iter: int | None = None,
    ) -> None:
        self.size = size = rows["design"].shape[1] - intercept
        unscaled = factors.resolve_factor(likelihood, "likelihood")
        self.centre, deviation = unscaled.latent_scale(sizes.targets, centred=intercept)
        self.sizes, self.deviation, self._intercept = sizes, deviation, intercept
        self.unit = deviation / np.sqrt(sizes.squares.sum() or 1)
        self.column_unit = self.unit * np.sqrt(np.count_nonzero(sizes.squares) or 1)
        prior = factors.resolve_factor(prior, "prior", self.unit)
        likelihood = factors.resolve_factor(likelihood, "likelihood", deviation)
        likelihood = likelihood.for_targets(sizes.targets)
        prior.check(size)
        self.width = likelihood.components(rows["targets"]) or 1
        names = factors.learned_names(learn, {"prior": prior, "likelihood": likelihood})
        if intercept and likelihood.redundant_location in names["likelihood"]:
            names["likelihood"].remove(likelihood.redundant_location)
        bounds = factors.default_bounds(prior, names["prior"], self.unit, size)
        sparse = "variance" in bounds.keys() & prior.sparse_parameters(1.0, size)
        self.capped = sparse and likelihood.target_kind in _LABELS and sizes.weight < 2 * size
        if self.capped:
            # Most labellings of so few rows are separable (Cover 1965), so the evidence grows
            # with the slab until no fixed point is left.
            bounds["variance"] = bounds["variance"][0], size * (_STEEPEST * self.unit) ** 2
        self._prior, self.names = prior, [f"{k}__{own}" for k in names for own in names[k]]
        bounds = {"0__" * intercept + name: pair for name, pair in bounds.items()}
        self.prior = FactorParameters(self._with_intercept(prior), bounds)
        self.likelihood = FactorParameters(
            likelihood, factors.default_bounds(likelihood, names["likelihood"], deviation)
        )
        super().__init__(np.r_[self.prior.bounds, self.likelihood.bounds], tol, max_iter)
        # Every row adds to the curvature of a likelihood's parameter, whose deviation is then
        # about 1 / sqrt(weight).
        sharp = 2 ** np.round(np.log2(sizes.weight) / 2) if sizes.weight > _HEAVY else 1.0
        self.sharpness = np.repeat(
            [1.0, sharp], [len(self.prior.names), len(self.likelihood.names)]
        )
        if self.width > 1:  # the search works on the flat model
            rows = {**rows, "design": Shared(checked_design(rows["design"]), self.width)}
        self._model = Model(
            self.prior.at(self.prior.start),
            likelihood=self.likelihood.at(self.likelihood.start),
            **{**rows, "offsets": rows["offsets"] + self.centre},
        )
        # Under blocks every step of a solve is a factorisation.
        self.is_hasty = self.width > 1 and self._model._step_cost > SMALL

    @property
    def prior_scales(self) -> dict[int, int]:
        """The coordinates that set the size of the coefficients, each with its power of that."""
        return {index: power for index, power in enumerate(self.prior.powers) if power}

    @property
    def saturates(self) -> bool:
        """Whether a target can become certain as its latent value runs off, as a label does."""
        law = self.likelihood.factor
        return law.target_link is None and law.target_kind in (*_LABELS, "ordinal", "counts")

    def build(self, vector: Array) -> tuple[list[Model], Gradient]:
        return [self.model(vector)], self.gradient

    def model(self, vector: Array) -> Model:
        """The model at these coordinates, the prior's first."""
        split = len(self.prior.names)
        return self._model._with(self.prior.at(vector[:split]), self.likelihood.at(vector[split:]))

    def gradient(self, posteriors: Sequence[Posterior]) -> Array:
        """d log_z / d vector."""
        return np.r_[self.prior.gradient(posteriors), self.likelihood.gradient(posteriors)]

    def starts(self, *, second: bool = True) -> list[Array]:
        """Values that suit the data, since those of a factor object may be in any units.

        A second maximum may put the signal in a few columns, or in a direction in which the
        columns barely vary. Small problems also start near that one.
        """
        sparse = self._prior.sparse_parameters(self.unit, self.size)
        first, other = self.start(), self.start(**sparse) if sparse else self.start(30.0, 0.3)
        wanted = (second or sparse) and self._model._step_cost <= SMALL
        return [first, other] if wanted and not np.array_equal(first, other) else [first]

    def with_prior_at(self, coordinates: Array) -> Self:
        """The same models with the prior held, so that a vector has only the likelihood's part."""
        held, split = copy.copy(self), len(coordinates)
        held.prior = FactorParameters(self.prior.at(coordinates), {})
        held.bounds, held.names, held.hyperprior = self.bounds[split:], self.names[split:], None
        held.sharpness = np.broadcast_to(self.sharpness, len(self.bounds))[split:]
        return held

    def use_parameters(self, prior: FactorParameters[Prior]) -> None:
        """Give the prior these coordinates in place of its own."""
        split = len(self.prior.names)
        renamed = dict(zip(self.prior.names, self.names, strict=False))
        self.names = [renamed[name] for name in prior.names] + self.names[split:]
        self.prior, self.bounds = prior, np.r_[prior.bounds, self.bounds[split:]]

    def raise_range(self, *, low: float = 0.0, high: float = 0.0) -> None:
        """Raise the least and the greatest scale of the prior to these, if they are lower."""
        for index, power in self.prior_scales.items():
            with np.errstate(divide="ignore"):
                least = power * np.log([low, max(low, high)])
            # `start` keeps within the prior's own bounds, so those move too.
            self.bounds[index] = self.prior.bounds[index] = np.maximum(self.bounds[index], least)

    def names_on_bounds(self, vector: Array, floor: float) -> dict[str, str]:
        """Those of `names` that are at their "lower" or "upper" bound, or at the "floor"."""
        sides = self.on_bounds(vector)
        found = {i: "upper" if side > 0 else "lower" for i, side in enumerate(sides) if side}
        for index, power in self.prior_scales.items():
            if sides[index] < 0 and np.exp(self.bounds[index, 0] / power) < 1.001 * floor:
                found[index] = "floor"
        return {self.names[index]: side for index, side in found.items()}

    def under_gaussian(self, width: float, vector: Array, max_iter: int | None = None) -> Posterior:
        """A rough posterior under a Gaussian prior of this deviation, and the likelihood there."""
        prior = self._with_intercept(priors.Gaussian(variance=width**2))
        model = self._model._with(prior, self.likelihood.at(vector[len(self.prior.names) :]))
        tol = max(self.tol, HASTY_TOL if self.is_hasty else _ROUGH)
        return self.solve_quickly(model, tol, max_iter or self.max_iter, None)

    def scale_prior(self, density: Callable[[int, float], tuple[float, float]]) -> Hyperprior:
        """This density of a power and a coordinate on the prior's scales, and flat elsewhere."""
        powers = map(self.prior_scales.get, range(len(self.bounds)))
        return hyperpriors.independent(
            [partial(density, p) if p else hyperpriors.flat for p in powers]
        )

    def weak_prior(self, mode: Array, width: float) -> Hyperprior:
        """For each scale, `width` units wide or as wide as its value at `mode`."""
        own = mode[: len(self.prior.names)]
        prior = self.prior.weak_densities(width * self.unit, own, light=self.saturates)
        rest = self.likelihood.weak_densities(width * self.deviation, mode[len(prior) :])
        return hyperpriors.independent(prior + rest)

    def _with_intercept(self, prior: Prior) -> Prior:
        wide = priors.Gaussian(variance=(_INTERCEPT_WIDTH * self.deviation) ** 2)
        whole = priors.Blocks([(prior, self.size), (wide, 1)]) if self._intercept else prior
        if self.width == 1:
            return whole
        return for_each_class(whole, self.size + self._intercept, self.width)

    def start(self, signal: float = 1.0, noise: float = 1.0, **others: float) -> Array:
        """The defaults for these multiples of the prior's and the likelihood's scale."""
        parts = []
        for parameters, values, prefix in (
            (
                self.prior,
                self._prior.default_parameters(signal * self.unit) | others,
                "0__" * self._intercept,
            ),
            (
                self.likelihood,
                self.likelihood.factor.default_parameters(noise * self.deviation),
                "",
            ),
        ):
            values = {prefix + name: value for name, value in values.items()}
            free = {name: values[name] for name in parameters.names if name in values}
            parts.append(parameters.coordinates(parameters.factor._with(**free)))
        return np.concatenate(parts)
