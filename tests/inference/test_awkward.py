"""Models on which TAP is at its limits: the answer is right, or the verdict says that it is not."""

from itertools import product

import numpy as np
import pytest
from awkward import draw, is_wrong
from numpy.testing import assert_allclose
from scipy import stats
from scipy.sparse import eye_array
from scipy.sparse.linalg import aslinearoperator

from adatap import (
    ConvergenceWarning,
    KernelModel,
    Model,
    ensembles,
    exact,
    likelihoods,
    priors,
    solve,
    solve_batch,
    solve_states,
    theory,
)
from adatap.estimators import TAPRegressor
from adatap.forms import cheapest_form
from adatap.inference.adaptive.equations import Equations
from adatap.inference.matching import Cavities

unconverged_is_fine = pytest.mark.filterwarnings("ignore::adatap.ConvergenceWarning")


@unconverged_is_fine
@pytest.mark.long
def test_a_slice_of_the_campaign():
    verdicts = {True: [], False: []}
    for problem in map(draw, range(84)):
        posterior = solve(problem.model())
        verdicts[is_wrong(problem.errors(posterior))].append(posterior.diagnose().reliable)
    assert len(verdicts[True]) >= 3
    assert not any(verdicts[True])
    assert np.mean(verdicts[False]) > 0.8


def binary_signal(shape, noise, seed):
    """A model, the signal, and the logarithm of that state's exact weight."""
    rng = np.random.default_rng(seed)
    design, signal = rng.normal(size=shape) / shape[1] ** 0.5, rng.choice([-1, 1], shape[1])
    errors = rng.normal(size=shape[0]) * noise**0.5
    rows = {"targets": design @ signal + errors, "likelihood": likelihoods.Gaussian(noise)}
    weight = stats.norm.logpdf(errors, scale=noise**0.5).sum() - shape[1] * np.log(2)
    return Model(priors.Ising(), design=design, **rows), signal, weight


@pytest.mark.parametrize("shape", [(12, 16), (80, 100)])
@pytest.mark.parametrize("noise", [1e-4, 1e-6, 1e-8])
def test_a_recovered_binary_signal_has_its_exact_weight(shape, noise):
    model, signal, weight = binary_signal(shape, noise, seed=1)
    posterior = solve(model)
    assert_allclose(posterior.mean, signal, atol=1e-6)
    assert_allclose(posterior.log_z, weight, atol=1e-4)


def test_states_and_estimators_keep_that_weight():
    model, _, weight = binary_signal((12, 16), 1e-4, seed=1)
    assert_allclose(solve_states(model).log_z, weight, atol=1e-4)
    plain = {"standardize": False, "fit_intercept": False, "learn": None}
    fit = TAPRegressor("ising", model.likelihood, **plain).fit(model.design, model.targets)
    assert_allclose(fit.log_evidence_, weight, atol=1e-4)


@pytest.mark.parametrize(
    ("row", "target", "likelihood"),
    [([1, 1], [1.5, np.inf], likelihoods.Interval(1e-3)), ([-3.1, 0], 16, likelihoods.Poisson())],
)
def test_frozen_spins_under_one_row(row, target, likelihood):
    model = Model(priors.Ising(), design=[row], targets=[target], likelihood=likelihood)
    assert_allclose(solve(model).log_z, exact(model).log_z, atol=1e-6)


@pytest.mark.parametrize("size", [1e4, 1e7, 1e9])
@pytest.mark.parametrize("likelihood", [likelihoods.StudentT(3), likelihoods.Gaussian(3)])
@pytest.mark.parametrize(
    ("prior", "share"), [(priors.Gaussian(), 1), (priors.SpikeAndSlab(0.3), 0.3)]
)
def test_a_row_under_a_very_wide_prior(size, likelihood, prior, share):
    posterior = solve(Model(prior, design=[[size]], targets=[1.7 * size], likelihood=likelihood))
    assert_allclose(posterior.log_z, np.log(share / size) + stats.norm.logpdf(1.7), atol=1e-5)
    assert_allclose(posterior.variance * size**2, 3, rtol=1e-3)


@unconverged_is_fine
@pytest.mark.parametrize(
    ("prior", "design", "target", "likelihood"),
    [
        (priors.SpikeAndSlab(0.3), [[100]], 1, likelihoods.Probit()),
        (priors.SpikeAndSlab(0.3), [[100], [80]], 1, likelihoods.Probit()),
        (priors.SpikeAndSlab(0.3), [[1]], 1, likelihoods.Probit(0)),
        (priors.Discrete([-1, 0, 2], [0.2, 0.7, 0.1]), [[1.53, -5.75]], 0, likelihoods.Poisson()),
        (priors.Laplace(), np.ones((8, 1)), 1, likelihoods.Probit(0)),
    ],
)
@pytest.mark.parametrize("bystanders", [0, 80])
def test_a_collapse_is_seen_among_many_easy_variables(
    prior, design, target, likelihood, bystanders
):
    design = np.pad(design, ((0, 0), (0, bystanders))).astype(float)
    rows = {"targets": np.full(len(design), target), "likelihood": likelihood}
    posterior = solve(Model(prior, design=design, **rows))
    assert posterior.log_z <= 0
    assert not posterior.diagnose().reliable


