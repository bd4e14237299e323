"""Whether the answer for a model with layers can be trusted."""

from collections.abc import Iterator

import numpy as np

from adatap.inference.answer import Answer
from adatap.inference.driver import Driver
from adatap.inference.layers.equations import ChainEquations
from adatap.inference.layers.posterior import ChainAnswer
from adatap.inference.layers.scheme import ChainScheme
from adatap.inference.trust.comparison import unit_variance
from adatap.inference.trust.density import ExactDensity
from adatap.inference.trust.diagnosis import diagnose, iteration_findings
from adatap.inference.trust.draws import Draws
from adatap.inference.trust.terms import large_terms
from adatap.inference.trust.verdict import Diagnosis, Finding, verdict_on
from adatap.inference.weighted import Weighted
from adatap.model import Model
from adatap.numerics.arrays import Array

_SAMPLE = "Check the answer by sampling the inputs."
_MOST_ENTRIES = 100_000  # of all the matrices, for draws through them
_STARTS, _STEPS, _ROUGH = 3, 80, 0.02
_RIVAL_NATS, _SHIFT = 3.0, 0.3  # a state counts within so many nats, if so many deviations away


class _ThroughLayers(ExactDensity):
    """The exact density of the first stage's variables. Any later noise is drawn, without bias."""

    def __init__(self, stages: list[Model], answer: ChainAnswer, rng: np.random.Generator) -> None:
        super().__init__(stages[0])
        self._later, self._rng = [ExactDensity(stage) for stage in stages[1:]], rng
        self._activations = answer.model._chain.activations

    def of_rows(self, latent: Array) -> Array:
        for activation, stage in zip(self._activations, self._later, strict=True):
            points = self._rng.standard_normal((len(latent), stage.model.n_variables))
            own = points[:, : latent.shape[1]]
            own[:] = activation(latent) + np.sqrt(activation.noise_variance) * own
            latent = stage.latent(points)
        return self._later[-1].of_rows(latent)


def diagnose_layers(answer: ChainAnswer, rng: np.random.Generator) -> Diagnosis:
    """Convergence, other states, and draws from the exact density or else the corrections."""
    if len(answer._stages) == 1:  # linear layers leave a plain model
        return diagnose(answer._stages[0], rng)
    whole = answer._stages[0]
    failed = (Finding(reason, remedy and _SAMPLE) for reason, remedy in iteration_findings(whole))
    return verdict_on(failed, _accuracy(answer, whole, rng))


def _accuracy(answer: ChainAnswer, whole: Answer, rng: np.random.Generator) -> Iterator[Finding]:
    equations = ChainEquations(answer.model)
    yield (states := _restarts(answer, equations, rng))
    if states.remedy:
        return
    entries = sum(stage.n_variables * stage._n_rows for stage in equations.models)
    if entries <= _MOST_ENTRIES and ExactDensity.of(equations.models[-1]) is not None:
        draws = Draws(Weighted([whole]), _ThroughLayers(equations.models, answer, rng), rng)
        yield from draws.findings(_SAMPLE)
        if draws.confirm:
            return
    for number, stage in enumerate(answer._stages, start=1):
        if excess := large_terms(stage.model, stage._correction(rng)[1:]):
            yield Finding(f"At matrix {number}: {excess}", _SAMPLE)
            return
    yield Finding("The correction to log_z is small for each site of each layer.")


def _restarts(answer: ChainAnswer, equations: ChainEquations, rng: np.random.Generator) -> Finding:
    first = answer._stages[0]
    for _ in range(_STARTS):
        scheme = ChainScheme(equations, equations.scattered_start(rng), "parallel")
        try:
            other = Driver(_ROUGH, _STEPS).run([scheme])
        except ValueError:  # this start is improper
            continue
        found = other.solution.stages[0]
        unit = unit_variance(first, found.variance)
        shift = np.sqrt(np.mean((found.mean - first.mean) ** 2 / unit))
        heavy = other.status == "converged" and other.solution.log_z > answer.log_z - _RIVAL_NATS
        if heavy and shift > _SHIFT:
            return Finding(
                f"A restart found another state, {shift:.2g} standard deviations away, with log_z "
                f"{other.solution.log_z:.4g} against {answer.log_z:.4g}.",
                _SAMPLE,
            )
    return Finding("Restarts found no other state that carries weight.")
