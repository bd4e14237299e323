"""Solve the same models from NumPy arrays and on a device; print the times and the difference.

    python benchmarks/device.py [--library torch|cupy] [--device cuda] [--size 4000]

Building the model is timed too. Moving the matrix to the device is not.
"""

import argparse
import importlib
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from timing import best_times

from adatap import KernelModel, Model, ensembles, likelihoods, priors, solve


def spins(rng, size):
    couplings, fields = ensembles.SK(0.5).sample(size, seed=rng), rng.normal(0, 0.3, size)
    return couplings, lambda matrix: Model(priors.Ising(), couplings=matrix, fields=fields)


def tall(rng, size):
    design = rng.standard_normal((10 * size, size // 4)) / np.sqrt(size // 4)
    labels = np.sign(design @ rng.standard_normal(size // 4) + rng.standard_normal(len(design)))
    rows = {"targets": labels, "likelihood": likelihoods.Probit()}
    return design, lambda matrix: Model(priors.Gaussian(), design=matrix, **rows)


def wide(rng, size):
    design = rng.standard_normal((size // 2, size)) / np.sqrt(size)
    truth = rng.standard_normal(size) * (rng.random(size) < 0.1)
    targets = design @ truth + rng.normal(0, 0.1, len(design))
    rows = {"targets": targets, "likelihood": likelihoods.Gaussian(0.01)}
    return design, lambda matrix: Model(priors.SpikeAndSlab(0.1), design=matrix, **rows)


def process(rng, size):
    points = rng.standard_normal((size, 8))
    labels = np.sign(points[:, 0] * points[:, 1] + rng.normal(0, 0.3, size))
    kernel = 9 * np.exp(-cdist(points, points, "sqeuclidean") / 8)
    return kernel, partial(KernelModel, targets=labels, likelihood=likelihoods.Probit())


def compare(matrix, placed, build):
    """The two times, and the largest difference in a mean, a variance or ln Z."""
    jobs = (lambda: solve(build(matrix)), lambda: solve(build(placed)))
    # This also warms the device up. A solve ends by reading results back, so it has finished.
    plain, moved = (job() for job in jobs)
    names = ("mean", "variance", "log_z")
    gap = max(np.abs(getattr(plain, name) - getattr(moved, name)).max() for name in names)
    return *best_times(*jobs, repeats=2), gap


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--library", choices=["torch", "cupy"], default="torch")
    parser.add_argument("--device", default="cuda", help="for PyTorch; CuPy takes its current one")
    parser.add_argument("--size", type=int, default=4000)
    options = parser.parse_args()
    library = importlib.import_module(options.library)
    where = {"device": options.device} if options.library == "torch" else {}
    print(f"{'model':10s}{'matrix':>16s}{'NumPy, s':>11s}{'device, s':>11s}{'difference':>12s}")
    for problem in (spins, tall, wide, process):
        matrix, build = problem(np.random.default_rng(0), options.size)
        host, device, gap = compare(matrix, library.asarray(matrix, **where), build)
        shape = "{} x {}".format(*matrix.shape)
        print(
            f"{problem.__name__:10s}{shape:>16s}{host:11.3f}{device:11.3f}{gap:12.1e}", flush=True
        )


if __name__ == "__main__":
    main()
