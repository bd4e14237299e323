"""Checks of designs that are not arrays: sparse matrices and linear operators."""

from typing import Any

import numpy as np

from adatap.model.sparse import finite_rows, frozen
from adatap.numerics.arrays import finite_array
from adatap.numerics.operators import is_operator, tolerance
from adatap.numerics.sparse import Shifted, is_sparse


def is_implicit(design: Any) -> bool:
    """Whether the design is sparse or an operator."""
    return is_sparse(design) or is_operator(design)


def checked_implicit(value: Any) -> Any:
    """A read-only CSR copy of a sparse matrix, or an operator that has passed a probe."""
    if isinstance(value, Shifted):  # an estimator made it, from checked columns
        return value
    if len(value.shape) != 2 or not all(value.shape):
        raise ValueError(
            "design must be a matrix with at least one row and one column, "
            f"but its shape is {value.shape}"
        )
    return _probed(value) if is_operator(value) else frozen(finite_rows(value, "design"))


def _probed(operator: Any) -> Any:
    rng = np.random.default_rng(0)
    left, right = (rng.standard_normal(size) for size in operator.shape)
    try:
        products = operator.matvec(right.copy()), operator.rmatvec(left.copy())
    except NotImplementedError:
        raise ValueError(
            "design is a LinearOperator with no rmatvec: give the product with its transpose too"
        ) from None
    except ValueError as error:
        raise ValueError(f"design, of shape {operator.shape}, fails a product: {error}") from error
    forward, backward = (finite_array(part, "a product with design") for part in products)
    one, other = (left * forward).sum(), (right * backward).sum()
    scale = np.sqrt(np.square(forward).sum() + np.square(backward).sum())
    if abs(one - other) > tolerance(operator) * scale:
        raise ValueError(
            f"design's rmatvec is not the transpose of its matvec: u'(X v) is {one:.10g} but "
            f"(X'u)'v is {other:.10g}. Give an FFT or DCT norm='ortho' in both directions, and "
            "state dtype=float32 if it works in single precision"
        )
    return operator
