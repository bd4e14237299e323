"""The teacher-student theory beside simulation: python benchmarks/teacher_student.py"""

import warnings

import numpy as np

from adatap import ConvergenceWarning, Model, ensembles, likelihoods, priors, solve, theory

SPARSE, EXACT = priors.SpikeAndSlab(0.2), likelihoods.Gaussian(0)
# alpha, the student, the teacher's likelihood, and its targets given h
CASES = [
    (0.32, SPARSE, EXACT, None, lambda h, rng: h),
    (0.39, SPARSE, EXACT, None, lambda h, rng: h),
    (2.0, SPARSE, likelihoods.Poisson(), None, lambda h, rng: rng.poisson(np.exp(h))),
    (
        1.0,
        priors.Laplace(0.3),
        likelihoods.Gaussian(0.1),
        likelihoods.StudentT(5, 0.2),
        lambda h, rng: h + 0.2 * rng.standard_t(5, len(h)),
    ),
]


def simulated(alpha, prior, likelihood, observe, seed, n=3000):
    """The mse of message passing for a teacher with a fifth of its weights standard normal."""
    rng = np.random.default_rng(seed)
    weights = rng.normal(size=n) * (np.arange(n) < n // 5)
    design = rng.normal(size=(round(alpha * n), n)) / np.sqrt(n)
    targets = observe(design @ weights, rng)
    model = Model(prior, design=design, targets=targets, likelihood=likelihood)
    posterior = solve(model, method=ensembles.IID())
    return np.mean((posterior.mean - weights) ** 2), posterior.converged


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)  # counted in the table
    print(theory.thresholds(SPARSE, EXACT))
    for alpha, prior, likelihood, teacher, observe in CASES:
        runs = [simulated(alpha, prior, likelihood, observe, seed) for seed in range(6)]
        errors, converged = np.transpose(runs)
        expected = theory.teacher_student(
            alpha, prior, likelihood, teacher_prior=SPARSE, teacher_likelihood=teacher
        )
        print(
            f"{alpha} {prior} {likelihood}: theory {expected.mse:.4f}, simulation "
            f"{errors.mean():.3g} +- {errors.std(ddof=1) / len(runs) ** 0.5:.1g}, "
            f"{converged.sum():.0f} of {len(runs)} converged"
        )


if __name__ == "__main__":
    main()
