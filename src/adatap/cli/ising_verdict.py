"""A verdict on a mixture of spin states.

`Posterior.diagnose` fails any state that has company, so its checks of one state are run on each,
and its search for other states is held against the whole mixture.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from adatap.inference.diagnosis import _TERMS, Diagnosis, Finding, _iteration
from adatap.inference.states import States, find_states

_MEAN_SHIFT, _LARGEST_SHIFT = 0.025, 0.25  # in marginals: the limits of diagnose on a free spin
_LOG_Z_SHIFT = 0.5
_SAMPLE = "Check the answer by sampling."


def diagnose_mixture(mixture: States, seed: int, n_starts: int | None) -> Diagnosis:
    """Reliable if its states are sound, their weights firm, and another search agrees."""
    rng = np.random.default_rng([seed, 1])
    findings = [
        Finding(f"State {number}: {finding.reason}", _SAMPLE)
        for number, state in enumerate(mixture.states, start=1)
        for finding in _iteration(state)
        if finding.remedy
    ]
    if not findings:
        findings = list(_corrections(mixture, rng))
        findings.append(_search(mixture, find_states(mixture.model, seed=rng, n_starts=n_starts)))
    failed = [finding for finding in findings if finding.remedy]
    remedy = " ".join(dict.fromkeys(finding.remedy for finding in failed))
    return Diagnosis(not failed, tuple(finding.reason for finding in failed or findings), remedy)


def _corrections(mixture: States, rng: np.random.Generator) -> Iterator[Finding]:
    """A state's error enters the marginals by its weight, and so its terms count by that."""
    corrections = np.array([tuple(state._correction(rng)) for state in mixture.states])
    places = "a site on average", "at one site in twenty", "at the worst site"
    sizes = mixture.weights @ corrections[:, 1:]
    excess = [
        f"{size:.2g} {place} (limit {limit:g})"
        for size, place, limit in zip(sizes, places, _TERMS, strict=True)
        if not size <= limit
    ]
    if excess:
        reach = f"the terms of the correction to log_z reach {' and '.join(excess)}"
        yield Finding(f"Strongly correlated sites are far from Gaussian: {reach}.", _SAMPLE)
        return
    yield Finding("The iteration converged, and the correction to log_z is small for each site.")
    if len(mixture.states) > 1:
        weights = softmax([state.log_z for state in mixture.states] + corrections[:, 0])
        close, moved = _shift(mixture, weights @ np.array([state.mean for state in mixture.states]))
        yield Finding(f"Correcting the states' weights {moved}.", "" if close else _SAMPLE)


def _search(mixture: States, again: States) -> Finding:
    close, moved = _shift(mixture, again.mean)
    gap = abs(again.log_z - mixture.log_z)
    return Finding(
        f"A second search for states {moved}, and the log partition function by {gap:.2f}.",
        "" if close and gap <= _LOG_Z_SHIFT else "Raise --starts, or check by sampling.",
    )


def _shift(mixture: States, mean: np.ndarray) -> tuple[bool, str]:
    shifts = np.abs(mean - mixture.mean) / 2
    return (
        bool(shifts.mean() <= _MEAN_SHIFT and shifts.max() <= _LARGEST_SHIFT),
        f"moves the marginals by {shifts.mean():.3f} on average and {shifts.max():.3f} at most",
    )