def test_a_kernel_whose_rounding_exceeds_the_noise_and_its_remedy():
    root, targets = 4e7 * np.array([[0.3], [1.1]]), 4e7 * np.array([0.3, 1.1]) + [0.5, -1]
    rows = {"targets": targets, "likelihood": likelihoods.Gaussian()}
    assert "the kernel's root" in solve(KernelModel(root @ root.T, **rows)).diagnose().remedy
    rooted = solve(Model(priors.Gaussian(), design=root, **rows))
    assert rooted.diagnose().reliable
    assert_allclose(rooted.variance, 1 / (root.T @ root + 1)[0], rtol=1e-6)


def test_a_planted_signal_is_found_and_the_remedy_mixes_its_states():
    signal = np.random.default_rng(0).choice([-1.0, 1], 150)
    couplings = 1.5 * ensembles.SK(1).sample(150, seed=1) + 4 * np.outer(signal, signal) / 150
    model = Model(priors.Ising(), couplings=couplings - np.diag(couplings.diagonal()))
    found, rest, mixture = solve(model), solve(model, "adaptive"), solve_states(model)
    assert abs(found.mean @ signal) / 150 > 0.9
    for one in (found, rest):
        assert one.diagnose().remedy == "Use solve_states, which mixes the states."
    assert_allclose(mixture.log_z, found.log_z + np.log(2), atol=1e-4)
    assert mixture.diagnose().reliable


def test_a_magnet_has_the_free_entropy_of_one_of_its_states():
    posterior = solve(Model(priors.Ising(), couplings=2 * (1 - np.eye(200)) / 200))
    up = np.arange(201)
    terms = stats.binom.logpmf(up, 200, 0.5) + ((2 * up - 200) ** 2 - 200) / 200
    assert_allclose(posterior.log_z, np.logaddexp.reduce(terms) - np.log(2), atol=0.01)
    assert_allclose(posterior.log_z / 200, theory.curie_weiss(2, 0).free_entropy, atol=0.005)


def test_a_cued_memory_is_kept():
    patterns = np.random.default_rng(0).choice([-1.0, 1], (10, 200))
    couplings = 2 * (patterns.T @ patterns - 10 * np.eye(200)) / 200
    cue = solve(Model(priors.Ising(), couplings=0 * couplings, fields=patterns[3]))
    assert solve(Model(priors.Ising(), couplings=couplings), init=cue).mean @ patterns[3] > 170


class Unsigned(likelihoods.Likelihood):
    def log_density(self, targets, h):
        return stats.norm.logpdf(targets - abs(h), scale=0.1)


def test_mirror_modes_of_the_likelihood_get_a_half_each():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(30, 5))
    targets = abs(design @ rng.normal(size=5)) + 0.1 * rng.normal(size=30)
    model = Model(priors.Gaussian(), design=design, targets=targets, likelihood=Unsigned())
    assert_allclose(solve_states(model, n_starts=3).weights, [0.5, 0.5], atol=1e-4)


@unconverged_is_fine
def test_the_default_batch_detects_as_well_as_ten_steps():
    rng, levels = np.random.default_rng(1), np.array([-3.0, -1, 1, 3]) / np.sqrt(5)
    channel, sent = rng.normal(size=(150, 32, 32)) / np.sqrt(32), rng.integers(4, size=(150, 32))
    received = np.einsum("bmn,bn->bm", channel, levels[sent]) + rng.normal(0, 0.02**0.5, (150, 32))
    rows = {"targets": received, "likelihood": likelihoods.Gaussian(0.02)}
    model, losses = Model(priors.Discrete(levels), design=channel, **rows), []
    for batch in (solve_batch(model), solve_batch(model, max_iter=10)):
        odds = batch.cavity_field[..., None] * levels + batch.onsager[..., None] * levels**2 / 2
        right = np.take_along_axis(odds, sent[..., None], -1)[..., 0]
        losses.append(np.mean(np.logaddexp.reduce(odds, -1) - right))
    assert losses[0] <= losses[1]


@pytest.mark.parametrize("rate", [1e9, 1e12, 1e18])
def test_huge_counts_converge_at_once(rate):
    design = np.column_stack([np.ones(50), np.linspace(-2, 2, 50)])
    counts = np.round(rate * np.exp(0.3 * design[:, 1]))
    rows = {"targets": counts, "likelihood": likelihoods.Poisson()}
    posterior = solve(Model(priors.Gaussian(variance=100), design=design, **rows))
    assert posterior.n_iter < 10
    assert_allclose(posterior.mean, [np.log(rate), 0.3], atol=1e-6)
    assert_allclose(posterior.covariance(), np.linalg.inv(design.T * counts @ design), rtol=1e-4)


