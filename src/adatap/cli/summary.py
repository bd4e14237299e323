"""A fit as plain data, which is both the JSON output and what the terminal shows."""

from dataclasses import asdict
from typing import Any

import numpy as np

from adatap.cli.dataset import Dataset
from adatap.cli.scores import error_record, misclassified, row_scores
from adatap.cli.verdict import diagnosis, flagged_rows, is_optimistic
from adatap.estimators.attributes import listed, one_or_list
from adatap.estimators.checks.findings import ModelCheck
from adatap.estimators.checks.model import check_model
from adatap.estimators.choice import rounding_gains
from adatap.inference.loo.scores import Totals
from adatap.model.cluster_rows import is_dask

_SAFE_ROWS = 5  # to a column. With fewer, the floor of the prior no longer protects intervals


def summarise(estimator: Any, data: Dataset, loo: dict[str, Any]) -> dict[str, Any]:
    """Describe the data and the result, given the leave-one-out scores."""
    check = check_model(estimator)
    if check.dispersion is not None:
        loo = loo | {"dispersion": check.dispersion}
    outcome = outcome_of(estimator)
    summary = data.record | {key: estimator.table_[key] for key in ("model", "prior", "kernel")}
    summary |= outcome | {"diagnosis": diagnosis(estimator), "loo": loo}
    summary["model_check"] = check_record(check)
    summary["fixed"] = estimator.table_["fixed"]
    ended = getattr(estimator, "on_bounds_", {})
    summary["on_bounds"] = {_setting_name(name): side for name, side in ended.items()}
    summary["shrunk"] = _is_shrunk(estimator, data)
    summary |= _sparse_record(estimator)
    estimator.table_ |= outcome
    return summary | {"parameters": parameters_of(estimator)} | coefficients_of(estimator, data)


def _sparse_record(estimator: Any) -> dict[str, Any]:
    """Under a sparse prior: the method, why it was the sampler, and the credible sets."""
    if not hasattr(estimator, "inclusion_probability_"):
        return {}
    posteriors, names = listed(estimator.posterior_), estimator.feature_names_in_
    causes = dict.fromkeys(own.cause for own in posteriors if own.method == "sample")
    record = {"method": estimator.method_, "sampled_because": "; ".join(causes) or None}
    if is_dask(posteriors[0].model.design):
        return record
    found, several = estimator.credible_sets(), len(np.atleast_2d(estimator.coef_)) > 1
    groups = [{"class": str(label)} for label in estimator.classes_] if several else [{}]
    sets = [
        group | own._asdict() | {"names": [str(names[j]) for j in own.columns]}
        for group, each in zip(groups, found if several else [found], strict=True)
        for own in each
    ]
    return record | {"credible_sets": sets}


def check_record(check: ModelCheck) -> dict[str, Any]:
    findings = [finding._asdict() for finding in check.findings]
    return {"passed": check.passed} | asdict(check) | {"findings": findings}


def loo_scores(estimator: Any, data: Dataset, n_refitted: int) -> dict[str, Any]:
    """Of rows in memory. What `compare` needs is added to `table_`."""
    _, targets, weights, _ = data.rows
    scores = row_scores(estimator, targets)
    weights = np.ones(len(scores)) if weights is None else weights
    loo = dict(zip(("elpd", "se"), Totals.of(scores, weights)[:2], strict=True))
    loo |= {"n_unreliable": flagged_rows(estimator), "n_refitted": n_refitted}
    loo["optimistic"] = is_optimistic(estimator)
    if data.record["kind"] == "classes":
        loo |= error_record(misclassified(estimator, targets), weights)
    estimator.table_ |= {"scores": scores, "row_weights": weights}
    if data.record["kind"] == "real" and "likelihood_scores" in data.record:
        # Another fit of these whole numbers may have chosen a likelihood of counts.
        gains = rounding_gains(*estimator.posterior_._row_cavities())
        estimator.table_["rounded_scores"] = scores + gains
    return loo


def outcome_of(estimator: Any) -> dict[str, Any]:
    posteriors = listed(estimator.posterior_)
    status = "converged" if estimator.converged_ else "evidence search stopped short"
    return {
        "converged": bool(estimator.converged_),
        "status": next((p.status for p in posteriors if not p.converged), status),
        "n_iter": max(int(posterior.n_iter) for posterior in posteriors),
        "log_evidence": float(np.mean(estimator.log_evidence_)),
    }


def parameters_of(estimator: Any) -> dict[str, Any]:
    """The hyperparameters under the names that --set takes; past two classes, a list of each."""
    found: dict[str, list[float]] = {}
    for kind in ("prior", "kernel", "likelihood"):
        part = getattr(estimator, f"{kind}_", [])
        for one in listed(getattr(part, "kernels", part)):
            for name, value in one.get_params().items():
                if isinstance(value, int | float) and name != "n_classes":
                    found.setdefault(_setting_name(f"{kind}__{name}"), []).append(float(value))
    return {name: values if len(values) > 1 else values[0] for name, values in found.items()}


def _setting_name(name: str) -> str:
    kind, *_, own = name.split("__")
    return f"{kind}.{own.replace('constant_value', 'variance')}"


def _is_shrunk(estimator: Any, data: Dataset) -> bool:
    """Whether a learned prior may pull a large coefficient out of its own interval."""
    if not hasattr(estimator, "coef_") or not any("prior__" in name for name in estimator.learn):
        return False
    rows = data.record["n_rows"] if data.rows.weights is None else float(data.rows.weights.sum())
    return estimator.shrinkage == "full" or rows < _SAFE_ROWS * estimator.n_features_in_


def coefficients_of(estimator: Any, data: Dataset) -> dict[str, Any]:
    if not hasattr(estimator, "coef_"):
        return {"intercept": None, "coefficients": []}
    table, scales = estimator.summary(), data.scales
    rows, intercepts = [], []
    for position, (key, values) in enumerate(table.iterrows()):
        group, name = ({"class": str(key[0])}, key[1]) if isinstance(key, tuple) else ({}, key)
        row = group | {column: float(value) for column, value in values.items()}
        index = position % (len(scales) + 1)  # the intercept closes each class's rows
        if index < len(scales):
            rows.append({"name": name} | row | {"scale": float(scales[index])})
        else:
            intercepts.append(row)
    return {"intercept": one_or_list(intercepts), "coefficients": rows}
