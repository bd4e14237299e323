"""The decoding of one word: belief propagation on parity checks, its result and its verdict."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from adatap.inference.driver import Driver
from adatap.inference.graphs.exact import Eliminated, if_narrow
from adatap.inference.graphs.parity import CERTAIN, Checks, Word
from adatap.inference.graphs.posterior import GraphPosterior
from adatap.inference.graphs.propagation import Passing
from adatap.inference.graphs.tables import ImpossibleError, log_probabilities, tables_of
from adatap.inference.graphs.verdict import against_exact, unconverged
from adatap.inference.trust.verdict import Finding
from adatap.model.graph import FactorGraph
from adatap.numerics.arrays import Array, read_only

MOST_STEPS = 200  # a word that takes more lies at the threshold, and seldom decodes at all
# Elimination is tried up to so many 1s, and used up to so many entries: 50 ms for a word.
_SHORT_CODE, _CHEAP_ENTRIES = 300, 2**20
_RIVALS, _RIVAL_STEPS = 32, 40
_SURE = 3.0  # a log ratio: a bit or a rival word with less than e^-3 = 5% does not count


def eliminated_if_short(graph: FactorGraph) -> Eliminated | None:
    """The exact answer for one word, if it is about as quick as the approximate one."""
    assert graph._code is not None
    if graph._code.checks.nnz > _SHORT_CODE:
        return None
    return if_narrow(graph, tables_of(graph), _CHEAP_ENTRIES)


def decode(graph: FactorGraph, init: GraphPosterior | None, driver: Driver) -> "Decoded":
    """Belief propagation on one word."""
    assert graph._code is not None
    checks = Checks(graph._code.checks)
    if checks.contradicted(ratios := observed_ratios(graph)):
        raise ImpossibleError()
    first = np.zeros(len(checks.bits))
    if isinstance(init, Decoded) and np.array_equal(init._checks.bits, checks.bits):
        first = init._messages
    scheme = Passing(Word(checks, ratios), first)
    most = int(driver.max_iter) if driver.max_iter < np.inf else MOST_STEPS
    scheme.patience = scheme.most_steps = most  # undamped, as the words of a stack are
    outcome = driver.run([scheme])
    last = scheme.last or outcome.solution  # not the closest: residuals grow as a word decodes
    beliefs, steps = checks.beliefs(ratios, last.given), len(outcome.history)
    status = str(statuses_of(checks, beliefs, np.array(outcome.status), np.array(steps)))
    found = Decoded(graph, checks, last.given, status, last.residual)
    found.history, found._steps = outcome.history, steps
    return found


class Decoded(GraphPosterior):
    """The beliefs about one word."""

    def __init__(
        self, graph: FactorGraph, checks: Checks, messages: Array, status: str, residual: float
    ) -> None:
        self._checks, self._messages, self._ratios = checks, messages, observed_ratios(graph)
        self._beliefs = read_only(checks.beliefs(self._ratios, messages))
        log_z = checks.log_z(self._ratios, messages) + _log_evidence(graph)
        super().__init__(graph, "bethe", probabilities_of(self._beliefs), log_z)
        self.status, self.residual = str(status), float(residual)

    def _log_ratios(self) -> Array:
        return self._beliefs

    def _best(self) -> Array:
        return (self._beliefs < 0).astype(np.intp)

    def _findings(self, rng: np.random.Generator) -> Iterator[Finding]:
        checks, remedy = self._checks, "Ask for the word again, or use a code of lower rate."
        capped = np.abs(self._messages).max(initial=0) > CERTAIN - 1
        if self.status == "impossible":
            yield Finding("The bits given as known break a check.", "Give them finite log ratios.")
        elif (violated := checks.violated(self._beliefs)) and not self.converged:
            if self.status != "undecoded":
                remedy = "Raise max_iter."
            elif checks.matrix.nnz <= _SHORT_CODE:
                remedy = f"Try exact on this word, as the code is short. Otherwise: {remedy}"
            share = f"{violated} of {checks.matrix.shape[0]} checks"
            yield Finding(f"Decoding failed: {share} are broken or have an undecided bit.", remedy)
        elif not self.converged:
            yield unconverged(self)
        elif (truth := eliminated_if_short(self.model)) is not None:
            yield against_exact(self, truth)
        elif not checks.has_loops() and not (capped and violated):
            yield Finding("The checks form no loop, so the answer is exact.")
        elif unsure := np.count_nonzero(np.abs(self._beliefs) < _SURE) + violated:
            yield Finding(f"{unsure} bits or checks are still in doubt.", remedy)
        elif (gap := self._gap_to_a_rival()) < _SURE:
            yield Finding(f"Another code word is {np.exp(-gap):.2g} times as likely.", remedy)
        else:
            yield Finding("Every check holds, and no other code word was found nearly as likely.")

    def _gap_to_a_rival(self) -> float:
        """Loops make the beliefs too sure. So force doubtful bits the other way, and decode."""
        signs, checks = np.sign(self._beliefs), self._checks
        support = signs * self._ratios
        first = checks.beliefs(self._ratios, checks.reply(self._ratios, 0 * self._messages)[0])
        doubtful = np.argsort(signs * first)[:_RIVALS]
        trials = np.tile(self._ratios, (len(doubtful), 1))
        trials[range(len(doubtful)), doubtful] = -signs[doubtful] * np.inf
        messages = np.zeros((len(trials), len(checks.bits)))
        checks.iterate(trials, messages, 1e-3, _RIVAL_STEPS)
        beliefs = checks.beliefs(trials.T, messages.T)
        rivals = (signs * beliefs.T < 0)[checks.violated(beliefs) == 0]
        return min((support[flipped].sum() for flipped in rivals), default=np.inf)


def statuses_of(checks: Checks, beliefs: Array, statuses: Array, steps: Array) -> Array:
    """No code word, at a fixed point or after all the steps, is a failure unless it is exact."""
    failed = ((statuses == "converged") | (steps >= MOST_STEPS)) & (checks.violated(beliefs) > 0)
    return np.where(failed & (failed.any() and checks.has_loops()), "undecoded", statuses)


def probabilities_of(ratios: Array) -> Array:
    """P(0) and P(1), along a new last axis."""
    return expit(np.multiply.outer(ratios, [1, -1]))


def observed_ratios(graph: FactorGraph) -> Array:
    """The log ratios, infinite for the observed bits."""
    assert graph._code is not None
    ratios = graph._code.log_ratios.copy()
    for bit, state in graph.evidence.items():
        known = -np.inf if state else np.inf
        if (ratios[..., bit] == -known).any():
            raise ImpossibleError()
        ratios[..., bit] = known
    return ratios


def _log_evidence(graph: FactorGraph) -> float:
    assert graph._code is not None
    ratios = graph._code.log_ratios
    return sum(log_probabilities(ratios[bit])[state] for bit, state in graph.evidence.items())
