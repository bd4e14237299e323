"""Small fits of every estimator and variant, and what a user can read off one."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator
from sklearn.gaussian_process.kernels import RBF, DotProduct, Kernel, Matern, WhiteKernel

from adatap import Posterior, likelihoods, priors
from adatap.estimators import (
    BayesianICA,
    BoltzmannMachine,
    GaussianProcessClassifier,
    GaussianProcessRegressor,
    TAPClassifier,
    TAPRegressor,
)

RNG = np.random.RandomState(0)  # whose stream no release of NumPy changes
X = pd.DataFrame(RNG.standard_normal((14, 2)).round(2), columns=["a", "größe"])
Y = (X.a + 0.5 * RNG.standard_normal(14)).to_numpy().round(2)
LABELS = np.array(["low", "mid", "high"], dtype=object)[np.digitize(Y, np.quantile(Y, [0.3, 0.7]))]
COUNTS, WEIGHTS = RNG.poisson(np.exp(Y / 2)), np.arange(14) % 3
SPARSE, BITS = csr_array(X.where(X > 0, 0).to_numpy()), X.assign(c=Y) > 0
TABLE = X.assign(shop=list("xyzxzyxxyzzyxy"), y=Y, label=LABELS, count=COUNTS, w=1 + WEIGHTS)
BLOCKS = priors.Blocks([(priors.Discrete([-1, 0, 1]), 1), (priors.Uniform(-2, 2), 1)])


def _online(estimator, y, **options):
    return estimator.partial_fit(X[:10], y[:10], **options).partial_fit(X[10:], y[10:])


def _annotated(estimator):
    estimator.source_ = {"survey": 2024}
    return estimator


FITS = {
    "classes": lambda: TAPClassifier().fit(X, LABELS),
    "logistic": lambda: TAPClassifier("laplace", "logistic").fit(X.to_numpy(), Y > 0, WEIGHTS),
    "slab": lambda: _annotated(TAPRegressor("spike-and-slab").fit(X, Y)),
    "sparse": lambda: TAPRegressor().fit(SPARSE, Y),
    "sparse_uncentred": lambda: TAPClassifier(fit_intercept=False).fit(SPARSE, Y > 0),
    "poisson": lambda: TAPRegressor("exponential", "poisson").fit(X, COUNTS, offset=Y / 9),
    "binomial": lambda: TAPRegressor("ising", "binomial").fit(X, np.c_[COUNTS, COUNTS + 2]),
    "interval": lambda: TAPRegressor(likelihood="interval").fit(X, np.c_[Y, Y + WEIGHTS]),
    "student": lambda: TAPRegressor(BLOCKS, likelihoods.StudentT(4), learn=None).fit(X, Y),
    "online": lambda: _online(TAPRegressor(), Y),
    "online_classes": lambda: _online(TAPClassifier(), LABELS, classes=["high", "low", "mid"]),
    "process": lambda: GaussianProcessRegressor().fit(X, Y, WEIGHTS),
    "process_outputs": lambda: GaussianProcessRegressor(
        DotProduct() ** 2 + WhiteKernel(), normalize_y=True, optimizer=None
    ).fit(X, np.c_[Y, 3 * COUNTS], WEIGHTS),
    "process_jitter": lambda: GaussianProcessRegressor(
        RBF([1.0, 2.0]), alpha=0.1 + WEIGHTS / 9, likelihood="poisson", optimizer=None
    ).fit(X, COUNTS),
    "process_inducing": lambda: GaussianProcessRegressor(n_inducing=4).fit(X, Y),
    "process_classes": lambda: GaussianProcessClassifier(optimizer=None).fit(X, LABELS),
    "process_pairs": lambda: GaussianProcessClassifier(
        2 * Matern(), multi_class="one_vs_one", optimizer=None
    ).fit(X, LABELS),
    "process_classifier_inducing": lambda: GaussianProcessClassifier(
        inducing_points=X.to_numpy()[:4], optimizer=None
    ).fit(X, Y > 0),
    "boltzmann": lambda: BoltzmannMachine(random_state=np.random.RandomState(1)).fit(BITS),
    "ica": lambda: BayesianICA(1, n_init=1, random_state=0).set_output(transform="pandas").fit(X),
}
COMMANDS = {
    "command_text": "--target y --drop label --drop count --weight w",
    "command_classes": "--target label --drop y --drop count --drop w",
    "command_counts": "--target count --drop label --drop w --offset y --prior spike-and-slab",
    "command_kernel": "--target y --drop label --drop count --drop w --kernel matern",
}
_METHODS = "predict", "predict_proba", "predict_interval", "transform", "score_samples", "summary"
_POSTERIOR = "mean", "variance", "cavity_field", "onsager", "log_z", "status", "n_iter", "method"


def observed(estimator):
    """The public attributes and the predictions, as JSON."""
    found = {name: value for name, value in vars(estimator).items() if name[0] != "_"}
    found |= estimator.get_params(deep=False)
    found |= {name: getattr(estimator, name) for name in dir(estimator) if _fitted(estimator, name)}
    rows = np.cos(np.arange(3 * estimator.n_features_in_)).reshape(3, -1)
    if isinstance(estimator, BoltzmannMachine):
        rows = np.where(np.eye(3), np.nan, rows > 0)
    if hasattr(estimator, "feature_names_in_"):
        rows = pd.DataFrame(rows, columns=estimator.feature_names_in_)
    pairwise = getattr(estimator, "multi_class", "") == "one_vs_one"
    for name in _METHODS:
        if hasattr(estimator, name) and not (pairwise and name == "predict_proba"):
            found[f"{name}()"] = getattr(estimator, name)(*[rows][: name != "summary"])
    if isinstance(estimator, GaussianProcessClassifier | GaussianProcessRegressor):
        theta = estimator.kernel_.theta + 0.1
        found["log_marginal_likelihood()"] = estimator.log_marginal_likelihood(theta)
    return plain(found)


def _fitted(estimator, name):
    return name[0] != "_" and name[-1] == "_" and name != "L_" and hasattr(estimator, name)


def plain(value):
    if isinstance(value, pd.DataFrame):
        value = {name: value[name].to_numpy() for name in value} | {"": list(map(str, value.index))}
    elif isinstance(value, Posterior):
        value = {name: getattr(value, name) for name in _POSTERIOR}
    elif type(value).__name__ == "Mixture":  # which the first release cannot import
        value = {"weights": value.weights, "parts": value.parts}
    elif hasattr(value, "elpd"):
        value = {name: getattr(value, name) for name in ("elpd", "se", "mean", "unreliable")}
    elif isinstance(value, Kernel | BaseEstimator | priors.Prior | likelihoods.Likelihood):
        value = value.get_params(deep=False) | {"": type(value).__name__}
    elif isinstance(value, np.random.RandomState):
        value = value.get_state()[1][:3]
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return float(f"{value:.7g}") if isinstance(value, float) else value
