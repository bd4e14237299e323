"""A fit as plain data, which is both the JSON output and what the terminal shows."""

from statistics import NormalDist
from typing import Any

import numpy as np

from adatap.cli.probit import fit_probit
from adatap.formats import ColumnEncoding, Table, two_classes
from adatap.formats.labels import blank_missing_labels
from adatap.formats.table import find_name

_HALF_WIDTH = NormalDist().inv_cdf(0.975)


def summarise(table: Table, target: str, *, positive: str | None) -> dict[str, Any]:
    """Fit the complete rows of `table`, and describe the data and the result."""
    target = find_name(target, table.columns)
    rows, missing = blank_missing_labels(table, target).complete()
    classes = two_classes(rows, target, positive=positive)
    encoding = ColumnEncoding.from_table(rows, exclude=[target])
    posterior, mean, std, scale = fit_probit(encoding.apply(rows), classes.signs)
    return {
        "target": target,
        "positive": classes.positive,
        "negative": classes.negative,
        "n_rows": len(rows),
        "n_positive": int(np.sum(classes.signs > 0)),
        "n_incomplete_rows": len(table) - len(rows),
        "missing_cells": missing,
        **encoding.to_dict(),
        "converged": bool(posterior.converged),
        "status": posterior.status,
        "n_iter": int(posterior.n_iter),
        "log_evidence": float(posterior.log_z),
        "loo": {
            "elpd": float(posterior.loo.elpd),
            "se": float(posterior.loo.se),
            "errors": int(np.sum(classes.signs * posterior.loo.mean <= 0)),
        },
        "intercept": _estimate(mean[-1], std[-1]),
        "coefficients": [
            {"name": name, **_estimate(mean[i], std[i]), "scale": float(scale[i])}
            for i, name in enumerate(encoding.feature_names)
        ],
    }


def _estimate(mean: float, std: float) -> dict[str, float]:
    return {
        "mean": float(mean),
        "std": float(std),
        "lower": float(mean - _HALF_WIDTH * std),
        "upper": float(mean + _HALF_WIDTH * std),
    }
