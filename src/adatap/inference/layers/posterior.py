"""The result of `solve` for a model with layers."""

from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from adatap.inference.answer import Answer, check_variable
from adatap.inference.driver import Driver, Outcome
from adatap.inference.layers.equations import ChainEquations
from adatap.inference.layers.scheme import ChainSolution, chain_schemes
from adatap.inference.loo.refit import refitted
from adatap.inference.loo.scores import LeaveOneOut
from adatap.inference.methods import check_limits
from adatap.inference.symbols import SoftOutputs
from adatap.inference.weighted import Weighted
from adatap.marginal import Marginal
from adatap.model.checks import checked_vector
from adatap.model.layered_model import LayeredModel
from adatap.model.layers import Affine
from adatap.model.matrices import checked_new_rows
from adatap.numerics.arrays import Array, read_only
from adatap.numerics.seeds import Seed
from adatap.numerics.threads import threads_for

_WORK = 900  # steps, for all schemes together


class LayerMoments(NamedTuple):
    """Of each unit's output."""

    mean: Array
    variance: Array


class ChainAnswer(SoftOutputs):
    """All of a `LayeredPosterior` but its verdict. Each stage has an `Answer` of its own."""

    method = "adaptive"

    def __init__(self, model: LayeredModel, outcome: Outcome[ChainSolution]) -> None:
        self.model, self._solution = model, outcome.solution
        self.log_z = outcome.solution.log_z
        self.status, self.residual = outcome.status, outcome.residual
        self.history, self.safeguards = outcome.history, outcome.safeguards
        self._stages = [
            Answer(own.model, self.method, replace(outcome, solution=stage))  # type: ignore[arg-type]
            for own, stage in zip(self._solution.equations, self._solution.stages, strict=True)
        ]
        first, self._inputs = self._stages[0], slice(model.n_variables)
        self.converged, self.n_iter = first.converged, first.n_iter
        self.mean, self.variance = first.mean[self._inputs], first.variance[self._inputs]
        self.cavity_field = first.cavity_field[self._inputs]
        self.onsager = first.onsager[self._inputs]

    @cached_property
    def layers(self) -> tuple[LayerMoments, ...]:
        """The `mean` and `variance` of each layer's output."""
        return tuple(self._moments(*output) for output in self.model._chain.outputs)

    @property
    def inclusion_probability(self) -> Array:
        """P(S_i != 0) for each input."""
        return self.model.prior.inclusion_probability(self.cavity_field, self.onsager)

    @property
    def loo(self) -> LeaveOneOut:
        """As `Posterior.loo`, for the rows of the design."""
        return self._stages[-1].loo

    def refit_loo(
        self, rows: ArrayLike | None = None, *, tol: float = 1e-6, max_iter: int | None = None
    ) -> LeaveOneOut:
        """As `Posterior.refit_loo`."""
        check_limits(tol, max_iter)

        def without(row: int) -> Weighted[Answer]:
            model = self.model._without(row)
            outcome = solve_chain(model, self._solution.cavities, Driver(tol, max_iter))
            return Weighted(ChainAnswer(model, outcome)._stages[-1:])

        return refitted(self.loo, rows, without, tol)

    def marginal(self, i: int) -> Marginal:
        """The non-Gaussian marginal of input i."""
        check_variable(i, len(self.mean))
        return self._stages[0].marginal(i % len(self.mean))

    def covariance(self) -> Array:
        """Of the inputs."""
        return self._stages[0].covariance()[self._inputs, self._inputs]

    def predict(self, design: ArrayLike, *, offsets: ArrayLike = 0) -> tuple[Array, Array]:
        """The latent mean and variance at new rows of the design, which see the last layer."""
        chain = self.model._chain
        rows = checked_new_rows(design, "design", len(chain.last.offsets))
        shift = checked_vector(offsets, "offsets", rows.shape[0], "new row")
        mean, variance = self._moments(len(chain.rows) - 1, chain.last.then(rows, shift))
        return mean.copy(), variance.copy()

    def sample_gaussian(self, n: int, *, seed: Seed = None) -> Array:
        """`n` draws of the inputs, from the Gaussian with this `mean` and `covariance()`."""
        return self._stages[0].sample_gaussian(n, seed=seed)[:, self._inputs]

    def log_z_correction(self) -> NoReturn:
        """It has no formula for layers."""
        raise ValueError("log_z_correction does not apply to a model with layers")

    def __repr__(self) -> str:
        return (
            f"<Posterior: {len(self.mean)} inputs, {len(self.model.layers)} layers, log_z "
            f"{self.log_z:.6g}, {self.status} after {self.n_iter} steps>"
        )

    def _moments(self, k: int, values: Affine) -> LayerMoments:
        stage, size = self._stages[k], len(values.offsets)
        if values.matrix is None:
            return LayerMoments(stage.mean[:size], stage.variance[:size])
        rows: Any = values.matrix.public
        if later := len(stage.mean) - rows.shape[1]:  # the noise of the linear layers that follow
            rows = np.pad(values.matrix.toarray(), ((0, 0), (0, later)))
        return LayerMoments(*map(read_only, stage.predict(rows, offsets=values.offsets)))


def solve_chain(model: LayeredModel, earlier: Any, driver: Driver) -> Outcome[ChainSolution]:
    """From the prior, or from `earlier` cavities of each stage."""
    equations = ChainEquations(model)
    with threads_for(sum(stage._step_cost for stage in equations.models)):
        return driver.run(chain_schemes(equations, earlier), _WORK)
