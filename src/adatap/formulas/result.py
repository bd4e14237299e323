"""`Regression`: a fitted formula, read as tables."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd
from numpy.typing import ArrayLike

from adatap.estimators.checks.findings import ModelCheck
from adatap.estimators.checks.model import check_fit
from adatap.formulas import contrasts, predictions, tables
from adatap.formulas.averages import Options
from adatap.formulas.design import Groups
from adatap.formulas.groups import position_of
from adatap.formulas.printing import described
from adatap.formulas.problem import Problem
from adatap.inference.loo.scores import LeaveOneOut
from adatap.inference.trust.verdict import Diagnosis
from adatap.learning.mixed.posterior import HierarchyPosterior
from adatap.likelihoods import Likelihood
from adatap.numerics.counts import check_count
from adatap.numerics.matrices.dense import Dense
from adatap.numerics.seeds import Seed


class Call(NamedTuple):
    """Arguments of `regress` that give the fit again. `data` has only their columns."""

    formula: str
    data: pd.DataFrame
    likelihood: str | Likelihood
    priors: Mapping[str, object] | None
    weights: str | ArrayLike | None


class Regression:
    """What `regress` returns. Print it to read it.

    Its tables have the posterior `mean` and `std`, and the `lower` and `upper` ends of the central
    interval with probability `level`.

    Attributes:
        call: the formula, the columns used, the likelihood, the priors and the weights.
        reason: why this likelihood was chosen; empty if it was given.
        priors: the prior of each row of the summary, in words.
        labels: the classes, of two with the one whose probability is modelled second, or the
            ordered levels. Otherwise None.
        n_rows: how many rows were fitted.
        n_dropped: how many were dropped for missing values.
        notes: the warnings about the data that the fit gave.
    """

    def __init__(self, call: Call, problem: Problem, posterior: HierarchyPosterior) -> None:
        self.call, self._problem, self._posterior, self.reason = call, problem, posterior, ""
        design = problem.design
        self.priors, self.labels = problem.priors, problem.response.labels
        self.n_rows, self.n_dropped = len(design.table), design.n_dropped
        self.notes = [*design.notes, *problem.notes]

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The coefficients, then the scales: `sd(g)`, `sd(g:x)`, `cor(g)`, `sigma`.

        Under softmax a column has a row for each class, such as `x[setosa]`, and those sum to 0.
        """
        return tables.summary(self._problem, self._posterior, level)

    def effects(self, group: str, level: float = 0.95) -> pd.DataFrame:
        """Each level's departure from the coefficients; with slopes, by level and column."""
        index = position_of(group, self._problem.design.terms)
        return tables.effects(self._problem, self._posterior, index, level)

    def predict(
        self, data: object = None, *, kind: str = "mean", groups: Groups = None, level: float = 0.95
    ) -> pd.DataFrame:
        """A row for each row of `data`, by default the fitted ones.

        Args:
            kind: "mean" for the mean response, which for labels and trials is a probability;
                "observation" for a new one, noise included; "link" for the latent value; or
                "probabilities" for a column for each class or ordered level. Under softmax,
                each column of "mean" and "link" is a table with a column for each class.
            groups: "own" for each row's own group, "new" for one not yet seen, "population" for
                effects of zero; or a dict of these by grouping factor. The default is "own", with
                a warning if a level is new.
        """
        return predictions.predict(self._problem, self._posterior, data, kind, groups, level)

    def contrast(
        self,
        first: str | Mapping[str, object],
        second: Mapping[str, object] | None = None,
        *,
        data: object = None,
        by: str | Sequence[str] | None = None,
        kind: str = "difference",
        groups: Groups = None,
        level: float = 0.95,
        draws: int = 4000,
        seed: Seed = 0,
    ) -> pd.DataFrame:
        """The mean response with columns set as in `first`, against that with `second`.

        Args:
            first: such as `{"trt": 1}`; or, with no `second`, a column whose levels are compared
                in pairs.
            data: the rows over which each is averaged, by default the fitted ones.
            by: columns, for each of whose values there is an average.
            kind: "difference" or "ratio" of the averages, or "link" for the latent difference.
            groups: as in `predict`, but "new" averages over all the groups that there may be.
                That is the default for a factor that `data` lacks, and for one with a slope in a
                changed column, unless it is in `by`.
            draws: from the posterior, unless the contrast is linear and needs none.
        """
        options = Options(data, by, kind, groups, level, draws, seed)
        return contrasts.contrast(self._problem, self._posterior, first, second, options)

    def marginal_effect(
        self,
        column: str,
        *,
        data: object = None,
        by: str | Sequence[str] | None = None,
        kind: str = "difference",
        groups: Groups = None,
        level: float = 0.95,
        draws: int = 4000,
        seed: Seed = 0,
    ) -> pd.DataFrame:
        """The average slope of the mean response in a column, through every term that has it.

        For a factor or a column of 0 and 1, it is the contrast of each level with the first. The
        options are those of `contrast`.
        """
        options = Options(data, by, kind, groups, level, draws, seed)
        return contrasts.marginal_effect(self._problem, self._posterior, column, options)

    def sample(self, n: int = 4000, *, effects: bool = False, seed: Seed = 0) -> pd.DataFrame:
        """Joint draws, with a column for each row of the summary, and if asked for each effect."""
        check_count(n, "n")
        return tables.sample(self._problem, self._posterior, n, effects, seed)

    @property
    def loo(self) -> LeaveOneOut:
        """How well each fitted row is predicted by the others."""
        return self._posterior.loo

    def loo_by(self, group: str) -> LeaveOneOut:
        """How well each fitted row is predicted without any row of its level of `group`."""
        groupings = self._problem.design.groupings
        return self._posterior.loo_by(groupings[position_of(group, groupings)].fitted.levels)

    @property
    def inclusion_probability(self) -> pd.Series:
        """That each coefficient is not zero."""
        return pd.Series(self._posterior.inclusion_probability, self._problem.coefficient_names)

    @property
    def likelihood(self) -> Likelihood:
        """With its parameters near their most probable values."""
        return self._posterior.likelihood

    @property
    def log_evidence(self) -> float:
        """The log probability of the left side, with every parameter integrated out."""
        return self._posterior.log_evidence

    @property
    def converged(self) -> bool:
        """Whether every solve, and the integral over the scales, came to an end."""
        return self._posterior.converged

    def diagnose(self) -> Diagnosis:
        """Whether the approximation can be trusted."""
        return self._posterior.diagnose()

    def check(self) -> ModelCheck:
        """Whether the model suits its data: see `estimators.check_model`."""
        fixed = self._problem.hierarchy.design.fixed
        return check_fit(self._posterior.mixture, Dense(fixed))

    def __str__(self) -> str:
        return described(
            self._problem, self._posterior, self.call.likelihood, self.reason, self.check()
        )

    def __repr__(self) -> str:
        return f"<Regression: {self.call.formula}, {self.n_rows:,} rows>"
