"""Whole states of discrete variables, found by fixing one variable after another.

A Gaussian, in which sites stand for the priors, says what the fixed variables imply for the next.
Each site gives way to its prior when its variable is fixed, so a whole state has its exact
weight whatever the sites are: they only guide the search. All works on a stack of problems.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from adatap.forms import Sites
from adatap.numerics.arrays import Array, in_parts
from adatap.numerics.families import Family
from adatap.numerics.small import diagonals

SHARPEST = 1e-6  # of the squared gap between two values: the least variance of a guiding site
_FAINTEST = 1e-4  # a branch with this share of its problem's weight is kept while there is room
_UNSEEN = 13.0  # nats below the best branch, where one has no chance to speak of
_STRIDES = 0.6180339887, 0.4142135624  # whose multiples spread evenly over the unit interval

# From log weights (values by nodes) and each node's problem, to the branches that go on: the
# node and the value of each, in the order of the nodes, and the log of the chance that it had.
Choice = Callable[[Array, Array], tuple[Array, Array, Array]]


class Leaves(NamedTuple):
    """States, in the order of their problems."""

    problem: Array
    picks: Array  # the number of each variable's value
    log_weights: Array  # each over its chance to be here, and up to a constant for each problem
    log_chances: Array


def in_components(values: Array, size: int) -> Array:
    """Real values, or the parts of complex ones, along a new first axis of length `size`."""
    return np.array([values.real, values.imag]) if size == 2 else values[None]


def flat_points(values: Array, size: int) -> Array:
    """The same with each value's parts side by side, as the flat variables have them."""
    return in_parts(values) if size == 2 else values


def least_gaps(values: Array) -> Array:
    """The squared distance between the nearest two of each variable's values; 1 if it has one."""
    own = values[(slice(None), *(slice(None if step else 1) for step in values.strides[1:]))]
    squares = np.abs(own[:, None] - own) ** 2
    least = squares.min(axis=(0, 1), where=squares > 0, initial=np.inf)
    return np.broadcast_to(np.where(least < np.inf, least, 1.0), values.shape[1:])


def blurred(sites: Sites, family: Family, blur: Array) -> Sites:
    """With this much more variance, about the same peak."""
    extra = family.spread(blur)
    precision = family.inverse(family.inverse(sites.precision) + extra)
    force = sites.force - family.times(precision, family.times(extra, sites.force))
    return sites._replace(precision=precision, force=force)


class Tree:
    """For Gaussians with these `sites`, and tables of atoms, (values, problems, variables).

    The variable that is best known, given those before it, goes first.
    """

    def __init__(
        self, mean: Array, covariance: Array, sites: Sites, family: Family, atoms: tuple[Array, ...]
    ) -> None:
        (values, log_prior), count = atoms, len(mean)
        size = self._size = mean.shape[1] // values.shape[2]
        self._order, self._factor = _ordered_factor(covariance, least_gaps(values), size)
        points = in_components(values, size)
        odds = log_prior - _site_logs(points, sites, family)
        # From here on the levels come first.
        at = np.arange(count), self._order.T
        self._odds = np.moveaxis(odds, 0, -1)[at].mT
        self._points = np.moveaxis(points, (0, 1), (-2, -1))[at].transpose(0, 2, 3, 1)
        self._mean = mean.reshape(count, -1, size)[at].mT

    def walk(self, choose: Choice, roots: int = 1) -> Leaves:
        """Breadth first, from so many copies of each problem's root."""
        size, (count, levels) = self._size, self._order.shape
        problem, trail = np.arange(count).repeat(roots), []
        logs, chances = np.zeros((2, len(problem)))
        shocks = np.zeros((len(problem), levels * size))  # of the fixed variables, in deviations
        for level in range(levels):
            done, now = slice(level * size), slice(level * size, (level + 1) * size)
            rows = self._factor[now]
            own = rows[:, :, now]
            moved = np.einsum("anj,nj->an", rows[:, :, done].take(problem, 1), shocks[:, done])
            centres = _whitened(moved, own.take(problem, 1))
            points = _whitened(self._points[level] - self._mean[level][:, None], own)
            scores = _scores(self._odds[level], points, centres, problem)
            scores += logs
            node, value, chance = choose(scores, problem)
            logs, chances = scores[value, node] - chance, chances[node] + chance
            problem, shocks = problem[node], shocks.take(node, axis=0)
            shocks[:, now] = (points[:, value, problem] - centres[:, node]).T
            trail.append((node, value))
        picks, leaf = np.empty((len(problem), levels), dtype=np.intp), np.arange(len(problem))
        at = leaf
        for level, (node, value) in reversed(list(enumerate(trail))):
            picks[leaf, self._order[problem, level]], at = value[at], node[at]
        return Leaves(problem, picks, logs, chances)