def test_huge_couplings_are_solved():
    model = Model(priors.Ising(), couplings=1e12 * (1 - np.eye(8)), fields=2)
    assert_allclose(solve(model).log_z, exact(model).log_z, rtol=0, atol=0.05)


def test_one_heavy_tailed_row_takes_few_steps():
    rows = {"targets": [12.135], "likelihood": likelihoods.StudentT(3)}
    posterior = solve(Model(priors.Exponential(), design=[[3.118, -0.431]], **rows))
    grid = np.meshgrid(*[np.arange(0.01, 20, 0.02)] * 2)
    mass = np.exp(-sum(grid)) * stats.t.pdf(12.135 - 3.118 * grid[0] + 0.431 * grid[1], 3)
    assert posterior.n_iter < 150
    errors = posterior.mean - [np.average(s, weights=mass) for s in grid]
    assert_allclose(errors / np.sqrt(posterior.variance), 0, atol=0.25)


@unconverged_is_fine
def test_one_heavy_tailed_row_seldom_depends_on_rounding():
    rows = {"targets": [12.135], "likelihood": likelihoods.StudentT(3)}
    designs = ([[3.118 + 1e-11 * k, -0.431]] for k in range(20))
    assert sum(solve(Model(priors.Exponential(), design=X, **rows)).converged for X in designs) > 12


def test_a_spectrum_past_the_eigensolver_s_limit_is_refused():
    rows = {"targets": np.zeros(40_000), "likelihood": likelihoods.Gaussian()}
    with pytest.raises(ValueError, match="LAPACK's limit is 32,766"):
        solve(Model(priors.Laplace(), design=eye_array(40_000), **rows), "spectral")


def test_the_remedies_of_an_operator_can_be_followed():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(60, 30)) / 30**0.5
    rows = {"targets": design @ rng.laplace(size=30), "likelihood": likelihoods.Gaussian(0.3)}
    operator = Model(priors.Laplace(), design=aslinearoperator(design), **rows)
    with pytest.warns(ConvergenceWarning):
        stopped = solve(operator, max_iter=2)
    assert "Raise max_iter" in stopped.diagnose().remedy
    assert "as a dense or sparse matrix" in stopped.diagnose().remedy
    assert solve(operator, max_iter=200).diagnose().reliable
    assert solve(Model(priors.Laplace(), design=design, **rows)).diagnose().reliable


def test_the_remedy_for_an_unsuited_method_gives_the_closed_form():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(40, 20)) * np.geomspace(0.01, 3, 20)
    rows = {"design": design, "targets": rng.normal(size=40), "likelihood": likelihoods.Gaussian()}
    model = Model(priors.Gaussian(), **rows)
    assert solve(model, "spectral").diagnose().remedy == "Solve with method='adaptive'."
    truth = np.linalg.inv(design.T @ design + np.eye(20)).diagonal()
    assert_allclose(solve(model, "adaptive").variance, truth)


@pytest.mark.parametrize(("size", "values", "number"), [(8, [-1, 1], 36), (6, [-3, -1, 1, 3], 151)])
def test_a_detector_that_froze_wrongly_finds_the_heavy_state(size, values, number):
    rng, states = np.random.default_rng(1), np.array(list(product(values, repeat=size)))
    design = rng.normal(size=(200, size, size))[number] / size**0.5
    sent = states[rng.integers(len(states), size=200)[number]]
    targets = design @ sent + 0.05**0.5 * rng.normal(size=(200, size))[number]
    rows = {"design": design, "targets": targets, "likelihood": likelihoods.Gaussian(0.05)}
    model = Model(priors.Discrete(values), **rows)
    assert not solve(model, "adaptive").diagnose().reliable
    truth, mixture = exact(model), solve_states(model)
    assert_allclose(solve(model).mean, truth.mean, atol=1)
    assert abs(mixture.log_z - truth.log_z) < 0.5 or not mixture.diagnose().reliable


@pytest.mark.parametrize("seed", range(4))
def test_a_slab_that_draws_seldom_visit_is_no_fault(seed):
    rng = np.random.default_rng(seed)
    design = rng.normal(size=(200, 50))
    targets = design[:, :5] @ rng.normal(size=5) + 0.5 * rng.normal(size=200)
    rows = {"design": design, "targets": targets, "likelihood": likelihoods.Gaussian(0.25)}
    assert solve(Model(priors.SpikeAndSlab(0.1), **rows)).diagnose().reliable


def test_sites_that_are_far_off_do_not_pass_for_a_fixed_point():
    # From cavities at 1e34 the means are rounding, about 1e18, where every site is flat.
    x = np.array([1.9, -3.6, 1.7, 1.3, 0.6, 0.4, 0.7]) * 1e3
    model = KernelModel(np.outer(x, x), targets=np.sign(x), likelihood=likelihoods.Probit())
    far = Cavities(mean=x * 1e31, variance=x * x)
    assert Equations(model, cheapest_form(model)).evaluate(far).residual >= 1
