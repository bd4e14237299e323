"""`partial_fit` of the Gaussian processes.

Hyperparameters and inducing points from a small first piece would spoil all later ones. So the
first rows are held, and fitted afresh as they grow. Later rows join the Gaussian summary of
`learning/online.py`, on the weights of the inducing points.

An estimator offers `_fit_rows`, `_held_rows`, `_in_model` and `_keep_rows` for this.
"""

from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from adatap.estimators.attributes import listed, one_or_list
from adatap.estimators.convergence import report_convergence
from adatap.estimators.gaussian_process.inputs import is_dense
from adatap.inference.blocks import as_shown
from adatap.inference.posterior import Posterior
from adatap.inference.solver import solve_quietly
from adatap.learning.kernels.evidence import KernelData
from adatap.learning.kernels.inducing import objective_of, require_inducing_memory
from adatap.learning.online import next_posterior
from adatap.learning.parameters import FactorParameters
from adatap.model import KernelModel, Model
from adatap.numerics.arrays import Array

HELD = 1000  # rows, which settle a few hyperparameters and still make a quick dense fit
_ROWS_A_POINT = 2  # or this many for each of `n_inducing`, so that k-means has a choice
_GROWTH = 1.1  # of the held rows, between two searches for the hyperparameters


class Piece(NamedTuple):
    """Checked rows, in the user's units."""

    points: Array
    y: Array
    weights: Array
    offsets: Array

    def take(self, index: Array) -> "Piece":
        """These rows."""
        return Piece(*(part[index] for part in self))

    def then(self, other: "Piece") -> "Piece":
        """Followed by the rows of `other`."""
        return Piece(*map(np.concatenate, zip(self, other, strict=True)))


def is_summarised(estimator: Any) -> bool:
    """Whether earlier rows live on only as a Gaussian."""
    return estimator._posteriors()[0].model.couplings is not None


def add(estimator: Any, piece: Piece) -> None:
    """Add rows to an estimator, fitted or not."""
    piece = piece.take(piece.weights > 0)
    if not estimator.__sklearn_is_fitted__():
        piece = _learn(estimator, piece.take(np.arange(0)), piece)
    elif _holds_rows(estimator):
        piece = _learn(estimator, estimator._held_rows(), piece)
    if len(piece.weights):
        if estimator._inducing() is None:
            held = estimator._held_rows()
            estimator._keep_inducing(held.weights, HELD)
            _solve(estimator, held)
        _update(estimator, piece)


def _limit(estimator: Any) -> int:
    return max(HELD, _ROWS_A_POINT * (estimator.n_inducing or 0))


def _holds_rows(estimator: Any) -> bool:
    """It need not, if the rows decide neither hyperparameters nor inducing points."""
    learns = estimator._free.any() or estimator._likelihood_bounds
    unsettled = learns or estimator.inducing_points is None or estimator.kernel is None
    few = len(estimator.X_train_) < _limit(estimator)
    return bool(unsettled and few and not is_summarised(estimator))


def _learn(estimator: Any, held: Piece, piece: Piece) -> Piece:
    """Fit the held rows and those of the piece that there is room for. Returns the others."""
    before, size, limit = len(held.weights), len(piece.weights), _limit(estimator)
    room = min(limit - before, size) if is_dense(estimator) else size
    taken = np.isin(np.arange(size), np.arange(room) * size // room)  # evenly, as it may be sorted
    rows = held.then(piece.take(taken))
    stages = np.log([max(before, 0.5), before + room]) // np.log(_GROWTH)
    # Only a fit knows whether the copies of a weighted row share their latent value.
    if stages[1] > stages[0] or before + room >= limit or (piece.weights != 1).any():
        estimator._fit_rows(*rows)
    else:
        _solve(estimator, rows)
    return piece.take(~taken)


def _solve(estimator: Any, rows: Piece) -> None:
    """These rows alone, at the hyperparameters' mode."""
    tol = estimator.tol
    posteriors = [solve_quietly(model, "adaptive", tol=tol) for model in _models(estimator, rows)]
    _store(estimator, rows, posteriors)
    estimator._keep_rows(rows, [posterior.log_z for posterior in posteriors], added=False)
    loos = [
        estimator._held_loo(own)._after_fitting(estimator._fitted_count(own))
        for own in estimator._averages()
    ]
    if (units := getattr(estimator, "_units", None)) is not None:
        loos = [loo._in_units(unit) for loo, unit in zip(loos, units, strict=True)]
    estimator.loo_ = one_or_list(loos)


def _update(estimator: Any, piece: Piece) -> None:
    """These rows after all the earlier ones."""
    lasts, count = estimator._posteriors(), len(estimator.inducing_points_)
    require_inducing_memory(len(piece.weights), count, learning=False, fits=len(lasts))
    posteriors, gains = [], []
    for last, model in zip(lasts, _models(estimator, piece), strict=True):
        names = "design", "targets", "likelihood", "offsets", "weights"
        rows = {name: getattr(model, name) for name in names}
        posterior, gain = next_posterior(last, tol=estimator.tol, max_iter=None, **rows)
        posteriors.append(posterior)
        gains.append(gain)
    _store(estimator, piece, posteriors)
    estimator._keep_rows(piece, gains, added=True)


def _models(estimator: Any, rows: Piece) -> list[Model | KernelModel]:
    """For each fit, the model of these rows alone."""
    points = estimator._seen(rows.points)
    models: list[Model | KernelModel] = []
    shared = rows.weights, estimator._amplitude, estimator._jitter, estimator._inducing()
    kernels = [kernel for kernel, _ in estimator._kernels_and_points()]
    likelihoods = cycle(listed(estimator.likelihood_))  # outputs share one
    each = zip(kernels, likelihoods, *estimator._in_model(rows), strict=False)
    for kernel, likelihood, targets, offsets in each:
        data = KernelData(points, [targets], [offsets], *shared)
        fixed = np.zeros(len(kernel.theta), dtype=bool), FactorParameters(likelihood, {})
        objective = objective_of(data, kernel, *fixed, tol=estimator.tol)
        models += objective.build(objective.start)[0]
    return models


def _store(estimator: Any, rows: Piece, posteriors: list[Posterior]) -> None:
    estimator.X_train_ = rows.points
    estimator.posterior_ = one_or_list([as_shown(posterior) for posterior in posteriors])
    for name in ("mixture_", "_node_kernels", "loo_"):
        vars(estimator).pop(name, None)
    estimator.converged_ &= report_convergence(posteriors, True, estimator.tol)