class Drawing:
    """One value for each node, by its weight: the leaves are independent draws."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def __call__(self, scores: Array, problem: Array) -> tuple[Array, Array, Array]:
        logs, node = scores - scores.max(axis=0), np.arange(len(problem))
        value = (logs.T + self.rng.gumbel(size=logs.T.shape)).argmax(axis=1)
        return node, value, logs[value, node] - np.log(np.exp(logs).sum(axis=0))


class Thinning:
    """Keeps each problem's heavy branches, and an even sample of the light: about `width` in all.

    A light branch stands for those that are dropped beside it, so sums keep their expectations.
    An easy problem has one branch, and costs no more. With a `temperature` for each problem,
    branches are chosen as if their log weights were divided by it.

    Attributes:
        lost: for each problem, the sum over the levels of the share of the weight dropped.
    """

    def __init__(self, count: int, width: float, temperature: Array | float = 1.0) -> None:
        self._temperature = temperature + np.zeros(count)
        self.width, self.lost, self._phase = width, np.zeros(count), 0.0

    def __call__(self, scores: Array, problem: Array) -> tuple[Array, Array, Array]:
        every = np.arange(len(self.lost))
        top = np.maximum.reduceat(scores.max(axis=0), np.searchsorted(problem, every))
        seen = np.flatnonzero((scores >= (top - _UNSEEN * self._temperature)[problem]).T)
        node, value = np.divmod(seen, len(scores))
        owner = problem[node]
        first, logs = np.searchsorted(owner, every), scores[value, node] - top[owner]
        weights = true = np.exp(logs)
        if (self._temperature != 1).any():
            weights = np.exp(logs / self._temperature[owner])
        total = np.add.reduceat(weights, first)
        bar = total / self.width
        for _ in range(2):  # towards the bar at which the chances add up to the width
            kept = np.add.reduceat(np.minimum(weights / bar[owner], 1), first)
            bar = np.maximum(bar * (kept / self.width) ** 2, total * _FAINTEST)
        chances = np.minimum(weights / bar[owner], 1)
        self.lost += np.add.reduceat(true * (1 - chances), first) / np.add.reduceat(true, first)
        self._phase += _STRIDES[1]
        # Even marks stand in for random ones. The heaviest branch keeps a list alive.
        marks = (np.arange(len(owner)) - first[owner]) * _STRIDES[0] + self._phase
        tops = np.flatnonzero(weights == 1)
        chances[tops[np.searchsorted(tops, first)]] = 1
        taken = np.flatnonzero(marks - np.floor(marks) < chances)
        return node[taken], value[taken], np.log(chances[taken])


def _scores(odds: Array, points: Array, centres: Array, problem: Array) -> Array:
    """The log weight that each value adds to each node."""
    counts = np.bincount(problem)
    scores = odds.repeat(counts, axis=1)
    for point, centre in zip(points * 0.5**0.5, centres * 0.5**0.5, strict=True):
        gaps = point.repeat(counts, axis=1)
        gaps -= centre
        gaps *= gaps
        scores -= gaps
    return scores


def _whitened(vectors: Array, block: Array) -> Array:
    """L^-1 times vectors whose components come first. `block[a, :, b]` holds each L_ab."""
    result = np.empty(vectors.shape)
    for a, row in enumerate(block):
        result[a] = (vectors[a] - sum(row[:, b] * result[b] for b in range(a))) / row[:, a]
    return result


def _site_logs(points: Array, sites: Sites, family: Family) -> Array:
    """The logarithm of each site at each of its variable's values."""
    size, precision = len(points), sites.precision
    gaps = [point - sites.location[:, a::size] for a, point in enumerate(points)]
    logs = np.zeros(gaps[0].shape)
    for a, gap in enumerate(gaps):
        if family.shape:
            pull = sum(precision[..., a, b] / 2 * other for b, other in enumerate(gaps))
        else:
            pull = precision[:, a::size] / 2 * gap
        logs += gap * (sites.force[:, a::size] - pull)
    return logs


def _ordered_factor(covariance: Array, units: Array, size: int) -> tuple[Array, Array]:
    """Each problem's order, and its Cholesky factor in that order, as (row, problem, column)."""
    (count, levels), every = units.shape, np.arange(len(units))
    order, columns = np.empty((count, levels), dtype=np.intp), np.zeros(covariance.shape)
    left = diagonals(covariance).copy()
    least = 1e-14 * left  # the rest is rounding
    for level in range(levels):
        order[:, level] = site = (sum(left[:, a::size] for a in range(size)) / units).argmin(axis=1)
        for a in range(size):
            done, i = level * size + a, site * size + a
            column = covariance[every, i]
            column -= (columns[every, :done, i][:, None] @ columns[:, :done])[:, 0]
            column[every, i] = variance = np.maximum(column[every, i], least[every, i])
            column /= np.sqrt(variance)[:, None]
            columns[:, done] = column
            left -= column * column
            left[every, i] = np.inf
    flat = (order[..., None] * size + np.arange(size)).reshape(count, -1)
    return order, columns[every, :, flat.T]
