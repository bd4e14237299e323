"""First states that take some steps of their own, for models that a plain start serves badly."""

import numpy as np

from adatap.forms import cheapest_form
from adatap.forms.weight_space import WeightSpace
from adatap.inference.adaptive.double_loop import DoubleLoop
from adatap.inference.adaptive.equations import Equations, Iterate
from adatap.inference.adaptive.parallel import Parallel
from adatap.inference.adaptive.starts import (
    SETTLING_DAMPING,
    SETTLING_FLOOR,
    SETTLING_STEPS,
    needs_settling,
)
from adatap.inference.matching import MANY_ROWS
from adatap.model import Model

_FEW = 100  # variables; more start from the self-averaging solution
_SETTLED = 0.01  # the residual at which an opening has done its work
_LEAST_SAMPLE = 4000  # rows. A step on fewer is no quicker
_THINNING, _SAMPLE_STEPS = 8, 8  # the sample's steps then cost no more than one of all the rows


def opening(equations: Equations) -> Iterate | None:
    """None if the model needs none of these, or if the one that it needs fails."""
    return _balanced(equations) or _settled(equations) or _thinned(equations)


def _balanced(equations: Equations) -> Iterate | None:
    """For a few strongly coupled variables, cavities that agree with their variances.

    A stiffened start understates the Onsager terms, and so freezes into an arbitrary mode.
    """
    model = equations.model
    if model.likelihood is not None or model.n_variables >= _FEW or equations.variables.fixed:
        return None
    cold = Parallel(equations).start()
    if cold is None or not cold.stiffness:
        return cold
    balanced = DoubleLoop(equations, cold, most_steps=0).start()
    return cold if balanced is None else balanced.iterate


def _settled(equations: Equations) -> Iterate | None:
    """The end of the steps that hold the site precisions positive, for a model that needs them."""
    if not needs_settling(equations.model):
        return None
    held = Parallel(Equations(equations.model, equations.form, SETTLING_FLOOR), accelerated=False)
    state = _after(held, SETTLING_STEPS, SETTLING_DAMPING)
    return state and equations.evaluate_sites(state.variable_sites, state.row_sites)


def _thinned(equations: Equations) -> Iterate | None:
    """For very many rows and one mode, the cavities that a sample of the rows predicts.

    That spares a quadrature for every row over a cavity as wide as the prior.
    """
    model, rows = equations.model, equations.rows
    size = max(MANY_ROWS * model.n_variables, _LEAST_SAMPLE)
    if rows.fixed or rows.count < _THINNING * size or not model._log_concave:
        return None
    if not (isinstance(model, Model) and model._scalar and type(equations.form) is WeightSpace):
        return None
    sample = model._thinned(np.random.default_rng(0).choice(rows.count, size, replace=False))
    state = _after(Parallel(Equations(sample, cheapest_form(sample))), _SAMPLE_STEPS, 1.0)
    if state is None or state.residual >= _SETTLED:
        return None
    design = equations.form.design
    mean, variance = design.product(state.means.variables), state.gaussian.quadratic(design)
    return equations.evaluate(state.found._replace(mean=mean + rows.offsets, variance=variance))


def _after(scheme: Parallel, most_steps: int, damping: float) -> Iterate | None:
    state = scheme.start()
    for _ in range(most_steps):
        if state is None or state.residual < _SETTLED:
            break
        state = scheme.step(state, damping)
    return state
