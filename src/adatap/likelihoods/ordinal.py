"""The ordinal likelihood, for ratings and grades: ordered levels with unknown distances."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from adatap.factor import floats
from adatap.likelihoods.base import Likelihood
from adatap.likelihoods.gaussian import Interval
from adatap.likelihoods.predictive import Generator
from adatap.likelihoods.rows import Response, Rows
from adatap.likelihoods.summary import MOST_LEVELS, LatentScale, TargetSummary
from adatap.likelihoods.tables import Table
from adatap.likelihoods.targets import require
from adatap.numerics.arrays import Array, finite_array
from adatap.numerics.tails import LOG_2PI, quiet

_BRACKET = Interval(noise_variance=1)
_FIRST = "first_threshold"
_SPAN = 4.0  # noise deviations, which the levels share equally at the start of a search
_GAPS = 1e-4, 1e2  # in noise deviations: from an empty level to one that the inputs determine


class Ordinal(Likelihood):
    """The cumulative probit: P(y <= levels[k]) = Phi(thresholds[k] - h).

    `levels` are the values that a target can have, by default 0, 1, 2, ..., one more than the
    thresholds. Given neither, an estimator takes the levels from its targets. Thresholds are
    learned as `first_threshold` and the gaps `gap_1`, `gap_2`, ..., which keeps them in order.
    """

    target_kind, redundant_location = "ordinal", _FIRST
    shared = ("thresholds", "levels")
    log_concave = moves_slopes = True

    def __init__(
        self, thresholds: ArrayLike | None = None, levels: ArrayLike | None = None
    ) -> None:
        self.thresholds, self.levels = thresholds, levels
        if thresholds is None and levels is None:
            return
        size = len(self._cuts) + 1
        if len(self._values) != size:
            raise ValueError(f"{size - 1} thresholds need {size} levels, not {len(self._values)}")

    @property
    def learnable(self) -> dict[str, str]:
        return {name: "real" if name == _FIRST else "positive" for name in self._steps()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params() | (self._steps() if deep else {})

    def search_range(self, name: str, scale: float, size: int = 1) -> tuple[float, float]:
        return (self._cuts[0] - _GAPS[1], self._cuts[0] + _GAPS[1]) if name == _FIRST else _GAPS

    def for_targets(self, summary: TargetSummary) -> Self:
        if self.thresholds is not None:
            return self
        if not 2 <= (size := len(summary.levels)) <= MOST_LEVELS:
            found = "one" if size == 1 else "more"
            raise ValueError(f"an ordinal target needs 2 to {MOST_LEVELS} levels, but has {found}")
        return type(self)(np.arange(size - 1) * _SPAN / size, summary.levels)

    def check_targets(self, targets: Any, n: int) -> Array:
        array = super().check_targets(targets, n)
        if self.thresholds is not None:
            known = ", ".join(f"{level:g}" for level in self._values)
            require(np.isin(array, self._values), array, f"among Ordinal's `levels` ({known})")
        return array

    def latent_scale(self, summary: TargetSummary, *, centred: bool = True) -> LatentScale:
        middle = float(self.for_targets(summary)._cuts.mean())
        return LatentScale(middle, 1.0) if centred else LatentScale(0.0, max(1.0, abs(middle)))

    def log_density(self, targets: Array, h: Array) -> Array:
        return _BRACKET.log_density(self._brackets(targets), h)

    def response(self, targets: Array, mean: Array, variance: Array) -> Response:
        return _BRACKET.response(self._brackets(targets), mean, variance)

    def cumulants(self, targets: Array, mean: Array, variance: Array) -> tuple[Array, Array]:
        return _BRACKET.cumulants(self._brackets(targets), mean, variance)

    def _smooth_length(self, rows: Rows) -> float:
        return 1.0

    def tail_precision(self, targets: Array) -> Array:
        return self._each_row(targets, 1.0)

    @quiet
    def gradient(self, targets: Array, mean: Array, variance: Array) -> dict[str, Array]:
        # Step k moves the thresholds from k on: both ends of a higher level, and level k's top.
        targets, mean, variance = floats(targets, mean, variance)
        log_mass, slope, _, _ = self.response(targets, mean, variance)
        room, total = self._brackets(targets)[..., 1] - mean, variance + 1
        at_top = np.exp(-(room * room / total + np.log(total) + LOG_2PI) / 2 - log_mass)
        rank = np.searchsorted(self._values, targets)
        return {
            name: np.where(rank > k, -slope, np.where(rank == k, at_top, 0))
            for k, name in enumerate(self._steps())
        }

    def target_mean(self, mean: Array, variance: Array) -> Array:
        passed = ndtr((np.asarray(mean)[..., None] - self._cuts) / np.sqrt(1 + variance)[..., None])
        return self._values[0] + passed @ np.diff(self._values)

    def target_draws(self, h: Array, generator: Generator) -> Array:
        return self._values[np.searchsorted(self._cuts, h + generator.standard_normal(h.shape))]

    @property
    def target_levels(self) -> Array:
        return self._values

    @property
    def _cuts(self) -> Array:
        if self.thresholds is None:
            raise ValueError("Ordinal needs thresholds, unless an estimator is to find them all")
        return _increasing(self.thresholds, "thresholds")

    @property
    def _values(self) -> Array:
        if self.levels is None:
            return np.arange(len(self._cuts) + 1.0)
        return _increasing(self.levels, "levels")

    def _steps(self) -> dict[str, float]:
        steps = [] if self.thresholds is None else np.diff(self._cuts, prepend=0).tolist()
        return {f"gap_{k}" if k else _FIRST: step for k, step in enumerate(steps)}

    def _with(self, **changes: Any) -> Self:
        steps = self._steps()
        if moved := {name: changes.pop(name) for name in steps if name in changes}:
            changes["thresholds"] = np.cumsum(list((steps | moved).values()))
        return super()._with(**changes)

    def _brackets(self, targets: Array) -> Array:
        """The ends between which h plus noise lies, along a new last axis."""
        ends, rank = np.r_[-np.inf, self._cuts, np.inf], np.searchsorted(self._values, targets)
        return np.stack([ends[rank], ends[rank + 1]], axis=-1)

    def _table(self, mean: Array, variance: Array) -> Table:
        values = self._values[:, None] + np.zeros(np.shape(mean))
        return Table(values, np.exp(self.response(values, mean, variance).log_partition), True)

    def _marks(self, targets: Array) -> list[Any]:
        return _BRACKET._marks(self._brackets(targets))


def _increasing(values: ArrayLike, name: str) -> Array:
    array = finite_array(values, name)
    if array.ndim != 1 or not len(array) or np.any(np.diff(array) <= 0):
        raise ValueError(f"{name} must be a list of increasing numbers, not {values!r}")
    return array
