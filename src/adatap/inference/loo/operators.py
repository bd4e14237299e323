"""Leave-one-out behind an operator, whose rows share their cavity variances in pools.

Rows of one size can still differ widely in how well the others predict them, as uneven samples
do. Scores from the pools' variances are then far too high.
"""

import copy
from dataclasses import replace

import numpy as np

from adatap.forms import cheapest_form
from adatap.inference.matching import RowFactors
from adatap.inference.scheme import Solution
from adatap.inference.self_averaging.unpooled import unpooled
from adatap.model import KernelModel, Model
from adatap.numerics.matrices.operator import Operator

_WRITTEN_OUT = 2e8  # operations in an adaptive step, up to which an operator may become a matrix
_SPOT_CHECKS = 8  # rows, each of which costs a solve
_APART = 0.3  # the root mean square of ln(own / pooled predictive variance) that raises the flags


def as_matrix_model(model: Model | KernelModel) -> Model | KernelModel | None:
    """The same model with the operator's entries, if they are few enough."""
    assert isinstance(model._design, Operator)
    if model._step_cost > _WRITTEN_OUT:
        return None
    entries, model = model._design.written_out(), copy.copy(model)
    model.design = entries
    return model


def with_own_rows(model: Model | KernelModel, solution: Solution) -> Solution | None:
    """With each row's own cavity under the same sites. None if the operator is too large."""
    if solution.sites is None or (dense := as_matrix_model(model)) is None:
        return None
    if (gaussian := cheapest_form(dense).factorise(*solution.sites)) is None:
        return None
    assert solution.row_mean is not None
    assert solution.row_variance is not None
    assert solution.row_force is not None
    rows = RowFactors(model._observations)
    force = solution.row_force / rows.copies
    variance = rows.without_one_copy(gaussian.row_cavities(), solution.sites[1].precision)
    own = rows.cavities(solution.row_mean + solution.row_variance * force, force, variance)
    return replace(solution, row_mean=own.mean, row_variance=own.variance)


@np.errstate(all="ignore")
def pools_mislead(model: Model | KernelModel, solution: Solution) -> bool:
    """Whether a few rows' own cavities are far from their pools', or cannot be found."""
    design, rows = model._design, model._observations
    assert design is not None
    assert rows is not None
    if solution.sites is None or design.orthogonal_norm() is not None:
        return False  # the ensemble, or the orthogonal rows, make all rows alike
    assert solution.row_variance is not None
    precision = solution.sites[1].precision / rows.copies
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(precision > 0))[:_SPOT_CHECKS]
    try:
        gaussian, _ = unpooled(model, solution)
        marginal = np.array([gaussian.variance_of(design.row(k)) for k in chosen])
    except ValueError:
        return True
    own = 1 / (1 - precision[chosen] * marginal)
    gaps = np.log(own / (1 + (precision * solution.row_variance)[chosen]))
    return not np.sum(gaps**2) <= _APART**2 * len(chosen)
