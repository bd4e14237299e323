"""The Gaussian process classifier against scikit-learn's: `speed`, `accuracy`, or both.

`classes` sets its softmax against its fits of one class against the rest.

`accuracy` reads sonar.csv and crabs.csv from the folder that ADATAP_DATA names.
"""

import os
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn import gaussian_process as reference
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import RBF, ConstantKernel
from sklearn.model_selection import RepeatedStratifiedKFold, StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import best_times, peak_bytes, report

from adatap.estimators import GaussianProcessClassifier

KINDS = GaussianProcessClassifier, reference.GaussianProcessClassifier
PUBLISHED = {"sonar": 13.9, "crabs": 2.0}  # per cent; Kuss & Rasmussen 2005


def problem(size, width):
    generator = np.random.default_rng(0)
    X = generator.standard_normal((size, width))
    latent = 2 * np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3]
    return X, latent + 0.5 * generator.standard_normal(size) > 0


def speed():
    cases = [
        ("fixed kernel, n = 2000", 2000, ConstantKernel(4.0) * RBF(3.0), {"optimizer": None}),
        ("learned kernel, n = 500", 500, ConstantKernel() * RBF(), {}),
        ("10 learned length scales, n = 500", 500, ConstantKernel() * RBF([1.0] * 10), {}),
    ]
    for name, size, kernel, options in cases:
        jobs = [partial(kind(kernel, **options).fit, *problem(size, 10)) for kind in KINDS]
        ours, theirs = best_times(*jobs, repeats=3)
        report(name, ours / theirs, "x scikit-learn's time")
    model = GaussianProcessClassifier(ConstantKernel() * RBF([5.0] * 30))
    arrays = peak_bytes(partial(model.fit, *problem(400, 30))) / (8 * 400**2)
    report("peak memory, 30 learned length scales", arrays, "n x n arrays")


def table(name):
    frame = pd.read_csv(Path(os.environ["ADATAP_DATA"]) / f"{name}.csv")
    if name == "sonar":
        return frame.filter(regex=r"^V\d+$"), frame["label"]
    return pd.get_dummies(frame.drop(columns=["sex", "index"]), drop_first=True), frame["sex"]


def accuracy():
    folds = RepeatedStratifiedKFold(n_splits=10, n_repeats=5, random_state=0)
    for name, published in PUBLISHED.items():
        X, y = table(name)
        kernel = ConstantKernel() * RBF(np.sqrt(X.shape[1]))
        models = [kind(kernel) for kind in KINDS] + [GaussianProcessClassifier()]
        scores = []
        for model in models:
            pipeline = make_pipeline(StandardScaler(), model)
            found = cross_validate(pipeline, X, y, cv=folds, scoring=["accuracy", "neg_log_loss"])
            error = 100 * (1 - found["test_accuracy"].mean())
            scores.append((error, -found["test_neg_log_loss"].mean()))
        for label, (error, loss) in [("same kernel", scores[0]), ("default", scores[2])]:
            report(f"{name}, {label}: ten-fold error", error, "%")
            report(f"{name}, {label}: log loss", loss, "nats")
        print(f"{name}, scikit-learn: error {scores[1][0]:.1f}%, log loss {scores[1][1]:.3f}")
        print(f"{name}, published: error {published}%")


def classes():
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    for name in ("iris", "wine", "digits"):
        X, y = (own[:500] for own in getattr(datasets, f"load_{name}")(return_X_y=True))
        losses, times = [], []
        for likelihood in ("softmax", "probit"):
            model, start = GaussianProcessClassifier(likelihood=likelihood), time.process_time()
            found = cross_validate(model, X, y, cv=folds, scoring="neg_log_loss")
            losses.append(-found["test_score"].mean())
            times.append(time.process_time() - start)
        print(
            f"{name}, {len(y)} rows: log loss {losses[0]:.3f} against {losses[1]:.3f}, "
            f"in {times[0] / times[1]:.1f} times the time"
        )


if __name__ == "__main__":
    warnings.filterwarnings(
        "ignore", category=ConvergenceWarning, module="sklearn.gaussian_process"
    )
    for part in sys.argv[1:] or ["speed", "accuracy"]:
        {"speed": speed, "accuracy": accuracy, "classes": classes}[part]()
