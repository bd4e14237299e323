"""`regress`: from a formula and a table to a fit."""

import copy
import warnings
from collections.abc import Mapping

from numpy.typing import ArrayLike

from adatap.estimators.choice import choose_likelihood, with_offsets
from adatap.estimators.convergence import ConvergenceWarning
from adatap.formulas.design import Design
from adatap.formulas.problem import Problem
from adatap.formulas.result import Call, Regression
from adatap.inference.mixture import Mixture
from adatap.inference.trust.verdict import verdict_on
from adatap.learning.mixed.fit import Search
from adatap.learning.mixed.posterior import fit_hierarchy
from adatap.likelihoods import Likelihood

_LOG_SCALE = "; so the coefficients are on the log scale: if it is no count, ask for gaussian"


def regress(
    formula: str,
    data: object,
    *,
    likelihood: str | Likelihood | None = None,
    priors: Mapping[str, object] | None = None,
    weights: str | ArrayLike | None = None,
) -> Regression:
    """Fit a regression with factors, random effects and smooth terms.

    Rows with a missing value are dropped, counted and warned of.

    Args:
        formula: such as `"y ~ trt * time + s(age) + (1 | patient)"`.
        data: a DataFrame, or a dict of columns.
        likelihood: a name, whose parameters are integrated out, or an object, which is fixed.
            By default the left side decides, and for whole numbers the leave-one-out score.
        priors: maps "Intercept", "coefficients" (all the others) or one coefficient's name to a
            prior of `adatap.priors`; and "sd", "sd(g)", "sd(g:x)" or "sigma" to a frozen
            distribution of `scipy.stats`, cut at zero. The rest follow the data's units.
        weights: how many times each row counts: a column's name, or a number for each row.
    """
    design = Design(formula, data, weights)
    fits: dict[str, tuple[Problem, Search]] = {}

    def trial(name: str) -> Mixture:
        problem = Problem(design, name, priors)
        fits[name] = problem, Search(problem.hierarchy)
        return fits[name][1].mixture

    names, reason = design.outcome.candidates() if likelihood is None else ((), "")
    if len(names) > 1 and design.formula.offsets:
        names = with_offsets(names)
    if len(names) > 1:
        likelihood, _, reason, _ = choose_likelihood(trial, names)
        problem, search = fits[likelihood]
        if problem.response.likelihood.target_link == "log" and "gaussian" in names:
            reason += _LOG_SCALE
    else:
        likelihood = names[0] if likelihood is None else likelihood
        problem, search = Problem(design, likelihood, priors), None
    call = Call(formula, design.data, *copy.deepcopy((likelihood, priors, weights)))
    result = Regression(call, problem, fit_hierarchy(problem.hierarchy, search))
    result.reason = reason
    for note in result.notes:
        warnings.warn(note, stacklevel=2)
    if not (verdict := verdict_on(result._posterior.findings, ())).reliable:
        category = UserWarning if result.converged else ConvergenceWarning
        warnings.warn(" ".join([*verdict.reasons, verdict.remedy]), category, stacklevel=2)
    return result
