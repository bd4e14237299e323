"""Whether message passing can be trusted. docs/graphs.md gives the rates that this reaches."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from adatap.inference.driver import Driver
from adatap.inference.graphs.approximation import Approximations, Run, averaged
from adatap.inference.graphs.ascent import ascend
from adatap.inference.graphs.posterior import GraphPosterior
from adatap.inference.graphs.search import NotFoundError
from adatap.inference.graphs.tables import ImpossibleError
from adatap.inference.trust.verdict import Finding, not_converged
from adatap.numerics.arrays import Array

# What "reliable" stands for: the marginals' mean and largest error in total variation, and the
# error of ln Z, which has a fixed part and a part for each variable.
_MEAN, _LARGEST, _LOG_Z, _LOG_Z_EACH = 0.01, 0.05, 0.1, 0.002
# Approximations share over half their error, so they must agree within this share of that.
_SHARE = 0.4
# With more factors than this on a variable, the share of the short loops that any regions hold
# falls as the square of their number, and so does the part of the error that a comparison shows.
_CROWDED = 8
# Where Kikuchi's regions hold all the loops, a join graph's own error makes most of the gap.
_SHARE_ON_A_LATTICE = 2.0
_TOL = 1e-4  # of a solve that only serves as a check
# Another fixed point counts unless it is lighter by this much, and by a share for each variable
# that differs: it may be made of several changes, of which one alone costs little.
_LIGHTER, _LIGHTER_EACH = 5.0, 0.1

_NARROWER = (
    "Fix a few central variables with given(), for each of their states in turn, and weight the "
    "answers by exp(log_z); or check by sampling."
)


class Gap(NamedTuple):
    """How far two answers are apart."""

    distances: Array
    log_z: float

    @classmethod
    def between(cls, first: Sequence[Array], second: Sequence[Array], log_z: float) -> "Gap":
        pairs = zip(first, second, strict=True)
        return cls(np.array([np.abs(a - b).sum() / 2 for a, b in pairs] or [0.0]), abs(log_z))

    @property
    def size(self) -> float:
        """As a multiple of what is accepted."""
        log_z = self.log_z / (_LOG_Z + _LOG_Z_EACH * len(self.distances))
        return max(self.distances.mean() / _MEAN, self.distances.max() / _LARGEST, log_z)

    def __str__(self) -> str:
        return (
            f"the marginals differ by {self.distances.mean():.2g} on average and by at most "
            f"{self.distances.max():.2g}, and log_z by {self.log_z:.2g}"
        )


def unconverged(answer: GraphPosterior) -> Finding:
    remedy = f"Raise max_iter if you set it, and use method='auto'. Otherwise: {_NARROWER}"
    return not_converged(answer.status, answer.residual, answer.n_iter, remedy)


def against_exact(answer: GraphPosterior, truth: GraphPosterior) -> Finding:
    gap = Gap.between([*answer.probabilities], [*truth.probabilities], answer.log_z - truth.log_z)
    return Finding(
        f"The graph is narrow enough to eliminate. Against that exact answer, {gap}.",
        "" if gap.size <= 1 else "Use method='auto', which is exact here.",
    )


def wide_findings(
    ways: Approximations, runs: Sequence[Run], chosen: bool, rng: np.random.Generator
) -> Iterator[Finding]:
    """Other regions must give the same answer, and other starts no other.

    `chosen` says whether the method was the default's choice.
    """
    if (count := max(run.n_states for run in runs)) > 1:
        reason = (
            f"The answer mixes {count} fixed points. Their weights are rough, and more may exist."
        )
        yield Finding(reason, _NARROWER)
        return
    method, (marginals, log_z) = runs[0].method, averaged(runs)
    remedy = _NARROWER if chosen else "Use method='auto'."
    others = [name for name in ("bethe", "kikuchi", "join-graph") if name != method]
    degree = sum(map(len, ways.bethe.large)) / max(len(marginals), 1)
    limit = _SHARE * (_CROWDED / max(degree, _CROWDED)) ** 2
    if method == "kikuchi" and ways.is_lattice:
        others, limit = ["join-graph"], _SHARE_ON_A_LATTICE
    for other in others:
        checks = ways.runs(other, Driver(_TOL, None))
        if not checks[0].converged:
            yield Finding(f"Method {other!r}, solved as a check, did not converge.", remedy)
            return
        found, other_log_z = averaged(checks)
        gap = Gap.between(marginals, found, log_z - other_log_z)
        reason = f"Against method {other!r}, which holds other loops exactly, {gap}."
        if gap.size > limit:
            shared = " They share most of their error, so that is too much." * (bool(gap.size < 1))
            yield Finding(reason + shared, remedy)
            return
        yield Finding(reason)
    sizes = np.array(ways.tables.sizes)
    starts = [runs[0].mirror, 0 * sizes, sizes - 1, rng.integers(sizes)]
    # Zeros, or tables like a parity, can single out a few states, or none, through loops so long
    # that all regions miss them alike, and no arbitrary start leads there.
    if any(table.ndim > 2 or table.min() == -np.inf for table in ways.tables.logs):
        try:
            starts.append(ascend(ways.tables, marginals))
        except ImpossibleError:
            yield Finding("A search proves every state impossible.", "Check evidence and tables.")
            return
        except NotFoundError:
            yield Finding("A search found no state that the tables' zeros allow.", _NARROWER)
            return
        if (short := ways.tables.log_weight(starts[-1]) - log_z) > _LOG_Z:
            yield Finding(f"One state alone outweighs log_z, by {short:.2g}.", _NARROWER)
            return
    yield _other_starts(ways, runs[0], starts)


def _other_starts(ways: Approximations, run: Run, starts: Sequence[Array]) -> Finding:
    for state in starts:
        other = ways.run(run.method, run.regions, Driver(_TOL, None), ways.favouring(state))
        gap = Gap.between(run.marginals, other.marginals, run.log_z - other.log_z)
        moved = np.count_nonzero(gap.distances > _LARGEST)
        if gap.size > 1 and run.log_z - other.log_z < _LIGHTER + _LIGHTER_EACH * moved:
            return Finding(f"Another start ends elsewhere: {gap}.", _NARROWER)
    return Finding("Other starts found no other fixed point that carries weight.")
