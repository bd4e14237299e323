"""Credible sets along the columns."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from adatap.plots.shared import add_legend, axes_or_new, groups_of, label

_MOST_SETS = 10  # as many as there are colours


def credible_sets(fit: Any, ax: Axes | None = None, *, level: float = 0.95) -> Axes:
    """Each column's inclusion probability by its position, with a colour for each credible set.

    The legend names the likeliest column of each set. Ten sets are coloured at most.
    """
    classes = groups_of(fit)
    if not hasattr(fit, "credible_sets"):
        raise ValueError("fit has no credible sets: use a linear estimator with a sparse prior")
    found = fit.credible_sets(level)
    each = enumerate(found if len(classes) > 1 else [found])
    sets = [(k, own) for k, own_class in each for own in own_class]
    values = np.atleast_2d(fit.inclusion_probability_)
    positions = np.arange(values.shape[1])
    names = getattr(fit, "feature_names_in_", [f"x{i}" for i in positions])
    ax, handles, labels = axes_or_new(ax), [], []
    ax.plot(positions, values.max(axis=0), "o", color="0.7", markersize=3, rasterized=True)
    for colour, (k, (columns, probability)) in enumerate(sets[:_MOST_SETS]):
        heights, name = values[k, list(columns)], label(names[columns[0]])
        ax.vlines(columns, 0, heights, color=f"C{colour}", linewidth=1)
        handles += ax.plot(columns, heights, "o", color=f"C{colour}", markersize=5.5)
        more = f" or {len(columns) - 1} more" * (len(columns) > 1)
        group = f"{label(classes[k])}: " * bool(classes[k])
        labels.append(f"{group}{name}{more}, {probability:.2f}")
    if handles:
        add_legend(ax, handles, labels)
    cut = f": the first {_MOST_SETS} of {len(sets):,}" if len(sets) > _MOST_SETS else ""
    ax.set_title(f"{100 * level:g}% credible sets{cut if sets else ': none'}")
    ax.set(xlabel="Position of the column", ylabel="Probability of not being zero")
    ax.set_ylim(-0.03, 1.03)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    return ax
