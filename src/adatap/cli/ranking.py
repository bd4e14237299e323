"""Whether saved fits can be compared, and how they rank."""

from itertools import combinations
from typing import Any

import numpy as np

from adatap.cli.facts import has_a_fit_a_class
from adatap.cli.formula.summary import ranking_record
from adatap.cli.verdict import is_optimistic
from adatap.formulas.result import Regression
from adatap.inference.loo.scores import Totals


def rank(fits: list[tuple[str, Any]]) -> dict[str, Any]:
    """Named fits, best leave-one-out score first. Differences are from the best."""
    records: list[dict[str, Any]] = [dict(_record(name, fit), name=name) for name, fit in fits]
    mixed = len({record["kind"] == "real" for record in records}) > 1
    for record in records:
        if mixed and "rounded_scores" in record:  # a Gaussian that was chosen for whole numbers
            record |= {"scores": record["rounded_scores"], "kind": "counts"}
    for first, second in combinations(records, 2):
        if cause := _mismatch(first, second):
            raise ValueError(f"{first['name']} and {second['name']} cannot be compared: {cause}")
    records.sort(key=lambda record: -Totals.of(record["scores"], record["row_weights"]).elpd)
    best = records[0]
    # Classes against the rest have an evidence each, and none of the data.
    comparable = not mixed and not any(map(has_a_fit_a_class, records))
    evidences = [record["log_evidence"] for record in records] if comparable else None
    return {
        "target": best["target"],
        "n_rows": best["n_rows"],
        "evidence_comparable": comparable,
        "models": [_row(record, best, evidences) for record in records],
    }


def _record(name: str, fit: Any) -> dict[str, Any]:
    if isinstance(fit, Regression):
        return ranking_record(fit)
    if not hasattr(fit, "table_"):
        raise ValueError(
            f"{name} was not saved by adatap fit, so nothing shows which data it saw. Fit it "
            "with the command, or compare it in Python through adatap.formats.to_arviz"
        )
    return dict(fit.table_, optimistic=is_optimistic(fit))


def _mismatch(first: dict[str, Any], second: dict[str, Any]) -> str | None:
    one, other = first["fingerprint"], second["fingerprint"]
    if one["rows"] != other["rows"]:
        return (
            f"they were fitted to different rows ({first['n_rows']:,} and {second['n_rows']:,}). "
            "Fit both to the same data, with the incomplete rows removed"
        )
    if one["targets"] != other["targets"]:
        names = f"{first['target']!r} and {second['target']!r}"
        return f"they were fitted to different data: the targets {names} differ"
    if one["weights"] != other["weights"]:
        return "their rows have different weights"
    for name, digest in one["columns"].items():
        if other["columns"].get(name, digest) != digest:
            return f"they were fitted to different data: the column {name!r} differs"
    if (first["kind"] == "real") != (second["kind"] == "real"):
        names = f"{first['likelihood']} and {second['likelihood']}"
        return f"of the likelihoods {names}, one gives densities and the other probabilities"
    return None


def _row(
    record: dict[str, Any], best: dict[str, Any], evidences: list[float] | None
) -> dict[str, Any]:
    weights = record["row_weights"]
    elpd, se = Totals.of(record["scores"], weights)[:2]
    # Rows are paired, so what makes a row hard for every model cancels from the error.
    with np.errstate(invalid="ignore"):
        difference, error = Totals.of(record["scores"] - best["scores"], weights)[:2]
    loo = {"elpd": elpd, "se": se, "difference": difference, "difference_se": error}
    evidence = record["log_evidence"]
    return {
        "name": record["name"],
        "model": record["model"],
        "converged": record["converged"],
        "loo": loo | {"optimistic": record["optimistic"]},
        "log_evidence": evidence if evidences else None,
        "log_evidence_difference": evidence - max(evidences) if evidences else None,
        "evidence_rank": 1 + sum(other > evidence for other in evidences) if evidences else None,
    }
