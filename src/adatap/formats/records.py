"""Values to and from the JSON records of a saved file. Only the kinds listed here can be built."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.gaussian_process import kernels

from adatap import estimators, likelihoods, priors
from adatap.factor import Factor
from adatap.formats.posteriors import posterior_from, posterior_parts
from adatap.inference.loo.scores import LeaveOneOut
from adatap.inference.posterior import Posterior
from adatap.likelihoods.blurred import Blurred
from adatap.numerics.arrays import Array
from adatap.numerics.sparse import Shifted

_KERNELS = (
    *("CompoundKernel", "ConstantKernel", "DotProduct", "ExpSineSquared", "Exponentiation"),
    *("Matern", "PairwiseKernel", "Product", "RBF", "RationalQuadratic", "Sum", "WhiteKernel"),
)
_LOO = ("mean", "variance", "log_density", "weights", "unreliable")


@cache
def _classes() -> dict[str, type]:
    """The classes that are saved by name."""
    named = {f"kernels.{name}": getattr(kernels, name) for name in _KERNELS}
    named["likelihoods.Blurred"] = Blurred
    for module in (priors, likelihoods, estimators):
        prefix = module.__name__.removeprefix("adatap.")
        named |= {f"{prefix}.{name}": getattr(module, name) for name in module.__all__}
    return {name: kind for name, kind in named.items() if hasattr(kind, "get_params")}


def _name(value: Any) -> str:
    return next((name for name, kind in _classes().items() if type(value) is kind), "")


def is_estimator(value: Any) -> bool:
    """Whether `value` is exactly one of the classes of `adatap.estimators`."""
    return _name(value).startswith("estimators.")


class Encoder:
    """Turns values into JSON, and collects their arrays, each once."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []

    def encode(self, value: Any, where: str = "estimator") -> Any:
        """The record of `value`; `where` names it in a refusal."""
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"kind": "float", "value": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self.encode(item, where) for item in value]
        if isinstance(value, np.ndarray) and value.dtype != object:
            if not any(value is known for known in self.arrays):
                self.arrays.append(value)
            return {"kind": "array", "value": [value is a for a in self.arrays].index(True)}
        kind, content = _content(value, where)
        if isinstance(content, dict):
            content = {name: self.encode(item, name) for name, item in content.items()}
            return {"kind": kind, "value": content}
        return {"kind": kind, "value": self.encode(content, where)}


def _content(value: Any, where: str) -> tuple[str, Any]:
    if name := _name(value):
        return name, vars(value) if is_estimator(value) else value.get_params(deep=False)
    if isinstance(value, tuple):
        return "tuple", list(value)
    if isinstance(value, dict):
        return "dict", [list(pair) for pair in value.items()]
    if isinstance(value, np.ndarray):
        return "objects", value.tolist()
    if isinstance(value, np.random.RandomState):
        return "random_state", value.get_state()
    if isinstance(value, csr_array):
        return "sparse", [(value.data, value.indices, value.indptr), value.shape]
    if isinstance(value, Shifted):
        return "shifted", [value.sparse, value.left, value.right]
    if isinstance(value, Posterior):
        return "posterior", posterior_parts(value)
    if isinstance(value, LeaveOneOut):
        return "loo", {name: getattr(value, name) for name in _LOO}
    own = "a factor of your own" if isinstance(value, Factor) else "not a built-in kind of value"
    raise ValueError(
        f"cannot save {where}: {getattr(value, '__name__', type(value).__name__)} is {own}, and "
        "a saved file holds no code. Use pickle for such an estimator"
    )


def _random_state(state: Any) -> np.random.RandomState:
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator


def _sparse(parts: list[Any]) -> csr_array:
    matrix = csr_array(*parts)
    matrix.check_format()  # SciPy's products trust the indices
    return matrix


_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "tuple": tuple,
    "dict": dict,
    "objects": lambda items: np.array(items, dtype=object),
    "random_state": _random_state,
    "sparse": _sparse,
    "shifted": lambda parts: Shifted(*parts),
    "posterior": posterior_from,
    "loo": lambda parts: LeaveOneOut(*(parts[name] for name in _LOO)),
}


class Decoder:
    """Turns records back into values; `read` fetches an array by its number."""

    def __init__(self, read: Callable[[int], Array]) -> None:
        self.read = cache(read)

    def decode(self, record: Any) -> Any:
        """The value of `record`."""
        if isinstance(record, list):
            return [self.decode(item) for item in record]
        if not isinstance(record, dict):
            return record
        kind, content = record["kind"], record["value"]
        if kind == "array":
            return self.read(content)
        if kind in ("posterior", "loo") or kind in _classes():
            content = {name: self.decode(item) for name, item in content.items()}
        else:
            content = self.decode(content)
        if kind in _BUILDERS:
            return _BUILDERS[kind](content)
        if not kind.startswith("estimators."):
            return _classes()[kind](**content)
        # Arguments that the file does not know keep their defaults.
        estimator = _classes()[kind]()
        vars(estimator).update(content)
        return estimator
