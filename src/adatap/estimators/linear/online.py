"""`partial_fit` of the linear estimators, and the checks that Gaussian processes share."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils.validation import column_or_1d

from adatap.estimators import factors, inputs
from adatap.estimators.attributes import one_or_list
from adatap.estimators.convergence import report_convergence
from adatap.estimators.linear import joint
from adatap.learning.online import next_posterior
from adatap.likelihoods import Likelihood
from adatap.model.cluster_rows import is_dask
from adatap.numerics.arrays import Array

_TELLING = 10  # rows; so many of one class are seldom chance


def check_likelihood(estimator: Any, likelihood: Likelihood) -> None:
    """Refuse one that cannot be carried from piece to piece."""
    if not likelihood.same_at_every_site:
        raise ValueError("likelihood differs from row to row, so partial_fit cannot carry it on")
    if estimator.__sklearn_is_fitted__():
        was_joint = joint.width(estimator._posteriors()[0].model) > 1
        if was_joint != (likelihood.target_kind == "classes"):
            raise ValueError("likelihood has changed to or from a softmax since the fit: use fit")


def piece(estimator: Any, X: Any, sample_weight: Any, offset: Any) -> tuple[Array, Array, Array]:
    """The checked features, weights and offsets."""
    first = not estimator.__sklearn_is_fitted__()
    given = {k: factors.resolve_factor(getattr(estimator, k), k) for k in ("prior", "likelihood")}
    if not first and is_dask(estimator._fits()[0][0].model.design):
        raise ValueError("partial_fit cannot continue a fit made on a cluster")
    if not first and estimator._fits()[0][0].model._products_only:
        raise ValueError("partial_fit cannot continue a fit whose X was a LinearOperator")
    check_likelihood(estimator, given["likelihood"])
    features = inputs.checked_features(estimator, X, reset=first)
    weights, offsets = inputs.checked_rows(sample_weight, offset, features.shape[0])
    few = first and weights.sum() <= max(features.shape[1] + 1, 9)
    if few and any(factors.learned_names(estimator.learn, given).values()):
        warnings.warn(
            f"the first piece fixes the hyperparameters, and has only {weights.sum():g} rows. "
            "Start with more, or give prior and likelihood as objects with learn=None",
            stacklevel=3,
        )
    return features, weights, offsets


def labels(estimator: Any, y: Any, classes: Any, size: int) -> tuple[Array, Array]:
    """All the classes, and the piece's labels. A piece may lack some classes."""
    known = estimator.classes_ if estimator.__sklearn_is_fitted__() else None
    if classes is None and known is None:
        raise ValueError("classes must be passed on the first call to partial_fit")
    if classes is not None:
        classes = inputs.checked_classes(inputs.label_vector(classes, len(classes)))
        if known is not None and not np.array_equal(classes, known):
            raise ValueError(f"classes is {classes}, but the earlier classes were {known}")
    classes = classes if known is None else known
    labels = column_or_1d(inputs._present(y, size), warn=True)
    if (unknown := ~np.isin(labels, classes)).any():
        raise ValueError(f"y has {labels[unknown][0]}, which is not among the classes {classes}")
    if known is None and size >= _TELLING and len(np.unique(labels)) == 1 < len(classes):
        warnings.warn(
            f"the first piece has only the class {labels[0]}, and it fixes the standardisation and "
            "the hyperparameters. Rows that are sorted by class give a poor fit: shuffle them",
            stacklevel=3,
        )
    return classes, labels


def update(
    estimator: Any, design: Any, targets: list[Array], weights: Array, offsets: Array
) -> None:
    """Add standardised rows to a fitted estimator."""
    posteriors, evidences = [], []
    fits = zip(estimator._fits(), np.ravel(estimator.log_evidence_), targets, strict=True)
    for (last, shift), evidence, own in fits:
        rows = {"design": design, "targets": own, "weights": weights, "offsets": offsets + shift}
        posterior, gain = next_posterior(
            last, tol=estimator.tol, max_iter=estimator.max_iter, **rows
        )
        posteriors.append(posterior)
        evidences.append(float(evidence + gain))
    estimator._store(posteriors)
    estimator.log_evidence_ = one_or_list(evidences)
    del estimator.loo_  # it would describe the last piece alone
    estimator.converged_ &= report_convergence(posteriors, True, estimator.tol)
