"""The one loop: stopping, damping, escalation from scheme to scheme, history and the warning."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from adatap.inference.scheme import Scheme, Solution

_RETRIES = 12  # halvings of one step before it counts as impossible
_BLOCKED = 3  # three steps running with this many are pressing against an improper region


class ConvergenceWarning(UserWarning):
    """The iteration stopped short of a fixed point, so the answer may be far off."""


class Progress(NamedTuple):
    """One step of the iteration, as given to `callback` and kept in `Posterior.history`."""

    iteration: int
    residual: float
    scheme: str
    damping: float


@dataclass(frozen=True)
class Outcome:
    """The state that the driver settled on, and how it got there."""

    solution: Solution
    status: str
    residual: float
    history: tuple[Progress, ...]
    safeguards: dict[str, int]


class Driver:
    """Gives each scheme a turn until one converges, and keeps the best state seen."""

    def __init__(
        self, tol: float, max_iter: int | None, callback: Callable[[Progress], Any] | None = None
    ) -> None:
        self.tol, self.callback = tol, callback
        self.max_iter = np.inf if max_iter is None else max_iter
        self.history: list[Progress] = []
        self.counts: Counter[str] = Counter()
        self._best: tuple[Scheme[Any], Any] | None = None

    # Overflow in a wild step is expected: schemes test their results and return None.
    @np.errstate(all="ignore")
    def run(self, schemes: Iterable[Scheme[Any]]) -> Outcome:
        """Iterate. Raises ValueError only if no scheme has a proper state to start from."""
        status, self._best = "improper", None
        for scheme in schemes:
            self.counts["escalation"] += bool(self.history)
            status, state = self._take_turn(scheme)
            if status == "converged":
                solution = scheme.finish(state)
                if solution.proper:
                    return self._outcome(solution, status, state.residual)
                status = "improper"
            scheme.status, scheme.last = status, state
            if len(self.history) >= self.max_iter:
                break
        if self._best is None:
            raise ValueError(
                "the model cannot be normalised, or has no proper cavity to start from. Check "
                "that the fields and couplings do not outgrow the prior's tails, that each "
                "row's target is possible, and that exact constraints are linearly independent "
                "(otherwise give them a small noise_variance)"
            )
        scheme, state = self._best
        return self._outcome(scheme.finish(state), status, state.residual)

    def _take_turn(self, scheme: Scheme[Any]) -> tuple[str, Any]:
        scheme.tol = self.tol
        state = mark = scheme.start()
        if state is None:
            return "improper", None
        damping, idle, blocked, first = scheme.damping, 0, 0, state.residual
        end = min(len(self.history) + scheme.budget, self.max_iter)
        self._record(scheme, state, damping)
        while state.residual > self.tol:
            if len(self.history) >= end:
                return "max_iter", state
            if idle > scheme.patience / damping**0.5:
                if damping / 2 < scheme.least_damping:
                    return ("diverged" if state.residual > 1e3 * first else "max_iter"), state
                damping, idle, mark = damping / 2, 0, state
                self.counts["more_damping"] += 1
            following, halvings = self._step(scheme, state, damping)
            blocked = blocked + 1 if halvings >= _BLOCKED else 0
            if following is None or blocked == 3:
                return "improper", state
            state = following
            mark, idle = (state, 0) if scheme.improves(state, mark) else (mark, idle + 1)
            self._record(scheme, state, damping)
        return "converged", state

    def _step(self, scheme: Scheme[Any], state: Any, damping: float) -> tuple[Any, int]:
        for halvings in range(_RETRIES):
            following = scheme.step(state, damping / 2**halvings)
            if following is not None:
                return following, halvings
            self.counts["shortened_step"] += 1
        return None, _RETRIES

    def _record(self, scheme: Scheme[Any], state: Any, damping: float) -> None:
        progress = Progress(len(self.history) + 1, float(state.residual), scheme.name, damping)
        self.history.append(progress)
        if self._best is None or state.residual <= self._best[1].residual:
            self._best = scheme, state
        if self.callback is not None:
            self.callback(progress)

    def _outcome(self, solution: Solution, status: str, residual: float) -> Outcome:
        counts = self.counts + Counter(solution.safeguards)
        return Outcome(solution, status, float(residual), tuple(self.history), dict(counts))


_REMEDIES = {
    "max_iter": "Raise max_iter if you set it, or continue with init=posterior. If the residual "
    "no longer falls, the model is probably too strongly coupled for this method",
    "diverged": "The method does not suit this model; try method='adaptive', or weaker couplings",
    "improper": "Some cavity has no finite integral. A lighter-tailed prior or likelihood, or "
    "more noise, usually cures that",
}


def warn_unconverged(
    status: str,
    residual: float,
    n_iter: int,
    tol: float,
    category: type[Warning] = ConvergenceWarning,
    where: str = "",
) -> None:
    """The one warning, attributed to the caller of the public function that calls this."""
    warnings.warn(
        f"adatap did not converge{where} (status {status!r}): the residual is {residual:.3g} after "
        f"{n_iter} steps, against tol={tol:g}. {_REMEDIES[status]}.",
        category,
        stacklevel=3,
    )
