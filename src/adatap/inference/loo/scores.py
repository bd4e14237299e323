"""Leave-one-out predictions, read off the rows' cavities."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from adatap.likelihoods import Likelihood
from adatap.model import Observations
from adatap.numerics.arrays import Array, read_only

Deferred: TypeAlias = Array | Callable[[], Array]  # an array, or how to get it when first read

# Rows for each hyperparameter that was fitted to them. With more, the score is on average within
# about 0.1 a row of that on new data. With five it can be 0.9 too high: benchmarks/optimism.py.
_ROWS_EACH = 20


class _DeferredField:
    """A field of a dataclass that takes a `Deferred` and reads as an array."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, record: object, value: Deferred) -> None:
        vars(record)[self._name] = value

    def __get__(self, record: object, owner: type | None = None) -> Array:
        if record is None:
            raise AttributeError(self._name)  # so the field has no default
        if callable(value := vars(record)[self._name]):
            value = vars(record)[self._name] = value()
        return value


class Totals(NamedTuple):
    """Sums over the rows. In a batch, `elpd` and `se` have an entry for each problem."""

    elpd: Any
    se: Any
    n_rows: int

    @classmethod
    @np.errstate(invalid="ignore")  # with an infinite score or no weight, the error is infinite
    def of(cls, scores: Array, weights: Array) -> "Totals":
        """The weighted sum of the rows' scores, and its standard error sqrt(n var)."""
        scores = np.where(weights > 0, scores, 0.0)
        elpd = np.vecdot(weights, scores)
        squares = np.vecdot(weights, (scores - (elpd / weights.sum(axis=-1))[..., None]) ** 2)
        sums = elpd, np.where(np.isnan(squares), np.inf, np.sqrt(squares))
        elpd, error = sums if elpd.ndim else map(float, sums)
        return cls(elpd, error, weights.shape[-1])


@dataclass(frozen=True, repr=False)
class LeaveOneOut:
    """What the model would predict for each row, had one copy of it not been seen.

    Attributes:
        mean: of the latent value h, offsets included.
        variance: of the latent value; the target's own noise is not in it.
        log_density: the log predictive density of each row's target.
        weights: how many times each row counts in the totals.
        optimistic: whether so many hyperparameters were fitted to these same rows that new data
            will score lower. Every row is then `unreliable`.
    """

    mean: _DeferredField = _DeferredField()
    variance: _DeferredField = _DeferredField()
    log_density: _DeferredField = _DeferredField()
    weights: _DeferredField = _DeferredField()
    _flags: Deferred = field(kw_only=True)
    _known_totals: Totals | None = None  # these spare fetching the rows from a cluster
    optimistic: bool = field(default=False, kw_only=True)

    @classmethod
    def of(cls, rows: Observations, mean: Array, variance: Array, flags: Deferred) -> "LeaveOneOut":
        """From the rows' cavities."""
        scores = log_densities(rows.likelihood, rows.targets, mean, variance)
        return cls(
            mean, variance, scores, np.broadcast_to(rows.weights, scores.shape), _flags=flags
        )

    @cached_property
    def unreliable(self) -> Array:
        """For each row, whether a fit without it may score it otherwise: see `refit_loo`."""
        if self.optimistic:
            return read_only(self.weights > 0)
        return read_only(self._flags() if callable(self._flags) else self._flags)

    @property
    def elpd(self) -> float:
        """The expected log predictive density: the weighted sum of `log_density`."""
        return self._totals().elpd

    @property
    def se(self) -> float:
        """The standard error of `elpd`: sqrt(n var(log_density)), as in ArviZ."""
        return self._totals().se

    def _totals(self) -> Totals:
        return self._known_totals or Totals.of(self.log_density, self.weights)

    def _after_fitting(self, hyperparameters: float) -> "LeaveOneOut":
        """Given that this many were set at their best values for these rows."""
        return replace(self, optimistic=bool(self.weights.sum() < _ROWS_EACH * hyperparameters))

    def _in_units(self, unit: float) -> "LeaveOneOut":
        """For targets that are `unit` times those of the model."""
        mean, variance = self.mean * unit, self.variance * unit**2
        scores = self.log_density - np.log(unit)
        return replace(self, mean=mean, variance=variance, log_density=scores, _known_totals=None)

    def __repr__(self) -> str:
        elpd, error, n_rows = self._totals()
        caution = ", optimistic" * self.optimistic
        return f"<LeaveOneOut: elpd {elpd:.6g} +- {error:.3g}, {n_rows} rows{caution}>"


def log_densities(factor: Likelihood, targets: Array, mean: Array, variance: Array) -> Array:
    """Of each target, if its latent value is Gaussian. An infinite variance gives -inf."""
    proper = np.isfinite(variance)
    scores = factor.response(targets, mean, np.where(proper, variance, 1.0))[0]
    return np.where(proper.all(axis=tuple(range(scores.ndim, proper.ndim))), scores, -np.inf)
