"""Sparse and operator designs, each at full size and at about a tenth of it."""

import time

import numpy as np
from scipy.fft import dct, idct
from scipy.sparse import random_array
from scipy.sparse.linalg import LinearOperator
from timing import peak_bytes, report

from adatap import Model, likelihoods, priors, solve


def measured(name, build):
    start = time.process_time()
    posterior = solve(build())
    assert posterior.converged
    report(f"{name}, {posterior.n_iter} steps", time.process_time() - start, "s")
    report("  its memory", peak_bytes(lambda: solve(build())) / 1e9, "GB")
    return posterior


def sparse_probit(rng, rows, columns=2000):
    design = random_array((rows, columns), density=0.01, rng=rng, format="csr")
    design.data = rng.standard_normal(design.nnz)
    targets = np.sign(design @ rng.standard_normal(columns) / 4 + rng.standard_normal(rows))
    data = {"design": design, "targets": targets, "likelihood": likelihoods.Probit()}
    measured(f"Probit, {rows:,} x {columns:,} at 1%", lambda: Model(priors.Gaussian(), **data))


def recovery(rng, size):
    kept = rng.choice(size, size // 2, replace=False)

    def backward(values):
        whole = np.zeros(size)
        whole[kept] = values
        return idct(whole, norm="ortho")

    shape = (len(kept), size)
    design = LinearOperator(shape, lambda v: dct(v, norm="ortho")[kept], backward, dtype=float)
    signal = rng.standard_normal(size) * (rng.random(size) < 0.1)
    targets = design @ signal + 0.01 * rng.standard_normal(len(kept))
    data = {"design": design, "targets": targets, "likelihood": likelihoods.Gaussian(1e-4)}
    posterior = measured(f"DCT, {size:,}", lambda: Model(priors.SpikeAndSlab(0.1), **data))
    error = np.mean((posterior.mean - signal) ** 2)
    print(f"  {posterior.method}: error {error:.3g}, claimed {posterior.variance.mean():.3g}")


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    for n_rows, unknowns in ((20_000, 2**17), (200_000, 2**20)):
        sparse_probit(generator, n_rows)
        recovery(generator, unknowns)
