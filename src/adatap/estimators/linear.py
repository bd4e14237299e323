"""Bayesian linear models: `TAPClassifier` and `TAPRegressor`."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_is_fitted

from adatap import likelihoods
from adatap.estimators import cluster, coefficients, inputs, online, predictive, sparse_columns
from adatap.estimators.convergence import report_convergence
from adatap.estimators.factors import LABEL_LIKELIHOODS, resolve_factor
from adatap.estimators.linear_fit import LinearProblem, column_scaling
from adatap.inference.posterior import Posterior
from adatap.likelihoods.targets import is_count
from adatap.model.checks import checked_vector
from adatap.model.cluster_rows import is_dask
from adatap.numerics.arrays import Array
from adatap.numerics.sparse import is_sparse


class _Linear(BaseEstimator):
    """What the two estimators share: one fit, or one for each class."""

    def __init__(
        self,
        prior: Any,
        likelihood: Any,
        fit_intercept: bool,
        standardize: bool,
        learn: Any,
        tol: float,
        max_iter: int | None,
    ) -> None:
        self.prior, self.likelihood, self.learn = prior, likelihood, learn
        self.fit_intercept, self.standardize = fit_intercept, standardize
        self.tol, self.max_iter = tol, max_iter

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The coefficients' mean, std, lower and upper, and inclusion_probability if sparse.

        One row a feature, in its own units, and the intercept last. The central intervals come
        from the non-Gaussian marginals. Past two classes the index is (class, feature).
        """
        check_is_fitted(self)
        default = [f"x{i}" for i in range(self.n_features_in_)]
        names = list(getattr(self, "feature_names_in_", default))
        tables = [
            coefficients.table(posterior, self._centres, self._scales, shift, names, level)
            for posterior, shift in self._fits()
        ]
        if len(tables) == 1:
            return tables[0]
        return pd.concat(tables, keys=list(self.classes_), names=["class", "feature"])

    def latent_mean_and_variance(self, X: Any, *, offset: Any = None) -> tuple[Array, Array]:
        """Of X coef + intercept + offset, without the noise; past two classes, a column each."""
        means, variances = zip(*self._latent(X, offset), strict=True)
        if len(means) == 1:
            return means[0], variances[0]
        return np.column_stack(means), np.column_stack(variances)

    def _fit(self, features: Array, targets: list[Array], weights: Array, offsets: Array) -> None:
        for name in ("fit_intercept", "standardize"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise ValueError(f"{name} must be True or False, but it is {value!r}")
        intercept = bool(self.fit_intercept)
        scaling = column_scaling(features, weights, centre=intercept, scale=self.standardize)
        design = _design(features, *scaling, intercept)
        options = {"prior": self.prior, "likelihood": self.likelihood, "learn": self.learn}
        problems = [
            LinearProblem(design, own, weights, offsets, intercept=intercept, **options)
            for own in targets
        ]
        optima = [problem.maximise(self.tol, self.max_iter) for problem in problems]
        self._centres, self._scales = scaling
        self._shifts = [problem.centre for problem in problems]
        self._store([optimum.posterior for optimum in optima])
        reports = [report_convergence(o.posterior, o.converged, self.tol) for o in optima]
        self.converged_ = all(reports)

    def _add(self, features: Array, targets: list[Array], weights: Array, offsets: Array) -> None:
        if not self.__sklearn_is_fitted__():
            return self._fit(features, targets, weights, offsets)
        intercept = len(self._fits()[0][0].mean) > self.n_features_in_
        design = _design(features, self._centres, self._scales, intercept)
        return online.update(self, design, targets, weights, offsets)

    def _store(self, posteriors: list[Posterior]) -> None:
        def each(values: list[Any]) -> Any:
            return values[0] if len(values) == 1 else values

        size = self.n_features_in_
        self.posterior_ = each(posteriors)
        self.log_evidence_ = each([float(p.log_z) for p in posteriors])
        self.loo_ = each([p.loo for p in posteriors])
        self.prior_ = each([coefficients.prior_of(p, size) for p in posteriors])
        self.likelihood_ = each([p.model.likelihood for p in posteriors])
        self.n_iter_ = max(p.n_iter for p in posteriors)
        found = [coefficients.of(p, self._centres, self._scales, s) for p, s in self._fits()]
        for name, values in zip(found[0]._fields, zip(*found, strict=True), strict=True):
            self.__dict__.pop(f"{name}_", None)
            if values[0] is not None:
                # As in scikit-learn, a classifier has a row of coefficients for each fit.
                stacked = np.array(values) if isinstance(self, ClassifierMixin) else values[0]
                setattr(self, f"{name}_", stacked)

    def _fits(self) -> list[tuple[Posterior, float]]:
        posteriors = self.posterior_ if len(self._shifts) > 1 else [self.posterior_]
        return list(zip(posteriors, self._shifts, strict=True))

    def _latent(self, X: Any, offset: Any) -> list[tuple[Array, Array]]:
        check_is_fitted(self)
        if is_dask(X):
            return cluster.latent_by_blocks(self, X, offset)
        features, fits = inputs.checked_features(self, X, reset=False), self._fits()
        offsets = inputs.checked_rows(None, offset, features.shape[0])[1]
        intercept = len(fits[0][0].mean) > self.n_features_in_
        design = _design(features, self._centres, self._scales, intercept)
        return [posterior.predict(design, offsets=offsets + shift) for posterior, shift in fits]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "posterior_")


