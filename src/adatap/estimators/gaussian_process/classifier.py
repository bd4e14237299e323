"""`GaussianProcessClassifier`."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.gaussian_process.kernels import CompoundKernel, Kernel
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from adatap.estimators.attributes import listed, one_or_list
from adatap.estimators.base import Classifier, Latent, PerRow
from adatap.estimators.factors import Learn, label_likelihood
from adatap.estimators.gaussian_process import online
from adatap.estimators.gaussian_process.base import GaussianProcess, Plan
from adatap.estimators.gaussian_process.inputs import check_options, checked_points, weighted_rows
from adatap.estimators.gaussian_process.learning import Learned
from adatap.estimators.gaussian_process.loo import Given
from adatap.estimators.gaussian_process.online import Piece
from adatap.estimators.inputs import (
    checked_classes,
    checked_rows,
    label_vector,
    positive_classes,
    signs,
)
from adatap.estimators.linear import joint
from adatap.estimators.linear.layout import Levels
from adatap.estimators.linear.online import check_likelihood
from adatap.estimators.linear.online import labels as piece_labels
from adatap.learning.climb import Optimizer
from adatap.learning.kernels.evidence import KernelData, KernelObjective
from adatap.learning.kernels.inducing import objective_of
from adatap.learning.objective import Optimum
from adatap.likelihoods import Likelihood
from adatap.model import KernelModel
from adatap.model.cluster_order import rows_in_one_order
from adatap.numerics.arrays import Array
from adatap.numerics.counts import check_count

_LOGISTIC_NOISE = 8 / np.pi  # gives the probit curve the logistic's slope at zero
_LATENT_DEVIATION = 3.0  # of a typical fit, for the guesses of the search


class GaussianProcessClassifier(Classifier, GaussianProcess):
    """Gaussian process classification by adaptive TAP, with scikit-learn's interface.

    Args:
        kernel: a scikit-learn kernel, which sees X unchanged. None standardises X and learns
            a constant times an RBF.
        optimizer: "fmin_l_bfgs_b", a callable as in scikit-learn, or None to learn nothing.
        n_restarts_optimizer: further searches, from random points within the kernel's bounds.
        max_iter_predict: a limit on the steps of each solve.
        warm_start: start from the last fit's posterior, if that had as many rows.
        copy_X_train: keep a copy of X rather than a reference.
        random_state: for the restarts.
        multi_class: "one_vs_rest", or "one_vs_one", which gives no probabilities. A softmax
            needs neither.
        n_jobs: binary fits to run at once.
        likelihood: "probit", "logistic", "softmax" or an object. The default is Probit(8 / pi),
            under which a kernel keeps about the scale that it has under a logistic link.
            "softmax" is one fit of all the classes, with one kernel, evidence and `loo_`.
        learn: "all", None, or a list of "kernel", "likelihood" and names from `summary()`.
        tol: the solver's tolerance.
        n_inducing: approximate the kernel through this many points, at a cost linear in the
            rows. They are k-means centres, seeded by `random_state` (0 for None).
        inducing_points: such points themselves, in the units of X.
        integrate: whether to integrate the learned hyperparameters out of predictions and
            `loo_`. "few_rows" does so under 100 rows, for up to three of them and a log-concave
            likelihood. "auto" is that for `kernel=None`, and else False.
        levels: for each category, the positions of its 0/1 columns, which leave out a reference
            level. The kernel then sees all its levels, the reference too, equally far apart.

    Attributes:
        kernel_: the fitted kernel; with several binary fits, a `CompoundKernel` of one each.
        log_marginal_likelihood_value_: the log evidence, averaged over the binary fits.
        posterior_, likelihood_, log_evidence_, loo_: lists if there are several binary fits.
        inducing_points_: in the units of X; absent from a dense model.
        mixture_: only if the hyperparameters are integrated out, the `Mixture` over them.
        on_bounds_: "lower" or "upper" by name, for hyperparameters that ended there.
        converged_: whether every solve and search converged.
    """

    def __init__(
        self,
        kernel: Kernel | None = None,
        *,
        optimizer: str | Optimizer | None = "fmin_l_bfgs_b",
        n_restarts_optimizer: int = 0,
        max_iter_predict: int = 100,
        warm_start: bool = False,
        copy_X_train: bool = True,
        random_state: int | np.random.RandomState | None = None,
        multi_class: str = "one_vs_rest",
        n_jobs: int | None = None,
        likelihood: str | Likelihood | None = None,
        learn: Learn = "all",
        tol: float = 1e-6,
        n_inducing: int | None = None,
        inducing_points: ArrayLike | None = None,
        integrate: bool | str = "auto",
        levels: Levels = None,
    ) -> None:
        self.kernel, self.optimizer = kernel, optimizer
        self.n_restarts_optimizer, self.max_iter_predict = n_restarts_optimizer, max_iter_predict
        self.warm_start, self.copy_X_train = warm_start, copy_X_train
        self.random_state, self.multi_class, self.n_jobs = random_state, multi_class, n_jobs
        self.likelihood, self.learn, self.tol = likelihood, learn, tol
        self.n_inducing, self.inducing_points = n_inducing, inducing_points
        self.integrate, self.levels = integrate, levels

    def fit(self, X: Any, y: Any, sample_weight: PerRow = None, offset: PerRow = None) -> Self:
        """Fit. A weight of 2 is the row twice; `offset` is added to the latent value.

        Under a softmax `offset` has a column for each of `classes_`.
        """
        X, y, sample_weight, offset = rows_in_one_order(X, y, sample_weight, offset)
        is_joint = self._checked_likelihood().target_kind == "classes"
        points = checked_points(self, X, self.kernel, reset=True)
        size = len(points)
        counts, labels = checked_rows(sample_weight, None, size)[0], label_vector(y, size)
        self.classes_ = checked_classes(labels[counts > 0])
        self.n_classes_ = len(self.classes_)
        self._fit_rows(points, labels, counts, self._offsets(offset, size, is_joint))
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: ArrayLike | None = None,
        sample_weight: PerRow = None,
        *,
        offset: PerRow = None,
    ) -> Self:
        """Add rows in bounded memory. The first call needs all the `classes`.

        The first 1,000 rows decide the hyperparameters and the inducing points. Later ones are
        kept only as a Gaussian on those points.
        """
        X, y, sample_weight, offset = rows_in_one_order(X, y, sample_weight, offset)
        likelihood, first = self._checked_likelihood(), not self.__sklearn_is_fitted__()
        check_likelihood(self, likelihood)
        is_joint = likelihood.target_kind == "classes"
        points = checked_points(self, X, self.kernel, reset=first)
        weights = checked_rows(sample_weight, None, size := len(points))[0]
        classes, labels = piece_labels(self, y, classes, size)
        pairwise = self.multi_class == "one_vs_one" or (not first and self._pairwise)
        if pairwise and len(classes) > 2:
            raise ValueError("partial_fit needs multi_class='one_vs_rest': a piece may lack a pair")
        self.classes_, self.n_classes_ = classes, len(classes)
        online.add(self, Piece(points, labels, weights, self._offsets(offset, size, is_joint)))
        return self

    def predict(self, X: Any, offset: PerRow = None) -> Array:
        """The most probable class; for one against one, that with the most votes."""
        check_is_fitted(self)
        if not self._pairwise:
            return super().predict(X, offset)
        logs = self._binary_log_probabilities(X, offset)
        votes = np.zeros((len(logs[0]), self.n_classes_))
        for pair, own in zip(combinations(range(self.n_classes_), 2), logs, strict=True):
            # The probabilities add up to less than one vote, so they only break ties.
            votes[:, pair] += (own > own[:, ::-1]) + np.exp(own) / self.n_classes_
        return self.classes_[votes.argmax(axis=1)]

    def predict_log_proba(self, X: Any, offset: PerRow = None) -> Array:
        """The logarithm of `predict_proba`, accurate in the tails."""
        check_is_fitted(self)
        if self._pairwise:
            raise ValueError("multi_class='one_vs_one' gives no probabilities: use 'one_vs_rest'")
        if self._is_joint:
            return joint.log_probabilities(self.likelihood_, *self._class_moments(X, offset))
        return super().predict_log_proba(X, offset)

    def latent_mean_and_variance(self, X: Any, offset: PerRow = None) -> tuple[Array, Array]:
        """Of the latent value, which favours `classes_[1]` where positive.

        Under a softmax there is a column for each class, less the average over the classes.
        """
        if len(self._posteriors()) > 1:
            raise ValueError(
                f"latent_mean_and_variance needs 2 classes, but the fit has {self.n_classes_}: "
                "use likelihood='softmax'"
            )
        return super().latent_mean_and_variance(X, offset)

    def log_marginal_likelihood(
        self, theta: ArrayLike | None = None, eval_gradient: bool = False, clone_kernel: bool = True
    ) -> Any:
        """The log evidence at the log hyperparameters `theta`, with its gradient on request.

        With several binary fits it is the mean over them, and they share `theta` or take
        consecutive parts of it. `kernel_` never changes, whatever `clone_kernel` is.
        """
        count = len(self._posteriors())
        if (theta := self._checked_theta(theta, eval_gradient, count)) is None:
            return self.log_marginal_likelihood_value_
        shared = len(theta) == len(self._free)
        thetas = [theta] * count if shared else np.split(theta, count)
        parts = zip(thetas, self._processes(), strict=True)
        results = [self._evidence_at(part, [process], eval_gradient) for part, process in parts]
        values, slopes = (np.array(column) / count for column in zip(*results, strict=True))
        gradient = slopes.sum(axis=0) if shared else slopes.ravel()
        return (float(values.sum()), gradient) if eval_gradient else float(values.sum())

    def summary(self) -> pd.DataFrame:
        """Each hyperparameter's value and bounds; with several binary fits, for each."""
        check_is_fitted(self)
        tables = self._tables()
        if len(tables) == 1:
            return tables[0]
        return pd.concat(tables, keys=self._fit_names, names=["class"])

    @property
    def _fit_names(self) -> Array | list[str]:
        """Of several binary fits."""
        if self._pairwise:
            return [f"{b} against {a}" for a, b in combinations(self.classes_, 2)]
        return self.classes_

    def _fit_rows(self, points: Array, labels: Array, counts: Array, offsets: Array) -> None:
        likelihood, size = self._checked_likelihood(), len(points)
        self._pairwise = self.multi_class == "one_vs_one" and self.n_classes_ > 2
        is_joint = likelihood.target_kind == "classes"
        rows, weights = weighted_rows(self, counts)
        likelihood.check(size)
        self._keep_points(points, rows, weights)
        if is_joint:
            likelihood = joint.likelihood_for(self.classes_, likelihood)
        tasks = self._tasks(self._targets(labels, is_joint))
        self._subsets = [np.flatnonzero(np.isin(rows, own)) for own, _ in tasks]
        sizes = {"fits": len(tasks), "classes": self.n_classes_ * is_joint}
        plan = self._plan(likelihood.take(rows, size), 1.0, held=False, **sizes)
        fits = self._fit_tasks(plan, [own[rows] for _, own in tasks], offsets[rows], weights)
        loos, each = [], zip(tasks, self._averages(), self._subsets, strict=True)
        for (own, targets), average, subset in each:
            given = Given(points, targets, counts, offsets, likelihood, np.zeros(size)).take(own)
            loos.append(self._loo(average, given, np.searchsorted(own, rows[subset])))
        self.loo_ = one_or_list(loos)
        self.converged_ = self._report(fits)

    def _targets(self, labels: Array, is_joint: bool) -> list[Array]:
        if is_joint:
            return [joint.positions(self.classes_, labels)]
        return [signs(label, labels) for label in positive_classes(self.classes_)]

    def _held_rows(self) -> Piece:
        """The reverse of `_in_model`, for the rows of the posteriors."""
        models: list[Any] = [posterior.model for posterior in self._posteriors()]
        first = models[0]
        index = np.argmax([model.targets for model in models], axis=0)
        if len(models) == 1:
            index = (first.targets if self._is_joint else first.targets > 0).astype(int)
        return Piece(self.X_train_, self.classes_[index], first.weights, first.offsets)

    def _in_model(self, rows: Piece) -> tuple[list[Array], list[Array]]:
        """The targets and the offsets of each fit."""
        targets = self._targets(rows.y, self._is_joint)
        return targets, [rows.offsets] * len(targets)

    def _keep_rows(self, rows: Piece, evidences: list[float], *, added: bool) -> None:
        self._subsets = [np.arange(len(rows.y))] * len(evidences)
        self._keep_evidences((added * np.ravel(self.log_evidence_) + evidences).tolist())

    def _keep_evidences(self, evidences: list[float]) -> None:
        self.log_evidence_ = one_or_list(evidences)
        self.log_marginal_likelihood_value_ = float(np.mean(evidences))

    def _checked_likelihood(self) -> Likelihood:
        check_options(self)
        check_count(self.max_iter_predict, "max_iter_predict", 1)
        if self.multi_class not in ("one_vs_rest", "one_vs_one"):
            raise ValueError(
                f"multi_class must be 'one_vs_rest' or 'one_vs_one', but it is {self.multi_class!r}"
            )
        given = "probit" if self.likelihood is None else self.likelihood
        likelihood = label_likelihood(given)
        if likelihood.target_kind == "classes" and self.multi_class == "one_vs_one":
            raise ValueError("a softmax is one fit of all the classes: leave multi_class out")
        if isinstance(given, str) and likelihood.redundant_variance:
            likelihood.set_params(**{likelihood.redundant_variance: _LOGISTIC_NOISE})
        return likelihood

    @property
    def _is_joint(self) -> bool:
        return listed(self.likelihood_)[0].target_kind == "classes"

    def _offsets(self, offset: PerRow, size: int, is_joint: bool) -> Array:
        if is_joint:
            return joint.offsets(offset, size, self.n_classes_)
        if offset is not None and self.n_classes_ > 2:
            raise ValueError(f"offset needs 2 classes, but there are {self.n_classes_}")
        return checked_rows(None, offset, size)[1]

    def _tasks(self, targets: list[Array]) -> list[tuple[Array, Array]]:
        """For each fit, its rows of X, and a target for every row."""
        if not self._pairwise:
            return [(np.arange(len(own)), own) for own in targets]
        return [(np.flatnonzero((a > 0) | (b > 0)), b) for a, b in combinations(targets, 2)]

    def _fit_tasks(
        self, plan: Plan, targets: list[Array], offsets: Array, weights: Array
    ) -> list[Learned]:
        points, jobs = self._seen(self.X_train_), []
        earlier = self._posteriors() if self.warm_start and hasattr(self, "posterior_") else []
        inducing = self._inducing()
        dense, width = inducing is None, offsets[0].size
        shapes = [
            (dense, offsets[rows].shape, width * len(rows if inducing is None else inducing))
            for rows in self._subsets
        ]
        earlier_shapes = [
            (isinstance(p.model, KernelModel), np.shape(p.model.offsets), p.mean.size)
            for p in earlier
        ]
        earlier = earlier if shapes == earlier_shapes else []
        for i, (rows, own) in enumerate(zip(self._subsets, targets, strict=True)):
            data = KernelData(
                points[rows], [own[rows]], [offsets[rows]], weights[rows], inducing=inducing
            )
            objective = objective_of(data, *plan, tol=self.tol, max_iter=self.max_iter_predict)
            search = self._search(objective, 1.0, _LATENT_DEVIATION, earlier[i : i + 1])
            jobs.append(delayed(search)())
        fits = Parallel(n_jobs=self.n_jobs if len(jobs) > 1 else 1)(jobs)
        self._keep(fits)
        self._store(objective, [fit.optimum for fit in fits])
        return fits

    def _store(self, objective: KernelObjective, optima: list[Optimum]) -> None:
        kernels, fitted = zip(*(objective.parameters(o.vector) for o in optima), strict=True)
        self.kernel_ = CompoundKernel(list(kernels)) if len(optima) > 1 else kernels[0]
        self.likelihood_ = one_or_list(list(fitted))
        self._keep_evidences([optimum.posteriors[0].log_z for optimum in optima])

    def _kernels_and_points(self) -> list[tuple[Kernel, Array]]:
        kernels = self.kernel_.kernels if len(self._subsets) > 1 else [self.kernel_]
        return [
            (own, self.X_train_[rows]) for own, rows in zip(kernels, self._subsets, strict=True)
        ]

    def _latent(self, X: Any, offset: PerRow, *, skewed: bool = False) -> Latent:
        check_is_fitted(self)
        if self._is_joint:
            return joint.latent_laws(*self._class_moments(X, offset))
        points, offsets = self._new_rows(X, offset)
        return [average.law(points).shifted(offsets) for average in self._averages()]

    def _class_moments(self, X: Any, offset: PerRow) -> tuple[Array, Iterator[joint.Moments]]:
        """Under a softmax: the weights of the processes, and the latent moments of each."""
        (points, offsets), (average,) = self._new_rows(X, offset), self._averages()
        each = (process.moments(points) for process in average.processes)
        return average.mixture.weights, ((mean + offsets, blocks) for mean, blocks in each)

    def _new_rows(self, X: Any, offset: PerRow) -> tuple[Array, Array]:
        points = self._seen(checked_points(self, X, self.kernel_, reset=False))
        return points, self._offsets(offset, len(points), self._is_joint)
