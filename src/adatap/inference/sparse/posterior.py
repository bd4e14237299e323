"""`SampledPosterior`: the collapsed sampler's draws, with the members of a `Posterior`."""

import warnings
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from adatap.inference.answer import check_variable
from adatap.inference.driver import ConvergenceWarning, Outcome, Progress
from adatap.inference.loo.refit import rows_to_refit, without_row
from adatap.inference.loo.scores import LeaveOneOut
from adatap.inference.posterior import Posterior
from adatap.inference.sampling.chains import Run, run
from adatap.inference.scheme import Solution
from adatap.inference.sparse.collapsed import Learned
from adatap.inference.sparse.rows import Cavities, Prepared, draws_of, prepare
from adatap.inference.trust.verdict import Diagnosis, Finding, verdict_on
from adatap.marginal import Marginal, NormalDensity
from adatap.model import Model
from adatap.numerics.arrays import Array, read_only
from adatap.numerics.matrices import Matrix
from adatap.numerics.memory import require_memory
from adatap.numerics.seeds import Seed
from adatap.numerics.threads import threads_for

ACCURACY = 0.0125  # so that no inclusion probability has a standard error above 0.05
_BUDGET = 4e8  # as in `Collapsed.affordable`: about four seconds
_MOST_ENTRIES = 4_000_000  # of new rows times draws or columns, at once
_LONGER = "Run adatap.sample on the posterior's model with a larger max_sweeps, and compare."


class Sampled(NamedTuple):
    """What is kept of a run. Given its columns, a draw of the coefficients is Gaussian."""

    means: csr_array  # a row for each draw
    within: csr_array  # the average of the draws' covariances
    inclusion: Array
    loo: LeaveOneOut
    log_z: float
    error: float  # the largest standard error of an inclusion probability
    n_sweeps: int
    verdict: Diagnosis
    learned: Learned
    cause: str  # why TAP's answer was not used


class SampledPosterior(Posterior):
    """An estimator's posterior where TAP would not do. Its `method` is "sample".

    It averages over the learned hyperparameters, whose typical values are in `model`; `log_z` is
    at those. `cause` says why it was sampled, `residual` is the largest standard error of an
    inclusion probability, and `n_iter` counts sweeps. A variable has no cavity, so `cavity_field`
    and `onsager` are NaN.
    """

    model: Model

    def __init__(self, model: Model, sampled: Sampled) -> None:
        self._sampled, self.cause, means = sampled, sampled.cause, sampled.means
        mean, loo = means.mean(axis=0), sampled.loo
        between = np.maximum(means.multiply(means).mean(axis=0) - mean**2, 0)
        variance, unknown = sampled.within.diagonal() + between, np.full(len(mean), np.nan)
        solution = Solution(mean, variance, unknown, unknown, sampled.log_z, loo.mean, loo.variance)
        history = (Progress(sampled.n_sweeps, sampled.error, "collapsed Gibbs", 1.0),)
        status = "converged" if sampled.verdict else "max_iter"
        super().__init__(model, "sample", Outcome(solution, status, sampled.error, history, {}))

    @cached_property
    def loo(self) -> LeaveOneOut:
        """By reweighting the draws. A row is flagged if few of them carry its weight."""
        return self._sampled.loo

    @property
    def inclusion_probability(self) -> Array:
        return read_only(self._sampled.inclusion)

    def marginal(self, i: int) -> Marginal:
        """An atom at zero, and a Gaussian with the moments of the rest."""
        check_variable(i, len(self.mean))
        mean, variance, share = self.mean[i], self.variance[i], self._sampled.inclusion[i]
        if not variance > 0:
            return Marginal(mean, variance, atoms=([mean], [1.0]))
        drawn = self._drawn[i] or share
        within = self._within[i] / drawn
        slab = NormalDensity(
            mean / drawn, max((variance + mean**2 * (1 - 1 / drawn)) / drawn, within)
        )
        return Marginal(mean, variance, atoms=([0], [1 - share]), density=slab, density_mass=share)

    def covariance(self) -> Array:
        """The N x N covariance: that within the draws, plus that of their means."""
        size, means = len(self.mean), self._sampled.means
        require_memory(24.0 * size**2, f"a covariance of {size:,} variables", "Use `variance`")
        matrix = (self._sampled.within + means.T @ means / means.shape[0]).toarray()
        matrix -= np.outer(self.mean, self.mean)
        np.fill_diagonal(matrix, self.variance)
        return matrix

    def diagnose(self, *, seed: Seed = 0) -> Diagnosis:
        """A verdict on the chains' accuracy and mixing. It cannot see a mode that all miss."""
        return self._sampled.verdict

    def refit_loo(
        self, rows: ArrayLike | None = None, *, tol: float = 1e-6, max_iter: int | None = None
    ) -> LeaveOneOut:
        """As `Posterior.refit_loo`, by a new run for each row, of at most `max_iter` sweeps."""
        loo = self.loo
        values, flags = np.array([loo.mean, loo.variance, loo.log_density]), loo.unreliable.copy()
        for row in (chosen := rows_to_refit(loo, rows)):
            values[:, row], flags[row] = self._without(row, max_iter)
        if count := flags[chosen].sum():
            message = (
                f"the sampler did not converge without {count} of the rows, which stay flagged"
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        mean, variance, scores = values
        return LeaveOneOut(mean, variance, scores, loo.weights, _flags=flags)

    def _without(self, row: int, max_iter: int | None) -> tuple[list[float], bool]:
        """The row's mean, variance and score, and whether they are in doubt."""
        model = without_row(self.model, row)
        assert isinstance(model, Model)
        with threads_for(0):
            prepared = prepare(model, np.random.default_rng(0), self._sampled.learned)
            done, verdict = finished(prepared, max_iter)
        chains, rows, sites = prepared
        kept = np.arange(len(rows)) != row  # so the row's own cavity removes nothing more
        draws = draws_of(chains, done.n_kept)
        loo = Cavities(chains.regression.columns, rows, sites, draws, removed=kept).loo()
        found = [loo.mean[row], loo.variance[row], loo.log_density[row]]
        return found, not verdict

    @cached_property
    def _drawn(self) -> Array:
        """The share of the draws that each variable is in."""
        means = self._sampled.means
        return np.bincount(means.indices, minlength=len(self.mean)) / means.shape[0]

    @cached_property
    def _within(self) -> Array:
        return self._sampled.within.diagonal()

    def _predict(self, rows: Matrix) -> tuple[Array, Array]:
        means, within = self._sampled.means, self._sampled.within
        step, variances = max(_MOST_ENTRIES // max(means.shape), 1), [np.empty(0)]
        for start in range(0, rows.shape[0], step):
            block = rows[start : start + step].toarray().T
            variances.append((block * (within @ block)).sum(axis=0) + (means @ block).var(axis=0))
        return rows @ self.mean, np.concatenate(variances)

    def _lacks(self, wanted: str) -> ValueError:
        return ValueError(f"a sampled posterior has no {wanted}")


def finished(prepared: Prepared, max_sweeps: int | None = None) -> tuple[Run, Diagnosis]:
    """A run to an estimator's accuracy, and the verdict on it."""
    done = run(prepared.chains, ACCURACY, max_sweeps or prepared.chains.affordable(_BUDGET))
    findings = [Finding(reason, remedy and _LONGER) for reason, remedy in done.findings]
    return done, verdict_on([*findings, *prepared.chains.caveats], ())