class TAPClassifier(ClassifierMixin, _Linear):
    """Bayesian linear classification. More than two classes are fitted one against the rest.

    Args:
        prior: of each coefficient; an object from `adatap.priors`, or a name such as
            "gaussian", "spike-and-slab", "laplace" or "ising".
        likelihood: "probit", "logistic", or an object for labels -1 and +1.
        fit_intercept: whether to add an intercept, which has its own wide Gaussian prior.
        standardize: whether the prior applies to columns of unit variance.
        learn: "all", None, or names such as "prior__density", to be set by maximising the
            evidence. The other parameters stay as given.
        tol: the largest moment mismatch that the solver accepts.
        max_iter: a limit on the steps of each solve.

    Attributes:
        coef_, coef_std_: (1, n_features), or a row for each class, in the units of X.
        inclusion_probability_: likewise P(coefficient != 0), under a sparse prior.
        intercept_, intercept_std_: one for each row of `coef_`.
        prior_, likelihood_, posterior_, log_evidence_, loo_: lists past two classes.
        converged_: whether the solver and the search for hyperparameters both converged.
        n_iter_: the steps of the last solve.
    """

    def __init__(
        self,
        prior: Any = "gaussian",
        likelihood: Any = "probit",
        *,
        fit_intercept: bool = True,
        standardize: bool = True,
        learn: Any = "all",
        tol: float = 1e-6,
        max_iter: int | None = None,
    ) -> None:
        super().__init__(prior, likelihood, fit_intercept, standardize, learn, tol, max_iter)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """A weight of 2 is the row twice. `offset` is added to every fit's latent value."""
        if is_dask(X):
            return cluster.fit_on_cluster(self, X, y, sample_weight, offset)
        features = inputs.checked_features(self, X, reset=True)
        weights, offsets = inputs.checked_rows(sample_weight, offset, features.shape[0])
        self._check_likelihood()
        classes, targets = inputs.checked_labels(y, weights)
        self._fit(features, targets, weights, offsets)
        self.classes_ = classes
        return self

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> Self:
        """Add rows in constant memory. The answer depends on their order.

        The first call needs all the `classes`, and fixes standardisation and hyperparameters.
        """
        self._check_likelihood()
        features, weights, offsets = online.piece(self, X, sample_weight, offset)
        classes, targets = online.signs(self, y, classes, len(weights))
        self._add(features, targets, weights, offsets)
        self.classes_ = classes
        return self

    def _check_likelihood(self) -> None:
        numeric = likelihoods.Poisson | likelihoods.Binomial | likelihoods.Interval
        if isinstance(resolve_factor(self.likelihood, "likelihood"), numeric):
            raise ValueError(f"likelihood {self.likelihood!r} is not for labels: use TAPRegressor")

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Array:
        """The logarithm of `predict_proba`, accurate in the tails."""
        latent = self._latent(X, offset)
        return predictive.one_against_rest(
            [
                predictive.class_log_probabilities(posterior.model.likelihood, *moments)
                for (posterior, _), moments in zip(self._fits(), latent, strict=True)
            ]
        )

    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """The probability of each of `classes_`, averaged over the posterior."""
        return np.exp(self.predict_log_proba(X, offset=offset))

    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """The predictive log odds of `classes_[1]`; past two classes, the log probabilities."""
        logs = self.predict_log_proba(X, offset=offset)
        return logs[:, 1] - logs[:, 0] if logs.shape[1] == 2 else logs

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The most probable class."""
        best = self.predict_log_proba(X, offset=offset).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The share of rows classified rightly."""
        return accuracy_score(y, self.predict(X, offset=offset), sample_weight=sample_weight)


