"""The left side of a formula as targets, and the likelihoods that can take them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from adatap.estimators.choice import candidates_for
from adatap.estimators.factors import factor_named, resolve_factor
from adatap.formulas.functions import numbers
from adatap.formulas.syntax import Left
from adatap.formulas.table import Levels, Table, Values, whole
from adatap.likelihoods import Gaussian, Likelihood
from adatap.likelihoods.summary import LatentScale, TargetSummary
from adatap.numerics.arrays import Array
from adatap.numerics.errors import RowError
from adatap.numerics.text import listing

# For each form of left side, the names that it accepts and what they mean there.
_TRIALS = {"binomial": "binomial", "logistic": "binomial"}
_NAMES = {
    "cbind": _TRIALS,
    "trials": _TRIALS,
    "interval": {"interval": "interval", "gaussian": "interval"},
    "se": {"gaussian": "gaussian"},
}
MOST_CLASSES = 50  # a step costs the cube of their number, and more are seldom meant as classes
_ONE_TRIAL = {"binomial": "logistic", "bernoulli": "logistic"}


class Response(NamedTuple):
    """Checked `targets` with their `likelihood`, whose `learned` parameters are integrated out.

    `labels` are the classes, of two the positive one second, or the ordered levels.
    """

    targets: Array
    likelihood: Likelihood
    learned: list[str]
    scale: LatentScale
    labels: pd.Index | None


class Outcome:
    """The values of a left side at the fitted rows."""

    def __init__(self, left: Left, table: Table) -> None:
        self._left, self._table = left, table
        self._values: Values = left.arguments[0].column(table) if not left.form else self._pairs()
        if isinstance(self._values, pd.Categorical) and left.arguments[0].columns == [left.name]:
            Levels(self._values).refuse_stray_words(left.name)

    @property
    def values(self) -> Values:
        """Before any likelihood codes them. Standard errors are no part of them."""
        return self._values[:, 0] if self._left.form == "se" else self._values

    def candidates(self) -> tuple[tuple[str, ...], str]:
        """The names of the likelihoods that suit it, and why."""
        values = self._values
        if form := self._left.form:
            return (next(iter(_NAMES[form])),), f"the left side has {form}()"
        if not isinstance(values, pd.Categorical):
            fractional = bool(np.any(numbers(values) % 1))
            return candidates_for([] if fractional else np.unique(values).tolist(), fractional)
        if len(labels := Levels(values).labels) > 2 and values.ordered:
            return ("ordinal",), "the target holds ordered levels"
        if len(labels) > 2:
            return ("softmax",), f"the target holds {len(labels):,} classes with no order"
        return candidates_for([str(label) for label in labels], False)

    def under(
        self, given: str | Likelihood, weights: Array, offsets: Array, *, centred: bool
    ) -> Response:
        """`centred` tells whether the design has a constant."""
        name = self._name(given) if isinstance(given, str) else None
        likelihood = resolve_factor(name or given, "likelihood")
        targets, labels = self._targets(likelihood, name is not None)
        try:
            targets = likelihood.check_targets(targets, len(weights))
        except RowError as error:
            rule = error.before.removeprefix("targets").removesuffix("row ")
            raise ValueError(
                f"{self._left.name}{rule}{self._table.row(error.row)}{error.after}"
            ) from None
        summary = TargetSummary.of(targets, weights, offsets)
        scale = likelihood.for_targets(summary).latent_scale(summary, centred=centred)
        if likelihood.target_kind == "classes":
            return self._of_classes(Response(targets, likelihood, [], scale, labels), offsets)
        if self._left.form == "se":
            errors = self._values[:, 1]
            scale = scale._replace(deviation=max(scale.deviation, float(np.median(errors))))
            return Response(targets, Gaussian(errors**2), [], scale, None)
        if name is None:
            # An object is fixed, unless it leaves its parameters to the targets.
            known = likelihood.for_targets(summary)
            likelihood, free = known, known is not likelihood
        else:
            likelihood = factor_named(name, "likelihood", scale.deviation).for_targets(summary)
            free = True
        if free and likelihood.target_link == "identity" and np.ptp(summary.values) == 0:
            raise ValueError(f"{self._left.name} is constant, so there is nothing to explain")
        held = (likelihood.redundant_variance, likelihood.redundant_location if centred else None)
        learned = [own for own in likelihood.learnable if free and own not in held]
        return Response(targets, likelihood, learned, scale, labels)

    def _of_classes(self, response: Response, offsets: Array) -> Response:
        """The log odds of any two classes get the scale that each class would have alone."""
        assert response.labels is not None
        count = len(response.labels)
        if (stated := response.likelihood.components(response.targets)) != count:
            raise ValueError(f"n_classes is {stated}, but {self._left.name} has {count} classes")
        if offsets.any():
            raise ValueError(
                "offset() does not apply to softmax, since what is added to every class cancels: "
                "make that column a term"
            )
        scale = response.scale
        return response._replace(scale=scale._replace(deviation=scale.deviation / np.sqrt(2)))

    def _pairs(self) -> Array:
        form, table = self._left.form, self._table
        first, second = (x.numbers(table, finite=form != "interval") for x in self._left.arguments)
        if form == "interval":  # an empty cell leaves that end open
            no_low, no_high = (table.lacks(own.columns) for own in self._left.arguments)
            first, second = np.where(no_low, -np.inf, first), np.where(no_high, np.inf, second)
        if form == "se" and second.min() <= 0:
            row = second.argmin()
            raise ValueError(
                f"se() must be positive, but in {table.row(row)} it is {second[row]:g}"
            )
        return np.column_stack([first, first + second if form == "cbind" else second])

    def _name(self, given: str) -> str:
        name, form = given.strip().lower().replace("_", "-").replace(" ", "-"), self._left.form
        if not form:
            return _ONE_TRIAL.get(name, name)
        if name not in _NAMES[form]:
            raise ValueError(
                f"with {form}() on the left, likelihood can be {listing(_NAMES[form])}, "
                f"not {given!r}"
            )
        return _NAMES[form][name]

    def _targets(self, likelihood: Likelihood, named: bool) -> tuple[Array, pd.Index | None]:
        values, (name, form, _) = self._values, self._left
        if form == "se":
            if not named:
                raise ValueError("se() gives the noise of each row: leave `likelihood` out")
            return values[:, 0], None
        if likelihood.target_columns != (2 if form else 1):
            raise ValueError(
                f"the likelihood {type(likelihood).__name__} takes {likelihood.target_columns} "
                "column(s). Two are written cbind(successes, failures) or interval(low, high)"
            )
        if likelihood.target_kind == "labels":
            return _signs(values, name)
        if likelihood.target_kind == "classes":
            return _classes(values, name)
        if not isinstance(values, pd.Categorical):
            return numbers(values), None
        levels = Levels(values)
        if likelihood.target_kind != "ordinal":
            raise ValueError(
                f"{name} holds the labels {listing(levels.labels)}, but the likelihood "
                f"{type(likelihood).__name__} needs numbers"
            )
        if not values.ordered:
            raise ValueError(f"the order of {listing(levels.labels)} is unknown. {_order(name)}")
        return numbers(levels.codes), levels.labels


def _order(name: str) -> str:
    return f"If they have an order, write ordered({name}, levels=c('low', 'middle', 'high'))"


def _classes(values: Values, name: str) -> tuple[Array, pd.Index]:
    levels = Levels(values)
    if not isinstance(values, pd.Categorical) and np.any(numbers(values) % 1):
        raise ValueError(f"{name} holds fractions, but softmax needs classes: labels or codes")
    if not 2 <= len(levels) <= MOST_CLASSES:
        raise ValueError(
            f"{name} has {len(levels):,} label(s), and softmax takes 2 to {MOST_CLASSES}: "
            f"{listing(levels.labels)}." + " Merge rare ones" * (len(levels) > 1)
        )
    return numbers(levels.codes), whole(levels.labels)


def _signs(values: Values, name: str) -> tuple[Array, pd.Index]:
    levels = Levels(values)
    labels, codes = levels.labels, levels.codes
    numeric = not isinstance(values, pd.Categorical)
    if numeric and len(labels) == 1 and labels[0] in (0, 1):
        labels, codes = pd.Index([0, 1]), values.astype(int)
    if numeric and len(labels) > 2 and 0 <= min(labels) < max(labels) <= 1:
        raise ValueError(
            f"{name} holds proportions, which need their numbers of trials: write "
            "cbind(successes, failures) or successes | trials(n) on the left, and not as weights"
        )
    if len(labels) != 2:
        raise ValueError(
            f"{name} must have two labels, but it has {len(labels):,}: {listing(labels)}. "
            f"{_order(name)}; if they have none, use the likelihood softmax; for one against the "
            f"rest, {name} == {listing(labels[:1])}; for successes in several trials, "
            "cbind(successes, failures)"
        )
    if list(labels) == ["+", "-"]:
        labels, codes = labels[::-1], 1 - codes
    return 2.0 * codes - 1, labels
