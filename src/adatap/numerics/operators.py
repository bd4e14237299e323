"""What seeded probes can tell of a matrix that offers only products."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from adatap.numerics.arrays import Array

_PROBED_ENTRIES = 1 << 17  # of images; the mean square is then good to about 0.4% for iid entries
_FEWEST_PROBES, _MOST_PROBES = 4, 256


def is_operator(matrix: Any) -> bool:
    """Whether `matrix` offers only products."""
    return isinstance(matrix, LinearOperator)


def refuse_operator(design: Any) -> None:
    """For work that reads a design's entries."""
    if is_operator(design):
        raise ValueError(
            "design is a LinearOperator, which gives only products, and this needs its entries. "
            "Pass a dense or sparse matrix, or keep to solve with method=ensembles.IID() or, if "
            "the rows are orthogonal with equal norms, method='spectral'"
        )


def image(operator: Any, vector: Array) -> Array:
    """`operator @ vector` in float64. It shares no memory with the user's function."""
    return np.array(operator @ vector.copy(), dtype=np.float64)


def tolerance(operator: Any) -> float:
    """The relative error to forgive in a product."""
    return 1e-4 if operator.dtype == np.float32 else 1e-8


def weighted_squares(operator: Any, weights: Array) -> float:
    """sum_ki weights_k X_ki^2, from random signs, or exactly if there are few rows."""
    size, roots, rng = len(weights), np.sqrt(weights), np.random.default_rng(0)
    count = int(np.clip(_PROBED_ENTRIES // min(operator.shape), _FEWEST_PROBES, _MOST_PROBES))
    if size <= count:
        return float(sum(np.square(image(operator.T, row)).sum() for row in np.diag(roots)))
    probes = (roots * rng.choice([-1.0, 1.0], size) for _ in range(count))
    return float(np.mean([np.square(image(operator.T, probe)).sum() for probe in probes]))


def orthogonal_norm(operator: Any) -> float | None:
    """c if X X' = c I with c > 0, else None. A Gaussian probe meets any departure."""
    probe = np.random.default_rng(0).standard_normal(operator.shape[0])
    back = image(operator, image(operator.T, probe))
    norm = float((probe * back).sum() / np.square(probe).sum())
    return norm if np.abs(back - norm * probe).max() < tolerance(operator) * norm else None
