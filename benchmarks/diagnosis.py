"""How often `diagnose` is right, what `log_z_correction` gains, and what both cost.

Usage: python benchmarks/diagnosis.py [correction|spins|fields|sparse|large|memory]... [--seed N]
The thresholds were chosen with seed 0; the default is another one.
"""

import argparse
import itertools
import sys
import time
from pathlib import Path

import numpy as np
from scipy.special import softmax
from timing import peak_bytes, report

from adatap import KernelModel, Model, ensembles, exact, likelihoods, priors
from adatap.inference.solver import solve_quietly

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from problems import labelled, probit, rbf, sixteen_spins, sparse_recovery, symmetric

KINDS = ("repulsive", "mixed", "attractive")
WEAK = [("full", kind, d) for kind, d in zip(KINDS, (0.25, 0.25, 0.06), strict=True)]
ROWS = [*WEAK, *((graph, kind, 2 * d) for graph, kind, d in WEAK)]
ROWS += [("grid", kind, d) for kind in KINDS for d in (1.0, 2.0)]
DESIGNS = ("iid", "shifted", "correlated", "scaled", "ill-conditioned")


def spin_cases(rng, field, draws=20):
    """Answers, each with its mean error of P(+1)."""
    for _, row in itertools.product(range(draws), ROWS):
        posterior = solve_quietly(sixteen_spins(rng, *row, field=field))
        yield posterior, np.abs(posterior.mean - exact(posterior.model).mean).mean() / 2


def enumerated_inclusion(model):
    """P(S_i != 0), from the evidence of every support, for a slab of variance 1."""
    design, noise, density = model.design, model.likelihood.noise_variance, model.prior.density
    size = design.shape[1]
    supports = np.array(list(itertools.product([0.0, 1.0], repeat=size)))
    matrix = design.T @ design / noise * supports[:, None] * supports[..., None] + np.eye(size)
    pull = supports * (model.targets @ design) / noise
    fit = np.einsum("si,si->s", pull, np.linalg.solve(matrix, pull[..., None])[..., 0])
    odds = supports.sum(axis=1) * np.log(density / (1 - density))
    return softmax(odds + (fit - np.linalg.slogdet(matrix)[1]) / 2) @ supports


def sparse_cases(rng, draws=3):
    """Answers for 12 columns, each with its mean error of the inclusion probabilities."""
    grid = itertools.product(range(draws), DESIGNS, (6, 10, 24), (1e-3, 1e-2, 1e-1))
    for _, kind, rows, noise in grid:
        model, _ = sparse_recovery(rng, kind, rows, 12, 0.25, noise)
        posterior = solve_quietly(model)
        yield (
            posterior,
            np.abs(posterior.inclusion_probability - enumerated_inclusion(model)).mean(),
        )


def rates(name, cases):
    error, reliable = np.array([(e, posterior.diagnose().reliable) for posterior, e in cases]).T
    bad, good = reliable[error > 0.05], 1 - reliable[error < 0.005]
    report(f"{name}: bad answers called reliable", 100 * bad.mean(), f"% of {len(bad)}")
    report(f"{name}: good answers called unreliable", 100 * good.mean(), f"% of {len(good)}")


def correction(rng):
    for row in WEAK:
        errors = []
        for _ in range(100):
            posterior = solve_quietly(sixteen_spins(rng, *row))
            error = exact(posterior.model).log_z - posterior.log_z
            errors.append([error, error - posterior.log_z_correction()])
        before, after = np.abs(errors).mean(axis=0)
        report(f"{row[1]}: error of log_z {before:.4f} -> {after:.4f}", after / before, "left")


def large(rng):
    points = rng.standard_normal((500, 5))
    rows = {"targets": np.sign(points[:, 0]), "likelihood": likelihoods.Probit()}
    cases = [("probit process", KernelModel(rbf(points, points, 100, 2), **rows), ["adaptive"])]
    for beta, size in (0.8, 1000), (1.5, 100):
        model = Model(priors.Ising(), couplings=symmetric(rng, size, beta), fields=0.1)
        cases.append((f"SK({beta})", model, ["adaptive", ensembles.SK(beta), "naive"]))
    for kind in ("iid", "scaled"):
        methods = ["adaptive", "spectral", ensembles.IID()]
        cases.append((f"sparse, {kind}", sparse_recovery(rng, kind)[0], methods))
    for name, model, methods in cases:
        for method in methods:
            posterior = solve_quietly(model, method)
            start = time.process_time()
            verdict = posterior.diagnose()
            spent = time.process_time() - start
            print(f"{name}, {method}: {verdict.reliable} in {spent:.1f} s", *verdict.reasons)


def memory(rng):
    tall = probit(*labelled(rng, 100_000, 100))
    wide, _ = sparse_recovery(rng, "iid", 100, 50_000, 1e-4, 1e-5)
    for name, model in ("100,000 x 100", tall), ("100 x 50,000", wide):
        start = time.process_time()
        posterior = solve_quietly(model)
        solving = time.process_time() - start
        for job in posterior.log_z_correction, posterior.diagnose:
            start = time.process_time()
            peak = peak_bytes(job) / 1e6
            ratio = (time.process_time() - start) / solving
            report(f"{name}: {job.__name__}, {ratio:.2g} times the solve", peak, "MB")


PARTS = {
    "correction": correction,
    "spins": lambda rng: rates("spins", spin_cases(rng, 0.25)),
    "fields": lambda rng: rates("spins, fields x 8", spin_cases(rng, 2.0)),
    "sparse": lambda rng: rates("sparse regressions", sparse_cases(rng)),
    "large": large,
    "memory": memory,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](np.random.default_rng(arguments.seed))
