"""From a model and a method to the schemes that the driver runs."""

from collections.abc import Iterator
from typing import Any

from adatap.ensembles import IID, Ensemble
from adatap.inference.adaptive.escalation import adaptive_schemes, work_budget
from adatap.inference.answer import Answer, Method
from adatap.inference.auto import automatic, operator_method
from adatap.inference.bethe.propagation import bethe_schemes
from adatap.inference.driver import Driver
from adatap.inference.naive.kernel import NaiveKernel
from adatap.inference.naive.weights import Naive, NaiveEquations
from adatap.inference.phases import first_image
from adatap.inference.scheme import Scheme, Solution
from adatap.inference.self_averaging.schemes import self_averaging
from adatap.inference.self_averaging.spectral import spectral_schemes
from adatap.inference.sphere import Multiplier, is_on_sphere
from adatap.model import KernelModel, Model
from adatap.numerics.counts import check_count, check_positive
from adatap.numerics.threads import threads_for


def approximate(
    model: Model | KernelModel, method: Method, earlier: Solution | None, driver: Driver
) -> Answer:
    """The answer of `method`, from a cold start or from `earlier`."""
    _check_applies(model, method)
    if is_on_sphere(model):
        with threads_for(model._step_cost):
            return Answer(model, "adaptive", driver.run([Multiplier(model, earlier)]))
    earlier = earlier or first_image(model)
    if isinstance(method, str) and method == "auto":
        if model._products_only:
            method = operator_method(model)
        else:
            with threads_for(model._step_cost):
                return Answer(model, *automatic(model, earlier, driver))
    if isinstance(method, Ensemble | IID):
        schemes = self_averaging(model, method, earlier)
    elif isinstance(method, str) and method in _METHODS:
        schemes = _METHODS[method](model, earlier)
    else:
        names = ", ".join(repr(name) for name in ("auto", *_METHODS))
        raise ValueError(f"method must be one of {names}, or an ensemble, but it is {method!r}")
    with threads_for(model._step_cost):
        budget = work_budget(model) if method == "adaptive" else float("inf")
        return Answer(model, method, driver.run(schemes, budget))


def _check_applies(model: Model | KernelModel, method: Method) -> None:
    """Complex sites that share one variance between their parts suit the pooled methods too."""
    if is_on_sphere(model) and (method not in ("auto", "adaptive") or model._products_only):
        raise ValueError(
            "prior Spherical() needs method='adaptive', and a design that is not an operator"
        )
    if model._scalar or method in ("auto", "adaptive"):
        return
    if model._has_blocks or method in ("naive", "bethe"):
        raise ValueError(
            f"method {method!r} does not apply to a model whose sites have several components: "
            "use method='adaptive'"
        )


def _naive(model: Model | KernelModel, earlier: Solution | None) -> Iterator[Scheme[Any]]:
    if isinstance(model, KernelModel):
        yield NaiveKernel(model)
    else:
        yield Naive(NaiveEquations(model), earlier)


_METHODS = {
    "adaptive": adaptive_schemes,
    "spectral": spectral_schemes,
    "naive": _naive,
    "bethe": bethe_schemes,
}


def check_limits(tol: object, max_iter: object) -> None:
    """Refuse a tolerance or a step limit that means nothing."""
    check_positive(tol, "tol")
    if max_iter is not None:
        check_count(max_iter, "max_iter")
