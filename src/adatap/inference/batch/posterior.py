"""The result of `solve_batch`."""

import operator
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from adatap.forms import Sites
from adatap.forms.base import EMPTY
from adatap.forms.stacked import apply
from adatap.inference.batch.equations import StackEquations, StackState
from adatap.inference.driver import Outcome, Progress
from adatap.inference.loo.scores import LeaveOneOut
from adatap.inference.posterior import Posterior
from adatap.inference.scheme import SoftLogs, Solution
from adatap.inference.symbols import SoftOutputs
from adatap.inference.trust.verdict import Diagnosis
from adatap.marginal import Marginal
from adatap.model.cluster_order import for_prediction
from adatap.model.stacks import checked_vectors, select
from adatap.numerics.arrays import Array, finite_array, read_only
from adatap.numerics.seeds import Seed, generator
from adatap.numerics.small import diagonals


class _Scores(NamedTuple):
    mean: Array
    variance: Array
    log_density: Array
    elpd: Array
    se: Array


class BatchLeaveOneOut(_Scores):
    """The members of a `LeaveOneOut`, each with a leading axis. Five of them unpack as a tuple."""

    _whole: LeaveOneOut

    @classmethod
    def _of(cls, whole: LeaveOneOut) -> "BatchLeaveOneOut":
        scores = cls._make(getattr(whole, name) for name in cls._fields)
        scores._whole = whole
        return scores

    @classmethod
    def _stacked(cls, loos: Sequence[LeaveOneOut]) -> "BatchLeaveOneOut":
        names = "mean", "variance", "log_density", "weights"
        mean, variance, scores, weights = (np.array([getattr(o, n) for o in loos]) for n in names)
        return cls._of(LeaveOneOut(mean, variance, scores, weights, _flags=partial(_flags, loos)))

    @property
    def weights(self) -> Array:
        """How many times each row counts in the totals."""
        return self._whole.weights

    @property
    def unreliable(self) -> Array:
        """For each row, whether a fit without it may score it otherwise: see `refit_loo`."""
        return self._whole.unreliable

    @property
    def optimistic(self) -> Array:
        """False for each problem, since a batch learns no hyperparameters."""
        return np.zeros(len(self.mean), dtype=bool)

    def __repr__(self) -> str:
        return "<LeaveOneOut: {} problems, {} rows>".format(*self.mean.shape)


def _flags(loos: Sequence[LeaveOneOut]) -> Array:
    return np.array([loo.unreliable for loo in loos])


def refit_each(
    posteriors: Sequence[Any], rows: ArrayLike | None, tol: float, max_iter: int | None
) -> BatchLeaveOneOut:
    """`refit_loo` of each posterior, with these `rows` or with its own entry of them."""
    count, shared = len(posteriors), rows is None or np.ndim(rows) < 2
    chosen = [rows] * count if shared else list(np.asarray(rows))
    if len(chosen) != count:
        raise ValueError(f"rows is given for {len(chosen)} problems, but there are {count}")
    each = zip(posteriors, chosen, strict=True)
    loos = [posterior.refit_loo(own, tol=tol, max_iter=max_iter) for posterior, own in each]
    return BatchLeaveOneOut._stacked(loos)


