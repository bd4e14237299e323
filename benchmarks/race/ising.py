"""Magnetisations of spins with Hopfield couplings in random fields."""

from functools import partial

import numpy as np
from entries import Entry, Job

from adatap import Model, ensembles, priors, solve

SIZE, BLOCK = 1000, 25
ENSEMBLE = ensembles.Hopfield(0.25, 0.6)


def problem():
    return ENSEMBLE.sample(SIZE, seed=0), 0.3 * np.random.default_rng(1).standard_normal(SIZE)


def adatap(problem, **options):
    couplings, fields = problem
    return lambda: solve(Model(priors.Ising(), couplings=couplings, fields=fields), **options).mean


def belief_propagation(problem, steps):
    """It has no stopping rule. Here its error stops falling after six steps."""
    from pygms import ising

    model = ising.Ising(problem[0] + np.diag(problem[1]))
    return lambda: 2 * ising.LBP(model, maxIter=steps)[1] - 1


def dwave_gibbs(problem, reads, sweeps):
    """It returns one state a read. Averaging their conditional means removes most of the noise."""
    import dimod
    from dwave.samplers import SimulatedAnnealingSampler

    couplings, fields = problem
    model = dimod.BinaryQuadraticModel(-fields, -np.triu(couplings), 0.0, "SPIN")

    def run():
        found = SimulatedAnnealingSampler().sample(
            model,
            num_reads=reads,
            beta_schedule_type="custom",
            beta_schedule=np.ones(sweeps),
            proposal_acceptance_criteria="Gibbs",
            seed=0,
        )
        spins = found.record.sample[:, np.argsort(found.variables)]
        return np.tanh(spins @ couplings + fields).mean(axis=0)

    return run


def gibbs(problem, chains, sweeps, seed=0, burn_in=15):
    """Each chain's average conditional means. Spins go one by one, but share matrix products."""
    couplings, fields = (part.astype(np.float32) for part in problem)
    rng = np.random.default_rng(seed)
    spins = rng.choice(np.float32([-1, 1]), (SIZE, chains))
    total = np.zeros((SIZE, chains))
    for sweep in range(burn_in + sweeps):
        for start in range(0, SIZE, BLOCK):
            block = slice(start, start + BLOCK)
            inner, own = couplings[block, block], spins[block]
            local = couplings[block] @ spins + fields[block, None] - inner @ own
            thresholds = 2 * rng.random(own.shape, dtype=np.float32) - 1
            for i in range(BLOCK):
                local[i] = np.tanh(local[i] + inner[i] @ own)
                np.copysign(1, local[i] - thresholds[i], out=own[i])
            if sweep >= burn_in:
                total[block] += local
    return total / sweeps


def numpy_gibbs(problem, **options):
    return lambda: gibbs(problem, **options).mean(axis=1)


def long_run(problem):
    chains = gibbs(problem, chains=500, sweeps=1000, seed=1, burn_in=50)
    noise = np.sqrt(chains.var(axis=1, ddof=1).mean() / chains.shape[1])
    return chains.mean(axis=1), noise


def judge(answer, truth):
    return np.sqrt(np.mean((answer - truth[0]) ** 2)), f"floor {truth[1]:.2g}"


ISING = Job(
    "Ising marginals, Hopfield couplings, N = 1,000",
    "rms of the magnetisations from 500,000 other Gibbs sweeps",
    problem,
    long_run,
    judge,
    [
        Entry("adatap, default", adatap),
        Entry("adatap, `Hopfield`, `tol=1e-2`", partial(adatap, method=ENSEMBLE, tol=1e-2)),
        Entry("pygms belief propagation, 6 steps", partial(belief_propagation, steps=6)),
        Entry("dwave-samplers Gibbs, 1,000 reads", partial(dwave_gibbs, reads=1000, sweeps=10)),
        Entry("NumPy Gibbs, 100,000 sweeps", partial(numpy_gibbs, chains=500, sweeps=200)),
    ],
)
