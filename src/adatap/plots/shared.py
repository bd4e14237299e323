"""What every figure needs: the posteriors of a fit, axes, labels and a legend."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.container import Container

from adatap.formulas.result import Regression
from adatap.inference.blocks import BlockPosterior, as_solved
from adatap.inference.layers.solver import with_rows
from adatap.inference.posterior import Posterior
from adatap.numerics.arrays import Array
from adatap.numerics.text import printable

AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
GUIDE: dict[str, Any] = {"color": "0.45", "linewidth": 0.9, "linestyle": "--", "zorder": 1.5}
_LONGEST_NAME = 36


def posteriors_of(fit: Any) -> dict[str, Posterior]:
    """The posteriors of a fit, each under the name of its class if there are several.

    That of a formula is at its most probable scales.
    """
    if isinstance(fit, Regression):
        mixture = fit._posterior.mixture
        return {"": mixture.parts[mixture.weights.argmax()]}
    found = getattr(fit, "posterior_", fit)
    if isinstance(found := as_solved(with_rows(found)), Posterior):
        return {"": found}
    if not hasattr(fit, "posterior_"):
        raise ValueError(
            "fit must be a Posterior, a Regression or a fitted adatap estimator (of a pipeline, "
            f"the last step), but this {type(fit).__name__} has no posterior_"
        )
    if not hasattr(fit, "classes_"):
        raise ValueError("fit has several outputs: draw one of them, such as fit.posterior_[0]")
    return dict(zip(map(str, getattr(fit, "_fit_names", fit.classes_)), found, strict=True))


def groups_of(fit: Any) -> list[str]:
    """A name for each set of coefficients, which is empty if there is only one."""
    if isinstance(fit, BlockPosterior):
        if fit.model.is_complex:
            raise ValueError("fit has complex variables, which this does not draw")
        raise ValueError(
            "fit is the posterior of a many-class model, whose variables this does not draw: "
            "draw a TAPClassifier with likelihood='softmax'"
        )
    if isinstance(getattr(fit, "posterior_", None), BlockPosterior):
        return [str(name) for name in fit.classes_]
    return list(posteriors_of(fit))


def axes_or_new(ax: Axes | None, height: float = 4.2) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # picks a backend, which a caller with axes may not want

    return pyplot.subplots(figsize=(6.4, height), layout="constrained")[1]


def with_legend(
    ax: Axes, handles: Sequence[Artist | Container], names: list[str], title: str = ""
) -> Axes:
    if len(names) > 1:
        add_legend(ax, handles, [label(name) for name in names], label(title))
    return ax


def add_legend(
    ax: Axes, handles: Sequence[Artist | Container], labels: list[str], title: str = ""
) -> None:
    """Beside the axes, where it hides nothing."""
    legend = ax.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    legend.set_title(title)
    for text in (*legend.get_texts(), legend.get_title()):
        text.set(**AS_TEXT)


def label(name: object) -> str:
    """A label with control characters spelled out, and a long one cut in the middle."""
    text, half = printable(str(name)), _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[:half]}…{text[1 - half :]}"


def named_rows(ax: Axes | None, names: Sequence[object], groups: int) -> Axes:
    ax = axes_or_new(ax, rows_height(len(names), groups))
    ax.set_yticks(range(len(names)), [label(name) for name in names], **AS_TEXT)
    ax.set_ylim(len(names) - 0.4, -0.6)
    return ax


def rows_height(rows: int, groups: int) -> float:
    """In inches, of a figure whose rows each have so many intervals."""
    return 1.4 + rows * (0.14 + 0.08 * groups)


def dodged(rows: int, group: int, groups: int) -> Array:
    return np.arange(rows) + 0.7 * (group - (groups - 1) / 2) / groups
