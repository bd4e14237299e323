"""Leave-one-out predictions by solving again without the row."""

import copy
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from adatap.inference.driver import warn_unconverged
from adatap.inference.loo.scores import LeaveOneOut
from adatap.inference.solver import solve_quietly
from adatap.model import KernelModel, Model, Observations
from adatap.numerics.arrays import Array
from adatap.numerics.products import product

if TYPE_CHECKING:
    from adatap.inference.posterior import Posterior


def refitted(
    posterior: "Posterior", rows: ArrayLike | None, tol: float, max_iter: int | None
) -> LeaveOneOut:
    """`posterior.loo` with these rows, or the flagged ones, predicted by a solve of their own."""
    loo, observations = posterior.loo, posterior.model._observations
    assert observations is not None
    chosen = np.flatnonzero(loo.unreliable) if rows is None else _checked(rows, len(loo.mean))
    mean, variance, flags = loo.mean.copy(), loo.variance.copy(), loo.unreliable.copy()
    failed = None
    for row in chosen[loo.weights[chosen] > 0]:
        model = _without_one_copy(posterior.model, observations, row)
        refit = solve_quietly(model, posterior.method, tol=tol, max_iter=max_iter, init=posterior)
        flags[row] = not refit.converged
        if refit.converged:
            mean[row], variance[row] = _latent(refit, row, observations.offsets[row])
        else:
            failed = refit
    if failed is not None:
        warn_unconverged(failed.status, failed.residual, failed.n_iter, tol)
    return LeaveOneOut.of(observations, mean, variance, flags)


def _without_one_copy(
    model: Model | KernelModel, rows: Observations, row: int
) -> Model | KernelModel:
    weights = rows.weights.copy()
    weights[row] = max(weights[row] - 1, 0)
    smaller = copy.copy(model)
    smaller._observations = Observations.checked(
        len(rows), rows.targets, rows.likelihood, rows.offsets, weights
    )
    return smaller


def _latent(refit: "Posterior", row: int, offset: float) -> tuple[float, float]:
    if isinstance(refit.model, KernelModel):
        return refit.mean[row] + offset, refit.variance[row]
    design = refit.model.design
    assert design is not None
    left_out = product(design.T, np.eye(1, design.shape[0], row)[0])  # an operator has no slices
    mean, variance = refit.predict(left_out[None], offsets=offset)
    return mean[0], variance[0]


def _checked(rows: Any, size: int) -> Array:
    given = np.atleast_1d(rows)
    if given.dtype == bool and given.shape == (size,):
        return np.flatnonzero(given)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise ValueError(f"rows must be row numbers or {size} booleans, but it is {rows!r}")
    if (outside := given[(given < -size) | (given >= size)]).size:
        raise ValueError(f"rows must be from 0 to {size - 1}, but it holds {outside[0]}")
    return np.unique(given.astype(int) % size)
