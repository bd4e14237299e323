"""The order in which schemes try to solve the adaptive equations."""

from collections.abc import Iterator
from itertools import islice, product
from typing import Any

from adatap.forms import Form, cheapest_form
from adatap.inference.adaptive.double_loop import DoubleLoop
from adatap.inference.adaptive.equations import Equations, Iterate
from adatap.inference.adaptive.joint import Joint
from adatap.inference.adaptive.newton import mode_start
from adatap.inference.adaptive.openings import opening
from adatap.inference.adaptive.parallel import Parallel
from adatap.inference.adaptive.sequential import Sequential
from adatap.inference.scheme import Scheme, Solution
from adatap.model import KernelModel, Model

FLOORS = (0.01, 1.0, 10.0)  # of a site's precision, in units of the prior's
# The careful schemes hold the covariance of all sites, which must be scalar. They run
# up to these numbers of sites.
_CAREFUL_SITES = 1200
_CAREFUL_SITES_BEFORE_BOUNDS = 400
_SEQUENTIAL_SITES = 100  # up to which a restart may update one site at a time
_OVERSHOOT = 20.0  # a log-concave model whose residual grows so much restarts from its mode


def work_budget(model: Model | KernelModel, *, factorises: bool = True) -> float:
    """The work for all schemes together, in parallel steps.

    More sites need more steps to sort themselves out, until the steps grow costly.
    """
    sites = model.n_variables + model._n_rows
    affordable = max(3e10 / max(model._step_cost * factorises, 1), 600)
    return min(max(200 + 25 * sites, 500), 3000, affordable)


def adaptive_schemes(model: Model | KernelModel, earlier: Solution | None) -> Iterator[Scheme[Any]]:
    """The fast path, damping, bounded sites, one site at a time, and the double loop."""
    form = cheapest_form(model)
    equations = Equations(model, form)
    fast = Parallel(equations, earlier, first=None if earlier else opening(equations))
    has_mode = model._log_concave and not equations.rows.fixed
    if has_mode:
        fast.most_growth = _OVERSHOOT
    yield fast
    if equations.variables.fixed and equations.rows.fixed:
        return
    if has_mode and (mode := mode_start(equations)) is not None:
        yield (fast := Parallel(equations, first=mode, name="from-mode"))
    elif has_mode and fast.status == "diverged":
        yield (fast := Parallel(equations, first=fast.last))
    if fast.status != "improper":  # damping does not cure that
        yield Parallel(equations, earlier, accelerated=False, name="damped")
    floors = _floors(model)
    bounded = bounded_schemes(model, form, floors, earlier)
    # The lowest floor comes early, as it often ends with no site held: a true fixed point.
    yield from islice(bounded, 1)
    limit = _CAREFUL_SITES_BEFORE_BOUNDS if floors else _CAREFUL_SITES
    if model._scalar and Joint(equations).size <= limit and model.n_variables <= _CAREFUL_SITES:
        yield from _careful(equations, fast, earlier)
    yield from bounded


def local_schemes(equations: Equations, first: Iterate) -> Iterator[Scheme[Any]]:
    """Schemes that all begin at `first`, where those of `solve` would go back to the prior."""
    fast = Parallel(equations, first=first)
    fast.most_steps = 30
    yield fast
    if equations.model._scalar and Joint(equations).size <= _SEQUENTIAL_SITES:
        yield Sequential(equations, first, most_steps=60)
    yield Parallel(equations, accelerated=False, name="damped", first=first)


def _careful(
    equations: Equations, fast: Parallel, earlier: Solution | None
) -> Iterator[Scheme[Any]]:
    cold = Parallel(equations, accelerated=False).start()
    warm = earlier and Parallel(equations, earlier, accelerated=False).start()
    yield (sweeps := Sequential(equations, warm or cold, most_steps=30))
    for first in (sweeps.last, fast.last, cold):
        yield (loop := DoubleLoop(equations, first, most_steps=150))
        if loop.last is None:
            continue
        # Near frozen variables the double loop loses digits that the other schemes keep.
        near = loop.last.iterate
        yield Parallel(equations, first=near)
        if equations.rows.fixed:
            yield Sequential(equations, near, most_steps=200)


def _floors(model: Model | KernelModel) -> tuple[float, ...]:
    """The lower bounds to try on site precisions, for a data model whose sites may be negative."""
    if model.likelihood is None:
        return ()
    if model.prior is not None and not model.prior.log_concave:
        return FLOORS
    return () if model.likelihood.log_concave else (0.0,)


def bounded_schemes(
    model: Model | KernelModel,
    form: Form,
    floors: tuple[float, ...],
    earlier: Solution | None = None,
) -> Iterator[Scheme[Any]]:
    """Ever higher floors under the site precisions, until one converges."""
    for floor, accelerated in product(floors, (True, False)):
        equations = Equations(model, form, floor)
        scheme = Parallel(equations, earlier, accelerated=accelerated, name="bounded")
        if not floor:  # a heavy-tailed row then swings between no precision and all of it
            scheme.damping = 0.5
        yield scheme
        if scheme.status == "converged":
            return
