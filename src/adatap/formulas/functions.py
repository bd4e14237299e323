"""The functions that a formula may call. Nothing else can run."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import transforms
from formulaic.transforms.contrasts import Contrasts, ContrastsRegistry
from numpy.typing import ArrayLike
from scipy import special

from adatap.formulas.table import Levels, Values, whole
from adatap.numerics.arrays import Array
from adatap.numerics.text import listing

State = dict[str, Any]  # what a function keeps from the fitted rows, to apply to new ones
MOST_BASIS = 100  # columns of one polynomial or spline: more are a mistake, and fill the memory


class Coded(NamedTuple):
    """A factor with contrasts of its own."""

    values: pd.Categorical
    contrasts: Contrasts


def numbers(values: object) -> Array:
    """Floats, where text is refused."""
    if isinstance(values, pd.Categorical | Coded | str):
        raise ValueError("it needs numbers, but is given text or a factor")
    return np.asarray(values, dtype=np.float64)


def _numeric(function: Callable[..., Array], count: int = 1) -> Callable[..., Array]:
    def call(*arguments: object) -> Array:
        if len(arguments) != count:  # NumPy would write into a further one
            raise ValueError(f"it takes {count} argument(s), not {len(arguments)}")
        return function(*map(numbers, arguments))

    return call


def _log(x: ArrayLike, base: ArrayLike = np.e) -> Array:
    return np.log(numbers(x)) / np.log(numbers(base))


def _round(x: ArrayLike, digits: int = 0) -> Array:
    return np.round(numbers(x), digits)


def _ifelse(test: ArrayLike, yes: ArrayLike, no: ArrayLike) -> Values:
    chosen = np.where(numbers(test) != 0, yes, no)
    return pd.Categorical(chosen) if chosen.dtype.kind in "OU" else chosen


def _factor(
    x: Values,
    contrasts: object = None,
    *,
    levels: Sequence[object] | None = None,
    ordered: bool = False,
) -> pd.Categorical | Coded:
    if levels is None:
        values = pd.Categorical(x, ordered=bool(ordered) or None)
        values = values.rename_categories(whole(values.categories))
    else:
        given = Levels(pd.Categorical(levels, categories=levels))
        if (codes := given.find(x)).min() < 0:
            raise ValueError(f"`levels` lacks {listing(pd.unique(np.asarray(x)[codes < 0]))}")
        values = pd.Categorical.from_codes(codes, given.labels, ordered=bool(ordered))
    if contrasts is None:
        return values
    if not isinstance(contrasts, Contrasts):
        raise ValueError("its second argument is a contrast such as contr.sum; or write levels=")
    return Coded(values, contrasts)


def _cut(x: ArrayLike, breaks: Sequence[float], right: bool = True) -> pd.Categorical:
    if np.ndim(breaks) != 1:
        raise ValueError("`breaks` must be a list, such as c(0, 18, 65, Inf)")
    values = pd.cut(numbers(x), breaks, right=bool(right))
    if values.isna().any():
        raise ValueError(f"{numbers(x)[values.isna()][0]:g} is outside the breaks")
    return values.rename_categories(str)


def _as_numeric(x: Values) -> Array:
    return np.asarray(x).astype(float)


def basis_size(value: object, name: str, least: int = 1) -> int:
    """A checked number of basis functions."""
    if not (isinstance(value, int) and least <= value <= MOST_BASIS):
        raise ValueError(f"`{name}` must be a whole number from {least} to {MOST_BASIS}")
    return value


def _summary(function: Callable[[Array], ArrayLike], state: State, x: ArrayLike) -> float:
    return state.setdefault("value", function(numbers(x)))


def _scale(state: State, x: ArrayLike, center: object = True, scale: object = True) -> Array:
    return transforms.scale(numbers(x), center, scale, _state=state)


def _poly(state: State, x: ArrayLike, degree: int = 1, raw: bool = False) -> object:
    if not state and not raw and basis_size(degree, "degree") >= len(np.unique(numbers(x))):
        raise ValueError("`degree` must be below the number of distinct values")
    return transforms.poly(numbers(x), basis_size(degree, "degree"), raw, _state=state)


def _bs(
    state: State,
    x: ArrayLike,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    degree: int = 3,
) -> object:
    df, degree = df and basis_size(df, "df"), basis_size(degree, "degree")
    spline = transforms.basis_spline
    return spline(numbers(x), df, knots, degree, extrapolation="extend", _state=state)


def _cubic(spline: Callable[..., object], state: State, x: ArrayLike, df: int) -> object:
    return spline(numbers(x), basis_size(df, "df", 2), constraints="center", _state=state)


_FROM_NUMPY = "log2 log10 log1p exp expm1 sqrt abs sign floor sin cos tan tanh"
FUNCTIONS: dict[str, Callable[..., object]] = {
    **{name: _numeric(getattr(np, name)) for name in _FROM_NUMPY.split()},
    "log": _log,
    "logit": _numeric(special.logit),
    "ceiling": _numeric(np.ceil),
    "round": _round,
    "pmin": _numeric(np.minimum, 2),
    "pmax": _numeric(np.maximum, 2),
    "ifelse": _ifelse,
    "I": lambda x: x,
    "c": lambda *values: list(values),
    "as.numeric": _as_numeric,
    **dict.fromkeys(("factor", "as.factor", "C"), _factor),
    "ordered": lambda x, levels=None: _factor(x, levels=levels, ordered=True),
    "relevel": lambda x, ref: _factor(x, ContrastsRegistry.treatment(ref)),
    "contr.treatment": ContrastsRegistry.treatment,
    "cut": _cut,
}
# These take their `State` first.
REMEMBERING: dict[str, Callable[..., object]] = {
    **{name: partial(_summary, getattr(np, name)) for name in ("mean", "median", "min", "max")},
    "sd": partial(_summary, partial(np.std, ddof=1)),
    "scale": _scale,
    "center": lambda state, x: _scale(state, x, scale=False),
    "poly": _poly,
    "bs": _bs,
    "cr": partial(_cubic, transforms.natural_cubic_spline),
    "cc": partial(_cubic, transforms.cyclic_cubic_spline),
}
CONSTANTS: dict[str, object] = {
    **dict.fromkeys(("TRUE", "True"), True),
    **dict.fromkeys(("FALSE", "False"), False),
    **dict.fromkeys(("Inf", "inf", "np.inf"), np.inf),
    **dict.fromkeys(("pi", "np.pi"), np.pi),
    **{
        f"contr.{name}": getattr(ContrastsRegistry, name)()
        for name in ("treatment", "sum", "helmert", "poly", "diff")
    },
}
