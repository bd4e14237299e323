"""Edge probabilities at finite temperature, and a tour rounded from them, for a TSPLIB file."""

import argparse
import re
import time
import warnings
from pathlib import Path

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from adatap import ConvergenceWarning, Model, likelihoods, priors, solve

BETA = 3.0  # in units of one over the mean distance
NOISE = 0.1  # the variance allowed to each city's number of edges
MOST_CITIES = 150  # the model holds cities^3 / 2 numbers


def geographic(points):
    """Kilometres between (latitude, longitude) pairs written as degrees.minutes."""
    degrees = np.trunc(points)
    north, east = (3.141592 * (degrees + (points - degrees) * 5 / 3) / 180).T
    along = np.cos(east[:, None] - east)
    cosine = (1 + along) * np.cos(north[:, None] - north) - (1 - along) * np.cos(
        north[:, None] + north
    )
    return np.floor(6378.388 * np.arccos(np.clip(cosine / 2, -1, 1)) + 1)


METRICS = {
    "EUC_2D": lambda points: np.floor(cdist(points, points) + 0.5),
    "ATT": lambda points: np.ceil(np.sqrt(cdist(points, points, "sqeuclidean") / 10)),
    "GEO": geographic,
}
# The cells that each layout lists. One triangle by columns is the other by rows.
LAYOUTS = {
    "FULL_MATRIX": lambda row, column: row >= 0,
    **dict.fromkeys(["UPPER_ROW", "LOWER_COL"], np.less),
    **dict.fromkeys(["LOWER_ROW", "UPPER_COL"], np.greater),
    **dict.fromkeys(["UPPER_DIAG_ROW", "LOWER_DIAG_COL"], np.less_equal),
    **dict.fromkeys(["LOWER_DIAG_ROW", "UPPER_DIAG_COL"], np.greater_equal),
}
SECTIONS = ("NODE_COORD_SECTION", "EDGE_WEIGHT_SECTION", "DISPLAY_DATA_SECTION")


def read_entries(path):
    """The words under each keyword of a TSPLIB file."""
    entries, section = {}, None
    for number, line in enumerate(Path(path).read_text("latin-1").splitlines(), 1):
        key, rest = re.match(r"\s*([A-Z_]*)\s*:?(.*)", line).groups()
        if key == "EOF":
            break
        if key.endswith("_SECTION") and key not in SECTIONS:
            raise ValueError(f"line {number}: {key} is not supported")
        if key in entries and key != "COMMENT":
            raise ValueError(f"line {number}: {key} is given twice")
        if key:
            entries[key], section = rest.split(), key if key in SECTIONS else None
        elif section:
            entries[section] += rest.split()
        elif rest.strip():
            raise ValueError(f"line {number} is neither a keyword nor in a section")
    return entries


def choice(entries, key, allowed):
    word = (entries.get(key) or ["missing"])[0]
    if word not in allowed:
        raise ValueError(f"{key} is {word}, but must be one of: {', '.join(allowed)}")
    return word


def numbers(entries, key, count):
    try:
        values = np.array([float(word) for word in entries.get(key, [])])
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None
    if len(values) != count or not np.isfinite(values).all():
        raise ValueError(f"{key} must hold {count} finite numbers, and has {len(values)} entries")
    return values


def read_distances(path):
    """The matrix of a symmetric TSPLIB problem, with a zero diagonal."""
    entries = read_entries(path)
    choice(entries, "TYPE", ["TSP"])
    kind = choice(entries, "EDGE_WEIGHT_TYPE", [*METRICS, "EXPLICIT"])
    (declared,) = numbers(entries, "DIMENSION", 1)
    if (size := int(declared)) != declared or not 3 <= size <= MOST_CITIES:
        raise ValueError(f"DIMENSION is {declared:g}, but must count 3 to {MOST_CITIES} cities")
    if kind in METRICS:
        table = numbers(entries, "NODE_COORD_SECTION", 3 * size).reshape(size, 3)
        if sorted(table[:, 0]) != list(range(1, size + 1)):
            raise ValueError(f"NODE_COORD_SECTION must list the cities 1 to {size} once each")
        distances = METRICS[kind](table[np.argsort(table[:, 0]), 1:])
    else:
        listed = LAYOUTS[choice(entries, "EDGE_WEIGHT_FORMAT", LAYOUTS)](*np.indices((size, size)))
        distances = np.zeros((size, size))
        distances[listed] = numbers(entries, "EDGE_WEIGHT_SECTION", listed.sum())
        distances = np.where(listed, distances, distances.T)
        if np.any(distances != distances.T) or distances.min() < 0:
            raise ValueError("EDGE_WEIGHT_SECTION must be symmetric and not negative")
    np.fill_diagonal(distances, 0)
    return distances


