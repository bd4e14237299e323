"""`priors.Spherical` in `solve`, against large-N theory and quadrature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

from adatap import Model, ensembles, likelihoods, priors, solve, solve_states, theory
from adatap.estimators import TAPRegressor

SPHERE = priors.Spherical()


@pytest.mark.parametrize(
    ("beta", "field", "free_entropy"),
    [(0.5, 0, 0.5**2 / 4), (2, 0, 2 - 3 / 4 - np.log(2) / 2), (0.8, 0.5, 0.266444)],
)
def test_the_spherical_sk_model(beta, field, free_entropy):
    posterior = solve(Model(SPHERE, couplings=ensembles.SK(beta).sample(300, seed=0), fields=field))
    assert posterior.log_z / 300 == pytest.approx(free_entropy, rel=0.02)
    assert np.mean(posterior.mean**2 + posterior.variance) == pytest.approx(1, abs=2e-6)
    assert posterior.diagnose().reliable == (beta < 1)
    condensed = np.linalg.eigvalsh(posterior.covariance())[-1] / 300
    assert condensed == pytest.approx(max(1 - 1 / beta, 0), abs=0.06)


def test_the_spherical_perceptron():
    design = np.random.default_rng(0).normal(size=(150, 300)) / 300**0.5
    step = likelihoods.Probit(noise_variance=0, margin=0.5)
    states = solve_states(Model(SPHERE, design=design, targets=np.ones(150), likelihood=step))
    predicted = theory.gardner(0.5, step, weights="spherical")
    assert states.log_z / 300 == pytest.approx(predicted.free_entropy, abs=0.03)
    assert np.mean(states.mean**2) == pytest.approx(predicted.overlap, abs=0.03)
    assert states.diagnose().reliable


@pytest.mark.parametrize(("size", "error"), [(3, 0.04), (30, 0.004)])
def test_a_field_alone_gives_a_bessel_function(size, error):
    posterior, order = solve(Model(SPHERE, fields=np.full(size, 0.7))), size / 2 - 1
    reach = 0.7 * size
    log_z = np.log(special.iv(order, reach) * special.gamma(size / 2) * (2 / reach) ** order)
    assert posterior.log_z + posterior.log_z_correction() == pytest.approx(log_z, abs=error)
    mean = special.iv(order + 1, reach) / special.iv(order, reach)
    assert_allclose(posterior.mean, mean, atol=2 * error)
    assert posterior.marginal(0).cdf(posterior.mean[0]) == pytest.approx(0.5)


def test_three_variables_against_quadrature():
    rng = np.random.default_rng(1)
    design, couplings = rng.normal(size=(6, 3)), ensembles.SK(0.4).sample(3, seed=0)
    targets = np.sign(design @ np.ones(3))
    heights, weights = np.polynomial.legendre.leggauss(60)
    ring = np.sqrt(1 - heights**2)[:, None] * np.exp(2j * np.pi * np.arange(100) / 100)
    points = 3**0.5 * np.stack([ring.real, ring.imag, heights[:, None] + 0 * ring.real], axis=-1)
    mass = np.exp((points @ couplings * points).sum(axis=-1) / 2) * weights[:, None] / 200
    mass *= special.expit(targets * (points @ design.T)).prod(axis=-1)
    rows = {"design": design, "targets": targets, "likelihood": likelihoods.Logistic()}
    posterior = solve(Model(SPHERE, couplings=couplings, **rows))
    assert posterior.log_z + posterior.log_z_correction() == pytest.approx(
        np.log(mass.sum()), abs=0.1
    )
    assert_allclose(posterior.mean, np.tensordot(mass, points, 2) / mass.sum(), atol=0.15)
    assert not posterior.diagnose().reliable


@pytest.mark.parametrize("idle", [0, 1], ids=["plain", "with a row of no weight"])
@pytest.mark.parametrize(("rows", "scale"), [(10, 3), (100, 0.3)], ids=["wide", "negative"])
def test_gaussian_rows_against_their_eigenvalues(rows, scale, idle):
    rng = np.random.default_rng(0)
    design = rng.normal(size=(rows, 20))
    targets = design @ rng.normal(size=20) * scale
    values, vectors = np.linalg.eigh(design.T @ design)
    pull = vectors.T @ design.T @ targets

    def log_z(multiplier):
        total = values + multiplier
        own = np.sum(pull**2 / total - np.log(total) + multiplier - 1) - targets @ targets
        return (own - rows * np.log(2 * np.pi)) / 2

    best = optimize.minimize_scalar(log_z, bounds=(1e-6 - values[0], 1e3))
    at = np.arange(rows + idle)
    given = {"design": design[at % rows], "targets": targets[at % rows], "weights": at < rows}
    posterior = solve(Model(SPHERE, likelihood=likelihoods.Gaussian(1), **given))
    assert posterior.log_z == pytest.approx(best.fun, abs=1e-6)
    assert_allclose(posterior.mean, vectors @ (pull / (values + best.x)), atol=1e-4)
    assert_allclose(1 / posterior.variance + posterior.onsager, best.x, atol=1e-3)
    assert posterior.diagnose().reasons


def test_states_of_a_likelihood_that_hides_the_sign():
    rng = np.random.default_rng(0)
    design, signal = rng.normal(size=(30, 4)), np.array([1.0, -1, 1, 1])
    rows = {"design": design, "targets": np.abs(design @ signal)}
    states = solve_states(Model(SPHERE, likelihood=likelihoods.Magnitude(0.1), **rows), n_starts=1)
    assert_allclose(states.weights, 0.5, atol=1e-3)
    assert_allclose(np.abs(states.states[0].mean), 1, atol=0.05)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: solve(Model(SPHERE, fields=[1, 1]), "naive"), "needs method='adaptive'"),
        (lambda: Model(priors.Blocks([(SPHERE, 2)]), fields=[1, 1]), "the whole prior"),
        (lambda: TAPRegressor(prior=SPHERE).fit(np.eye(3), [1, 2, 3]), "use it in solve"),
    ],
)
def test_what_does_not_apply_says_so(call, message):
    with pytest.raises(ValueError, match=message):
        call()
