"""The SK model at low temperature: k-step replica symmetry breaking and its limit."""

from dataclasses import dataclass
from math import erf
from numbers import Integral
from typing import Any

import numpy as np

from adatap.ensembles import SK
from adatap.numerics.arrays import Array
from adatap.theory.replica_symmetric import check_field, replica
from adatap.theory.symmetry_breaking.functional import Functional
from adatap.theory.symmetry_breaking.steps import ROUNDING, Steps, ladder

_MAX_BETA, _MAX_FROZEN_FIELD, _MAX_LEVELS, _LIMIT_LEVELS = 50, 2, 10, 7


@dataclass(frozen=True)
class ParisiSolution:
    """The optimal order parameter, as a step function."""

    free_entropy: float
    """lim (1/N) ln Z, with spins of mass 1."""
    overlaps: Array
    """q_0 < ... < q_k. For the limit, those of the finest step function that was solved."""
    breaking_points: Array
    """m_1 < ... < m_k, where the order parameter jumps from one overlap to the next."""
    error: float | None
    """An estimate of the error of the limit's `free_entropy`; None if `levels` was given."""

    def order_parameter(self, x: Any) -> Any:
        """q(x) for x in [0, 1], a number or an array: the quantile function of the overlap."""
        x = np.asarray(x, dtype=float)
        if not np.all((x >= 0) & (x <= 1)):
            raise ValueError("x must lie in [0, 1]")
        return self.overlaps[np.searchsorted(self.breaking_points, x, side="right")]


def parisi(beta: float, field: float = 0, *, levels: int | None = None) -> ParisiSolution:
    """The SK free entropy with `levels` steps of symmetry breaking, or with None their limit.

    The weight is that of `replica(SK(beta), field)`: beta does not multiply the field. That
    answer is returned for `levels=0` and wherever it is stable. Elsewhere beta may be up to 50
    and `levels` up to 10. The limit is extrapolated from seven steps. Just past the
    de Almeida-Thouless line, where a further step is lost in rounding, fewer steps are returned.
    """
    _check(field, levels)
    symmetric = replica(SK(beta), field)
    overlaps = np.array([symmetric.overlap])
    if levels == 0 or symmetric.at_number <= 1:
        error = 0.0 if levels is None else None
        return ParisiSolution(symmetric.free_entropy, overlaps, np.empty(0), error)
    if beta > _MAX_BETA:
        raise ValueError(
            f"beta must lie in [0, {_MAX_BETA}] where replica symmetry is broken, not {beta!r}. "
            "For zero temperature, use ground_state_energy"
        )
    beta = float(beta)
    start = Steps(symmetric.free_entropy / beta, overlaps, np.empty(0))
    functional = Functional(beta, abs(float(field)) / beta)
    found = ladder(functional, start, symmetric.at_number, levels or _LIMIT_LEVELS)
    overlaps, points = found[-1].overlaps, found[-1].tilts / beta
    if levels is not None:
        return ParisiSolution(beta * found[-1].value, overlaps, points, None)
    value, uncertainty = _limit(found)
    return ParisiSolution(beta * value, overlaps, points, beta * uncertainty)


def ground_state_energy(field: float = 0, *, levels: int | None = None) -> float:
    """The least value of -(S'JS/2 + field sum S_i) / N as N grows, for J from `SK(1)`.

    It is the limit of -parisi(beta, beta * field).free_entropy / beta. A number of `levels`, up
    to 10, gives a lower bound, and None the limit. Past level 0, |field| may be up to 2.
    """
    _check(field, levels)
    field = abs(float(field))
    symmetric = field * erf(field / np.sqrt(2)) + np.sqrt(2 / np.pi) * np.exp(-field * field / 2)
    if levels == 0:
        return -float(symmetric)
    if field > _MAX_FROZEN_FIELD:
        raise ValueError(
            f"field must lie in [-{_MAX_FROZEN_FIELD}, {_MAX_FROZEN_FIELD}], but its size is "
            f"{field:g}. Beyond that, use levels=0, which is within 1e-4 of the limit"
        )
    start = Steps(symmetric, np.ones(1), np.empty(0))
    found = ladder(Functional(np.inf, field), start, np.inf, levels or _LIMIT_LEVELS)
    return -(_limit(found)[0] if levels is None else found[-1].value)


def _check(field: float, levels: int | None) -> None:
    check_field(field)
    whole = isinstance(levels, Integral) and not isinstance(levels, bool)
    if levels is not None and not (whole and 0 <= levels <= _MAX_LEVELS):
        raise ValueError(f"levels must be None or an integer in [0, {_MAX_LEVELS}], not {levels!r}")


def _limit(found: list[Steps]) -> tuple[float, float]:
    """Fit c + a n^-4 + b n^-5 + d n^-6 with n = 2k + 1. The error compares with fewer terms."""
    values = np.array([steps.value for steps in found])
    if len(found) <= _LIMIT_LEVELS:  # the gains had sunk into rounding
        return float(values[-1]), 100 * ROUNDING

    def extrapolate(*powers: int) -> float:
        sizes = 2.0 * np.arange(values.size)[-len(powers) :] + 1
        design = (sizes[-1] / sizes[:, None]) ** np.array(powers)
        return float(np.linalg.solve(design, values[-len(powers) :])[0])

    best = extrapolate(0, 4, 5, 6)
    return best, abs(best - extrapolate(0, 4, 5)) + 100 * ROUNDING
