"""Factors by name, with starting values and bounds in the units of the data.

A `scale` here is the typical size of the factor's variable: of one coefficient for a prior, and
of the latent value for a likelihood. Targets are never rescaled, so no Jacobian arises.
"""

import copy
import inspect
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from adatap import likelihoods, priors
from adatap.factor import FactorBlocks
from adatap.numerics.arrays import Array

Bounds = dict[str, tuple[float, float]]

NAMES: dict[str, dict[str, Any]] = {
    "prior": {
        "gaussian": priors.Gaussian,
        "spike-and-slab": priors.SpikeAndSlab,
        "laplace": priors.Laplace,
        "exponential": priors.Exponential,
        "uniform": priors.Uniform,
        "ising": priors.Ising,
        "discrete": priors.Discrete,
    },
    "likelihood": {
        "probit": likelihoods.Probit,
        "logistic": likelihoods.Logistic,
        "gaussian": likelihoods.Gaussian,
        "student-t": likelihoods.StudentT,
        "poisson": likelihoods.Poisson,
        "binomial": likelihoods.Binomial,
        "interval": likelihoods.Interval,
    },
}
LABEL_LIKELIHOODS = (likelihoods.Probit, likelihoods.Logistic)
_BASES = {"prior": priors.Prior, "likelihood": likelihoods.Likelihood}
_POWERS = {"variance": 2, "noise_variance": 2, "scale": 1}  # of the scale, in each parameter


class LatentScale(NamedTuple):
    """Where the latent value lies, offsets apart, and how far it may vary."""

    centre: float
    spread: float


def factor_named(name: str, kind: str, scale: float = 1.0, /, **values: Any) -> Any:
    """The "prior" or "likelihood" of this name, with defaults that `values` override."""
    if name not in NAMES[kind]:
        raise ValueError(f"{kind} must be one of {', '.join(NAMES[kind])}, but it is {name!r}")
    factor = NAMES[kind][name]
    arguments = inspect.signature(factor).parameters
    for unknown in values.keys() - arguments.keys():
        known = ", ".join(arguments) or "none"
        raise ValueError(f"the {kind} {name} has no parameter {unknown!r}; it has {known}")
    values = default_values(factor, scale) | values
    for needed, argument in arguments.items():
        if argument.default is argument.empty and needed not in values:
            raise ValueError(f"the {kind} {name} needs `{needed}`: give it as an object")
    return factor(**values)


def default_values(factor: type, scale: float) -> dict[str, float]:
    """Parameters of a built-in class of factor that suit this scale."""
    defaults: dict[type, dict[str, float]] = {
        priors.Gaussian: {"variance": scale**2},
        priors.SpikeAndSlab: {"density": 0.25, "variance": 4 * scale**2},
        priors.Laplace: {"scale": scale / np.sqrt(2)},
        priors.Exponential: {"scale": scale / np.sqrt(2)},
        priors.Uniform: {"low": -10 * scale, "high": 10 * scale},
        likelihoods.Gaussian: {"noise_variance": scale**2 / 2},
        likelihoods.Interval: {"noise_variance": scale**2 / 2},
        likelihoods.StudentT: {"df": 4.0, "scale": scale / 2},
    }
    return defaults.get(factor, {})


def resolve_factor(given: Any, kind: str, scale: float = 1.0) -> Any:
    """A copy of a factor given as an object, or the one that a name means at this scale."""
    if isinstance(given, str):
        return factor_named(given, kind, scale)
    if not isinstance(given, _BASES[kind]):
        raise ValueError(
            f"{kind} must be a {_BASES[kind].__name__} object or one of "
            f"{', '.join(NAMES[kind])}, but it is {given!r}"
        )
    return copy.deepcopy(given)


