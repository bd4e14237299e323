"""The result of `solve` for rows on a cluster. Per-row arrays are fetched only when asked for."""

from collections.abc import Callable
from functools import cached_property, partial
from operator import attrgetter
from typing import Any

import numpy as np

from adatap.inference.answer import Answer, RowTask
from adatap.inference.cluster import tasks
from adatap.inference.cluster.scheme import ClusterSolution, cluster_schemes
from adatap.inference.driver import Driver, Outcome
from adatap.inference.loo.flags import unreliable_rows, variables_shape
from adatap.inference.loo.scores import LeaveOneOut, Totals
from adatap.inference.matching import prior_moments
from adatap.inference.posterior import Posterior
from adatap.inference.scheme import Solution
from adatap.inference.states.overlap import distinct
from adatap.inference.trust import correction
from adatap.inference.trust.comparison import states_finding
from adatap.inference.trust.diagnosis import diagnose, restarts_finding
from adatap.inference.trust.verdict import Diagnosis, Finding
from adatap.model.models import ClusterModel
from adatap.model.rows import Handle
from adatap.numerics.arrays import Array, read_only
from adatap.numerics.seeds import Seed, generator
from adatap.numerics.threads import threads_for

# Each restart costs many passes over the rows, and need only show which state it is bound for.
_PAIRS, _ROUGH_TOL, _ROUGH_STEPS = 2, 1e-3, 100


def solve_on_cluster(
    model: ClusterModel, method: object, earlier: Solution | None, driver: Driver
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
        self._state = outcome.solution.state

    @cached_property
    def loo(self) -> LeaveOneOut:
        """Leave-one-out totals, and on request the predictions for each row."""
        model, swept, summary = self.model, self._state.swept, self._state.summary
        elpd, weight, error = float(summary.elpd), model._total_weight, float("inf")
        if np.isfinite(elpd) and weight:
            error = float(np.sqrt(max(summary.squares - elpd**2 / weight, 0)))
        return LeaveOneOut(
            partial(_joined, model, swept, attrgetter("cavities.mean")),
            partial(_joined, model, swept, attrgetter("cavities.variance")),
            partial(_each_row, model, swept, tasks.row_scores),
            partial(_each_row, model, swept, lambda rows, *_: rows.weights),
            _flags=partial(_each_row, model, swept, self._flags),
            _known_totals=Totals(elpd, error, len(model.design)),
        )

    def refit_loo(self, rows: object = None, **options: object) -> LeaveOneOut:
        """Refused: each row would cost a solve of the whole."""
        raise ValueError("refit_loo needs the rows in memory: make the model from design.compute()")

    def diagnose(self, *, seed: Seed = 0) -> Diagnosis:
        """As for rows in memory. It costs one pass, and four solves if rows can have two modes."""
        return diagnose(self, generator(seed), self._restarts)

    @property
    def _proper_rows(self) -> bool:
        return bool(np.isfinite(self._state.summary.widest))

    @property
    def _flags(self) -> RowTask:
        """As in memory, but each row is judged beside the others of its block only."""
        shape = variables_shape(self.model, self._solution)
        return partial(unreliable_rows, variables=shape, converged=self.converged)

    def _sum_over_rows(self, task: RowTask) -> Array:
        handles = self.model._map(partial(tasks.at_cavities, task), self._state.swept)
        return self.model._rows.total(handles, np.asarray)

    def _for_each_row(self, task: RowTask) -> Array:
        return _each_row(self.model, self._state.swept, task)

    def _restarts(self, rng: np.random.Generator) -> Finding:
        """The variables' states under the rows' present sites, then those of the rows."""
        model, state, found = self.model, self._state, None
        if model.couplings is not None or not model.prior.log_concave:
            found = restarts_finding(Answer(state.reduced, "adaptive", state.outcome), rng)
        if found is None or not (found.remedy or model.likelihood.log_concave):
            others = [self._restart(mean) for mean in self._far_starts(rng)]
            states = [self, *(other for other in others if other.converged)]
            found = states_finding(self, distinct(states), len(others) + 1 - len(states))
        return found._replace(
            remedy=found.remedy and "Use solve_states on rows that fit in memory."
        )

    def _far_starts(self, rng: np.random.Generator) -> Array:
        """Draws of the prior in opposite pairs, so that they cannot all fall on one side."""
        centre, variance = prior_moments(self.model.prior, self.model.n_variables)
        steps = np.sqrt(variance) * rng.standard_normal((_PAIRS, len(centre)))
        return centre + np.vstack([steps, -steps])

    def _restart(self, mean: Array) -> "ClusterPosterior":
        """A solve from a start as narrow as this answer, which picks out the nearest state."""
        start = Solution(mean, self.variance, self.cavity_field, self.onsager, 0.0)
        return solve_on_cluster(self.model, "adaptive", start, Driver(_ROUGH_TOL, _ROUGH_STEPS))

    def _summed_correction(self, seed: Seed) -> correction.Correction:
        """Over the variables, and a weighted sample of each block's rows."""
        model, state = self.model, self._state
        seeds = generator(seed).integers(2**63, size=len(state.swept)).tolist()
        task = partial(tasks.sampled_shapes, correction.MOST_SITES / len(model.design))
        parts = model._rows.fetch(model._map(task, state.swept, seeds))
        own = correction.variable_shapes(state.reduced, state.outcome.solution)
        parts.append((np.eye(model.n_variables)[own.position.astype(int)], own.copies, *own))
        rows, counts, *shapes = map(np.concatenate, zip(*parts, strict=True))
        if not len(rows):
            return correction.Correction()
        covariance = rows @ self._gaussian("correction to log_z").covariance() @ rows.T
        return correction.summed(covariance, correction.Shapes(*shapes), counts)


def _each_row(model: ClusterModel, swept: list[Handle], task: RowTask) -> Array:
    return _joined(model, model._map(partial(tasks.at_cavities, task), swept))


def _joined(
    model: ClusterModel, handles: list[Handle], part: Callable[[Any], Array] | None = None
) -> Array:
    return read_only(np.concatenate(model._rows.fetch(handles, part)))
