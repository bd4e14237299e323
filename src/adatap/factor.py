"""What priors and likelihoods share: parameters, selection of sites, and blocks of kinds."""

import copy
import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np

from adatap.numerics.arrays import Array, finite_array, position

_RANGES: dict[str, tuple[Callable[[Array], Array], str]] = {
    "real": (np.isfinite, "finite"),
    "positive": (lambda value: value > 0, "positive"),
    "non-negative": (lambda value: value >= 0, "zero or positive"),
    "unit": (lambda value: (value > 0) & (value <= 1), "above 0 and at most 1"),
    "fraction": (lambda value: (value >= 0) & (value <= 1), "between 0 and 1"),
}


class Moments(NamedTuple):
    """The log normaliser, mean and variance of a tilted distribution."""

    log_partition: Array
    mean: Array
    variance: Array


def checked(value: Any, name: str, kind: str = "real") -> Any:
    """`value` itself, once it is known to be a number, or one for each site, in range."""
    array = finite_array(value, name)
    if array.ndim > 1:
        raise ValueError(f"{name} must be a number or one for each site, not shape {array.shape}")
    test, words = _RANGES[kind]
    valid = test(array)
    if not valid.all():
        first = np.flatnonzero(~valid)[:1]
        where = position(first, array.ndim)
        raise ValueError(f"{name} must be {words}, but is {array.flat[first[0]]:g}{where}")
    return value


def floats(*values: Any) -> list[Array]:
    """Each value as a float array."""
    return [np.asarray(value, dtype=np.float64) for value in values]


def filled(shape: tuple[int, ...], value: Any) -> Array:
    """`value` with the given shape, copied only if it has to grow."""
    return value if np.shape(value) == shape else np.full(shape, value)


@cache
def _argument_names(kind: type) -> tuple[str, ...]:
    arguments = inspect.signature(kind).parameters.values()
    return tuple(a.name for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD))


