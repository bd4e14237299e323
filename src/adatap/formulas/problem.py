"""A design with its likelihood and priors, as the hierarchy that the solver takes."""

from collections.abc import Mapping

import numpy as np

from adatap.formulas.basis import Basis
from adatap.formulas.covariance import Covariance
from adatap.formulas.design import Design, Rows
from adatap.formulas.priors import SIGMA, Priors
from adatap.formulas.table import spelled
from adatap.learning.mixed.objective import Hierarchy
from adatap.learning.mixed.posterior import contrasts
from adatap.likelihoods import Likelihood
from adatap.numerics.arrays import Array
from adatap.numerics.matrices.grouped import Grouped
from adatap.numerics.text import listing
from adatap.priors import Prior


class Problem:
    """The `hierarchy` is on centred columns: see `Basis`, and the `change` of each covariance.

    Attributes:
        classes: the labels, if each has coefficients and effects of its own; else None.
        contrasts: the matrix that takes from each class's value their mean; else [[1]].
        coefficient_names: with classes, each column's is repeated with every label.
        scale_names: of its hyperparameters, in their order.
        names: of the coefficients, and then those.
        priors: that of each coefficient and hyperparameter, in words.
        notes: sentences on what the data cannot settle.
    """

    def __init__(
        self, design: Design, likelihood: str | Likelihood, priors: Mapping[str, object] | None
    ) -> None:
        self.design = design
        names, weights, chosen = design.fixed.names, design.weights, Priors(priors)
        given = chosen.of_coefficients(names)
        held = np.array([own is not None for own in given], dtype=bool)
        self.basis = Basis.of(design.fixed, weights, held)
        offsets, centred = design.fitted.offsets, bool(self.basis.constant.any())
        response = design.outcome.under(likelihood, weights, offsets, centred=centred)
        self.response, self.prior = response, chosen.joined(names, given, self.basis, response)
        self.covariances = [chosen.of_term(term, response, weights) for term in design.terms]
        learned, own_names = chosen.of_likelihood(response)
        chosen.require_all_used()
        self.scale_names = [name for own in self.covariances for name in own.names] + own_names
        self.classes = response.labels if response.likelihood.target_kind == "classes" else None
        self.contrasts = contrasts(1 if self.classes is None else len(self.classes))
        self.coefficient_names = [own for name in names for own in self.by_class(name)]
        self.names = self.coefficient_names + self.scale_names
        self.priors = {own: chosen.shown[name] for name in names for own in self.by_class(name)}
        self.priors |= {name: chosen.shown[name] for name in self.scale_names}
        if len(self.priors) < len(self.names):
            repeated = next(name for name in self.names if self.names.count(name) > 1)
            raise ValueError(f"two parameters would be named {repeated!r}: rename that column")
        self.hierarchy = Hierarchy(
            self.centred(design.fitted).matrix,
            [own.blocks for own in self.covariances],
            self.prior,
            targets=response.targets,
            likelihood=response.likelihood,
            learned=learned,
            offsets=offsets if self.classes is None else 0,
            weights=weights,
        )
        self.notes = self._collinear(held) + self._single_rows() + self._cancelled(given)

    def by_class(self, name: str) -> list[str]:
        """The name for each class, such as x[setosa]; without classes, the name alone."""
        return [name] if self.classes is None else [f"{name}[{spelled(x)}]" for x in self.classes]

    def contrasted(self, rows: Grouped) -> Grouped:
        """Each row once for each class, for its latent value less the mean of all the classes'."""
        return rows if self.classes is None else rows.along(self.contrasts[None])

    def restoring(self, change: Array) -> Array:
        """From a change of columns, the matrix that takes the hierarchy's values to those shown."""
        return np.kron(change, self.contrasts)

    def centred(self, rows: Rows) -> Rows:
        """Rows of the design, as the hierarchy has them."""
        terms = [
            term._replace(columns=_times(term.columns, own.change))
            for term, own in zip(rows.matrix.terms, self.covariances, strict=True)
        ]
        return Rows(Grouped(_times(rows.matrix.fixed, self.basis.change), terms), rows.offsets)

    def divided(self, values: Array) -> list[Array]:
        """From rows of hyperparameters, those of each term, and last the likelihood's."""
        ends = np.cumsum([len(own.names) for own in self.covariances], dtype=int)
        return np.split(values, ends, axis=1)

    def restored(self, values: Array) -> Array:
        """From rows of the hierarchy's hyperparameters, those of the columns as they are."""
        *parts, last = self.divided(values)
        return np.hstack([*map(Covariance.restored, self.covariances, parts), last])

    def _collinear(self, held: Array) -> list[str]:
        names = self.design.fixed.names
        if (free := int(np.sum(~held))) >= len(self.design.table) > 1:
            return [
                f"There are {free:,} coefficients with default priors and only "
                f"{len(self.design.table):,} rows, so those priors decide the fit."
            ]
        causes = [
            f"{names[k]} is a combination of {listing(names[j] for j in others)}"
            if others
            else f"{names[k]} is 0 in every row"
            for k, others in self.basis.dependent.items()
        ]
        more = f", and so are {len(causes) - 3:,} more" if causes[3:] else ""
        text = (
            f"The columns are collinear: {'; '.join(causes[:3])}{more}. The data cannot tell their "
            "coefficients apart, so the priors decide them. Remove a term, or merge levels."
        )
        return [text] if causes else []

    def _cancelled(self, given: list[Prior | None]) -> list[str]:
        if self.classes is None:
            return []
        means = [own.as_gaussian() if own else None for own in given]
        names = [
            x for x, own in zip(self.design.fixed.names, means, strict=True) if own and own[0].any()
        ]
        text = f"Every class has the same prior, so the prior mean of {listing(names)} cancels."
        return [text] if names else []

    def _single_rows(self) -> list[str]:
        return [
            f"The group {term.name} has a level for each row, so the data cannot tell its "
            f"deviation from {SIGMA}. Remove its term."
            for term in self.design.groupings
            if SIGMA in self.scale_names
            and term.fitted.n_levels == len(self.design.table) >= self.design.weights.sum()
        ]


def _times(columns: Array, change: Array) -> Array:
    return columns if np.count_nonzero(change) == len(change) else columns @ change
