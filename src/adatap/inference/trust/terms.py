"""How large the terms of the correction to ln Z may be in an answer that is trusted."""

from collections.abc import Iterable

import numpy as np

from adatap.inference.sphere import is_on_sphere, relaxed
from adatap.model import KernelModel, Model

# The limits on average, at the worst twentieth of the sites, at the worst, and over the worst
# group of sites that say the same.
_TERMS = 0.015, 0.04, 0.5, np.inf
_TERMS_IF_CONCAVE = 0.05, 0.25, 0.5, 0.25  # there a skewed posterior still gets good moments
_GROUP_IF_GAUSSIAN = 0.75  # and under a Gaussian prior, a group cuts off no heavy tail


def large_terms(model: Model | KernelModel, sizes: Iterable[float]) -> str:
    """A sentence on the terms of the correction that pass their limits; empty if none does."""
    if is_on_sphere(model):
        model = relaxed(model, 1.0)
    limits = _TERMS_IF_CONCAVE if model._log_concave else _TERMS
    if model._log_concave and (model.prior is None or model.prior.as_gaussian()):
        limits = *limits[:3], _GROUP_IF_GAUSSIAN
    places = (
        "a site on average",
        "at one site in twenty",
        "at the worst site",
        "over sites that say nearly the same",
    )
    excess = " and ".join(
        f"{size:.2g} {place} (limit {limit:g})"
        for size, place, limit in zip(sizes, places, limits, strict=True)
        if not size <= limit
    )
    return excess and (
        "Strongly correlated sites are far from Gaussian: the terms of the correction to log_z "
        f"reach {excess}."
    )
