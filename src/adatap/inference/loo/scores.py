"""Leave-one-out predictions, read off the rows' cavities."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from adatap.model import Observations
from adatap.numerics.arrays import Array, read_only


@dataclass(frozen=True, repr=False)
class LeaveOneOut:
    """What the model would predict for each row, had one copy of it not been seen.

    Attributes:
        mean: of the latent value h, offsets included.
        variance: of the latent value; the target's own noise is not in it.
        log_density: the log predictive density of each row's target.
        weights: how many times each row counts in the totals.
    """

    mean: Array
    variance: Array
    log_density: Array
    weights: Array
    _flags: Array | Callable[[], Array]  # or how to find them, when first asked

    @classmethod
    def of(
        cls, rows: Observations, mean: Array, variance: Array, flags: Array | Callable[[], Array]
    ) -> "LeaveOneOut":
        """From the cavities. An infinitely wide one gives its target no density."""
        proper = np.isfinite(variance)
        scores = rows.likelihood.response(rows.targets, mean, np.where(proper, variance, 1.0))[0]
        return cls(mean, variance, np.where(proper, scores, -np.inf), rows.weights, flags)

    @cached_property
    def unreliable(self) -> Array:
        """For each row, whether a fit without it may score it otherwise: see `refit_loo`."""
        return read_only(self._flags() if callable(self._flags) else self._flags)

    @property
    def elpd(self) -> float:
        """The expected log predictive density: the weighted sum of `log_density`."""
        kept = self.weights > 0
        return float(self.weights[kept] @ self.log_density[kept])

    @property
    def se(self) -> float:
        """The standard error of `elpd`: sqrt(n var(log_density)), as in ArviZ."""
        total, kept = self.elpd, self.weights > 0
        if not np.isfinite(total) or not kept.any():
            return float("inf")
        spread = self.log_density[kept] - total / self.weights.sum()
        return float(np.sqrt(self.weights[kept] @ spread**2))

    def _in_units(self, unit: float) -> "LeaveOneOut":
        """For targets that are `unit` times those of the model."""
        mean, variance = self.mean * unit, self.variance * unit**2
        scores = self.log_density - np.log(unit)
        return replace(self, mean=mean, variance=variance, log_density=scores)

    def __repr__(self) -> str:
        return f"<LeaveOneOut: elpd {self.elpd:.6g} +- {self.se:.3g}, {len(self.mean)} rows>"