def random_distances(size, seed):
    return METRICS["EUC_2D"](np.random.default_rng(seed).uniform(0, 1000, (size, 2)))


def edges(size):
    """The two ends of every edge, and the cities x edges matrix of which meets which."""
    first, second = np.triu_indices(size, 1)
    return first, second, np.eye(size)[:, first] + np.eye(size)[:, second]


class Marginals:
    """P(edge) under exp(-beta length), given how many edges each city still needs.

    Sets of several cycles count too: only the rounding rules out subtours.
    """

    def __init__(self, distances):
        first, second, self.incidence = edges(len(distances))
        self.lengths = distances[first, second] / (distances[first, second].mean() or 1)
        self.posterior, self.converged = None, []

    def __call__(self, free, needed):
        # A shift of all fields changes no tour's odds; this one starts near the right edge count.
        fields = -BETA * self.lengths
        fields += np.log(needed.sum() / 2) - np.logaddexp.reduce(fields[free])
        model = Model(
            priors.Discrete([0, 1]),
            fields=fields * free,  # a decided edge stays, uncoupled, so that `init` fits
            design=self.incidence[needed > 0] * free,
            targets=needed[needed > 0],
            likelihood=likelihoods.Gaussian(NOISE),
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self.posterior = solve(model, "adaptive", tol=1e-3, max_iter=60, init=self.posterior)
        self.converged.append(self.posterior.converged)
        return self.posterior.mean


def round_tour(size, score):
    """Fix the best-scored edge, drop those that close a subtour, score again, and repeat."""
    first, second, incidence = edges(size)
    chosen, needed, path = np.zeros(len(first), bool), np.full(size, 2), np.arange(size)
    for _ in range(size - 1):
        free = (needed[first] > 0) & (needed[second] > 0) & (path[first] != path[second])
        edge = np.argmax(np.where(free, score(free, needed), -np.inf))
        chosen[edge], needed = True, needed - incidence[:, edge]
        path[path == path[first[edge]]] = path[second[edge]]
    return in_order(size, chosen | (needed[first] > 0) & (needed[second] > 0))


def in_order(size, chosen):
    """The cities along a cycle of chosen edges."""
    incidence, tour = edges(size)[2][:, chosen], [0]
    for _ in range(size - 1):
        tour.append(
            next(c for c in np.flatnonzero(incidence @ incidence[tour[-1]]) if c not in tour)
        )
    return np.array(tour)


def exact_tour(distances):
    """The shortest tour by `milp`, forbidding each subtour that turns up."""
    first, second, incidence = edges(size := len(distances))
    rules = [LinearConstraint(incidence, 2, 2)]
    settings = {"integrality": 1, "bounds": Bounds(0, 1), "options": {"mip_rel_gap": 0}}
    while True:
        chosen = milp(distances[first, second], constraints=rules, **settings).x > 0.5
        count, cycle = connected_components(incidence[:, chosen] @ incidence[:, chosen].T)
        if count == 1:
            return in_order(size, chosen)
        inside = cycle == np.arange(count)[:, None]
        rules.append(LinearConstraint(inside[:, first] & inside[:, second], ub=inside.sum(1) - 1))


def length(distances, tour):
    return distances[tour, np.roll(tour, 1)].sum()


def report(distances):
    size, marginals = len(distances), Marginals(distances)
    first, second, _ = edges(size)
    probabilities = marginals(np.ones(len(first), bool), np.full(size, 2))
    print("The likeliest edges, with two at each city and subtours allowed")
    for edge in np.argsort(-probabilities)[:size]:
        print(f"{first[edge] + 1:4} {second[edge] + 1:4} {probabilities[edge]:6.3f}")
    methods = {
        "TAP": lambda: round_tour(size, marginals),
        "shortest edge": lambda: round_tour(size, lambda free, needed: -distances[first, second]),
        "milp": lambda: exact_tour(distances),
    }
    for name, method in methods.items():
        start = time.process_time()
        tour, seconds = method(), time.process_time() - start
        print(
            f"{name:14} length {length(distances, tour):<8.10g} {seconds:6.3f} s  tour", *tour + 1
        )
    print(f"Unconverged solves: {marginals.converged.count(False)} of {len(marginals.converged)}")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="by default 15 random cities")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    try:
        file = options.file
        distances = read_distances(file) if file else random_distances(15, options.seed)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    report(distances)


if __name__ == "__main__":
    main()
