"""From --prior, --kernel and --set to a fitted estimator."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adatap.cli.dataset import Dataset, Rows
from adatap.estimators import TAPClassifier, TAPRegressor
from adatap.estimators.choice import WHOLE_NUMBERS, Choice, choose_likelihood, with_offsets
from adatap.estimators.factors import default_factors, factor_named, resolve_factor
from adatap.formats.tables.table import fold
from adatap.model.cluster_rows import is_dask
from adatap.numerics.text import listing

_TRIAL_ROWS = 5000  # they measure a variance to 2%
_TRIAL_ROWS_A_COLUMN = 20  # at which the coefficients' errors add 5% to it


def fit_chosen(data: Dataset, **model: Any) -> tuple[Any, Dataset]:
    """The fitted estimator, and the data with its likelihood, which fits choose if it is open."""
    if data.record["likelihood"] is not None:
        return fit_estimator(data, **model), data
    held = {k.split("__")[1] for k in parse_settings(model["settings"]) if "likelihood__" in k}
    names: Sequence[str] = with_offsets(WHOLE_NUMBERS) if data.record["offset"] else WHOLE_NUMBERS
    names = [name for name in names if held <= factor_named(name, "likelihood").get_params().keys()]
    if not names:
        raise ValueError(f"--set holds the likelihood's {listing(held)}: name it with --likelihood")
    if model["kernel"]:
        choice = choose_likelihood(lambda name: fit_estimator(data.under(name), **model), names)
        data = _decided(data, choice)
        choice.fit.table_["reason"] = data.record["reason"]
        return choice.fit, data
    # Cheap trials, then the whole fit of the winner, which gives its own warnings.
    trial = _sample(data)
    quick: dict[str, Any] = model | {"integrate": False}
    with warnings.catch_warnings(action="ignore"):
        choice = choose_likelihood(lambda name: fit_estimator(trial.under(name), **quick), names)
    scope = "" if trial is data else f"tried on {len(trial.rows.targets):,} random rows"
    data = _decided(data, choice, scope)
    return fit_estimator(data, **model), data


def _decided(data: Dataset, choice: Choice, scope: str = "") -> Dataset:
    reason = "; ".join(filter(None, [choice.reason, scope, data.record["reason"]]))
    return data.under(choice.name, reason=reason, likelihood_scores=choice.scores)


def _sample(data: Dataset) -> Dataset:
    """Enough rows to choose a likelihood on. All, if that saves little or they are on a cluster."""
    count, columns = data.rows.features.shape
    size = max(_TRIAL_ROWS, _TRIAL_ROWS_A_COLUMN * columns)
    if is_dask(data.rows.features) or count <= 2 * size:
        return data
    kept = np.random.default_rng(0).choice(count, size, replace=False)
    return replace(data, rows=Rows(*(None if part is None else part[kept] for part in data.rows)))


def fit_estimator(
    data: Dataset,
    *,
    prior: str | None,
    kernel: str | None,
    settings: list[str],
    inducing: int | None = None,
    shrinkage: str = "limited",
    integrate: bool | str = "auto",
    method: str = "auto",
) -> Any:
    """The fitted estimator, whose `table_` says how to apply it to another table."""
    fixed = parse_settings(settings)
    prior, kernel = (name and fold(name).replace("_", "-") for name in (prior, kernel))
    if kernel is None:
        prior = "gaussian" if prior is None else prior
        options = {"shrinkage": shrinkage, "integrate": integrate, "method": method}
        estimator = _fit_linear(data, prior, fixed, **options)
        record = {"model": f"{prior} prior" + ", full shrinkage" * (shrinkage == "full")}
    elif prior is None:
        from adatap.cli.kernels import fit_gaussian_process

        estimator, record = fit_gaussian_process(data, kernel, fixed, inducing)
    else:
        raise ValueError("--kernel takes the place of --prior: give one of them")
    if labels := data.record.get("classes"):
        estimator.classes_ = np.array(labels)  # it was fitted to their positions
    record["model"] += f", {data.record['likelihood']} likelihood"
    held = {name.replace("__", "."): value for name, value in fixed.items()}
    choices = {"prior": prior, "kernel": kernel, "fixed": held}
    estimator.table_ = data.record | choices | record | {"fingerprint": data.fingerprint}
    return estimator


def parse_settings(settings: list[str]) -> dict[str, float]:
    """Values under names such as prior__density."""
    fixed = {}
    for setting in settings:
        name, _, text = setting.partition("=")
        part, _, parameter = fold(name).replace("-", "_").partition(".")
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if part not in ("prior", "likelihood", "kernel") or not math.isfinite(value):
            raise ValueError(
                "--set takes NAME=VALUE, with a name that starts with prior., likelihood. or "
                f"kernel. and a finite number, as in prior.density=0.05; not {setting!r}"
            )
        if (key := f"{part}__{parameter}") in fixed:
            raise ValueError(f"--set gives {name} twice")
        fixed[key] = value
    return fixed


def _fit_linear(
    data: Dataset, prior: str, fixed: dict[str, float], **options: Any
) -> TAPClassifier | TAPRegressor:
    if any(name.startswith("kernel__") for name in fixed):
        raise ValueError("--set names a kernel's parameter, but there is no --kernel")
    kind = TAPClassifier if data.record["kind"] == "classes" else TAPRegressor
    factors = default_factors(prior, data.record["likelihood"], fixed)
    # Discrete coefficients take their values on the columns as they are.
    continuous = resolve_factor(factors["prior"], "prior").atoms() is None
    levels = data.plan.encoding.level_positions or None
    estimator = kind(**factors, standardize=continuous, levels=levels, **options)
    features, targets, weights, offsets = data.rows
    estimator.fit(features, targets, weights, offset=offsets)
    estimator.feature_names_in_ = np.array(data.plan.encoding.feature_names, dtype=object)
    return estimator
