"""Data that the command can fit without a file."""

from collections.abc import Sequence

import numpy as np

from adatap.formats.tables.table import Table, find_name


def breast_cancer(drop: Sequence[str]) -> tuple[Table, str]:
    """The Wisconsin diagnostic data that scikit-learn bundles, and the name of its target."""
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer()
    columns = dict(zip(data.feature_names.tolist(), data.data.T, strict=True))
    dropped = tuple(dict.fromkeys(find_name(name, columns) for name in drop))
    columns = {name: column for name, column in columns.items() if name not in dropped}
    columns["diagnosis"] = data.target_names.astype(object)[data.target]
    return Table(columns, np.arange(1, len(data.target) + 1), dropped), "diagnosis"
