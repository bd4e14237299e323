"""`sample`, and the choice of a sampler for a model."""

import warnings
from numbers import Real

import numpy as np

from adatap.inference.driver import ConvergenceWarning
from adatap.inference.sampling.chains import Chains, run
from adatap.inference.sampling.samples import Samples
from adatap.inference.sampling.tempering import Tempering
from adatap.inference.sparse.collapsed import Learned
from adatap.inference.sparse.regression import obstacle
from adatap.inference.sparse.rows import prepare
from adatap.model import Model
from adatap.model.spins import Spins, is_spin_model
from adatap.model.stacks import refuse_stack
from adatap.numerics.counts import check_count
from adatap.numerics.seeds import Seed, generator

ACCURACY = 0.005
_FEWEST_SWEEPS = 10  # so that a run has a start to drop and two halves to compare


def sample(
    model: Model, *, seed: Seed = 0, accuracy: float = ACCURACY, max_sweeps: int | None = None
) -> Samples:
    """Estimate marginals by Markov chains, where no fixed point describes the model.

    Args:
        model: a `Model` of two-valued variables with no design, which is tempered; or a
            regression with a spike-and-slab prior and a log-concave likelihood.
        seed: anything that `numpy.random.default_rng` takes.
        accuracy: the run ends once the chains have mixed, and the probabilities' standard errors
            are within this on average and within four times this at most.
        max_sweeps: the budget of each chain; by default it follows the model's size.

    Warns:
        ConvergenceWarning: if the budget ended first.
    """
    samples = sample_quietly(model, seed=seed, accuracy=accuracy, max_sweeps=max_sweeps)
    if not (verdict := samples.diagnose()):
        warnings.warn(
            f"sample did not converge in {samples.n_sweeps} sweeps. {' '.join(verdict.reasons)} "
            f"{verdict.remedy}",
            ConvergenceWarning,
            stacklevel=2,
        )
    return samples


def sample_quietly(
    model: Model, *, seed: Seed = 0, accuracy: float = ACCURACY, max_sweeps: int | None = None
) -> Samples:
    """`sample` without its warning."""
    if not (isinstance(accuracy, Real) and 0 < accuracy < 1):
        raise ValueError(f"accuracy must be a number between 0 and 1, but it is {accuracy!r}")
    if max_sweeps is not None:
        check_count(max_sweeps, "max_sweeps", _FEWEST_SWEEPS)
    chains = _chains_for(model, generator(seed))
    return Samples(chains, run(chains, accuracy, max_sweeps), model.prior)


def _chains_for(model: Model, rng: np.random.Generator) -> Chains:
    if not isinstance(model, Model):
        raise ValueError(f"model must be a Model for sample, not {type(model).__name__}")
    refuse_stack(model)
    if is_spin_model(model):
        return Tempering(Spins.of(model), rng)
    if not (cause := obstacle(model)):
        return prepare(model, rng, Learned()).chains
    raise ValueError(
        f"sample has no sampler for {model!r}. It takes two-valued variables with no design, or a "
        f"sparse regression, which this is not: {cause}. Use solve_states"
    )
