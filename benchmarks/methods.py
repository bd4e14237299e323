"""Each method's mean error of P(+1) against enumeration, on 16 spins, over 40 draws."""

import sys
import warnings
from pathlib import Path

import numpy as np

from adatap import ConvergenceWarning, exact, solve, solve_states

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from problems import sixteen_spins

METHODS = ("naive", "spectral", "bethe", "adaptive")
ROWS = [
    ("full", "repulsive", 0.25),
    ("full", "mixed", 0.5),
    ("full", "attractive", 0.12),
    ("grid", "mixed", 1),
    ("grid", "attractive", 2),
]

if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)  # an unconverged answer counts as it is
    print(f"{'':28s}", *(f"{name:>9s}" for name in (*METHODS, "states")))
    for row in ROWS:
        rng, errors = np.random.default_rng(0), []
        for _ in range(40):
            model = sixteen_spins(rng, *row)
            answers = [*(solve(model, method) for method in METHODS), solve_states(model, seed=0)]
            errors.append(np.abs([a.mean for a in answers] - exact(model).mean).mean(axis=1) / 2)
        print(f"{row!s:28s}", *(f"{error:9.3f}" for error in np.mean(errors, axis=0)))
