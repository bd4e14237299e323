"""A posterior as plain parts: its model, its vectors, and the sites that rebuild its Gaussian."""

from typing import Any

from adatap.forms import Sites
from adatap.inference.driver import Outcome, Progress
from adatap.inference.posterior import Posterior
from adatap.inference.scheme import Solution
from adatap.model import KernelModel, Model

_ROWS = ("targets", "likelihood", "offsets", "weights")
_SOLUTION = (
    *("mean", "variance", "cavity_field", "onsager", "log_z"),
    *("row_mean", "row_variance", "row_force"),
)


def posterior_parts(posterior: Posterior) -> dict[str, Any]:
    """What `posterior_from` needs."""
    model, solution = posterior.model, posterior._solution
    names: tuple[str, ...] = ("kernel_matrix",)
    if isinstance(model, Model):
        names = ("prior", "couplings", "fields", "design")
    names += () if model.likelihood is None else _ROWS
    return {name: getattr(solution, name) for name in _SOLUTION} | {
        "model": {name: getattr(model, name) for name in names},
        "sites": solution.sites and [sites._asdict() for sites in solution.sites],
        "method": posterior.method,
        "status": posterior.status,
        "residual": posterior.residual,
        "history": [list(step) for step in posterior.history],
        "safeguards": posterior.safeguards,
    }


def posterior_from(parts: dict[str, Any]) -> Posterior:
    """The posterior again, with no iteration."""
    arguments = parts["model"]
    model = KernelModel(**arguments) if "kernel_matrix" in arguments else Model(**arguments)
    sites = None
    if parts["sites"]:
        sites = Sites(**parts["sites"][0]), Sites(**parts["sites"][1])
    solution = Solution(**{name: parts[name] for name in _SOLUTION}, sites=sites)
    history = tuple(Progress(*step) for step in parts["history"])
    outcome = Outcome(solution, parts["status"], parts["residual"], history, parts["safeguards"])
    return Posterior(model, parts["method"], outcome)