class BatchPosterior(SoftOutputs):
    """The members of `Posterior`, each with a leading axis. `batch[i]` is a `Posterior`."""

    method = "adaptive"

    def __init__(
        self,
        equations: StackEquations,
        state: StackState,
        status: Array,
        steps: Array,
        alone: dict[int, Posterior],
        soft: SoftLogs | None = None,
    ) -> None:
        self.model, self._equations = equations.model, equations
        self._state, self._alone, self._soft = state, alone, soft
        field, onsager, _, _ = equations.split(state.found)
        self.mean = self._merged("mean", state.mean)
        self.variance = self._merged("variance", equations.family.flat_diagonal(state.variance))
        self.cavity_field = self._merged("cavity_field", field)
        self.onsager = self._merged("onsager", onsager)
        with np.errstate(all="ignore"):
            log_z = state.log_z + equations.fixed_log_weight(slice(None), state.centre)
        self.log_z = self._merged("log_z", log_z)
        self.residual = self._merged("residual", state.residual)
        self.status, self.n_iter = self._merged("status", status), self._merged("n_iter", steps)
        self.converged = read_only(self.status == "converged")
        counts = {"solved_alone": len(alone), "searched": int((status == "searched").sum())}
        self.safeguards = {name: count for name, count in counts.items() if count}

    def __len__(self) -> int:
        return len(self.mean)

    def __iter__(self) -> Iterator[Posterior]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, i: int) -> Posterior:
        i = range(len(self))[operator.index(i)]
        if i in self._alone:
            return self._alone[i]
        # The stack keeps only each problem's last residual.
        residual = float(self.residual[i])
        history = (Progress(int(self.n_iter[i]), residual, "batch", 1.0),)
        outcome = Outcome(self._solution(i), str(self.status[i]), residual, history, {})
        return Posterior(self.model._problem(i), self.method, outcome)

    @property
    def history(self) -> list[tuple[Progress, ...]]:
        """Of each problem: its last step, or all the steps of one that was solved alone."""
        return [posterior.history for posterior in self]

    @property
    def inclusion_probability(self) -> Array:
        """P(S_i != 0) for each problem and variable."""
        return self.model.prior.inclusion_probability(self.cavity_field, self.onsager)

    @cached_property
    def loo(self) -> BatchLeaveOneOut:
        """Leave-one-out predictions for each problem's rows."""
        if (rows := self._equations.rows) is None:
            raise ValueError("loo needs rows to leave out, and this model has no design")
        mean, variance = (part.copy() for part in self._row_cavities)
        for i, posterior in self._alone.items():
            mean[i], variance[i] = posterior.loo.mean, posterior.loo.variance
        return BatchLeaveOneOut._of(LeaveOneOut.of(rows, mean, variance, self._unreliable))

    def refit_loo(
        self, rows: ArrayLike | None = None, *, tol: float = 1e-6, max_iter: int | None = None
    ) -> BatchLeaveOneOut:
        """As `Posterior.refit_loo`, one problem at a time. `rows` may have a leading axis."""
        return refit_each(list(self), rows, tol, max_iter)

    def marginal(self, i: int) -> list[Marginal]:
        """The marginal of variable i in each problem."""
        return [posterior.marginal(i) for posterior in self]

    def covariance(self) -> Array:
        """The covariance matrix of each problem, with `variance` on its diagonal."""
        matrices = self._equations.covariance(self._state)
        scale = np.sqrt(self.variance / diagonals(matrices))
        matrices *= scale[:, None] * scale[:, :, None]
        for i, posterior in self._alone.items():
            matrices[i] = posterior.covariance()
        return matrices

    def predict(
        self, design: ArrayLike, diagonal: None = None, *, offsets: ArrayLike = 0
    ) -> tuple[Array, Array]:
        """The latent mean and variance at new rows. Each argument may have a leading axis."""
        if diagonal is not None:
            raise ValueError("diagonal must be given for a KernelModel, and only for one")
        design, offsets = for_prediction(design=design, offsets=offsets)
        rows = finite_array(design.toarray() if issparse(design) else design, "design")
        count, size = self.mean.shape
        if rows.ndim < 2 or rows.shape[-1] != size or rows.shape[:-2] not in ((), (count,)):
            raise ValueError(
                f"design must have shape (rows, {size}) or ({count}, rows, {size}), "
                f"but its shape is {rows.shape}"
            )
        shift = checked_vectors(offsets, "offsets", rows.shape[-2], "new row")
        if shift.shape[:-1] not in ((), (count,)):
            raise ValueError(f"offsets is given for {len(shift)} problems, but there are {count}")
        return apply(rows, self.mean) + shift, ((rows @ self.covariance()) * rows).sum(axis=-1)

    def sample_gaussian(self, n: int, *, seed: Seed = None) -> Array:
        """`n` draws of each problem's Gaussian approximation."""
        rng = generator(seed)
        return np.array([posterior.sample_gaussian(n, seed=rng) for posterior in self])

    def log_z_correction(self) -> Array:
        """The estimate of the error of each `log_z`, to be added."""
        return np.array([posterior.log_z_correction() for posterior in self])

    def diagnose(self, *, seed: Seed = 0) -> list[Diagnosis]:
        """The verdict on each problem, found one by one."""
        return [posterior.diagnose(seed=seed) for posterior in self]

    def __repr__(self) -> str:
        return f"<BatchPosterior: {len(self)} problems, {self.converged.sum()} converged>"

    def _unreliable(self) -> Array:
        return _flags([posterior.loo for posterior in self])

    def _merged(self, name: str, values: Array) -> Array:
        values = values.astype("U9" if name == "status" else values.dtype)
        for i, posterior in self._alone.items():
            values[i] = getattr(posterior, name)
        return read_only(values)

    @cached_property
    def _row_cavities(self) -> tuple[Array, Array]:
        return self._equations.row_cavities(self._state)[2:]

    def _solution(self, i: int) -> Solution:
        state, equations = self._state, self._equations
        variables = equations.variables.select(i)
        moments: tuple[Any, ...] = state.variance[i], self.onsager[i], -np.inf, variables.most
        with np.errstate(all="ignore"):  # a frozen variable's variance is held above zero
            sites = Sites(state.precision[i], variance=variables.family.matched(*moments)[1])
        rows: tuple[Any, Any] = None, None
        tau = EMPTY
        if equations.rows is not None:
            rows = self._row_cavities[0][i], self._row_cavities[1][i]
            tau = state.row_precision[i]
            if not equations.free_rows:
                tau = select(equations.row_sites.precision, 1, i)
        moments = self.mean[i], self.variance[i], self.cavity_field[i], self.onsager[i]
        soft = self._soft and SoftLogs(*(logs[:, i] for logs in self._soft))
        return Solution(*moments, float(self.log_z[i]), *rows, sites=(sites, Sites(tau)), soft=soft)
