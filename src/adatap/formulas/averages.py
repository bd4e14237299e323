"""The posterior of a difference or a ratio of mean responses that are averaged over rows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, eye_array, kron

from adatap.formulas import classes
from adatap.formulas.design import Groups, Rows
from adatap.formulas.problem import Problem
from adatap.formulas.scenario import Scenario, check_tail, mean_response
from adatap.formulas.table import Table
from adatap.learning.mixed.estimates import of_points
from adatap.learning.mixed.posterior import Draws, Estimates, HierarchyPosterior
from adatap.likelihoods.predictive import tail_probability
from adatap.numerics.arrays import Array
from adatap.numerics.counts import check_count
from adatap.numerics.matrices.grouped import ABSENT, NEW, Effects, Grouped
from adatap.numerics.seeds import Seed, generator
from adatap.numerics.text import listing

Setting = Mapping[str, object]  # values of columns, in place of the rows' own
KINDS = ("difference", "ratio", "link")
_CELLS = 5_000_000  # of the draws that are held at once


class Comparison(NamedTuple):
    """The average at one of the `settings` against that at another, for each of `pairs`.

    With a `step` for each row, the second is the first moved by it, and the result is a slope.
    """

    settings: list[Setting]
    pairs: dict[str, tuple[int, int]]
    step: Array | float = 1.0


class Options(NamedTuple):
    """The arguments that `Regression.contrast` and `marginal_effect` share."""

    data: object
    by: str | Sequence[str] | None
    kind: str
    groups: Groups
    level: float
    draws: int
    seed: Seed


def compare(
    problem: Problem,
    posterior: HierarchyPosterior,
    scenario: Scenario,
    comparison: Comparison,
    options: Options,
) -> pd.DataFrame:
    """A row for each pair of settings, within it for each value of `options.by` and each class."""
    tail_probability(options.level)
    if options.kind not in KINDS:
        raise ValueError(f"kind must be one of {listing(KINDS)}, but it is {options.kind!r}")
    check_count(options.draws, "draws", 2)
    weights = problem.design.weights if options.data is None else np.ones(len(scenario.table))
    strata, shares = _strata(scenario, options.by, weights)
    shares = csr_array(shares.multiply(1 / np.asarray(comparison.step)))
    rows = [
        scenario.rows(problem, own, check=options.groups is None and not k)
        for k, own in enumerate(comparison.settings)
    ]
    pairs, link = list(comparison.pairs.values()), options.kind == "link"
    identity = posterior.likelihood.target_link == "identity"
    linear = link or (identity and options.kind == "difference")
    changes = [_mean_change(rows[a], rows[b], shares) for a, b in pairs] if linear else [None]
    if None in changes:
        batches = draw_batches(posterior, options.draws, options.seed, len(weights))
        each = kron(shares, eye_array(len(problem.contrasts)), "csr")
        means = np.concatenate(
            [[each @ responses(problem, own, draws, link) for own in rows] for draws in batches], -1
        )
        combine = np.divide if options.kind == "ratio" else np.subtract
        points = np.vstack([combine(means[a], means[b]) for a, b in pairs]).T
        found = np.array(of_points(points, np.full(len(points), 1 / len(points)), options.level))
    else:
        found = np.hstack(
            [_exact(problem, posterior, own, options.level) for own in changes if own]
        )
    if not link:
        check_tail(posterior.likelihood, rows[0], np.abs(found[:2]), np.abs(found[2:]).max(axis=0))
    index = pd.Index(list(comparison.pairs), name="contrast")
    if strata is not None:
        labels = [(name, *stratum) for name in index for stratum in strata]
        index = pd.MultiIndex.from_tuples(labels, names=["contrast", *strata.names])
    if problem.classes is not None:
        labels = [(*key, x) for key in index.to_frame().to_numpy() for x in problem.classes]
        index = pd.MultiIndex.from_tuples(labels, names=[*index.names, "class"])
    return pd.DataFrame(found.T, index, Estimates._fields)


def _strata(
    scenario: Scenario, by: str | Sequence[str] | None, weights: Array
) -> tuple[pd.MultiIndex | None, csr_array]:
    """Their labels, and the matrix that averages over the rows of each."""
    labels, codes = None, np.zeros(len(weights), dtype=int)
    if by is not None:
        names = [by] if isinstance(by, str) else by
        for name in (name for name in names if name not in scenario.frame):
            raise ValueError(
                f"by= names {name!r}, which the rows lack. The fit keeps only the formula's "
                "columns: for another, give data= too"
            )
        table = Table.of(scenario.frame, names).take(scenario.complete)
        for name in table.gaps():
            raise ValueError(f"by= names {name!r}, which has missing values")
        codes, labels = pd.MultiIndex.from_frame(pd.DataFrame(table.columns)).factorize(sort=True)
        labels = labels.set_names(list(table.columns))
    shares = weights / np.bincount(codes, weights)[codes]
    return labels, csr_array((shares, (codes, np.arange(len(codes)))))


def _mean_change(first: Rows, second: Rows, shares: csr_array) -> Rows | None:
    """The average difference as one row for each stratum, unless it involves many levels."""
    terms, size = [], shares.shape[0]
    for a, b in zip(first.matrix.terms, second.matrix.terms, strict=True):
        change = a.columns - b.columns
        if a.n_levels == 1:
            terms.append(Effects(np.zeros(size, dtype=int), 1, shares @ change))
        elif np.array_equal(a.levels, b.levels) and not change[a.levels >= 0].any():
            terms.append(Effects(np.full(size, ABSENT), a.n_levels, np.zeros((size, a.width))))
        else:
            return None
    fixed = shares @ (first.matrix.fixed - second.matrix.fixed)
    return Rows(Grouped(fixed, terms), shares @ (first.offsets - second.offsets))


def _exact(problem: Problem, posterior: HierarchyPosterior, rows: Rows, level: float) -> Array:
    mean, std, lower, upper = posterior.combinations(problem.contrasted(rows.matrix), level)
    offsets = rows.offsets.repeat(len(problem.contrasts))
    return np.array([mean + offsets, std, lower + offsets, upper + offsets])


def draw_batches(
    posterior: HierarchyPosterior, n: int, seed: Seed, n_rows: int = 0
) -> Iterator[Draws]:
    """`n` draws, so few at a time that their effects and `n_rows` values fit in memory."""
    width = max(n_rows, posterior.hierarchy.design.shape[1]) * posterior.hierarchy.components
    rng, size = generator(seed), max(_CELLS // width, 1)
    for start in range(0, n, size):
        yield posterior.sample(min(size, n - start), rng)


def responses(problem: Problem, rows: Rows, draws: Draws, link: bool) -> Array:
    """The mean response of each row at each draw. New groups are averaged over.

    With d classes each row is d in turn: their probabilities, or latent values that sum to 0.
    """
    count = len(draws.coefficients)
    width = count * len(problem.contrasts)  # the draws of each class in turn
    latent = rows.matrix.fixed @ draws.coefficients.T.reshape(-1, width) + rows.offsets[:, None]
    variance: Array | float = 0.0
    hyperparameters = problem.divided(draws.hyperparameters)
    parts = rows.matrix.terms, draws.effects, problem.covariances, hyperparameters
    for term, effects, covariance, scales in zip(*parts, strict=False):
        if (seen := term.levels >= 0).any():
            each = effects.transpose(1, 2, 0).reshape(term.n_levels, term.width, width)
            for column, own in zip(term.columns.T * seen, each.swapaxes(0, 1), strict=True):
                latent += column[:, None] * own[np.maximum(term.levels, 0)]
        if (new := term.levels == NEW).any():
            columns = term.columns * new[:, None]
            products = (columns[:, :, None] * columns[:, None, :]).reshape(len(columns), -1)
            variance = variance + products @ covariance.matrices(scales).reshape(len(scales), -1).T
    if problem.classes is not None:
        latent = problem.contrasts @ latent.reshape(len(latent), -1, count)
        return (latent if link else classes.averaged(latent, variance)).reshape(-1, count)
    if link:
        return latent
    variance = np.broadcast_to(variance, latent.shape)
    if draws.likelihoods[0].target_link or not problem.response.learned:
        return mean_response(draws.likelihoods[0], latent, variance)
    return np.transpose(list(map(mean_response, draws.likelihoods, latent.T, variance.T)))
