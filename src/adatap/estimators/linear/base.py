"""What the linear classifier and regressor share."""

from abc import abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse.linalg import LinearOperator
from sklearn.base import is_classifier
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from adatap.estimators import inputs
from adatap.estimators.attributes import one_or_list
from adatap.estimators.base import Latent, PerRow, Supervised
from adatap.estimators.convergence import report_convergence, report_integral
from adatap.estimators.factors import Learn, resolve_factor
from adatap.estimators.linear import (
    alongside,
    coefficients,
    joint,
    online,
    operators,
    sampling,
    search,
)
from adatap.estimators.linear.fit import LinearObjective, Sizes
from adatap.estimators.linear.layout import Layout, Levels, checked_levels
from adatap.estimators.linear.survey import Survey, surveyed
from adatap.inference.blocks import as_shown
from adatap.inference.mixture import Mixture
from adatap.inference.posterior import Posterior
from adatap.inference.skew import Projection, latent_law
from adatap.inference.sparse.sets import CredibleSet
from adatap.likelihoods import Likelihood
from adatap.likelihoods.latent import LatentLaw
from adatap.model.cluster_order import for_prediction, in_one_order
from adatap.model.cluster_rows import computed_blocks, is_dask
from adatap.model.rows import Rows
from adatap.numerics.arrays import Array
from adatap.numerics.errors import restated
from adatap.numerics.matrices import as_matrix
from adatap.numerics.matrices.operator import Operator
from adatap.priors import Prior

_MOST_PARTS = 1 << 19  # rows times nodes that are predicted at once, in about 50 MB


