"""The rows that a prediction or a contrast is asked for, and the mean response at a row."""

import warnings
from collections.abc import Collection, Mapping
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack
from typing import NamedTuple

import numpy as np
import pandas as pd

from adatap.formulas.design import Design, Groups, Rows, complete_rows, missing_values
from adatap.formulas.problem import Problem
from adatap.formulas.table import Table, as_frame
from adatap.likelihoods import Likelihood
from adatap.numerics.arrays import Array
from adatap.numerics.matrices.grouped import NEW
from adatap.numerics.text import listing

_WILD = 10  # a std over its interval's upper end. A known deviation would have to be 2.8 for that


class Scenario(NamedTuple):
    """The `complete` rows of a `frame` as a `table`, and the `levels` of its groups."""

    frame: pd.DataFrame
    complete: Array
    table: Table
    levels: list[int | None]

    @classmethod
    def of(
        cls, design: Design, data: object, groups: Groups, apart: Collection[str] = ()
    ) -> "Scenario":
        """By default, of the fitted rows. The columns that are set `apart` are not read."""
        levels = design.levels(groups)
        frame = design.data.iloc[design.kept] if data is None else as_frame(data)
        table = design.read(frame, levels, apart)
        gaps = table.gaps()
        complete = complete_rows(gaps, len(table))
        if gaps:
            warn(
                f"{np.sum(~complete):,} row(s) with missing values get no prediction: "
                f"{missing_values(gaps)}."
            )
        return cls(frame, complete, table.take(complete), levels)

    def rows(
        self, problem: Problem, changes: Mapping[str, object] = {}, *, check: bool = False
    ) -> Rows:
        """With some columns changed. `check` warns of groups that the fit has not seen."""
        design, table = problem.design, self.table.setting(changes)
        rows = problem.centred(design.rows(table, self.levels))
        for term, own, level in zip(design.groupings, rows.matrix.terms, self.levels, strict=False):
            if check and level is None and len(unseen := np.flatnonzero(own.levels == NEW)):
                first = listing(table.columns[key][unseen[0]] for key in term.keys)
                warn(
                    f"{len(unseen):,} row(s) have a level of {term.name} that the fit has not "
                    f"seen, such as {first}, and are taken as new groups. groups='own' says that "
                    "you expect them."
                )
        return rows


def warn(message: str) -> None:
    """At the line that called into this package."""
    frames = (frame.f_globals.get("__package__") for frame, _ in walk_stack(currentframe()))
    warnings.warn(message, stacklevel=1 + len(list(takewhile(lambda x: x == __package__, frames))))


def check_tail(likelihood: Likelihood, rows: Rows, moments: Array, upper: Array) -> None:
    """Warn of a mean or std (`moments`) that comes from the far tail of a deviation."""
    new = any((term.levels == NEW).any() for term in rows.matrix.terms)
    beyond = np.any(moments[0] > upper), np.any(moments[1] > _WILD * upper)
    if new and likelihood.target_link == "log" and any(beyond):
        warn(
            f"The {'mean' if beyond[0] else 'std'} for new groups lies beyond its interval: so few "
            "groups leave a chance of a huge deviation, which the log link magnifies. Use the "
            "interval, give 'sd' a prior with a lighter tail, or ask for groups='population'."
        )


def mean_response(likelihood: Likelihood, mean: Array, variance: Array | float = 0.0) -> Array:
    """E y where h is Gaussian: for labels and trials, the probability of a success."""
    if likelihood.target_link is not None:
        return likelihood.target_mean(mean, np.asarray(variance))
    if likelihood.target_kind == "labels" or likelihood.target_columns == 2:
        success = np.ones(2) if likelihood.target_columns == 2 else np.ones(())
        if not np.any(variance):
            return np.exp(likelihood.log_density(success, mean))
        return np.exp(likelihood.response(success, mean, np.asarray(variance)).log_partition)
    flat = mean.ravel(), np.broadcast_to(variance, mean.shape).ravel()
    return likelihood.predictive(*flat).mean().reshape(mean.shape)
