"""`method="auto"`: the adaptive answer, or the spectral one where that is the safer of the two."""

from collections import Counter
from dataclasses import replace

import numpy as np

from adatap.ensembles import IID
from adatap.inference.adaptive.escalation import adaptive_schemes
from adatap.inference.driver import Driver, Outcome
from adatap.inference.scheme import Solution
from adatap.inference.self_averaging.spectral import spectral_schemes
from adatap.model import KernelModel, Model
from adatap.numerics.operators import orthogonal_norm
from adatap.numerics.products import squared_product

_EVEN = 0.5  # the relative spread of squared norms, of columns and of rows, that one V can serve
_OVERCONFIDENT = 0.7  # a bounded answer claiming less than this share of the spectral variance


def automatic(
    model: Model | KernelModel, earlier: Solution | None, driver: Driver
) -> tuple[str, Outcome]:
    """The method whose answer is kept, and that answer. Its history covers both attempts."""
    adaptive = driver.run(adaptive_schemes(model, earlier))
    bounded = adaptive.safeguards.get("bounded_variable", 0)
    spent = len(driver.history) >= driver.max_iter
    if (adaptive.status == "converged" and not bounded) or spent or not _suits_spectral(model):
        return "adaptive", adaptive
    try:
        spectral = driver.run(spectral_schemes(model, None))
    except ValueError:  # no single decomposition exists, or no proper start
        return "adaptive", adaptive
    claimed, pooled = adaptive.solution.variance.mean(), spectral.solution.variance.mean()
    trusted = adaptive.status == "converged" and claimed > _OVERCONFIDENT * pooled
    if trusted or spectral.status != "converged":
        return "adaptive", adaptive
    counts = Counter(spectral.safeguards) + Counter(spectral_fallback=1)
    return "spectral", replace(spectral, safeguards=dict(counts))


def operator_method(model: Model) -> str | IID:
    """The choice for a design that offers only products."""
    if model.couplings is not None:
        raise ValueError(
            "method 'auto' has no choice for couplings beside a LinearOperator design: use "
            "method=ensembles.IID(couplings=ensemble), or pass a dense or sparse matrix"
        )
    return IID() if orthogonal_norm(model.design) is None else "spectral"


def _suits_spectral(model: Model | KernelModel) -> bool:
    if isinstance(model, KernelModel) or model.design is None:
        return False
    sides = model.design, model.design.T
    norms = (squared_product(side, np.ones(side.shape[1])) for side in sides)
    return all(squares.std() < _EVEN * squares.mean() for squares in norms)
