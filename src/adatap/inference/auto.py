"""`method="auto"`: the adaptive answer, a far heavier state beside it, or the spectral one."""

from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np

from adatap.ensembles import IID
from adatap.forms import cheapest_form
from adatap.inference.adaptive.equations import Equations
from adatap.inference.adaptive.escalation import (
    FLOORS,
    adaptive_schemes,
    bounded_schemes,
    local_schemes,
    work_budget,
)
from adatap.inference.adaptive.evidence import adaptive_solution
from adatap.inference.adaptive.starts import coupling_strength, pairwise_start, start_at, warm_start
from adatap.inference.answer import Answer
from adatap.inference.driver import Driver, Outcome
from adatap.inference.matching import Cavities, RowFactors, VariableFactors
from adatap.inference.scheme import Solution
from adatap.inference.self_averaging.spectral import spectral_schemes
from adatap.inference.states.restarts import restarts
from adatap.inference.states.rounding import heavy_states
from adatap.inference.states.symmetry import softest_direction
from adatap.model import KernelModel, Model

_EVEN = 0.5  # the relative spread of squared norms, of columns and of rows, that one V can serve
_OVERCONFIDENT = 0.7  # a bounded answer claiming less than this share of the spectral variance
# A symmetric point has the right means. Only a gap in log_z this wide makes one state the better.
_MANY_NATS = 5.0
_AT_REST = 1e-6  # a squared shift from the prior's mean, in variances, that counts as none
_ALIGNED = 0.5  # a cosine between means and fields from which the fields have had their say
_STARTS, _ROUGH = 3, 0.01  # of the search for such a state, and its tolerance
_COSTLY, _POOLED_STEPS = 3e7, 400  # operations in a step from which a spectral start pays


def automatic(
    model: Model | KernelModel, earlier: Solution | None, driver: Driver
) -> tuple[str, Outcome]:
    """The method whose answer is kept, and that answer. Its history covers both attempts."""
    first = earlier or _pooled_start(model)
    adaptive = driver.run(adaptive_schemes(model, first), work_budget(model))
    if earlier is None and len(driver.history) < driver.max_iter:
        adaptive = _heavier_state(model, adaptive, driver) or adaptive
        adaptive = _cued_state(model, adaptive, driver) or adaptive
    bounded = adaptive.safeguards.get("bounded_variable", 0)
    spent = len(driver.history) >= driver.max_iter
    if (adaptive.status == "converged" and not bounded) or spent or not _suits_spectral(model):
        return "adaptive", adaptive
    try:
        spectral = driver.run(
            spectral_schemes(model, None), work_budget(model, factorises=False) / 3
        )
    except ValueError:  # no single decomposition exists, or no proper start
        return "adaptive", adaptive
    claimed, pooled = adaptive.solution.variance.mean(), spectral.solution.variance.mean()
    trusted = adaptive.status == "converged" and claimed > _OVERCONFIDENT * pooled
    if trusted or spectral.status != "converged":
        return "adaptive", adaptive
    counts = Counter(spectral.safeguards) + Counter(spectral_fallback=1)
    return "spectral", replace(spectral, safeguards=dict(counts))


def is_large_recovery(model: Model | KernelModel) -> bool:
    """Whether it has a sparse prior, Gaussian rows, and a costly design that suits one V."""
    if model._step_cost <= _COSTLY or model._design is None or model.couplings is not None:
        return False
    if model.prior.log_concave or model.prior.is_discrete:
        return False
    return RowFactors(model._observations).fixed is not None and _suits_spectral(model)


def _pooled_start(model: Model | KernelModel) -> Solution | None:
    """For a large sparse recovery, the spectral answer.

    Near the threshold of recovery the error falls slowly, over a hundred steps. Spectral ones
    cost only products, and adaptive ones would take that for a stall.
    """
    if not is_large_recovery(model):
        return None
    try:
        found = Driver(_ROUGH, _POOLED_STEPS).run(islice(spectral_schemes(model, None), 1))
    except ValueError:  # no single decomposition exists, or no proper start
        return None
    return found.solution if found.status == "converged" else None