class Factor:
    """A function of one variable, with parameters that may differ from site to site.

    The parameters are the arguments of `__init__`, stored under their own names. An array has
    one entry for each site unless `shared` names it. `learnable` maps the parameters that
    evidence maximisation may move to their range: "positive", "unit" or "real".
    """

    shared: tuple[str, ...] = ()
    learnable: Any = {}  # noqa: RUF012
    support: Any = (-np.inf, np.inf)
    breakpoints: Any = ()
    log_concave: Any = False
    theory_only: Any = False

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters by name."""
        names = _argument_names(type(self))  # type: ignore[arg-type]
        return {name: getattr(self, name) for name in names if hasattr(self, name)}

    def set_params(self, **changes: Any) -> Self:
        """Change parameters in place. If a value is refused, nothing changes."""
        known = self.get_params()
        for name in changes.keys() - known.keys():
            choices = ", ".join(known) or "none"
            raise ValueError(f"{type(self).__name__} has no parameter {name!r}; it has {choices}")
        changed = self._with(**changes)
        for name, value in (vars(changed) | changed.get_params(deep=False)).items():
            object.__setattr__(self, name, value)
        return self

    def __repr__(self) -> str:
        with np.printoptions(threshold=6, edgeitems=2):
            listed = [f"{name}={value!r}" for name, value in self.get_params(deep=False).items()]
        return f"{type(self).__name__}({', '.join(listed)})"

    def check(self, n: int) -> None:
        """Refuse an array parameter that does not have one entry for each of n sites."""
        for name, value in self._per_site().items():
            if value.shape != (n,):
                raise ValueError(
                    f"{name} of {type(self).__name__} has shape {value.shape}, but there are {n} "
                    "sites. Give one value, or one for each site (a class of your own lists "
                    "other arrays in `shared`)"
                )

    def take(self, index: Array | slice, n: int) -> Self:
        """The factor of the sites `index` out of n."""
        changes = {name: v[index] for name, v in self._per_site().items() if v.shape == (n,)}
        return self._with(**changes) if changes else self

    def _stores_arguments(self) -> bool:
        return all(hasattr(self, name) for name in _argument_names(type(self)))  # type: ignore[arg-type]

    def _per_site(self) -> dict[str, Array]:
        stored = self.get_params(deep=False) if self._stores_arguments() else vars(self)
        return {
            name: np.asarray(value)
            for name, value in stored.items()
            if name not in (*self.shared, "support", "breakpoints")
            and not isinstance(value, float | int)
            and np.ndim(value) > 0
        }

    def _with(self, **changes: Any) -> Self:
        """A copy with other parameters, validated by the constructor where it can be called."""
        if self._stores_arguments():
            return type(self)(**(self.get_params(deep=False) | changes))
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    def _flattened(self, *shapes: tuple[int, ...]) -> tuple[Self, tuple[int, ...]]:
        """The shape that inputs and parameters broadcast to, and the factor of its flat sites."""
        per_site = self._per_site()
        if not per_site:
            return self, np.broadcast_shapes(*shapes)
        shape = np.broadcast_shapes(*shapes)
        n = shape[-1] if shape and shape[-1] != 1 else len(next(iter(per_site.values())))
        if any(value.size != 1 for value in per_site.values()):
            self.check(n)
        shape = np.broadcast_shapes(shape, (n,))
        flat = {name: np.broadcast_to(value, shape).ravel() for name, value in per_site.items()}
        return self._with(**flat), shape

    def _differences(self, log_partition: Callable[[Any], Array], name: str) -> Array:
        """d log_partition(factor) / d parameter at each site, by fourth-order differences."""
        value = np.asarray(getattr(self, name), dtype=np.float64)
        kind = self.learnable[name]
        if kind == "real":
            step = np.full_like(value, 1e-4) * np.maximum(1, 1e-3 * np.abs(value))
        else:
            step = 1e-3 * (np.minimum(value, 1 - value) if kind == "unit" else value)
        if not np.all(step > 0):
            raise ValueError(f"{name} is at the end of its range, where differences do not exist")
        f = [log_partition(self._with(**{name: value + k * step})) for k in (-2, -1, 1, 2)]
        return (8 * (f[2] - f[1]) - (f[3] - f[0])) / (12 * step)

    def _lacks(self, method: str) -> NotImplementedError:
        return NotImplementedError(f"this needs {type(self).__name__} to define `{method}`")


class FactorBlocks(Factor):
    """Consecutive runs of sites, each with its own factor. Block i's parameters are `i__name`."""

    _kind: type[Factor]

    def __init__(self, blocks: Sequence[tuple[Any, int]]) -> None:
        kind = self._kind.__name__
        if not isinstance(blocks, list | tuple) or not blocks:
            raise ValueError(f"blocks must be a list of one or more ({kind}, count) pairs")
        for i, block in enumerate(blocks):
            paired = isinstance(block, list | tuple) and len(block) == 2
            if not paired or not isinstance(block[0], self._kind):
                raise ValueError(f"blocks[{i}] must be a ({kind}, count) pair, not {block!r}")
            if not isinstance(block[1], int | np.integer) or block[1] < 0:
                raise ValueError(f"blocks[{i}] needs a count of sites, not {block[1]!r}")
            block[0].check(int(block[1]))
        self.blocks = blocks

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = {"blocks": self.blocks}
        for i, (factor, _) in enumerate(self.blocks if deep else ()):
            params |= {f"{i}__{name}": value for name, value in factor.get_params().items()}
        return params

    def _with(self, **changes: Any) -> Self:
        blocks = list(type(self)(changes.pop("blocks", self.blocks)).blocks)
        for i, (factor, count) in enumerate(blocks):
            own = {k.split("__", 1)[1]: v for k, v in changes.items() if k.startswith(f"{i}__")}
            if own:
                blocks[i] = (factor._with(**own), count)
        return type(self)(blocks)

    @property
    def learnable(self) -> dict[str, str]:
        return {
            f"{i}__{name}": kind
            for i, factor, _ in self._runs()
            for name, kind in factor.learnable.items()
        }

    @property
    def log_concave(self) -> bool:
        return all(factor.log_concave for _, factor, _ in self._runs())

    @property
    def theory_only(self) -> bool:
        return any(factor.theory_only for _, factor, _ in self._runs())

    def check(self, n: int) -> None:
        if self._size != n:
            raise ValueError(f"the blocks cover {self._size} sites, but there are {n}")

    def take(self, index: Array | slice, n: int) -> Self:
        self.check(n)
        sites = np.atleast_1d(np.arange(n)[index])
        starts = np.cumsum([0] + [count for _, count in self.blocks])
        owner = np.searchsorted(starts, sites, side="right") - 1
        runs = np.split(np.arange(len(sites)), np.flatnonzero(np.diff(owner)) + 1)
        parts = [(owner[run[0]], sites[run]) for run in runs if len(run)]
        # Emptied blocks stay, so that parameter names and the width of the targets do not change.
        parts += [(i, sites[:0]) for i in range(len(self.blocks)) if i not in owner]
        if np.all(np.diff(owner) >= 0):
            parts.sort(key=lambda part: part[0])
        return type(self)(
            [
                (self.blocks[i][0].take(own - starts[i], self.blocks[i][1]), len(own))
                for i, own in parts
            ]
        )

    @property
    def _size(self) -> int:
        return sum(count for _, count in self.blocks)

    def _runs(self) -> Iterator[tuple[int, Any, slice]]:
        """The number, factor and sites of each block that has sites."""
        start = 0
        for i, (factor, count) in enumerate(self.blocks):
            if count:
                yield i, factor, slice(start, start + count)
            start += count

    def _only(self) -> Any:
        """The factor of the single site."""
        if self._size != 1:
            raise ValueError("a marginal is of one site: select it with `take` first")
        return next(self._runs())[1]

    def _part(self, value: Any, sites: slice) -> Array:
        """The entries for `sites` of an input that has one value or one for each site."""
        array = np.asarray(value, dtype=np.float64)
        if array.ndim == 0 or array.shape[-1] == 1:
            return array
        self.check(array.shape[-1])
        return array[..., sites]

    def _join(self, call: Callable[[Any, slice], Sequence[Any]], outputs: int) -> list[Array]:
        """Each output of call(factor, sites), laid side by side."""
        results = [(sites, call(factor, sites)) for _, factor, sites in self._runs()]
        lead = np.broadcast_shapes(*(np.shape(v)[:-1] for _, values in results for v in values))
        joined = np.empty((outputs, *lead, self._size))
        for sites, values in results:
            for output, value in zip(joined, values, strict=True):
                output[..., sites] = value
        return list(joined)

    def _join_gradients(self, call: Callable[[Any, slice], dict[str, Array]]) -> dict[str, Array]:
        gradients = {}
        for i, factor, sites in self._runs():
            for name, value in call(factor, sites).items():
                gradients[f"{i}__{name}"] = np.zeros((*np.shape(value)[:-1], self._size))
                gradients[f"{i}__{name}"][..., sites] = value
        return gradients
