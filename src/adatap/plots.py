"""Figures of a fit. Each takes a fitted estimator or a `Posterior`, and returns its axes."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import special, stats

from adatap import likelihoods
from adatap.inference.posterior import Posterior
from adatap.model import KernelModel
from adatap.numerics.arrays import Array
from adatap.numerics.products import squared_product
from adatap.numerics.sparse import is_sparse

__all__ = ["calibration", "coefficients", "convergence", "inclusion"]

_AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_GUIDE: dict[str, Any] = {"color": "0.45", "linewidth": 0.9, "linestyle": "--", "zorder": 1.5}
_LONGEST_NAME = 36
_FEWEST_ROWS = 8
# The mean of a distribution function over n normal quantiles is within 1 / (2 n) of its integral.
_QUANTILES = special.ndtri((np.arange(201) + 0.5) / 201)


def coefficients(
    fit: Any,
    ax: Axes | None = None,
    *,
    level: float = 0.95,
    max_features: int = 25,
    standardize: bool = False,
) -> Axes:
    """Posterior means with their intervals, without an estimator's intercept.

    Past `max_features`, it keeps those that lie the most standard deviations from zero. With
    `standardize` the values are per standard deviation of the column, not per unit.
    """
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, but it is {level!r}")
    tables, parts = _tables(fit, level), _parts(fit)
    strength = np.max([(t["mean"].abs() / t["std"]).fillna(0) for t in tables], axis=0)
    shown = _strongest(strength, max_features)
    ax = _named_rows(ax, tables[0].index[shown], len(tables))
    handles = []
    for k, (table, posterior) in enumerate(zip(tables, parts.values(), strict=True)):
        scale = _column_scale(table, posterior)[shown] if standardize else 1
        if isinstance(fit, Posterior):
            ends = np.transpose([fit.marginal(i).interval(level) for i in shown])
        else:
            ends = table[["lower", "upper"]].to_numpy()[shown].T
        rows, mean = _dodged(len(shown), k, len(tables)), table["mean"].to_numpy()[shown]
        # Not errorbar: under a sparse prior the mean can lie outside the central interval.
        ax.hlines(rows, ends[0] * scale, ends[1] * scale, color=f"C{k}", linewidth=1.6)
        handles += ax.plot(mean * scale, rows, "o", color=f"C{k}", markersize=4.5)
    ax.axvline(0, **_GUIDE)
    per = " per s.d. of the column" if standardize else ""
    ax.set_xlabel(f"Mean and {100 * level:g}% interval{per}")
    cut = f": the {len(shown)} clearest of {len(strength):,}" if len(shown) < len(strength) else ""
    ax.set_title(f"Coefficients{cut}")
    return _with_legend(ax, handles, list(parts))


def inclusion(fit: Any, ax: Axes | None = None, *, max_features: int = 25) -> Axes:
    """The probability that each coefficient is not zero, for the likeliest `max_features`."""
    tables = _tables(fit, 0.95)
    if "inclusion_probability" not in tables[0]:
        raise ValueError("fit has no inclusion probabilities: use prior='spike-and-slab'")
    values = np.array([table["inclusion_probability"] for table in tables])
    largest = values.max(axis=0)
    shown = _strongest(largest, max_features)
    shown = shown[np.argsort(-largest[shown], kind="stable")]
    ax = _named_rows(ax, tables[0].index[shown], len(tables))
    handles = [
        ax.barh(_dodged(len(shown), k, len(values)), row[shown], 0.7 / len(values), color=f"C{k}")
        for k, row in enumerate(values)
    ]
    ax.axvline(0.5, **_GUIDE)
    cut = f": the top {len(shown)} of {len(largest):,}" if len(shown) < len(largest) else ""
    ax.set(xlim=(0, 1), xlabel="Probability of not being zero", title=f"Inclusion{cut}")
    return _with_legend(ax, handles, list(_parts(fit)))


def calibration(fit: Any, ax: Axes | None = None, *, bins: int = 10) -> Axes:
    """Whether leave-one-out predictions are as sure as they should be.

    Classes get a reliability diagram, with a curve for each binary fit. Values and counts get a
    histogram of the probability integral transform (PIT), which is flat for a calibrated model.
    """
    _check_count(bins, "bins")
    parts = _parts(fit)
    for posterior in parts.values():
        if not np.isfinite(posterior.loo.variance[posterior.loo.weights > 0]).all():
            raise ValueError("fit has a row with no proper leave-one-out prediction")
    first = next(iter(parts.values()))
    signed = isinstance(first.model.likelihood, likelihoods.Probit | likelihoods.Logistic)
    if not (signed or hasattr(fit, "classes_")):
        return _pit_histogram(first, ax, bins)
    ax, handles = _axes(ax), []
    for k, posterior in enumerate(parts.values()):
        predicted, observed, low, high = _reliability(posterior, bins)
        ax.vlines(predicted, low, high, color=f"C{k}", alpha=0.35)
        handles += ax.plot(predicted, observed, "o-", color=f"C{k}", markersize=4.5)
    ax.axline((0, 0), (1, 1), **_GUIDE)
    of = f" of {_text(getattr(fit, 'classes_', ['-1', '+1'])[-1])}" if len(parts) == 1 else ""
    ax.set_xlabel(f"Predicted probability{of}", **_AS_TEXT)
    ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), ylabel="Observed share, with 95% interval")
    ax.set_title("Leave-one-out calibration")
    return _with_legend(ax, handles, list(parts))


def convergence(fit: Any, ax: Axes | None = None) -> Axes:
    """The residual at each step; for an estimator, of its last solve."""
    parts = _parts(fit)
    ax, handles = _axes(ax), []
    for k, posterior in enumerate(parts.values()):
        steps, values, schemes, _ = zip(*posterior.history, strict=True)
        handles += ax.plot(steps, values, "o-", color=f"C{k}", markersize=3.5, clip_on=False)
        for step, before, after in zip(steps[1:], schemes, schemes[1:], strict=False):
            if before != after:
                ax.axvline(step, **_GUIDE)
    # An exact solve has a residual of zero, which a plain log axis would drop.
    residuals = [step.residual for posterior in parts.values() for step in posterior.history]
    positive = [value for value in residuals if 0 < value < np.inf]
    ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(min(positive, default=1e-15))))
    ax.set_ylim(0, 10 * max(positive, default=1e-15))
    ax.set_xlim(0.5, max(posterior.n_iter for posterior in parts.values()) + 0.5)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    failures = sorted({p.status for p in parts.values() if not p.converged})
    if not failures and not getattr(fit, "converged_", True):
        failures = ["the search for hyperparameters"]
    title = f"NOT converged ({', '.join(failures)})" if failures else "Converged"
    ax.set(xlabel="Step", ylabel="Largest moment mismatch", title=title)
    return _with_legend(ax, handles, list(parts))


def _parts(fit: Any) -> dict[str, Posterior]:
    """The posteriors of a fit, each under the name of its class if there are several."""
    found = getattr(fit, "posterior_", fit)
    if isinstance(found, Posterior):
        return {"": found}
    if not hasattr(fit, "posterior_"):
        raise ValueError(
            "fit must be a Posterior or a fitted adatap estimator (of a pipeline, the last step), "
            f"but this {type(fit).__name__} has no posterior_"
        )
    names = [str(name) for name in fit.classes_]
    if getattr(fit, "multi_class", None) == "one_vs_one":
        names = [f"{b} against {a}" for i, a in enumerate(names) for b in names[i + 1 :]]
    return dict(zip(names, found, strict=True))


def _tables(fit: Any, level: float) -> list[pd.DataFrame]:
    """For each posterior, a table with a row for each feature."""
    parts = _parts(fit)
    if any(isinstance(posterior.model, KernelModel) for posterior in parts.values()):
        raise ValueError("fit is a Gaussian process, which has no coefficients")
    if isinstance(fit, Posterior):
        table = pd.DataFrame({"mean": fit.mean, "std": np.sqrt(fit.variance)})
        return [table.assign(inclusion_probability=fit.inclusion_probability)]
    table = fit.summary(level=level)
    if len(parts) > 1:
        table = table.droplevel(0)
    starts = range(0, len(table), len(table) // len(parts))
    return [table.iloc[start : start + fit.n_features_in_] for start in starts]


def _column_scale(table: pd.DataFrame, posterior: Any) -> Array:
    """The standard deviation of each column, in the units of `table`."""
    if posterior.model.design is None:
        raise ValueError("standardize needs columns, and this model has no design")
    design, weights = posterior.model.design[:, : len(table)], posterior.loo.weights
    shares = weights / weights.sum()
    if is_sparse(design):
        spread = np.maximum(squared_product(design.T, shares) - (design.T @ shares) ** 2, 0)
    else:
        spread = shares @ (design - shares @ design) ** 2
    # An estimator solves in units of its own, and the deviation of a coefficient links the two.
    effect = spread * posterior.variance[: len(table)]
    std = table["std"].to_numpy()
    return np.sqrt(effect) / np.where(std > 0, std, 1)


def _reliability(posterior: Any, bins: int) -> tuple[Array, Array, Array, Array]:
    """The mean prediction, the observed share and its Jeffreys interval, in each bin."""
    loo, rows = posterior.loo, posterior.model
    variance = np.where(loo.weights > 0, loo.variance, 1)
    plus, minus = (rows.likelihood.response(sign, loo.mean, variance)[0] for sign in (1.0, -1.0))
    chance = special.expit(plus - minus)
    index = np.minimum((chance * bins).astype(int), bins - 1)
    sums = np.array([np.bincount(index, loo.weights * v) for v in (1, chance, rows.targets > 0)])
    starts = [0]
    for edge in range(1, bins):  # a share of very few rows is noise, so thin bins are joined
        if min(sums[0, starts[-1] : edge].sum(), sums[0, edge:].sum()) >= _FEWEST_ROWS:
            starts.append(edge)
    total, expected, hits = np.add.reduceat(sums, starts, axis=1)
    low, high = stats.beta.interval(0.95, hits + 0.5, total - hits + 0.5)
    share = hits / total
    return expected / total, share, np.minimum(low, share), np.maximum(high, share)


def _pit_histogram(posterior: Posterior, ax: Axes | None, bins: int) -> Axes:
    """A count or a censored value is spread evenly over its range, so nothing is random."""
    weights, edges = posterior.loo.weights, np.linspace(0, 1, bins + 1)
    low, high = (end[weights > 0] for end in _pit_range(posterior))
    weights, width = weights[weights > 0], np.maximum(high - low, 1e-12)
    total = weights.sum()
    below = [weights @ np.clip((edge - low) / width, 0, 1) for edge in edges[1:-1]]
    density = np.diff([0, *below, total]) * bins / total
    ax = _axes(ax)
    ax.bar(edges[:-1], density, 1 / bins, align="edge", edgecolor="white", color="C0", alpha=0.55)
    draws = max(round(total), 1)
    band = np.multiply(stats.binom.interval(0.95, draws, 1 / bins), bins / draws)
    ax.axhspan(*band, color="0.85", zorder=0)
    ax.axhline(1, **_GUIDE)
    ax.set(xlim=(0, 1), xlabel="Predicted probability of a lower target (PIT)")
    ax.set(ylabel="Density, with 95% band if calibrated", title="Leave-one-out calibration")
    return ax


def _pit_range(posterior: Any) -> tuple[Array, Array]:
    """P(Y < y) and P(Y <= y) for each row, under its leave-one-out prediction."""
    factor, y, loo = posterior.model.likelihood, posterior.model.targets, posterior.loo
    deviation = np.sqrt(np.where(loo.weights > 0, loo.variance, 1))

    def averaged(cdf: Callable[[Array], Array]) -> Any:
        return sum(cdf(loo.mean + deviation * z) for z in _QUANTILES) / len(_QUANTILES)

    if isinstance(factor, likelihoods.Gaussian | likelihoods.Interval):
        spread = np.sqrt(deviation**2 + factor.noise_variance)
        low, high = special.ndtr(((y.T if y.ndim == 2 else np.array([y, y])) - loo.mean) / spread)
    elif isinstance(factor, likelihoods.StudentT):
        low = high = averaged(lambda h: special.stdtr(factor.df, (y - h) / factor.scale))
    elif isinstance(factor, likelihoods.Poisson):
        low, high = averaged(lambda h: stats.poisson.cdf([y - 1, y], np.exp(np.minimum(h, 700))))
    elif isinstance(factor, likelihoods.Binomial):
        hits, trials = y.T
        low, high = averaged(lambda h: stats.binom.cdf([hits - 1, hits], trials, special.expit(h)))
    else:
        raise ValueError(
            f"fit has the likelihood {type(factor).__name__}, whose distribution function is not "
            "known: calibration takes Probit, Logistic, Gaussian, Interval, StudentT, Poisson "
            "and Binomial"
        )
    return low, high


def _check_count(value: int, name: str) -> None:
    if not isinstance(value, Integral) or value < 1:
        raise ValueError(f"{name} must be a positive integer, but it is {value!r}")


def _strongest(strength: Array, max_features: int) -> Array:
    """The positions of the largest values, in their original order."""
    _check_count(max_features, "max_features")
    return np.sort(np.argsort(-strength, kind="stable")[:max_features])


def _axes(ax: Axes | None, height: float = 4.2) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # picks a backend, which a caller with axes may not want

    return pyplot.subplots(figsize=(6.4, height), layout="constrained")[1]


def _named_rows(ax: Axes | None, names: Sequence[Any], groups: int) -> Axes:
    ax = _axes(ax, 1.4 + len(names) * (0.14 + 0.08 * groups))
    ax.set_yticks(range(len(names)), [_text(name) for name in names], **_AS_TEXT)
    ax.set_ylim(len(names) - 0.4, -0.6)
    return ax


def _dodged(rows: int, group: int, groups: int) -> Array:
    return np.arange(rows) + 0.7 * (group - (groups - 1) / 2) / groups


def _with_legend(ax: Axes, handles: list[Any], names: list[str]) -> Axes:
    if len(names) > 1:
        labels = [_text(name) for name in names]
        legend = ax.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        for text in legend.get_texts():
            text.set(**_AS_TEXT)
    return ax


def _text(name: Any) -> str:
    """A label with control characters spelled out, and a long one cut in the middle."""
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(name))
    half = _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[:half]}…{text[1 - half :]}"