@np.errstate(all="ignore")
def _heavier_state(model: Model | KernelModel, rest: Outcome, driver: Driver) -> Outcome | None:
    """A far heavier fixed point than one that spans several modes or has frozen wrongly."""
    if model._log_concave:
        return None
    rng = np.random.default_rng(0)
    states = heavy_states(model)
    outweighed = states and states.log_weights.max() > rest.solution.log_z + _MANY_NATS
    if not (outweighed or _may_span_modes(model, rest.solution)):
        return None
    known = Answer(model, "adaptive", rest)
    found = [state for state in restarts(known, _STARTS, _ROUGH, rng) if state.converged]
    best = max(found, key=lambda state: state.log_z, default=known)
    equations, enough = Equations(model, cheapest_form(model)), known.log_z + _MANY_NATS
    if best.log_z > enough and (first := equations.evaluate(warm_start(equations, best._solution))):
        schemes, note = local_schemes(equations, first), {"heavier_state": 1}
    elif outweighed:  # the heavier state is no fixed point, but bounded sites may hold near it
        schemes, note = bounded_schemes(model, equations.form, FLOORS), {}
    else:
        return None
    return _if_heavier(driver.run(schemes, work_budget(model) / 3), rest, enough, note)


@np.errstate(all="ignore")
def _cued_state(model: Model | KernelModel, rest: Outcome, driver: Driver) -> Outcome | None:
    """A far heavier state along the fields, for spins that have ordered in another direction.

    Weak fields are lost among the top eigenvectors while the means grow, as in a Hopfield model.
    """
    if not (isinstance(model, Model) and model.prior.is_discrete and coupling_strength(model)):
        return None
    variables, spent = VariableFactors(model), len(driver.history) >= driver.max_iter
    order, fields = rest.solution.mean - variables.mean, model.fields
    if spent or not order @ fields < _ALIGNED * np.linalg.norm(order) * np.linalg.norm(fields):
        return None
    cue = start_at(model, variables.mean + np.sign(fields) * np.sqrt(variables.variance))
    if (near := pairwise_start(model, variables, Cavities(cue.cavity_field, cue.onsager))) is None:
        return None
    equations, enough = Equations(model, cheapest_form(model)), rest.solution.log_z + _MANY_NATS
    first = equations.evaluate(near)
    if first is None or not adaptive_solution(equations, first).log_z > enough:
        return None
    moved = driver.run(local_schemes(equations, first), work_budget(model) / 3)
    return _if_heavier(moved, rest, enough, {"heavier_state": 1})


def _if_heavier(moved: Outcome, rest: Outcome, enough: float, note: dict[str, int]) -> Outcome:
    """`moved`, if it converged with a log_z above `enough`; else `rest`, with the steps spent."""
    if moved.status != "converged" or not moved.solution.log_z > enough:
        return replace(rest, history=moved.history)
    return replace(moved, safeguards=moved.safeguards | note)


def _may_span_modes(model: Model | KernelModel, solution: Solution) -> bool:
    """A cheap sign of a symmetric point: the means at rest, or one direction far the softest."""
    if model.likelihood is not None and not model.likelihood.log_concave:
        moved = (solution.mean - VariableFactors(model).mean) ** 2
        if (moved < _AT_REST * solution.variance).all():
            return True
    if model.prior is None or model._couplings is None or model.prior.log_concave:
        return False
    # The gap to the modes is below the sum of these squares, in a magnet by half or more.
    reaction = (solution.onsager - model.couplings.diagonal()) * solution.variance
    if not reaction @ reaction > _MANY_NATS:
        return False
    softest = softest_direction(solution, steps=4)
    return softest is not None and softest[0] > 1.5 * np.sqrt(model.n_variables)


def operator_method(model: Model | KernelModel) -> str | IID:
    """The choice for a design that offers only products."""
    if model._couplings is not None:
        raise ValueError(
            "method 'auto' has no choice for couplings beside a LinearOperator design: use "
            "method=ensembles.IID(couplings=ensemble), or pass a dense or sparse matrix"
        )
    assert model._design is not None
    assert model._observations is not None
    exact = (model._observations.noise == 0).any()  # which conjugate gradients cannot take
    return IID() if exact and model._design.orthogonal_norm() is None else "spectral"


def _suits_spectral(model: Model | KernelModel) -> bool:
    """Whether the design's rows are of about one size, and its columns too."""
    if model._design is None or model._has_blocks:
        return False
    norms = model._design.row_squares(), model._design.T.row_squares()
    return all(squares.std() < _EVEN * squares.mean() for squares in norms)
