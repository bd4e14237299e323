"""How well `loo.unreliable` finds the rows whose score a refit changes by more than 0.3.

python benchmarks/leave_one_out.py [problems of each family]
"""

import sys
import warnings
from pathlib import Path

import numpy as np

from adatap import ConvergenceWarning, solve

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from hard_problems import FAMILIES

ROWS, STEPS = 10, 60


def outcomes(draw, seed):
    """For sampled rows whose refit converges: the change of the log density, and the flag."""
    rng = np.random.default_rng(seed)
    posterior = solve(draw(rng), "adaptive", max_iter=STEPS)
    if not posterior.converged:
        return []
    loo = posterior.loo
    rows = rng.choice(len(loo.mean), ROWS, replace=False)
    refit = posterior.refit_loo(rows, tol=1e-3, max_iter=STEPS // 2)
    change = np.abs(refit.log_density - loo.log_density)
    return [(change[row], loo.unreliable[row]) for row in rows if not refit.unreliable[row]]


def report(name, results):
    change, flagged = np.reshape(results, (-1, 2)).T
    off = change > 0.3
    print(
        f"{name:26} off: {flagged[off].sum():3.0f} of {off.sum():3} flagged;"
        f"  good: {flagged[~off].sum():4.0f} of {(~off).sum():4} flagged;"
        f"  largest change not flagged: {change[flagged == 0].max(initial=0):.2f}",
        flush=True,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    count, everything = int(sys.argv[1]) if len(sys.argv) > 1 else 20, []
    for family, (name, draw) in enumerate(FAMILIES.items()):
        if "spins" not in name:
            results = [row for i in range(count) for row in outcomes(draw, [77, family, i])]
            report(name, results)
            everything += results
    report("all", everything)
