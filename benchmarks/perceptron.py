"""The perceptron's large-N predictions against matrices and enumeration, and a capacity's time."""

import numpy as np
from scipy.stats import kurtosis
from timing import best_times, report

from adatap.likelihoods import Potential, Probit
from adatap.theory import capacity, gardner, perceptron_iteration, perceptron_overlaps

N = 4000
HALF_SPACE = Probit(noise_variance=0)


def trajectories(alpha, steps, draws):
    for seed in range(draws):
        design = np.random.default_rng(seed).standard_normal((round(alpha * N), N)) / np.sqrt(N)
        yield perceptron_iteration(design, HALF_SPACE, steps)


def overlaps(alpha, draws=12):
    predicted = perceptron_overlaps(alpha, HALF_SPACE, 6)
    found = [
        [each[1:7] @ each[8] / each.shape[1] for each in (run.magnetizations, run.responses)]
        for run in trajectories(alpha, 8, draws)
    ]
    errors = np.array(found) - [predicted.magnetizations, predicted.responses]
    errors[:, 1] /= predicted.solution.r
    for name, error in zip(("m", "rho, over r"), errors.swapaxes(0, 1), strict=True):
        unit = f"(one draw: {np.median(np.abs(error).max(axis=1)):.3f})"
        name = f"alpha {alpha}: overlaps of {name}, mean of {draws} draws"
        report(name, np.abs(error.mean(axis=0)).max(), unit)


def distances(alpha, steps=80, draws=4):
    found = [
        np.mean((run.magnetizations[-1] - run.magnetizations[-11]) ** 2)
        for run in trajectories(alpha, steps, draws)
    ]
    limit = perceptron_overlaps(alpha, HALF_SPACE, 1).limit_distance
    shown = ", ".join(f"{value:.3g}" for value in found)
    print(f"alpha {alpha}: distance of m[{steps - 10}] to m[{steps}] {shown}; limit {limit:.3f}")


def structure():
    parts = next(trajectories(0.8, 6, 1)).decompose()
    for name, side in (("weights", parts.weights), ("rows", parts.rows)):
        steps, size = side.xi.shape
        error = np.abs(side.xi @ side.xi.T / size - np.eye(steps)).max()
        report(f"{name}: covariance of xi, from the identity", error, "")
        report(f"{name}: excess kurtosis of xi", abs(kurtosis(side.xi.ravel())), "")
        error = np.abs(np.mean(side.eta**2, axis=1) / side.eta_variance - 1).max()
        report(f"{name}: variance of eta", error, "relative error")
        report(f"{name}: residual of the field", side.residual.max(), "root mean square")


def enumeration(n=20, rows=10, draws=200):
    """A soft step, since one draw with no solution would make the mean of ln Z infinite."""
    half = 1 - 2.0 * (np.arange(2 ** (n // 2))[:, None] >> np.arange(n // 2) & 1)
    generator, values = np.random.default_rng(0), []
    for _ in range(draws):
        violated = np.zeros((len(half), len(half)), dtype=np.uint8)
        for left, right in generator.standard_normal((rows, 2, n // 2)):
            violated += (half @ left)[:, None] < -(half @ right)
        shares = np.bincount(violated.ravel(), minlength=rows + 1) / 2**n
        values.append(np.log(shares @ np.exp(-2.0 * np.arange(rows + 1))) / n)
    found = gardner(rows / n, Potential(lambda h: np.where(h >= 0, 0, -2.0), [0]))
    mean, error = np.mean(values), np.std(values, ddof=1) / np.sqrt(draws)
    no_alpha = found.free_entropy - (1 - found.alpha) * found.r * found.variance / 2
    print(f"enumeration {mean:.4f} +- {error:.4f}; Gardner formula {found.free_entropy:.4f}")
    print(f"misprints: without alpha {no_alpha:.4f}; ln E u does not exist, since E u < 0")
    report("enumeration against the formula", abs(mean - found.free_entropy) / error, "errors")


if __name__ == "__main__":
    report("an Ising capacity", best_times(lambda: capacity(0.5))[0], "s")
    enumeration()
    structure()
    for alpha in (0.5, 0.8):
        overlaps(alpha)
    for alpha in (0.5, 0.9, 1.1):
        distances(alpha)