class TAPRegressor(RegressorMixin, _Linear):
    """Bayesian linear, robust, count and censored regression.

    `likelihood` is "gaussian", "student-t", "poisson", "binomial" (y has the columns successes
    and trials), "interval" (low and high), or an object in the units of y. The other arguments
    and the attributes are those of `TAPClassifier`, with `coef_` of shape (n_features,).
    """

    def __init__(
        self,
        prior: Any = "gaussian",
        likelihood: Any = "gaussian",
        *,
        fit_intercept: bool = True,
        standardize: bool = True,
        learn: Any = "all",
        tol: float = 1e-6,
        max_iter: int | None = None,
    ) -> None:
        super().__init__(prior, likelihood, fit_intercept, standardize, learn, tol, max_iter)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """A weight of 2 is the row twice. `offset`, such as ln exposure, joins the latent value."""
        if is_dask(X):
            return cluster.fit_on_cluster(self, X, y, sample_weight, offset)
        features = inputs.checked_features(self, X, reset=True)
        weights, offsets = inputs.checked_rows(sample_weight, offset, features.shape[0])
        targets = inputs.checked_targets(y, self._checked_likelihood(), features.shape[0])
        self._fit(features, [targets], weights, offsets)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """Add rows in constant memory. The answer depends on their order.

        The first call fixes the standardisation and the hyperparameters.
        """
        features, weights, offsets = online.piece(self, X, sample_weight, offset)
        targets = inputs.checked_targets(y, self._checked_likelihood(), len(weights))
        self._add(features, [targets], weights, offsets)
        return self

    def _checked_likelihood(self) -> likelihoods.Likelihood:
        likelihood = resolve_factor(self.likelihood, "likelihood")
        if isinstance(likelihood, LABEL_LIKELIHOODS):
            raise ValueError(f"likelihood {self.likelihood!r} is for labels: use TAPClassifier")
        return likelihood

    def predict(
        self, X: Any, return_std: bool = False, *, offset: Any = None, trials: Any = None
    ) -> Array | tuple[Array, Array]:
        """E[y | x], and if asked the standard deviation of y, noise included.

        A censored target is predicted before its censoring. A binomial one is the number of
        successes in `trials`, by default 1, which makes the mean a probability.
        """
        (latent,) = self._latent(X, offset)
        trials = self._trials(trials, len(latent[0]))
        mean = predictive.target_mean(self.likelihood_, *latent, trials)
        if not return_std:
            return mean
        return mean, predictive.target_std(self.likelihood_, *latent, trials)

    def predict_interval(
        self, X: Any, level: float = 0.95, *, offset: Any = None, trials: Any = None
    ) -> tuple[Array, Array]:
        """The lower and upper ends of the central interval of y's predictive distribution."""
        (latent,) = self._latent(X, offset)
        trials = self._trials(trials, len(latent[0]))
        return predictive.target_interval(self.likelihood_, *latent, level, trials)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """R^2: of a binomial's successes, and of the rows of a censored y that were observed."""
        predicted = np.asarray(self.predict(X, offset=offset))
        weights = inputs.checked_rows(sample_weight, None, len(predicted))[0]
        if isinstance(self.likelihood_, likelihoods.Binomial | likelihoods.Interval):
            y, second = inputs.checked_targets(y, self.likelihood_, len(predicted)).T
            if isinstance(self.likelihood_, likelihoods.Binomial):
                return r2_score(y, predicted * second, sample_weight=weights)
            if not (seen := y == second).any():
                raise ValueError("y has no observed value (low = high) to score: use loo_.elpd")
            y, predicted, weights = y[seen], predicted[seen], weights[seen]
        return r2_score(y, predicted, sample_weight=weights)

    def _trials(self, trials: Any, size: int) -> Array:
        if trials is not None and not isinstance(self.likelihood_, likelihoods.Binomial):
            raise ValueError(f"trials is for a binomial likelihood, not {self.likelihood_!r}")
        counts = checked_vector(1 if trials is None else trials, "trials", size, "row")
        if not is_count(counts).all():
            raise ValueError("trials must be whole numbers, zero or more")
        return counts


def _design(features: Array, centres: Array, scales: Array, intercept: bool) -> Array:
    if is_sparse(features):
        return sparse_columns.standardised(features, centres, scales, intercept)
    columns = (features - centres) / scales
    return np.column_stack([columns, np.ones(len(columns))]) if intercept else columns
