"""Edge probabilities of a random perfect matching, and an assignment rounded from them."""

import argparse
import time
import warnings
from itertools import permutations
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from adatap import ConvergenceWarning, Model, likelihoods, priors, solve

NOISE = 0.1  # the variance allowed to each row's and column's number of edges


def read_costs(path):
    """A square matrix as text, one row a line, separated by spaces or commas."""
    rows = [line.replace(",", " ").split() for line in Path(path).read_text().splitlines()]
    rows = [row for row in rows if row]
    if not rows or any(len(row) != len(rows) for row in rows):
        raise ValueError(f"the costs must be square: {len(rows)} rows need as many numbers each")
    if not np.isfinite(costs := np.array([[float(word) for word in row] for row in rows])).all():
        raise ValueError("the costs must be finite")
    return costs


def reduced(costs):
    """Without row and column minima, which change every matching's cost alike."""
    costs = costs - costs.min(axis=1, keepdims=True)
    return costs - costs.min(axis=0)


def matching_model(costs, beta, free=None):
    """A 0/1 variable an edge, and a row a vertex. Edges outside `free` are left uncoupled."""
    size = len(costs)
    free = np.ones(costs.size, bool) if free is None else free.ravel()
    incidence = np.vstack([np.repeat(np.eye(size), size, axis=1), np.tile(np.eye(size), size)])
    design = (incidence * free)[incidence @ free > 0]
    # A shift of all fields changes no matching's odds; this one starts a row near one edge.
    fields = -beta * reduced(costs).ravel() - np.log(len(design) / 4)
    return Model(
        priors.Discrete([0, 1]),
        fields=fields * free,
        design=design,
        targets=np.ones(len(design)),
        likelihood=likelihoods.Gaussian(NOISE),
    )


def edge_probabilities(costs, beta):
    """P(row i is matched to column j), where a matching has weight exp(-beta cost)."""
    return solve(matching_model(costs, beta), "adaptive", max_iter=300).mean.reshape(costs.shape)


def enumerated_probabilities(costs, beta):
    """The same from all n! matchings."""
    orders = np.array(list(permutations(range(len(costs)))))
    totals = costs[np.arange(len(costs)), orders].sum(axis=1)
    weights = np.exp(-beta * (totals - totals.min()))
    return np.array([np.bincount(columns, weights) for columns in orders.T]) / weights.sum()


def row_probabilities(costs, beta):
    """Without TAP: each row picks a column by itself."""
    weights = np.exp(-beta * (costs - costs.min(axis=1, keepdims=True)))
    return weights / weights.sum(axis=1, keepdims=True)


class Marginals:
    """The probabilities of the free edges. Each solve starts from the one before."""

    def __init__(self, costs, beta):
        self.costs, self.beta, self.posterior, self.converged = costs, beta, None, []

    def __call__(self, free):
        model = matching_model(self.costs, self.beta, free)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.posterior = solve(model, "adaptive", tol=1e-3, max_iter=60, init=self.posterior)
        self.converged.append(self.posterior.converged)
        return self.posterior.mean.reshape(free.shape)


def assign(size, score):
    """Each row's column: fix the best-scored free edge, score the others again, and repeat."""
    free, columns = np.ones((size, size), bool), np.zeros(size, int)
    while free.any():
        scores = np.where(free, score(free), -np.inf) if free.sum() > 1 else free
        row, column = divmod(np.argmax(scores), size)
        columns[row], free[row], free[:, column] = column, False, False
    return columns


def report(costs, beta):
    size, marginals = len(costs), Marginals(costs, beta)
    probabilities = {
        "TAP": edge_probabilities(costs, beta),
        "rows alone": row_probabilities(costs, beta),
    }
    print(f"Edge probabilities at beta = {beta:g}\n{probabilities['TAP'].round(2)}")
    if size <= 9:
        truth = enumerated_probabilities(costs, beta)
        for name, estimate in probabilities.items():
            print(f"Mean error against enumeration, {name}: {np.abs(estimate - truth).mean():.4f}")
    methods = {
        "TAP": lambda: assign(size, marginals),
        "cheapest edge": lambda: assign(size, lambda free: -costs),
        "linear_sum_assignment": lambda: linear_sum_assignment(costs)[1],
    }
    for name, method in methods.items():
        start = time.process_time()
        columns, seconds = method(), time.process_time() - start
        cost = costs[np.arange(size), columns].sum()
        print(f"{name:22} cost {cost:<8.5g} {1e3 * seconds:8.2f} ms  columns", *columns + 1)
    print(f"Unconverged solves: {marginals.converged.count(False)} of {len(marginals.converged)}")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "file", nargs="?", type=Path, help="a square matrix; by default 8 x 8 U(0, 1)"
    )
    parser.add_argument("--beta", type=float, help="by default 5, over the range of a file's costs")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    if options.beta is not None and not 0 < options.beta < np.inf:
        parser.error("--beta must be positive and finite")
    try:
        file = options.file
        costs = read_costs(file) if file else np.random.default_rng(options.seed).random((8, 8))
    except (OSError, ValueError) as error:
        parser.error(str(error))
    spread = np.ptp(costs) if file else 1
    report(costs, options.beta or 5 / (spread or 1))


if __name__ == "__main__":
    main()