def latent_scale(
    likelihood: Any, targets: Array, weights: Array, offsets: Any = 0.0, *, centred: bool = True
) -> LatentScale:
    """Read off checked targets. Unless `centred`, the centre is 0 and the spread is about it."""
    if isinstance(likelihood, likelihoods.Probit):
        return LatentScale(0.0, float(np.sqrt(np.mean(likelihood.noise_variance))) or 1.0)
    if isinstance(likelihood, likelihoods.Logistic | likelihoods.Binomial):
        return LatentScale(0.0, 1.0)
    if isinstance(likelihood, likelihoods.Poisson):
        exposure = np.logaddexp.reduce(
            (offsets + 0 * weights)[weights > 0] + np.log(weights[weights > 0])
        )
        level = float(np.log(weights @ targets + 0.5) - exposure)
        return LatentScale(level, 1.0) if centred else LatentScale(0.0, max(1.0, abs(level)))
    values = np.reshape(targets, (len(weights), -1)) - np.reshape(offsets, (-1, 1))
    known = np.isfinite(values) & (weights > 0)[:, None]
    if not known.any():
        raise ValueError("y has no finite value or bound, so there is nothing to fit")
    shares, values = np.broadcast_to(weights[:, None], values.shape)[known], values[known]
    centre = values[0] + np.average(values - values[0], weights=shares) if centred else 0.0
    spread = np.sqrt(np.average((values - centre) ** 2, weights=shares))
    if isinstance(likelihood, likelihoods.StudentT):  # an outlier must not set the scale
        centre = _median(values, shares) if centred else 0.0
        spread = 1.5 * _median(np.abs(values - centre), shares) or spread
    if not type(likelihood).__module__.startswith("adatap."):
        # The link is unknown, so the targets say only how large the latent value may be.
        return LatentScale(0.0, float(np.hypot(centre, spread)) or 1.0)
    return LatentScale(float(centre), float(spread or abs(centre) or 1.0))


def _median(values: Array, weights: Array) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def default_bounds(factor: Any, names: Iterable[str], scale: float, size: int = 1) -> Bounds:
    """The search range of each named parameter, for a factor over `size` sites."""
    bounds = {}
    for name in names:
        own, kind = name.rsplit("__", 1)[-1], factor.learnable[name]
        value = float(np.mean(factor.get_params()[name]))
        if own in _POWERS and kind == "positive":
            low, high = (1e-4 * scale) ** _POWERS[own], (1e3 * scale) ** _POWERS[own]
            if isinstance(factor, likelihoods.Probit):
                low, high = 1e-4 * scale**2, 1e4 * scale**2
        elif own == "df":
            low, high = 2.1, 100.0  # above 2, predictions have a variance
        elif kind == "unit":
            low, high = min(0.5 / size, 0.1), 0.99
        elif kind == "positive":
            low, high = 1e-6 * value, 1e6 * value
        else:
            low, high = -np.inf, np.inf
        bounds[name] = (
            min(low, value),
            max(high, min(value, 1 - 1e-9) if kind == "unit" else value),
        )
    return bounds


def learned_names(learn: Any, factors: Mapping[str, Any]) -> dict[str, list[str]]:
    """For each of `factors` ("prior", "likelihood"), the parameters that `learn` frees.

    "all" leaves out those with a value for each site, which one datum each cannot settle.
    """
    possible = [
        f"{kind}__{name}"
        for kind, factor in factors.items()
        for name in factor.learnable
        if np.ndim(factor.get_params()[name]) == 0
    ]
    if isinstance(learn, str):
        learn = {"all": possible, "none": []}.get(learn, [learn])
    elif learn is None:
        learn = []
    if not isinstance(learn, Iterable):
        raise ValueError(f"learn must be 'all', None or a list of names, but it is {learn!r}")
    wanted = list(learn)
    for name in wanted:
        if name not in possible:
            raise ValueError(
                f"learn names {name!r}, which cannot be learned here. "
                f"The learnable parameters are: {', '.join(possible) or 'none'}"
            )
    names = {
        kind: [name for name in factor.learnable if f"{kind}__{name}" in wanted]
        for kind, factor in factors.items()
    }
    free_scale = any(name.rsplit("__", 1)[-1] in _POWERS for name in names.get("prior", ()))
    if free_scale and isinstance(factors.get("likelihood"), likelihoods.Probit):
        names["likelihood"] = []  # only the ratio of the two scales matters
    return names


def default_factors(prior: str, likelihood: str, fixed: Mapping[str, Any]) -> dict[str, Any]:
    """An estimator's `prior`, `likelihood` and `learn` that hold `fixed` and learn the rest.

    `fixed` has names like "prior__density". The values to be learned are placeholders: the
    search also starts from values that suit the data.
    """
    arguments: dict[str, Any] = {"prior": prior, "likelihood": likelihood}
    for name in fixed:
        if name.partition("__")[0] not in arguments:
            raise ValueError(f"{name!r} is a parameter of neither the prior nor the likelihood")
    learn = []
    for kind, name in list(arguments.items()):
        values = {k.partition("__")[2]: v for k, v in fixed.items() if k.startswith(f"{kind}__")}
        factor = factor_named(name, kind, **values)
        learn += [f"{kind}__{own}" for own in factor.learnable if own not in values]
        if values:
            arguments[kind] = factor
    return arguments | {"learn": learn}


def shared_by_rows(likelihood: Any) -> bool:
    """Whether one likelihood serves every row, so that it applies to new rows too."""
    return not isinstance(likelihood, FactorBlocks) and not likelihood._per_site()
