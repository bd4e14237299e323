"""Fill multidimensional knapsacks from an OR-Library file by TAP marginals and decimation."""

import argparse
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from adatap import ConvergenceWarning, Model, likelihoods, priors, solve

BETA = 3.0  # in units of one over the mean profit of the items in play
NOISE = 0.01  # softens a capacity, in units of the row's mean squared weight


class Knapsack(NamedTuple):
    profits: np.ndarray
    weights: np.ndarray  # constraints x items
    capacities: np.ndarray
    optimum: float = 0.0  # the file's; 0 where it is unknown


def read_knapsacks(path):
    """The count; then for each: items, constraints, optimum, profits, weights, capacities."""
    numbers = np.array([float(word) for word in Path(path).read_text().split()])
    if not np.all(np.isfinite(numbers) & (numbers >= 0)):
        raise ValueError("every number must be finite and at least 0")
    if not numbers.size or numbers[0] < 1 or numbers[0] % 1:
        raise ValueError("the file must start with the number of problems")
    problems, rest = [], numbers[1:]
    for index in range(1, int(numbers[0]) + 1):
        if len(rest) < 3 or rest[:2].min() < 1 or np.any(rest[:2] % 1):
            raise ValueError(f"problem {index} must start with items, constraints and optimum")
        items, rows = int(rest[0]), int(rest[1])
        if len(rest) < 3 + items + rows * items + rows:
            raise ValueError(f"the file ends inside problem {index}")
        ends = np.cumsum([3, items, rows * items, rows])
        header, profits, weights, capacities, rest = np.split(rest, ends)
        problems.append(Knapsack(profits, weights.reshape(rows, items), capacities, header[2]))
    if rest.size:
        raise ValueError(f"{rest.size} numbers follow the last problem")
    return problems


def random_knapsack(items, constraints, seed):
    """Profits grow with weights, so that neither alone is a good guide."""
    rng = np.random.default_rng(seed)
    weights = rng.integers(1, 1001, (constraints, items)).astype(float)
    profits = np.round(weights.mean(axis=0) + rng.uniform(0, 500, items))
    return Knapsack(profits, weights, np.round(weights.sum(axis=1) * rng.uniform(0.25, 0.75)))


def knapsack_model(problem, free, room, beta):
    """A 0/1 variable an item, profits as fields, and a one-sided factor a constraint."""
    weights = problem.weights * free  # a decided item stays, uncoupled, so that `init` fits
    binding = weights.sum(axis=1) > room
    scale = np.sqrt((weights[binding] ** 2).sum(axis=1) / free.sum())
    return Model(
        priors.Discrete([0, 1]),
        fields=beta * problem.profits * free / problem.profits[free].mean(),
        design=weights[binding] / scale[:, None],
        targets=[(-np.inf, high) for high in room[binding] / scale],
        likelihood=likelihoods.Interval(NOISE),
    )


class Marginals:
    """The log odds that each item is packed. Each solve starts from the one before."""

    def __init__(self):
        self.posterior, self.converged = None, []

    def __call__(self, problem, free, room):
        if self.posterior is None or not self.run(knapsack_model(problem, free, room, BETA)):
            # A cold start can freeze with every item packed, so cool down by stages.
            self.posterior = None
            for beta in BETA * np.array([1 / 4, 1 / 2, 1]):
                self.run(knapsack_model(problem, free, room, beta))
        return self.posterior.cavity_field + self.posterior.onsager / 2

    def run(self, model):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.posterior = solve(model, "adaptive", tol=1e-3, max_iter=60, init=self.posterior)
        self.converged.append(self.posterior.converged)
        return self.posterior.converged


def by_profit(problem, free, room):
    """The order of the same probabilities with the constraints left out."""
    return problem.profits


def by_efficiency(problem, free, room):
    """Profit for the share of the remaining room that an item takes."""
    open_rows = room > 0
    used = (problem.weights[open_rows] / room[open_rows, None]).sum(axis=0)
    return np.arctan2(problem.profits, used)  # the ratio's order, also for weightless items


def pack(problem, score):
    """Take the best-scored item that fits, score the others again, and repeat."""
    packed = np.zeros(len(problem.profits), bool)
    while True:
        # The margin lets decimal weights fill a capacity exactly, despite rounding.
        room = problem.capacities * (1 + 1e-12) - problem.weights @ packed
        free = ~packed & (problem.profits > 0) & np.all(problem.weights <= room[:, None], axis=0)
        if np.all((problem.weights * free).sum(axis=1) <= room) or not free.any():
            return packed | free
        packed[np.argmax(np.where(free, score(problem, free, room), -np.inf))] = True


def pack_exactly(problem, seconds=60):
    """The best packing that `milp` finds, and whether it proved that best in time."""
    result = milp(
        -problem.profits,
        constraints=LinearConstraint(problem.weights, ub=problem.capacities),
        integrality=1,
        bounds=Bounds(0, 1),
        options={"mip_rel_gap": 0, "time_limit": seconds},
    )
    return result.x > 0.5, result.success


def report(problem):
    marginals, start = Marginals(), time.process_time()
    packings, middle = [pack(problem, marginals)], time.process_time()
    (best, proved), end = pack_exactly(problem), time.process_time()
    packings += [pack(problem, by_profit), pack(problem, by_efficiency), best]
    profits = np.array(packings) @ problem.profits
    optimum = problem.optimum or profits[-1]
    gaps = 100 * (1 - profits / optimum) if optimum else 0 * profits
    print(
        "{1:>4} x {0:<3}".format(*problem.weights.shape),
        f"{optimum:9g}",
        *(f"{gap:z10.2f}" for gap in gaps),
        f"{marginals.converged.count(False):>6} of {len(marginals.converged):<3}",
        f"{middle - start:6.2f} {end - middle:6.2f}",
        "" if proved else "(milp ran out of time)",
    )
    print("           TAP packs items", *np.flatnonzero(packings[0]) + 1)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="as mknap1.txt; by default a random one")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    try:
        file = options.file
        problems = read_knapsacks(file) if file else [random_knapsack(20, 5, options.seed)]
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print(f"{'':21}{'per cent below the optimum':^43}{'':14}{'CPU seconds':>14}")
    methods = (f"{name:>10}" for name in ("TAP", "profit", "efficiency", "milp"))
    print("items x m    optimum", *methods, "  unconverged    TAP   milp")
    for problem in problems:
        report(problem)


if __name__ == "__main__":
    main()
