"""The result of `solve` for rows on a cluster. Per-row arrays are fetched only when asked for."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import numpy as np

from adatap.inference.cluster.scheme import ClusterSolution, ClusterState, cluster_schemes
from adatap.inference.cluster.tasks import Swept, log_densities
from adatap.inference.driver import Driver, Outcome
from adatap.inference.loo.flags import unreliable_rows
from adatap.inference.loo.scores import LeaveOneOut
from adatap.inference.posterior import Posterior
from adatap.inference.scheme import Solution
from adatap.inference.trust.correction import Correction
from adatap.model.cluster import ClusterModel
from adatap.numerics.arrays import Array, read_only
from adatap.numerics.threads import threads_for


def solve_on_cluster(
    model: ClusterModel, method: Any, earlier: Solution | None, driver: Driver
) -> "ClusterPosterior":
    """The adaptive answer, which is the only one that a Dask design has."""
    if not (isinstance(method, str) and method in ("auto", "adaptive")):
        raise ValueError(
            f"method must be 'auto' or 'adaptive' for a Dask design, but it is {method!r}. "
            "The others need the rows in memory: design.compute()"
        )
    with threads_for(model.n_variables**3):
        return ClusterPosterior(model, driver.run(cluster_schemes(model, earlier)))


class ClusterPosterior(Posterior):
    """Only `diagnose`, `log_z_correction` and the arrays of `loo` still need the cluster."""

    model: ClusterModel

    def __init__(self, model: ClusterModel, outcome: Outcome) -> None:
        super().__init__(model, "adaptive", outcome)
        assert isinstance(outcome.solution, ClusterSolution)
        self._state: ClusterState = outcome.solution.state

    @cached_property
    def loo(self) -> LeaveOneOut:
        """Leave-one-out totals, and on request the predictions for each row."""
        return ClusterLeaveOneOut(self.model, self._state, self.converged)

    def refit_loo(self, rows: Any = None, **options: Any) -> LeaveOneOut:
        """Refused: each row would cost a solve of the whole."""
        raise ValueError("refit_loo needs the rows in memory: make the model from design.compute()")

    def diagnose(self, *, seed: Any = 0) -> Any:
        """As for rows in memory. It costs one pass, and three solves if rows can have two modes."""
        from adatap.inference.cluster.diagnosis import diagnose  # it solves, so it imports us

        return diagnose(self, seed)

    def _correction(self, seed: Any) -> Correction:
        from adatap.inference.cluster.diagnosis import correction

        return correction(self, seed)


class ClusterLeaveOneOut(LeaveOneOut):
    """`elpd` and `se` came with the last step. Each array is fetched when first read."""

    _model: ClusterModel
    _state: ClusterState
    _converged: bool

    def __init__(self, model: ClusterModel, state: ClusterState, converged: bool) -> None:
        vars(self).update(_model=model, _state=state, _converged=converged)

    @property
    def elpd(self) -> float:
        return float(self._state.summary.elpd)

    @property
    def se(self) -> float:
        total, weight = self.elpd, self._model._total_weight
        if not np.isfinite(total) or not weight:
            return float("inf")
        return float(np.sqrt(max(self._state.summary.squares - total**2 / weight, 0)))

    @cached_property
    def mean(self) -> Array:
        return self._joined(self._state.swept, attrgetter("cavities.mean"))

    @cached_property
    def variance(self) -> Array:
        return self._joined(self._state.swept, attrgetter("cavities.variance"))

    @cached_property
    def log_density(self) -> Array:
        return self._joined(self._model._map(_scores, self._state.swept))

    @cached_property
    def weights(self) -> Array:
        return self._joined(self._model._map(attrgetter("weights")))

    @cached_property
    def unreliable(self) -> Array:
        """As in memory, but each row is judged beside the others of its block only."""
        return self._joined(self._flagged())

    def _count_unreliable(self) -> int:
        return int(self._model._blocks.total(self._flagged(), np.count_nonzero))

    def _flagged(self) -> list[Any]:
        variables = replace(self._state.outcome.solution, gaussian=None, sites=None)
        task = partial(_flags, self._model.prior, variables, self._converged)
        return self._model._map(task, self._state.swept)

    def _joined(self, results: list[Any], part: Callable[[Any], Any] | None = None) -> Array:
        return read_only(np.concatenate(self._model._blocks.fetch(results, part)))

    def __repr__(self) -> str:
        rows = len(self._model.design)
        return f"<LeaveOneOut: elpd {self.elpd:.6g} +- {self.se:.3g}, {rows} rows>"


def _scores(block: Any, swept: Swept) -> Array:
    return log_densities(block._observations, swept.cavities)


def _flags(prior: Any, variables: Solution, converged: bool, block: Any, swept: Swept) -> Array:
    block.prior = prior
    solution = replace(
        variables, row_mean=swept.cavities.mean, row_variance=swept.cavities.variance
    )
    return unreliable_rows(block, solution, converged)
