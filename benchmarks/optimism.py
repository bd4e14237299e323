"""Leave-one-out after learning, against the log score of new rows: python benchmarks/optimism.py

The target is sin(2 x_1) plus unit noise, and the other columns are idle. Scores are per row.
"""

import numpy as np
from scipy import stats
from sklearn.gaussian_process.kernels import RBF

from adatap.estimators import GaussianProcessRegressor

DRAWS, NEW_ROWS, COLUMNS = 10, 2000, 10
EACH_COLUMN = 1.0 * RBF(np.ones(COLUMNS))
CASES = [
    *(("ten length scales", EACH_COLUMN, size) for size in (60, 120, 180, 240)),
    ("one length scale", 1.0 * RBF(), 60),
    *(("the default kernel", None, size) for size in (20, 60)),
]


def scores(kernel, size, seed):
    """That of leave-one-out, that of new rows, and whether the first is flagged."""
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(size + NEW_ROWS, COLUMNS))
    y = np.sin(2 * X[:, 0]) + generator.normal(size=len(X))
    model = GaussianProcessRegressor(kernel).fit(X[:size], y[:size])
    # An integral predicts a mixture, which is scored here by its mean and deviation.
    new = stats.norm.logpdf(y[size:], *model.predict(X[size:], return_std=True))
    return model.loo_.elpd / size, new.mean(), model.loo_.optimistic


if __name__ == "__main__":
    for name, kernel, size in CASES:
        claimed, new, flagged = np.mean([scores(kernel, size, s) for s in range(DRAWS)], axis=0)
        print(
            f"{name:20s}{size:4d} rows: leave-one-out {claimed:.2f}, new rows {new:.2f}, "
            f"flagged {flagged:4.0%}",
            flush=True,
        )
