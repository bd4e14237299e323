"""Two checks of an answer against the exact density. They see mass that TAP has lost.

Weighted draws give the true moments where they are even enough, and else a lower bound on ln Z.
Short Markov chains show at any size whether a variable can go where the answer says it cannot.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, logsumexp, softmax

from adatap.inference.answer import Answer
from adatap.inference.states.rounding import drawn_states
from adatap.inference.states.tree import flat_points, least_gaps
from adatap.inference.trust.density import ExactDensity, Proposal
from adatap.inference.trust.verdict import Finding
from adatap.inference.weighted import Weighted
from adatap.numerics.arrays import Array

_DRAWS, _FEWEST_DRAWS, _DRAWN_ENTRIES = 4096, 256, 500_000  # in a round; of points and latents
_ROUNDS = 4
_CHAINS, _SWEEPS = 48, 6
_ENOUGH = 100  # effective draws, which fix a mean to a tenth of its deviation
# The worst mean's error in deviations, the worst ratio of deviations, and the error of ln Z.
_FAR, _CLOSE = (0.4, 1.75, 0.4), (0.2, 1.3, 0.2)
_LOST_NATS = 4.0  # an unbiased estimate of Z is so much too high once in 55 times at most
_NOISE = 2  # standard errors of the draws, within which a difference is not held against the answer
_RARE = 10  # effective draws that an event needs to be seen at all
_STRAYS = np.array([5.0, 20.0, 200.0])  # distances from the mean, in deviations
_BY_CHANCE = 1e-3  # of finding so many chains that far out, if the answer is right
_SHARE_OF_GAP = 0.075  # of the distance between two atoms: a deviation that counts as none


class Estimate(NamedTuple):
    """From weighted draws, worth `effective` independent ones."""

    effective: float
    log_z: float
    mean: Array
    variance: Array
    mean_error: Array
    variance_error: Array

    @classmethod
    def of(cls, points: Array, logs: Array) -> "Estimate":
        weights = softmax(logs)
        mean, log_z = weights @ points, logsumexp(logs) - np.log(len(logs))
        squares = (points - mean) ** 2
        variance = weights @ squares
        errors = (np.sqrt(weights**2 @ each) for each in (squares, (squares - variance) ** 2))
        return cls(1 / (weights @ weights), log_z, mean, variance, *errors)


class Draws:
    """Both checks for an answer, or for a mixture of states of one model."""

    def __init__(
        self, answer: Weighted[Answer], density: ExactDensity, rng: np.random.Generator
    ) -> None:
        self.answer, self.density, self.rng = answer, density, rng
        self.proposal, self._parts = Proposal(answer.parts[0], density), density.parts
        self.size = len(answer.mean) // self._parts  # a complex variable is drawn whole
        if self._parts > 1:
            gaps = np.sqrt(least_gaps(self.proposal.values)).repeat(self._parts)
        else:
            gaps = np.diff(np.sort(self.proposal.values, axis=0), axis=0).max(axis=0, initial=0)
        self._floor = np.where(gaps > 0, _SHARE_OF_GAP * gaps, 1e-9 * answer.mean) ** 2 + 1e-300
        self.confirm = False  # whether the draws have shown the answer to be right

    @classmethod
    def of(cls, answer: Weighted[Answer], rng: np.random.Generator) -> "Draws | None":
        """None for a model with no `ExactDensity`, or whose prior has no density."""
        density = ExactDensity.of(answer.parts[0].model)
        try:
            return None if density is None else cls(answer, density, rng)
        except (NotImplementedError, ValueError):  # a sphere, or a prior with `tilted` alone
            return None

    def findings(self, remedy: str) -> Iterator[Finding]:
        """The weighted draws' finding, and that of the chains if those leave room for doubt."""
        found = self.weighted()
        gap = found.log_z - self.answer.log_z
        # Draws that weigh less than a mixture may have missed one of its states.
        least = -_LOST_NATS if len(self.answer.parts) == 1 else _FAR[2]
        if found.effective >= _ENOUGH and gap > least:
            self.confirm = bool((self._errors(found, 0) <= _CLOSE).all())
            shift, ratio, gap = errors = self._errors(found, _NOISE)
            close = (errors <= _FAR).all()
            yield Finding(
                f"Draws weighted by the exact density {'agree' if close else 'disagree'}. Beyond "
                f"their noise, a mean differs by {shift:.2g} deviations (limit {_FAR[0]}), "
                f"a deviation by a factor {ratio:.2g} ({_FAR[1]}), and log_z by {gap:.2g} "
                f"({_FAR[2]}).",
                "" if close else remedy,
            )
        elif gap > _LOST_NATS:
            yield Finding(
                f"Draws weighted by the exact density show that log_z is about {gap:.2g} too low "
                "or more, so the answer has lost most of the mass.",
                remedy,
            )
        elif not self.density.model._log_concave:
            yield self._strays(remedy)

    def _errors(self, found: Estimate, noise: float) -> Array:
        """As in `_FAR`, once the draws' moments have moved towards ours by `noise` errors."""
        answer, floor = self.answer, self._floor
        ours, theirs = answer.variance + floor, found.variance + floor
        shift = np.maximum(np.abs(found.mean - answer.mean) - noise * found.mean_error, 0)
        # The variance of a nearly excluded variable comes from a slab that the draws may miss.
        included = answer.weights @ [part.inclusion_probability for part in answer.parts]
        slab = (answer.variance + answer.mean**2) / np.maximum(included, 1e-300)
        unseen = np.where(included < 0.5, slab * _RARE / found.effective, 0)
        margin = noise * found.variance_error
        ratios = (theirs - margin) / ours, ours / (theirs + margin + unseen)
        shift /= np.sqrt(np.maximum(ours, theirs))
        return np.array(
            [shift.max(), np.max(ratios, initial=1) ** 0.5, abs(found.log_z - answer.log_z)]
        )

    def _strays(self, remedy: str) -> Finding:
        """By Chebyshev's inequality, at most 1 / k^2 of the mass lies k deviations out."""
        answer, ends = self.answer, self.wandered()
        distance = np.abs(ends - answer.mean) / np.sqrt(answer.variance + self._floor)
        counts = (distance > _STRAYS[:, None, None]).sum(axis=1)
        chance = bdtrc(counts - 1, len(ends), _STRAYS[:, None] ** -2.0)
        reach, variable = np.unravel_index(chance.argmin(), chance.shape)
        if not chance[reach, variable] < _BY_CHANCE / self.size:
            return Finding("Short chains on the exact density stay where the answer has its mass.")
        return Finding(
            f"In {counts[reach, variable]} of {len(ends)} short chains on the exact density, "
            f"variable {variable // self._parts} ends over {_STRAYS[reach]:g} standard deviations "
            "from its mean, so the answer has collapsed onto a part of the mass.",
            remedy,
        )

    @np.errstate(all="ignore")
    def weighted(self) -> Estimate:
        """Importance sampling, whose proposal learns from each round. The evenest round counts."""
        proposal, size = self.proposal, self.size
        count = _DRAWN_ENTRIES // (size + self.density.model._n_rows)
        count = min(max(count, _FEWEST_DRAWS), _DRAWS)
        covering = min(0.5, 1.5 / size)  # so that about one variable of a draw strays
        chances, found = proposal.answer, []
        for _ in range(_ROUNDS):
            mixed = (1 - covering) * chances + covering * proposal.cover
            points, cells, log_ratios = proposal.draw(mixed, count, self.rng)
            points = flat_points(points, self._parts)
            logs = log_ratios.sum(axis=1) + self.density(points)
            found.append(Estimate.of(points, logs))
            if found[-1].effective > count / 4:
                break
            weights = softmax(logs)
            seen = np.column_stack([np.bincount(c, weights, len(chances)) for c in cells.T])
            chances = 0.3 * chances + 0.7 * seen
        top = max(each.log_z for each in found)
        # A round that weighs far less than another has missed some mass, however even it is.
        best = max((e for e in found if e.log_z >= top - 0.5), key=lambda each: each.effective)
        if (states := drawn_states(self.density.model, self.rng, count)) is None:
            return best
        # Rounding finds distant states but covers less, so it counts only where it finds more.
        other = Estimate.of(states.points, states.log_weights - states.log_chances)
        return other if other.log_z > best.log_z + _CLOSE[2] else best

    @np.errstate(all="ignore")
    def wandered(self) -> Array:
        """Where Metropolis chains end, one a row, that all set out from the answer's centre."""
        density, proposal, rng = self.density, self.proposal, self.rng
        sweeps = max(_SWEEPS, 60 // self.size)
        chances = (proposal.answer + proposal.cover) / 2
        offers, _, ratios = proposal.draw(chances, _CHAINS * sweeps, rng)
        start, start_ratio = proposal.centre(chances)
        points, held = np.tile(start, (_CHAINS, 1)), np.tile(start_ratio, (_CHAINS, 1))
        latent, chains = density.latent(flat_points(points, self._parts)), np.arange(_CHAINS)
        rows = density.of_rows(latent)
        for sweep in range(sweeps):
            # Each chain has its own order, or the first variables would take up all the slack.
            for moved in rng.permuted(np.tile(np.arange(self.size), (_CHAINS, 1)), axis=1).T:
                offer = sweep * _CHAINS + chains, moved
                change = offers[offer] - points[chains, moved]
                gain, following = density.moved(points, latent, moved, change)
                after = density.of_rows(following)
                gain += after - rows + ratios[offer] - held[chains, moved]
                taken = gain > -rng.exponential(size=_CHAINS)
                at = chains[taken], moved[taken]
                points[at], held[at] = offers[offer][taken], ratios[offer][taken]
                latent[taken], rows[taken] = following[taken], after[taken]
        return flat_points(points[rows > density.IMPOSSIBLE / 2], self._parts)
