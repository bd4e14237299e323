"""`solve` and `solve_states` on the 16-spin rows of Opper & Winther 2005, Table 1.

Usage: ADATAP_DATA=folder python benchmarks/states.py [seed] [draws] [row]...
"""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from problems import sixteen_spins

from adatap import exact, solve
from adatap.inference.states.mixture import find_states


def measure(rng, row):
    """Errors of P(+1) from one state and from the mixture, the states, and convergence."""
    model = sixteen_spins(rng, row.graph, row.coupling, row.d_coup)
    truth, single = exact(model), solve(model, "adaptive")
    mixture = find_states(model, seed=rng, known=single)
    errors = [np.abs(answer.mean - truth.mean).mean() / 2 for answer in (single, mixture)]
    return *errors, len(mixture.states), single.converged and mixture.converged


def main(seed=0, draws=100, *rows):
    table = pd.read_csv(Path(os.environ["ADATAP_DATA"]) / "opper_winther_2005_table1.csv")
    print("| Graph | Couplings | d | Published | solve | solve_states | Limit | States | Failed |")
    met = True
    for row in (table.iloc[list(rows)] if rows else table).itertuples():
        rng = np.random.default_rng([seed, row.Index])
        single, mixed, states, converged = np.transpose([measure(rng, row) for _ in range(draws)])
        error = mixed.std(ddof=1) / np.sqrt(draws)
        limit = row.ec_mean + 3 * np.hypot(error, row.ec_std / 10)
        if row.coupling != "mixed" and (row.graph == "grid" or row.d_coup == 0.12):
            limit = row.ec_mean / 5
        met &= bool(mixed.mean() <= limit and converged.all())
        print(
            f"| {row.graph} | {row.coupling} | {row.d_coup:g} | {row.ec_mean:.3f} "
            f"| {single.mean():.4f} | {mixed.mean():.4f} ± {error:.4f} | {limit:.4f} "
            f"| {states.mean():.1f} | {draws - int(converged.sum())} |",
            flush=True,
        )
    print("met" if met else "MISSED")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
