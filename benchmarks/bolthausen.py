"""The SK theory against matrices and enumeration, and the speed of the phase diagram."""

from itertools import product

import numpy as np
from scipy.stats import kstest
from timing import best_times, report

from adatap import theory
from adatap.ensembles import SK

SIZE, DRAWS, STEPS = 4000, 8, 6
POINTS = [(1, 0.5), (1.5, 0.8), (2, 0.3), (3, 0.5)]


def measure(matrix, beta, field):
    run = theory.sk_iteration(matrix, beta, field, 60)
    early = run.magnetizations[1 : STEPS + 2]
    parts = theory.sk_iteration(matrix, beta, field, STEPS).decompose()
    return {
        "overlaps": (early @ early.T / SIZE)[np.triu_indices(STEPS + 1, 1)],
        "distance": np.mean(np.diff(run.magnetizations[48:], axis=0) ** 2),
        "eta": parts.eta.var(axis=1),
        "xi": parts.xi,
        "residual": parts.residual,
    }


def iterations():
    matrices = (SK(1).sample(SIZE, seed=seed) for seed in range(DRAWS))
    table = [[measure(matrix, *point) for point in POINTS] for matrix in matrices]
    for point, runs in zip(POINTS, zip(*table, strict=True), strict=True):
        found = {name: np.array([run[name] for run in runs]) for name in runs[0]}
        prediction = theory.sk_prediction(*point, STEPS)
        errors = found["overlaps"] - prediction.overlaps[np.triu_indices(STEPS + 1, 1)[0]]
        xi, single = found["xi"], np.abs(errors).max(axis=1)
        covariance = xi @ xi.transpose(0, 2, 1) / SIZE - np.eye(STEPS)
        eta = found["eta"].mean(axis=0) / prediction.eta_variance - 1
        print(f"beta, field = {point}: AT number {prediction.at_number:.3f}, {DRAWS} matrices")
        report("  overlaps, mean over matrices", np.abs(errors.mean(axis=0)).max(), "error")
        print(f"  overlaps, one matrix: median {np.median(single):.3f}, worst {single.max():.3f}")
        print(f"  distance {found['distance'].mean():.3g}, limit {prediction.limit_distance:.3g}")
        print(f"  xi: covariance within {np.abs(covariance).max():.3f} of the identity")
        print(f"  xi: Kolmogorov-Smirnov distance {kstest(xi.ravel(), 'norm').statistic:.4f}")
        print(f"  eta: variance within {np.abs(eta).max():.1%}")
        print(f"  residual {found['residual'].mean():.3f}")


def enumerated(couplings, field):
    """(1/N) ln Z, as a table over the states of the two halves."""
    half = len(couplings) // 2
    states = np.array(list(product([-1.0, 1.0], repeat=half)))
    first, second = (
        np.sum(states @ block * states / 2 + field * states, axis=1)
        for block in (couplings[:half, :half], couplings[half:, half:])
    )
    table = np.exp(states @ couplings[:half, half:] @ states.T)
    return np.log(np.exp(first) @ table @ np.exp(second) / table.size) / len(couplings)


def enumeration(beta=0.8, field=0.5, pairs=200):
    """Each matrix is paired with its negative, which cancels most of the sampling noise."""
    point = theory.sk_phase_diagram(beta, field)
    misprint = point.free_entropy + beta**2 * point.overlap * (1 - point.overlap) / 4
    print(f"beta {beta}, field {field}: formula {point.free_entropy:.4f}, misprint {misprint:.4f}")
    means = {}
    for size in 10, 20:
        draws = (SK(beta).sample(size, seed=seed) for seed in range(pairs))
        values = [(enumerated(draw, field) + enumerated(-draw, field)) / 2 for draw in draws]
        means[size] = np.mean(values)
        print(f"  N = {size}: {means[size]:.4f} +- {np.std(values) / np.sqrt(pairs):.4f}")
    print(f"  extrapolated in 1/N: {2 * means[20] - means[10]:.4f}")


if __name__ == "__main__":
    betas, fields = np.linspace(0.1, 5, 50)[:, None], np.linspace(0, 2, 50)
    (seconds,) = best_times(lambda: theory.sk_phase_diagram(betas, fields), repeats=3)
    report("SK phase diagram, 50 x 50", seconds, "s")
    enumeration()
    iterations()
