"""Figures of the terms of a fitted formula."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from adatap.formulas import curves
from adatap.formulas.columns import INTERCEPT
from adatap.formulas.curves import Axis, Curves
from adatap.formulas.result import Regression
from adatap.formulas.table import holds_dates, spelled, suggestion
from adatap.numerics.arrays import Array
from adatap.plots.shared import AS_TEXT, GUIDE, axes_or_new, dodged, label, named_rows, with_legend

MOST_NAMED = 40  # levels; more names would not fit on a page
_MOST_DRAWN = 300  # levels, or marks of a rug; more would only overlap


def effects(
    fit: Regression,
    column: str | None = None,
    ax: Axes | None = None,
    *,
    by: str | None = None,
    groups: str = "population",
    level: float = 0.95,
) -> Axes:
    """The mean response against a column, with the others at their medians or commonest levels.

    Args:
        column: by default the first.
        by: another column, for a few of whose values there is a colour each.
        groups: "population" for group effects of zero, or "new" for a group not yet seen.
    """
    inputs = curves.shared_inputs(_checked(fit)._problem.design)
    column = inputs[_position(column, inputs, "column with a coefficient")]
    found = curves.effect(fit._problem, fit._posterior, column, by, groups, level)
    quantity = f"{_response(fit)}, with {100 * level:g}% interval"
    title = f"Effect of {label(column)}" + ", in a new group" * (groups == "new")
    if not found.x.n_levels:
        return _bands(fit, found, ax, title, quantity)
    count, rows = found.estimates.mean.shape
    ax, handles = named_rows(ax, _labels(fit, found.x), count), []
    for k, (mean, _, lower, upper) in enumerate(zip(*found.estimates, strict=True)):
        ax.hlines(places := dodged(rows, k, count), lower, upper, color=f"C{k}", linewidth=1.6)
        handles += ax.plot(mean, places, "o", color=f"C{k}", markersize=4.5)
    ax.set_xlabel(quantity, **AS_TEXT)
    return _titled(fit, found, ax, title, handles)


def smooth(
    fit: Regression, term: str | None = None, ax: Axes | None = None, *, level: float = 0.95
) -> Axes:
    """The curve of a `term` such as "s(x)", by default the first, with its pointwise band.

    It is on the scale of the link, has the straight part in it, and averages zero over the fitted
    rows. With a number as the term's `by`, it is that number's coefficient.
    """
    design = _checked(fit)._problem.design
    index = _position(term, [spline.name for spline in design.splines], "smooth term")
    found, by = curves.smooth(fit._problem, fit._posterior, index, level), None
    if found.by is None:
        by = design.formula.smooths[index].by
    quantity = f"Coefficient of {label(by.name)}" if by else "Centred latent value"
    quantity += f", with {100 * level:g}% band"
    ax = _bands(fit, found, ax, label(design.splines[index].name), quantity)
    ax.axhline(0, **GUIDE)
    return ax


def groups(
    fit: Regression,
    group: str | None = None,
    ax: Axes | None = None,
    *,
    column: str | None = None,
    level: float = 0.95,
) -> Axes:
    """Each level's departure from a coefficient, in the order of their means: a caterpillar plot.

    Args:
        group: a grouping factor, by default the first.
        column: which of its effects, by default the first, which is usually "Intercept".
            Under softmax each class has its own, such as "Intercept[setosa]".
    """
    terms = _checked(fit)._problem.design.groupings
    term = terms[_position(group, [own.name for own in terms], "group")]
    names = [own for name in term.names for own in fit._problem.by_class(name)]
    place = _position(column, names, f"effect of {term.name}")
    table = fit.effects(term.name, level).iloc[place :: len(names)].set_axis(term.labels)
    table = table.sort_values("mean", ascending=False, kind="stable")
    count, title = len(table), f"Levels of {label(term.name)}"
    if count <= MOST_NAMED:
        ax, places, width = named_rows(ax, list(table.index), 1), np.arange(count), 1.6
    else:
        ranks = np.linspace(0, count - 1, min(count, _MOST_DRAWN)).round().astype(int)
        ax, table, places, width = axes_or_new(ax), table.iloc[ranks], ranks + 1, 0.7
        ax.set(ylim=(1.02 * count + 1, -0.02 * count), ylabel="Rank")
        title += f": {len(ranks)} of {count:,}, evenly by rank" * (len(ranks) < count)
    ax.hlines(places, table["lower"], table["upper"], "C0", linewidth=width, alpha=0.6)
    ax.plot(table["mean"].to_numpy(), places, "o", color="C0", markersize=2.8 * width)
    ax.axvline(0, **GUIDE)
    name = names[place]
    of = "the intercept" if name == INTERCEPT else f"the slope of {label(name)}"
    of = of if fit._problem.classes is None else label(name)
    ax.set_xlabel(f"Departure from {of}, with {100 * level:g}% interval", **AS_TEXT)
    ax.set_title(title, **AS_TEXT)
    return ax


def _checked(fit: object) -> Regression:
    if not isinstance(fit, Regression):
        raise ValueError(f"fit must be a result of adatap.regress, not a {type(fit).__name__}")
    return fit


def _position(name: str | None, names: list[str], what: str) -> int:
    if not names:
        raise ValueError(f"the model has no {what}")
    if name is not None and name not in names:
        raise ValueError(f"{name!r} is no {what}. {suggestion(name, names)}")
    return 0 if name is None else names.index(name)


def _response(fit: Regression) -> str:
    left, kind = fit._problem.design.formula.left, fit.likelihood.target_kind
    if kind == "labels" and fit.labels is not None:
        return f"P({label(left.name)} = {label(spelled(fit.labels[1]))})"
    if kind == "classes":
        return f"Probability of each {label(left.name)}"
    if left.form in ("cbind", "trials"):
        return "Probability of a success"
    return f"Mean {'level of ' * (kind == 'ordinal')}{label(left.name)}"


def _bands(fit: Regression, found: Curves, ax: Axes | None, title: str, quantity: str) -> Axes:
    """With a rug of the fitted values."""
    ax, name, handles = axes_or_new(ax), found.x.name, []
    seen = np.unique(fit._problem.design.table.columns[name])
    seen = seen[np.linspace(0, len(seen) - 1, min(len(seen), _MOST_DRAWN)).round().astype(int)]
    x, seen = _dated(fit, name, found.x.values), _dated(fit, name, seen)
    for k, (mean, _, lower, upper) in enumerate(zip(*found.estimates, strict=True)):
        ax.fill_between(x, lower, upper, color=f"C{k}", alpha=0.2, linewidth=0)
        handles += ax.plot(x, mean, color=f"C{k}")
    ax.vlines(seen, 0, 0.02, "0.3", linewidth=0.6, transform=ax.get_xaxis_transform())
    if x.dtype.kind == "M":
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    else:
        ax.locator_params(axis="x", integer=not np.any(seen % 1))
    ax.set_xlabel(label(name), **AS_TEXT)
    ax.set_ylabel(quantity, **AS_TEXT)
    return _titled(fit, found, ax, title, handles)


def _titled(
    fit: Regression, found: Curves, ax: Axes, title: str, handles: Sequence[Artist]
) -> Axes:
    for axis in (found.x, found.by):
        if axis and len(axis.values) < axis.n_levels:
            title += f"\nthe {len(axis.values)} commonest of {axis.n_levels:,} levels"
            title += f" of {label(axis.name)}" * (axis is found.by)
    ax.set_title(title, **AS_TEXT)
    keys = {} if found.by is None else {found.by.name: _labels(fit, found.by)}
    if found.classes is not None:
        keys[fit._problem.design.formula.left.name] = list(map(spelled, found.classes))
    return with_legend(ax, handles, list(map(", ".join, product(*keys.values()))), ", ".join(keys))


def _labels(fit: Regression, axis: Axis) -> list[str]:
    if (values := _dated(fit, axis.name, axis.values)).dtype.kind == "M":
        return list(pd.DatetimeIndex(values).astype(str))
    return [spelled(value) if axis.n_levels else f"{value:.4g}" for value in values]


def _dated(fit: Regression, name: str, values: Array) -> Array:
    """A formula has dates as days since 1970."""
    if not holds_dates(fit.call.data[name]):
        return values
    return np.round(values * 86_400).astype("datetime64[s]")
