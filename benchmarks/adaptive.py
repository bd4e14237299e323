"""The cost of an adaptive solve to tol=1e-6, building and checking the model included."""

import numpy as np
from scipy.linalg import cholesky
from scipy.spatial.distance import cdist
from sklearn.datasets import load_breast_cancer
from timing import best_times, peak_bytes, report

from adatap import KernelModel, Model, likelihoods, priors, solve


def converged(model):
    posterior = solve(model)
    assert posterior.converged
    return posterior


def probit(design, targets):
    return Model(priors.Gaussian(), design=design, targets=targets, likelihood=likelihoods.Probit())


def in_factorisations(job, matrix):
    matrix = np.asfortranarray(matrix)
    spent, unit = best_times(job, lambda: cholesky(matrix, lower=True, check_finite=False))
    return spent / unit


def kernel_model(rng, n=2000):
    inputs = rng.standard_normal((n, 8))
    kernel = 9 * np.exp(-cdist(inputs, inputs, "sqeuclidean") / 8)
    noisy = kernel + np.eye(n)
    targets = np.sign(np.linalg.cholesky(noisy) @ rng.standard_normal(n))

    def job():
        return converged(KernelModel(kernel, targets=targets, likelihood=likelihoods.Probit()))

    report("Probit kernel model, n = 2,000", in_factorisations(job, noisy), "factorisations")
    report("  its memory", peak_bytes(job) / kernel.nbytes, "n x n arrays")


def spin_glass(rng, n=2000):
    upper = np.triu(rng.standard_normal((n, n)), 1) * 0.8 / np.sqrt(n)
    couplings = upper + upper.T
    ratio = in_factorisations(
        lambda: converged(Model(priors.Ising(), couplings=couplings, fields=0.4)),
        2 * np.eye(n) - couplings,
    )
    report("SK, N = 2,000, beta = 0.8, field 0.4", ratio, "factorisations")


def many_rows(rng, rows=100_000, columns=100):
    design = rng.standard_normal((rows, columns))
    weights = rng.standard_normal(columns) / np.sqrt(columns)
    targets = np.sign(design @ weights + rng.standard_normal(rows))

    def job():
        return converged(probit(design, targets))

    spent, unit = best_times(job, lambda: design.T @ design)
    report("Probit, 100,000 x 100", spent / unit, "times X.T @ X")
    report("  its memory", peak_bytes(job) / design.nbytes, "copies of X")


def breast_cancer():
    features, labels = load_breast_cancer(return_X_y=True)
    design = np.c_[(features - features.mean(0)) / features.std(0), np.ones(len(features))]
    (spent,) = best_times(lambda: converged(probit(design, 2 * labels - 1)).loo.elpd, repeats=15)
    report("Probit on breast cancer, with leave-one-out", 1e3 * spent, "ms")


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    kernel_model(generator)
    spin_glass(generator)
    many_rows(generator)
    breast_cancer()
