"""Seeded hard problems, by family."""

import numpy as np
from problems import rbf, sixteen_spins, sparse_recovery, symmetric

from adatap import KernelModel, Model, ensembles, likelihoods, priors

TABLE_ROWS = [
    *[("full", "repulsive", d) for d in (0.25, 0.5)],
    *[("full", "mixed", d) for d in (0.25, 0.5)],
    *[("full", "attractive", d) for d in (0.06, 0.12)],
    *[("grid", kind, d) for kind in ("repulsive", "mixed", "attractive") for d in (1, 2)],
]


def strong_spins(rng):
    return sixteen_spins(rng, *TABLE_ROWS[rng.integers(12)], field=rng.choice([0.25, 2]))


def frustrated_spins(rng):
    size, beta = rng.integers(20, 120), rng.uniform(1, 3)
    couplings = symmetric(rng, size, beta)
    if rng.random() < 0.3:
        couplings = ensembles.Hopfield(rng.uniform(0.1, 1), beta).sample(size, seed=rng)
    return Model(priors.Ising(), couplings=couplings, fields=rng.uniform(-0.5, 0.5, size))


def separable_labels(rng):
    rows, columns = rng.integers(10, 150), rng.integers(2, 60)
    design = rng.standard_normal((rows, columns)) * 10 ** rng.uniform(-1, 2)
    rules = [likelihoods.Probit(), likelihoods.Probit(0), likelihoods.Logistic()]
    prior = [priors.Gaussian(), priors.Laplace(), priors.SpikeAndSlab(0.5)][rng.integers(3)]
    targets = np.sign(design @ rng.standard_normal(columns))
    return Model(prior, design=design, targets=targets, likelihood=rules[rng.integers(3)])


def wide_kernels(rng):
    inputs = rng.standard_normal((rng.integers(20, 150), rng.integers(1, 6)))
    kernel = rbf(inputs, inputs, 10 ** rng.uniform(0, 6), 10 ** rng.uniform(-0.5, 1))
    noise = rng.choice([0, 0.3]) * rng.standard_normal(len(inputs))
    rule = [likelihoods.Probit(), likelihoods.Logistic()][rng.integers(2)]
    return KernelModel(kernel, targets=np.sign(np.sin(2 * inputs[:, 0]) + noise), likelihood=rule)


def outliers(rng):
    rows = rng.integers(20, 100)
    inputs, scale = rng.standard_normal((rows, rng.integers(1, 6))), 10 ** rng.uniform(-1.5, -0.3)
    noise = scale * rng.standard_normal(rows)
    noise += 3 * rng.standard_normal(rows) * (rng.random(rows) < rng.uniform(0.05, 0.3))
    rule = likelihoods.StudentT(rng.uniform(1, 6), scale)
    if rng.random() < 0.3:
        targets = inputs.sum(axis=1) + noise
        return Model(priors.Gaussian(), design=inputs, targets=targets, likelihood=rule)
    kernel = rbf(inputs, inputs, 1.0, 10 ** rng.uniform(-0.5, 0.3))
    return KernelModel(kernel, targets=np.sin(2 * inputs[:, 0]) + noise, likelihood=rule)


def sparse_family(kind):
    def draw(rng):
        columns = rng.integers(30, 150)
        rows = int(columns * rng.uniform(0.3, 1.2))
        density, noise = rng.uniform(0.05, 0.3), 10 ** rng.uniform(-4, -1)
        return sparse_recovery(rng, kind, rows, columns, density, noise)[0]

    return draw


FAMILIES = {
    "strong spins": strong_spins,
    "frustrated spins": frustrated_spins,
    "separable labels": separable_labels,
    "kernel variances to 1e6": wide_kernels,
    "Student-t with outliers": outliers,
    **{
        f"sparse, {kind}": sparse_family(kind)
        for kind in ("correlated", "ill-conditioned", "shifted", "scaled")
    },
}
