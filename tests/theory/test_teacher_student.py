"""Teacher-student theory against reference values, closed forms and simulation."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import entries, label
from scipy.special import expit, log_ndtr

from adatap import Model, likelihoods, priors, solve
from adatap.theory import state_evolution, teacher_student, thresholds

PRIORS = {"gaussian": priors.Gaussian(), "ising": priors.Ising()}
FIELDS = {"q": "overlap", "overlap": "teacher_overlap", "phi": "free_entropy", "at": "at_number"}
SPARSE, EXACT, SIGN = priors.SpikeAndSlab(0.2), likelihoods.Gaussian(0), likelihoods.Probit(0)
cached_thresholds = cache(thresholds)


def computed(name, alpha=None, sigma2=0, sigma2_teacher=None, prior="ising", branch=""):
    if sigma2_teacher is None:
        factors, teacher = (PRIORS[prior], likelihoods.Probit(sigma2) if sigma2 else SIGN), None
    else:
        factors = PRIORS[prior], likelihoods.Gaussian(sigma2)
        teacher = likelihoods.Gaussian(sigma2_teacher)
    if name == "alpha_times_error_limit":
        alphas = np.array([50.0, 100.0, 200.0, 400.0, 800.0])
        scaled = [a * computed("error_bayes", a, prior=prior) for a in alphas]
        return np.polyfit(1 / alphas, scaled, 4)[-1]
    if alpha is None:
        found = cached_thresholds(*factors, teacher_likelihood=teacher)
        return found.reached if name == "alpha_spinodal" else found.dominates
    informed = branch.endswith("1")
    found = teacher_student(alpha, *factors, teacher_likelihood=teacher, informed=informed)
    if name == "error_bayes":
        return np.arccos(np.sqrt(found.overlap / (1 + sigma2))) / np.pi
    if name == "error_gibbs":
        return np.arccos(found.overlap / np.sqrt(1 + sigma2)) / np.pi
    return getattr(found, FIELDS[name])


@pytest.mark.parametrize("entry", entries("bayes", "regression"), ids=label)
def test_reference_values(entry):
    value = computed(entry["name"].split(".")[1], **entry["parameters"])
    assert_allclose(value, entry["value"], rtol=0, atol=entry["tolerance"])


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.floats(0.05, 5), st.floats(0.01, 3), st.floats(0, 2), st.floats(0.1, 10))
def test_ridge_regression_in_closed_form(alpha, noise, true_noise, width):
    found = teacher_student(
        alpha,
        priors.Gaussian(variance=width),
        likelihoods.Gaussian(noise),
        teacher_prior=priors.Laplace(),
        teacher_likelihood=likelihoods.Gaussian(true_noise),
    )
    chi = np.roots([1 / width, noise / width + alpha - 1, -noise]).max()
    gain = alpha * (chi / (noise + chi)) ** 2
    mse = (2 * (chi / width) ** 2 + gain * true_noise) / (1 - gain)
    assert_allclose([found.variance, found.mse, found.at_number], [chi, mse, gain], rtol=1e-6)


def test_sparse_recovery_sets_in_at_its_threshold():
    found = thresholds(SPARSE, EXACT)
    assert_allclose([found.appears, found.dominates], 0.2, atol=2e-5)
    assert_allclose(found.reached, 0.356, atol=1e-3)
    assert teacher_student(found.reached - 1e-4, SPARSE, EXACT).mse > 0.01
    perfect = teacher_student(found.reached + 1e-4, SPARSE, EXACT)
    assert (perfect.mse, perfect.free_entropy) == (0, np.inf)
    assert teacher_student(0.21, SPARSE, EXACT, informed=True).mse == 0
    assert teacher_student(0.19, SPARSE, EXACT, informed=True).mse > 0.1


def test_a_wider_prior_recovers_the_teacher_too():
    found = teacher_student(0.7, priors.Uniform(-1, 1), EXACT, teacher_prior=priors.Ising())
    assert found.mse == 0


def test_critical_and_very_sparse_points_settle():
    assert teacher_student(1, priors.Gaussian(), EXACT).mse < 1e-6
    starts = [teacher_student(2, priors.SpikeAndSlab(0.01), SIGN, informed=i) for i in (0, 1)]
    assert_allclose(starts[0].mse, starts[1].mse, rtol=1e-6)


def test_binary_teacher_is_the_only_solution_left():
    found = teacher_student(1.3, priors.Ising(), SIGN, informed=True)
    assert_allclose([found.overlap, found.mse, found.free_entropy], [1, 0, -np.log(2)], atol=1e-9)


def test_noise_free_gaussian_weights_have_no_first_order_transition():
    assert thresholds(priors.Gaussian(), EXACT) is None
    course = state_evolution(0.5, priors.Gaussian(), EXACT, 2)
    assert_allclose(course.mse, [1, 2 / 3, 4 / 7])  # 1 / mse' = 1 + alpha / mse


class OwnProbit(likelihoods.Likelihood):
    def log_density(self, targets, h):
        return log_ndtr(targets * h)


class OwnNormal(priors.Prior):
    def log_density(self, s):
        return -(s * s + np.log(2 * np.pi)) / 2


class Doubled(likelihoods.Likelihood):
    """target = 2 h + noise of variance 4, which is not a function of target - h."""

    def response(self, targets, mean, variance):
        plain = likelihoods.Gaussian().response(targets / 2, mean, variance)
        return plain._replace(log_partition=plain.log_partition - np.log(2))


@pytest.mark.parametrize(
    ("own", "known"),
    [
        ((OwnNormal(), OwnProbit()), (priors.Gaussian(), likelihoods.Probit())),
        ((SPARSE, Doubled()), (SPARSE, likelihoods.Gaussian())),
    ],
)
def test_own_factors(own, known):
    assert_allclose(state_evolution(2, *own, 2).mse, state_evolution(2, *known, 2).mse, rtol=1e-7)


def test_blocks_of_rows_add_their_information():
    blocks = likelihoods.Blocks([(likelihoods.Gaussian(0.1), 1), (likelihoods.Gaussian(1e12), 3)])
    alone = teacher_student(0.5, SPARSE, likelihoods.Gaussian(0.1))
    assert_allclose(teacher_student(2, SPARSE, blocks).mse, alone.mse, rtol=1e-7)


def test_first_step_on_counts_is_the_sum_over_all_of_them():
    counts, poisson = np.arange(5000.0), likelihoods.Poisson()
    log_mass, slope, _, _ = poisson.response(counts, np.zeros(()), np.ones(()))
    expected = 1 / (1 + 2 * np.exp(log_mass) @ slope**2)
    assert_allclose(state_evolution(2, priors.Gaussian(), poisson, 1).mse[1], expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("student", "teacher", "observe"),
    [
        (likelihoods.Gaussian(10), likelihoods.Poisson(), lambda h, rng: rng.poisson(np.exp(h))),
        (
            likelihoods.Probit(0.5),
            likelihoods.Logistic(),
            lambda h, rng: rng.random(len(h)) < expit(h),
        ),
    ],
)
def test_mse_agrees_with_simulation(student, teacher, observe):
    rng, n, errors = np.random.default_rng(0), 250, []
    prior, truth = priors.Gaussian(variance=0.5), priors.Ising()
    for _ in range(8):
        design, weights = rng.normal(size=(2 * n, n)) / np.sqrt(n), rng.choice([-1.0, 1.0], n)
        targets = observe(design @ weights, rng)
        posterior = solve(Model(prior, design=design, targets=targets, likelihood=student))
        errors.append(np.mean((posterior.mean - weights) ** 2))
    theory = teacher_student(2, prior, student, teacher_prior=truth, teacher_likelihood=teacher)
    assert_allclose(np.mean(errors), theory.mse, rtol=0.08)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((-1, SPARSE, EXACT), {}, "alpha"),
        ((1, EXACT, EXACT), {}, "prior must be"),
        ((1, priors.Spherical(), SIGN), {}, "one weight"),
        ((1, SPARSE, likelihoods.Interval()), {}, "distribution over targets"),
        ((1, SPARSE, likelihoods.Potential(lambda h: -h * h)), {}, "distribution over targets"),
        ((1, SPARSE, likelihoods.Probit(margin=1)), {}, "distribution over targets"),
        ((20, priors.Gaussian(), SIGN), {"teacher_likelihood": likelihoods.Probit()}, "no weights"),
        ((1, SPARSE, SIGN), {"teacher_likelihood": EXACT}, "cannot read"),
        ((2, priors.Gaussian(), EXACT), {"teacher_likelihood": likelihoods.Gaussian()}, "no weig"),
    ],
)
def test_refusals(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        teacher_student(*arguments, **options)
