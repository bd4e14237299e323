"""`partial_fit` in 100 pieces, against the batch fit."""

import time
from functools import partial

import numpy as np
from timing import peak_bytes, report

from adatap.estimators import TAPClassifier


def stream(model, X, y):
    for rows, labels in zip(np.split(X, 100), np.split(y, 100), strict=True):
        model.partial_fit(rows, labels, classes=[False, True])


if __name__ == "__main__":
    for size in (10_000, 100_000):
        generator = np.random.default_rng(0)
        X, weights = generator.normal(size=(size, 20)), generator.normal(size=20)
        y = X @ weights / np.linalg.norm(weights) + generator.normal(size=size) > 0
        batch, model, start = TAPClassifier().fit(X, y), TAPClassifier(), time.process_time()
        stream(model, X, y)
        seconds = time.process_time() - start
        peak = peak_bytes(partial(stream, TAPClassifier(), X, y))
        gap = np.abs((model.coef_ - batch.coef_) / batch.coef_std_).max()
        report(f"{size:,} rows, {seconds:.2f} s, {peak / 1e6:.2f} MB: gap", gap, "deviations")
