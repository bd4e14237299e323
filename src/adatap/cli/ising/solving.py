"""The choice of a method: an exact sum, else structured TAP, and tempering where that fails."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from adatap.cli.options import as_options
from adatap.inference.enumeration import MOST_STATES, Exact, eliminated, exact
from adatap.inference.graphs.exact import ELIMINATED, PairwiseSum
from adatap.inference.graphs.order import MOST_ENTRIES
from adatap.inference.sampling.chains import run
from adatap.inference.sampling.samples import Samples
from adatap.inference.sampling.solver import ACCURACY
from adatap.inference.states.mixture import States, find_states
from adatap.inference.trust.sampled import sampled_log_z, short_run
from adatap.inference.trust.verdict import USE_SAMPLE, Diagnosis, Finding, verdict_on
from adatap.model import Model
from adatap.model.spins import Spins
from adatap.numerics.arrays import Array

_ENUMERATED = "Every state was summed, so the answer is exact."
_CLEARLY = 3  # standard errors, beyond which chains that have not mixed still beat the mixture
_PROMISING = 0.7  # of the mixing needed, which the default budget must promise at the pace so far
_OPTIONS = {"n_starts": "--starts", "max_sweeps": "--sweeps"}


@dataclass(frozen=True)
class Effort:
    """The command's options for an answer that is not exact."""

    seed: int
    n_starts: int | None
    width: int | None
    max_sweeps: int | None


class Solved(NamedTuple):
    """Of the free variables as spins."""

    method: str
    found: Exact | States | Samples
    log_z: float
    best: Array
    verdict: Diagnosis
    converged: bool = True


def solved(model: Model | None, correlations: bool, effort: Effort) -> Solved:
    """`model` is None if no variable is free."""
    if model is None:
        nothing = Exact(np.empty(0), np.empty(0), 0.0, np.empty((0, 0)).copy, np.empty(0).copy)
        return _exactly("enumeration", nothing, _ENUMERATED)
    if 2**model.n_variables <= MOST_STATES:
        return _exactly("enumeration", exact(model), _ENUMERATED)
    pairwise = PairwiseSum(model)
    if pairwise.order.entries <= MOST_ENTRIES and (pairwise.has_covariance or not correlations):
        return _exactly("elimination", eliminated(pairwise), ELIMINATED)
    result = _approximately(model, correlations, effort)
    remedy = as_options(result.verdict.remedy, _OPTIONS)
    return result._replace(verdict=replace(result.verdict, remedy=remedy))


def _exactly(method: str, found: Exact, reason: str) -> Solved:
    return Solved(method, found, found.log_z, found.best, Diagnosis(True, (reason,), ""))


def _approximately(model: Model, correlations: bool, effort: Effort) -> Solved:
    mixture = find_states(model, width=effort.width, seed=effort.seed, n_starts=effort.n_starts)
    rng = np.random.default_rng([effort.seed, 2])
    chains, samples = done = short_run(Spins.of(model), rng, effort.max_sweeps)
    verdict = mixture._diagnose(effort.seed, effort.n_starts, done)
    result = Solved("states", mixture, mixture.log_z, samples.best, verdict, mixture.converged)
    if verdict:
        return result
    remedy = "Leave out --correlations, so that tempering can give the marginals."
    if not correlations:
        promising = chains.mixing / samples.n_sweeps * chains.most_sweeps > _PROMISING
        if not samples.converged and (promising or effort.max_sweeps):
            samples = Samples(chains, run(chains, ACCURACY, effort.max_sweeps))
        gap = np.abs(samples.mean - mixture.mean).mean()
        if samples.converged or gap > _CLEARLY * samples.standard_error.mean():
            log_z, finding = sampled_log_z(chains, rng)
            findings = [*samples._findings, finding]
            if not any(each.remedy for each in findings):
                findings.insert(0, Finding("TAP failed its checks, so tempering took its place."))
            verdict, converged = verdict_on(findings, ()), samples.converged or mixture.converged
            return Solved("tempering", samples, log_z, samples.best, verdict, converged)
        remedy = "Raise max_sweeps, so that tempering can give the marginals."
    verdict = replace(verdict, remedy=verdict.remedy.replace(USE_SAMPLE, remedy))
    return result._replace(best=samples.best, verdict=verdict)