class Linear(Supervised):
    """Standardisation, the fit and its attributes: one fit, or one for each class."""

    def __init__(
        self,
        prior: str | Prior,
        likelihood: str | Likelihood,
        fit_intercept: bool,
        standardize: bool,
        learn: Learn,
        tol: float,
        max_iter: int | None,
        shrinkage: str,
        integrate: bool | str,
        levels: Levels,
        method: str,
    ) -> None:
        self.prior, self.likelihood, self.learn = prior, likelihood, learn
        self.fit_intercept, self.standardize = fit_intercept, standardize
        self.tol, self.max_iter, self.method = tol, max_iter, method
        self.shrinkage, self.integrate, self.levels = shrinkage, integrate, levels

    @property
    def coef_covariance_(self) -> Array:
        """The covariance of `coef_`, in the units of X and y. A classifier has one for each row."""
        layout = self._layout()
        each = [own for fit in self._mixtures() for own in coefficients.covariance(fit, layout)]
        return np.array(each) if is_classifier(self) else each[0]

    @property
    def method_(self) -> str | list[str]:
        """What gave the answer, "tap" or "sample". Past two classes, a list."""
        return one_or_list(
            ["sample" if p.method == "sample" else "tap" for p in self._posteriors()]
        )

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The coefficients' mean, std, lower and upper, and inclusion_probability if sparse.

        One row a feature, in its own units, and the intercept last. The central intervals come
        from the non-Gaussian marginals. With a row of `coef_` for each class, the index is
        (class, feature).
        """
        check_is_fitted(self)
        default = [f"x{i}" for i in range(self.n_features_in_)]
        names = list(getattr(self, "feature_names_in_", default))
        tables = [
            table
            for mixture, shift in zip(self._mixtures(), self._shifts, strict=True)
            for table in coefficients.tables(mixture, self._layout(), shift, names, level)
        ]
        if len(tables) == 1:
            return tables[0]
        return pd.concat(tables, keys=self.classes_.tolist(), names=["class", "feature"])

    def credible_sets(self, level: float = 0.95) -> list[CredibleSet] | list[list[CredibleSet]]:
        """Under a sparse prior, groups of correlated columns of which one at least has an effect.

        Each has `columns`, their positions in X with the likeliest first, and a `probability` of
        `level` or more. There is a list for each row of `coef_`, if those are several.
        """
        layout = self._layout()
        each = [
            own for m in self._mixtures() for own in coefficients.credible_sets(m, layout, level)
        ]
        return each if len(each) > 1 else each[0]

    @abstractmethod
    def _checked_likelihood(self) -> Likelihood:
        """The likelihood that the argument means, if it suits this kind of estimator."""

    def _fit(self, **given: Any) -> Self:
        """From X, y, sample_weight and offset, in memory or on Dask."""
        given = dict(zip(given, in_one_order(**given), strict=True))
        likelihood = self._checked_likelihood()
        if is_joint := likelihood.target_kind == "classes":
            joint.refuse_dask(given["X"])
        rows, survey = surveyed(self, likelihood, given | {"offset": None} if is_joint else given)
        classes = inputs.checked_classes(survey.labels) if is_classifier(self) else None
        if is_joint:  # its offsets have a column for each class, and those are known only now
            size = len(rows.arrays["y"]), len(survey.labels)
            rows = Rows(rows.arrays | {"offset": joint.offsets(given["offset"], *size)})
        self._fit_rows(rows, survey, classes, self.method)
        return self

    def _fit_rows(self, rows: Rows, survey: Survey, classes: Array | None, method: str) -> None:
        self._check_options()
        layout, columns = self._layout_for(survey, rows.arrays["X"]), survey.columns
        shared = {"design": rows.derived("X", layout.design, layout.size + layout.intercept)}
        shared |= {"weights": rows.arrays["sample_weight"], "offsets": rows.arrays["offset"]}
        squares = layout.mean_squares(columns)
        sizes = survey.weight, squares, int(np.count_nonzero(squares[: len(layout.scales)]))
        options = {k: getattr(self, k) for k in ("prior", "likelihood", "learn", "tol", "max_iter")}
        if (law := self._checked_likelihood()).target_kind == "classes" and classes is not None:
            options["likelihood"] = joint.likelihood_for(classes, law)
        objectives = [
            LinearObjective(
                shared | {"targets": targets},
                Sizes(*sizes, survey.summary(label)),
                intercept=layout.intercept,
                **options,
            )
            for label, targets in _targets(rows, classes, law)
        ]
        tap = partial(search.learn, limited=self.shrinkage == "limited", integrated=self.integrate)
        if isinstance(rows.arrays["X"], Operator):
            fits = [alongside.learn(own, pooled=self.standardize) for own in objectives]
        else:
            fits = [sampling.learn(own, method, partial(tap, own)) for own in objectives]
        self._centres, self._scales, self._levels = layout.centres, layout.scales, layout.levels
        self._shifts = [objective.centre for objective in objectives]
        self._store([fit.optimum.posteriors[0] for fit in fits], [fit.mixture for fit in fits])
        self.on_bounds_ = {name: side for fit in fits for name, side in fit.on_bounds.items()}
        if classes is not None:
            self.classes_ = classes
        reports = [
            report_convergence(fit.optimum.posteriors, fit.optimum.converged, self.tol)
            and report_integral(fit.complete)
            for fit in fits
        ]
        self.converged_ = all(reports)

    def _check_options(self) -> None:
        for name in ("fit_intercept", "standardize"):
            if not isinstance(value := getattr(self, name), bool | np.bool_):
                raise ValueError(f"{name} must be True or False, but it is {value!r}")
        if self.shrinkage not in ("limited", "full"):
            raise ValueError(f"shrinkage must be 'limited' or 'full', but it is {self.shrinkage!r}")
        if self.method not in ("auto", "tap", "sample"):
            raise ValueError(f"method must be 'auto', 'tap' or 'sample', but it is {self.method!r}")
        if not (isinstance(self.integrate, bool | np.bool_) or self.integrate == "auto"):
            raise ValueError(f"integrate must be 'auto', True or False, not {self.integrate!r}")

    def _layout_for(self, survey: Survey, features: Any) -> Layout:
        """A prior that bounds the coefficients, or differs among them, keeps the reference."""
        if isinstance(features, Operator):
            operators.check_options(self)
            centre = bool(self.fit_intercept) and not operators.passes_constants(features)
            return Layout.of(survey.columns, [], centre=centre, scale=False)
        levels = checked_levels(self.levels, survey.columns)
        prior = resolve_factor(self.prior, "prior")
        free = prior.same_at_every_site and prior.atoms() is None and np.isinf(prior.support).all()
        intercept = bool(self.fit_intercept)
        levels = levels if free and intercept else []
        return Layout.of(survey.columns, levels, centre=intercept, scale=self.standardize)

    def _add(self, classes: Array | None = None, **arrays: Array) -> Self:
        """From a checked piece: X, y, sample_weight and offset."""
        rows = Rows(arrays)
        if self.method == "sample" or "sample" in np.ravel(getattr(self, "method_", ())):
            raise ValueError("partial_fit cannot continue a sampled fit: use method='tap'")
        if not self.__sklearn_is_fitted__():
            plain = arrays | {"offset": np.zeros(1)} if arrays["offset"].ndim > 1 else arrays
            self._fit_rows(rows, Survey.of(plain, labelled=classes is not None), classes, "tap")
            return self
        design = self._layout().design(arrays["X"])
        targets = [y for _, y in _targets(rows, classes, self._checked_likelihood())]
        online.update(self, design, targets, arrays["sample_weight"], arrays["offset"])
        return self

    def _layout(self) -> Layout:
        size = len(self._posteriors()[0].mean) // self._width()
        intercept = size > self.n_features_in_ + len(self._levels)
        return Layout(self._centres, self._scales, self._levels, intercept)

    def _store(self, posteriors: list[Posterior], mixtures: Sequence[Mixture | None] = ()) -> None:
        self.posterior_ = one_or_list(list(map(as_shown, posteriors)))
        self.__dict__.pop("mixture_", None)
        if any(mixtures):
            pairs = zip(mixtures, posteriors, strict=True)
            self.mixture_ = one_or_list(
                [as_shown(own or Mixture([mode], [0.0])) for own, mode in pairs]
            )
        layout, mixed = self._layout(), self._mixtures()
        self.log_evidence_ = one_or_list([float(p.log_z) for p in posteriors])
        self.loo_ = one_or_list([mixture.loo for mixture in mixed])
        self.prior_ = one_or_list([coefficients.prior_of(p, layout) for p in posteriors])
        self.likelihood_ = one_or_list([p.model.likelihood for p in posteriors])
        self.n_iter_ = max(p.n_iter for p in posteriors)
        fits = zip(mixed, self._shifts, strict=True)
        found = [own for mixture, shift in fits for own in coefficients.of(mixture, layout, shift)]
        for name, values in zip(found[0]._fields, zip(*found, strict=True), strict=True):
            self.__dict__.pop(f"{name}_", None)
            if values[0] is not None:
                # As in scikit-learn, a classifier has a row of coefficients for each fit.
                stacked = np.array(values) if is_classifier(self) else values[0]
                setattr(self, f"{name}_", stacked)

    def _origins(self) -> list[float]:
        return self._shifts

    def _fits(self) -> list[tuple[Posterior, float]]:
        return list(zip(self._posteriors(), self._shifts, strict=True))

    def _latent(self, X: Any, offset: PerRow, *, skewed: bool = False) -> Latent:
        pieces = self._pieces(X, offset, skewed=skewed)
        return [LatentLaw.stacked(own) for own in zip(*pieces, strict=True)]

    def _pieces(self, X: Any, offset: PerRow, *, skewed: bool = False) -> Iterator[Latent]:
        check_is_fitted(self)
        X, offset = for_prediction(X=X, offset=offset)
        fits = list(zip(self._mixtures(), self._shifts, strict=True))
        if self._width() > 1:
            for design, own in self._designs(X, offset):
                yield joint.latent_laws(*joint.at_rows(fits[0][0], design, own))
        elif is_dask(X):
            yield self._latent_by_blocks(X, offset, skewed)
        else:
            for design, own in self._designs(X, offset):
                yield [_latent_law(mix, design, skewed).shifted(own + shift) for mix, shift in fits]

    def _latent_means(self, X: Any, offset: PerRow) -> Array:
        """Of the one fit, with no variances."""
        X, offset = for_prediction(X=X, offset=offset)
        mean, shift = self._mixtures()[0].mean, self._shifts[0]
        pieces = self._designs(X, offset)
        return np.concatenate([as_matrix(rows) @ mean + own + shift for rows, own in pieces])

    def _width(self) -> int:
        """The latent values of a row in one fit."""
        return joint.width(self._posteriors()[0].model)

    def _designs(self, X: Any, offset: PerRow) -> Iterator[tuple[Any, Array]]:
        """The design and the offsets of consecutive new rows in memory, which it checks."""
        if (width := self._width()) > 1:
            joint.refuse_dask(X)
        if isinstance(X, LinearOperator) and self._posteriors()[0].model._products_only:
            design = self._layout().design(operators.checked(self, X, reset=False))
            yield design, inputs.checked_rows(None, offset, X.shape[0])[1]
            return
        features = inputs.checked_features(self, X, reset=False)
        if width > 1:
            offsets = joint.offsets(offset, features.shape[0], width)
        else:
            offsets = inputs.checked_rows(None, offset, features.shape[0])[1]
        parts = sum(len(mixture.parts) for mixture in self._mixtures())
        step = max(_MOST_PARTS // (parts * width**2), 1)
        for start in range(0, len(offsets), step):
            rows = slice(start, start + step)
            yield self._layout().design(features[rows]), offsets[rows]

    def _latent_by_blocks(self, X: Any, offset: Any, skewed: bool) -> Latent:
        """The rows of a Dask X pass through this process one block at a time."""
        found: list[Latent] = []
        start = 0
        for block in computed_blocks(X, "X"):
            with restated(first_row=start):
                found.append(self._latent(block, None, skewed=skewed))
            start += len(block)
        if not found:
            raise ValueError("X has no rows")
        offset = offset.compute() if is_dask(offset) else offset
        offsets = inputs.checked_rows(None, offset, start)[1]
        return [LatentLaw.stacked(blocks).shifted(offsets) for blocks in zip(*found, strict=True)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _latent_law(mixture: Mixture, design: Array, skewed: bool) -> LatentLaw:
    laws: list[Any] = [part.model.likelihood for part in mixture.parts]
    parts = [Projection.of(part, design) for part in mixture.parts]
    shared = all(law is laws[0] for law in laws)
    return latent_law(mixture.weights, parts, () if shared else laws, skewed=skewed)


def _targets(rows: Rows, classes: Array | None, law: Likelihood) -> list[tuple[Hashable, Array]]:
    """The class and the targets of each fit. A regression or a softmax is one fit, of no class."""
    if classes is None:
        return [(None, rows.arrays["y"])]
    if law.target_kind == "classes":
        return [(None, joint.positions(classes, rows.arrays["y"]))]
    positives = inputs.positive_classes(classes)
    return [(label, rows.derived("y", partial(inputs.signs, label))) for label in positives]
