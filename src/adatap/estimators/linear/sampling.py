"""The choice between TAP and the collapsed sampler for a sparse fit.

TAP is right for many effects among nearly independent columns, where the sampler is slow. The
sampler is right for few effects, however correlated the columns.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import minimize

from adatap.estimators.linear.fit import SMALL, LinearObjective
from adatap.estimators.linear.screening import MOST_EFFECTS, screened
from adatap.estimators.linear.search import Learned
from adatap.inference.posterior import Posterior
from adatap.inference.sparse import collapsed
from adatap.inference.sparse.fit import sampled_posterior
from adatap.inference.sparse.regression import Columns, Scales, obstacle
from adatap.inference.sparse.rows import are_gaussian, first_sites, prepare
from adatap.learning.objective import Optimum
from adatap.model import Model, Observations
from adatap.numerics.arrays import Array
from adatap.numerics.threads import threads_for

_MOST_CELLS = 50_000_000  # of a design that is copied for the sampler unasked: 1 GB in all
_FEW_COLUMNS = 50  # up to which TAP and its verdict are cheap enough to try first
_WIDE = 5  # columns to a row. From here TAP finds few effects at best, and finds them slowly
_ALIKE, _CLOSE = 0.5, 0.7  # correlations at which TAP is checked, and at which it is not tried
_TWINS = 0.99  # the latter among few columns
_PATIENCE = 60  # steps of solves that reached no true fixed point
_WORSE = 10.0  # nats below TAP's evidence, at which the chains have missed the signal
_SLAB_ERRORS, _SLAB_SHARE = 4.0, 0.2  # the usual effect: in standard errors, and at most this share


class _Stalled(Exception):
    """TAP keeps failing."""


class _Watch:
    """Sees each solve of a search, keeps the best evidence, and ends the search if many fail."""

    def __init__(self, patience: float) -> None:
        self.patience, self.log_z = patience, -np.inf

    def __call__(self, posterior: Posterior) -> None:
        if _is_sound(posterior):
            self.log_z = max(self.log_z, posterior.log_z)
            return
        self.patience -= posterior.n_iter
        if self.patience < 0:
            raise _Stalled


def learn(objective: LinearObjective, method: str, by_tap: Callable[[], Learned]) -> Learned:
    """By the estimator's `method`."""
    model = objective.model(objective.start())
    if method == "tap":
        return by_tap()
    cause = obstacle(model) or _unlearnable(objective)
    if method == "sample":
        if cause:
            raise ValueError(f"method='sample' cannot fit this model: {cause}")
        return _sampled(objective, "it was asked for", np.inf)
    if cause or model._n_rows * model.n_variables > _MOST_CELLS:
        return by_tap()
    design, few = screened(model), objective.size <= _FEW_COLUMNS
    if design.correlation >= (_TWINS if few else _CLOSE) and (few or not design.dense):
        cause = f"columns that may matter have correlations of {design.correlation:.2f} with others"
        return _attempted(objective, cause, -np.inf) or by_tap()
    wide = objective.size >= _WIDE * objective.sizes.weight
    hurried = not few and (design.correlation >= _ALIKE or (wide and not design.dense))
    objective.watch = watch = _Watch(_PATIENCE if hurried else np.inf)
    try:
        found = by_tap()
    except _Stalled:
        objective.watch = None
        return _attempted(objective, "TAP kept failing to converge", watch.log_z) or by_tap()
    checked = design.correlation >= _ALIKE and model._step_cost <= SMALL
    if (cause := _doubt(found.optimum, checked=checked)) and (few or not design.dense):
        return _attempted(objective, cause, watch.log_z) or found
    return found


def _is_sound(posterior: Posterior) -> bool:
    return posterior.converged and not posterior.safeguards.get("bounded_variable")


def _doubt(optimum: Optimum, *, checked: bool) -> str:
    (posterior,) = optimum.posteriors
    if not (optimum.converged and posterior.converged):
        return "TAP did not converge"
    if (checked or not _is_sound(posterior)) and not posterior.diagnose():
        return "the verdict on TAP's answer was unreliable"
    return ""


def _unlearnable(objective: LinearObjective) -> str:
    values = objective.prior.factor.get_params()
    if any(np.ndim(values[name]) for name in objective.prior.names):
        return "a learned parameter of its prior differs from column to column"
    if not {name.split("__")[-1] for name in objective.prior.names} <= {"density", "variance"}:
        return "its prior learns more than a density and a variance"
    if any(name.count("__") > 1 for name in objective.names if name.startswith("prior")):
        return "its prior learns a parameter of one block"
    return ""


def _attempted(objective: LinearObjective, cause: str, log_z: float) -> Learned | None:
    """None if the effects are too many for the sampler, or if it missed what TAP found."""
    try:
        found = _sampled(objective, cause, MOST_EFFECTS)
    except collapsed.TooDense:
        return None
    return found if found.optimum.log_z > log_z - _WORSE else None


def _sampled(objective: LinearObjective, cause: str, most: float) -> Learned:
    vector, rng = objective.start(), np.random.default_rng(0)
    model, split = objective.model(vector), len(objective.prior.names)
    assert model._observations is not None
    gaussian, slab = are_gaussian(model._observations), 0.0
    if "prior__variance" in objective.names:
        columns, precision = Columns(model), first_sites(model._observations).precision
        information = model._observations.copies @ precision * objective.deviation**2
        # Gaussian rows start with half of the variance as noise, which doubles their information.
        usual = min(_SLAB_ERRORS**2 / information * (2 if gaussian else 1), _SLAB_SHARE)
        slab = usual * objective.column_unit**2 / columns.variance[columns.free].mean()
    noisy = bool(objective.likelihood.names)
    learned = collapsed.Learned("prior__density" in objective.names, slab, noisy and gaussian)
    relearn = partial(_relearned, objective) if noisy else None

    def model_at(density: float, scales: Scales) -> Model:
        vector[split:] = objective.likelihood.coordinates(prepared.rows.likelihood)
        vector[split:] += np.log(scales.noise)
        for index, power in enumerate(objective.prior.powers):
            odds = np.log(density / (1 - density))
            vector[index] = vector[index] + np.log(scales.slab) if power else odds
        return objective.model(vector)

    with threads_for(0):
        prepared = prepare(model, rng, learned, most, relearn)
        posterior = sampled_posterior(prepared, model_at, rng, cause)
    return Learned(Optimum(vector, [posterior], posterior.converged), None, True, {})


def _relearned(
    objective: LinearObjective, rows: Observations, mean: Array, variance: Array
) -> Observations:
    """The rows under the likelihood that their cavities predict best."""
    parameters = objective.likelihood

    def loss(vector: Array) -> tuple[float, Array]:
        own = rows.under(parameters.at(vector))
        logs = own.factor.response(own.targets, mean, variance).log_partition
        total = own.copies @ np.where(own.weights > 0, logs, 0)
        return -float(total), -parameters._row_slopes(own, mean, variance)

    start = parameters.coordinates(rows.likelihood)
    best = minimize(loss, start, jac=True, bounds=parameters.bounds, tol=1e-4).x
    return rows.under(parameters.at(best))
