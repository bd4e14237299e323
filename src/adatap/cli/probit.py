"""The model behind `adatap fit`: probit on standardised columns, with a unit Gaussian prior."""

from typing import NamedTuple

import numpy as np

from adatap import Model, Posterior, likelihoods, priors, solve
from adatap.numerics.arrays import Array


class ProbitFit(NamedTuple):
    """`mean` and `std` are in the user's units, intercept last; `scale` is each feature's."""

    posterior: Posterior
    mean: Array
    std: Array
    scale: Array


def fit_probit(features: Array, signs: Array) -> ProbitFit:
    """Fit P(+1) = Phi(intercept + features @ coefficients) to signs of -1 and +1."""
    # In units of the largest entry no square overflows, and a constant column centres to exactly 0.
    size = np.abs(features).max(axis=0)
    size[size == 0] = 1
    features = features / size
    centre, spread = features.mean(axis=0), features.std(axis=0)
    constant = spread == 0
    spread[constant] = size[constant] = 1
    design = np.column_stack([(features - centre) / spread, np.ones(len(signs))])
    model = Model(priors.Gaussian(), design=design, targets=signs, likelihood=likelihoods.Probit())
    posterior = solve(model)
    # The intercept is the latent value at the row whose varying features are all zero.
    origin = np.where(constant, 0, -centre / spread)
    intercept, variance = posterior.predict(np.append(origin, 1)[None])
    scale = size * spread
    mean = np.append(posterior.mean[:-1] / scale, intercept)
    std = np.append(np.sqrt(posterior.variance[:-1]) / scale, np.sqrt(variance))
    return ProbitFit(posterior, mean, std, scale)
