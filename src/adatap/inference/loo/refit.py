"""Leave-one-out predictions by solving again without the row."""

import copy
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from adatap.inference.answer import Answer
from adatap.inference.driver import Driver, warn_unconverged
from adatap.inference.loo.scores import LeaveOneOut, log_densities
from adatap.inference.methods import approximate, check_limits
from adatap.inference.weighted import Weighted
from adatap.model import KernelModel, Model
from adatap.numerics.arrays import Array


def refitted(
    loo: LeaveOneOut, rows: ArrayLike | None, without: Callable[[int], Weighted[Answer]], tol: float
) -> LeaveOneOut:
    """`loo` with each of these rows, or of the flagged ones, predicted by the fit `without` it."""
    values = [np.array(each) for each in (loo.mean, loo.variance, loo.log_density)]
    flags = loo.unreliable.copy()
    failed: list[Answer] = []
    for row in rows_to_refit(loo, rows):
        fit = without(row)
        flags[row] = not fit.converged
        if fit.converged:
            for whole, value in zip(values, _prediction(fit, row), strict=True):
                whole[row] = value
        else:
            failed = [part for part in fit.parts if not part.converged]
    if failed:
        warn_unconverged(failed[0].status, failed[0].residual, failed[0].n_iter, tol)
    mean, variance, scores = values
    return LeaveOneOut(mean, variance, scores, loo.weights, _flags=flags)


def rows_to_refit(loo: LeaveOneOut, rows: ArrayLike | None) -> Array:
    """Those of the given rows, or of the flagged ones, that have a weight."""
    chosen = np.flatnonzero(loo.unreliable) if rows is None else _checked(rows, len(loo.mean))
    return chosen[loo.weights[chosen] > 0]


def solved_without(answer: Answer, row: int, tol: float, max_iter: int | None) -> Answer:
    """From `answer` and by its method, with one copy of `row` removed."""
    check_limits(tol, max_iter)
    model = without_row(answer.model, row)
    return approximate(model, answer.method, answer._solution, Driver(tol, max_iter))


def without_row(model: Model | KernelModel, row: int) -> Model | KernelModel:
    """With one copy of `row` removed."""
    model, rows = copy.copy(model), model._observations
    assert rows is not None
    model._observations = rows.without(row)
    return model


def _prediction(fit: Weighted[Answer], row: int) -> tuple[float, float, float]:
    """The mean and variance of a row's latent value, and the log density of its target."""
    means, variances, scores = zip(*(_by_one(part, row) for part in fit.parts), strict=True)
    mean, variance = fit._mixed(list(zip(means, variances, strict=True)))
    return mean[0], variance[0], logsumexp(np.ravel(scores) + fit._log_weights) - fit.log_z


def _by_one(answer: Answer, row: int) -> tuple[Array, Array, Array]:
    model, rows, index = answer.model, answer.model._observations, np.array([row])
    assert rows is not None
    if rows.paired:
        rows, (mean, variance) = rows.whole, answer._latent_blocks(slice(row, row + 1))
    elif isinstance(model, KernelModel) and rows.family.shape:
        own = model._kernel_matrix[index].toarray()
        mean, variance = answer.predict(own, own[:, row], offsets=rows.offsets[index])
    elif isinstance(model, KernelModel):
        mean, variance = answer.mean[index] + rows.offsets[row], answer.variance[index]
    elif rows.family.shape:
        mean, variance = answer.predict(model.design[index], offsets=rows.offsets[index])
    else:
        assert model._design is not None
        mean, variance = answer.predict(model._design.row(row)[None], offsets=rows.offsets[row])
    likelihood = rows.likelihood.take(index, len(rows))
    return mean, variance, log_densities(likelihood, rows.targets[index], mean, variance)


def _checked(rows: ArrayLike, size: int) -> Array:
    given = np.atleast_1d(rows)
    if given.dtype == bool and given.shape == (size,):
        return np.flatnonzero(given)
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise ValueError(f"rows must be row numbers or {size} booleans, but it is {rows!r}")
    if (outside := given[(given < -size) | (given >= size)]).size:
        raise ValueError(f"rows must be from 0 to {size - 1}, but it holds {outside[0]}")
    return np.unique(given.astype(int) % size)
