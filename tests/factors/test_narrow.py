"""The short rules for narrow cavities, against a long rule over the density alone."""

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

from adatap import likelihoods
from adatap.likelihoods.narrow import narrow_response
from adatap.likelihoods.rows import Rows

NODES = np.linspace(-10, 10, 401)[:, None]  # close enough for a count of thousands
WEIGHTS = stats.norm.pdf(NODES)
SIGNS = stats.rv_discrete(values=([-1, 1], [0.5, 0.5]))
CASES = {
    "logistic": (likelihoods.Logistic(), lambda h: SIGNS),
    "poisson": (likelihoods.Poisson(), lambda h: stats.poisson(np.exp(h))),
    "overdispersed": (likelihoods.NegativeBinomial(0.5), lambda h: stats.poisson(np.exp(h))),
    "gamma": (likelihoods.Gamma(3), lambda h: stats.gamma(3, scale=np.exp(h) / 3)),
    "weighted probit": (likelihoods.Probit().power(0.6), lambda h: SIGNS),
    "weighted poisson": (likelihoods.Poisson().power(0.3), lambda h: stats.poisson(np.exp(h))),
    "student": (likelihoods.StudentT(2.5, 0.7), lambda h: stats.t(2, h)),
}


def tilted(log_density, mean, variance):
    """The log mass, and the mean and variance in units of the cavity's deviation."""
    logs = log_density(mean + np.sqrt(variance) * NODES) + np.log(WEIGHTS / WEIGHTS.sum())
    shares = special.softmax(logs, axis=0)
    shift = (shares * NODES).sum(axis=0)
    return special.logsumexp(logs, axis=0), shift, (shares * (NODES - shift) ** 2).sum(axis=0)


@pytest.mark.parametrize("name", CASES)
@given(seed=st.integers(0, 10_000), widest=st.floats(-5, -1))
def test_every_rule_and_the_wide_rows_among_them(name, seed, widest):
    rng, (likelihood, law) = np.random.default_rng(seed), CASES[name]
    mean, variance = rng.normal(0, 1.5, 200), 10 ** rng.uniform(widest - 3, widest, 200)
    targets = 1.0 * law(mean).rvs(size=200, random_state=rng)
    assert len(narrow_response(Rows(likelihood, targets, mean, variance))[1]) < 100
    log_mass, shift, ratio = tilted(lambda h: likelihood.log_density(targets, h), mean, variance)
    found = likelihood.response(targets, mean, variance)
    assert_allclose(found.log_partition, log_mass, atol=1e-9, rtol=0)
    assert_allclose(found.slope * np.sqrt(variance), shift, atol=1e-9, rtol=0)
    assert_allclose(found.variance_ratio, ratio, atol=1e-9, rtol=0)


def test_the_gradient_of_student_t_with_parameters_for_each_row():
    rng = np.random.default_rng(0)
    targets, mean = rng.standard_t(2, 3000), rng.normal(size=3000)
    variance = 10 ** rng.uniform(-6, -1.5, 3000)
    given = {"df": rng.uniform(1, 9, 3000), "scale": rng.uniform(0.7, 2, 3000)}

    def log_mass(df, scale):
        return tilted(lambda h: stats.t.logpdf(targets, df, h, scale), mean, variance)[0]

    for name, found in likelihoods.StudentT(**given).gradient(targets, mean, variance).items():
        below, above = (log_mass(**given | {name: given[name] + k}) for k in (-1e-5, 1e-5))
        assert_allclose(found, (above - below) / 2e-5, atol=1e-6)


def test_a_count_of_a_trillion_keeps_its_digits():
    count, variance = 1e12, 1e-15
    found = likelihoods.Poisson().response(np.array([count]), np.log([count]), np.array([variance]))
    assert_allclose(found.curvature, 1 / (1 / count + variance), rtol=1e-9)
    assert_allclose(found.log_partition, -np.log(2 * np.pi * count * (1 + count * variance)) / 2)


@pytest.mark.parametrize("dispersion", [1e-6, 1e-4, 0.009, 0.011, 0.019, 0.021])
@pytest.mark.parametrize("count", [0, 1, 7, 300])
def test_overdispersion_near_the_poisson_limit_keeps_its_digits(dispersion, count):
    with mpmath.workdps(40):
        r, rate = 1 / mpmath.mpf(dispersion), mpmath.e
        mass = (
            mpmath.binomial(count + r - 1, count) * rate**count * r**r / (rate + r) ** (count + r)
        )
        expected = float(mpmath.log(mass))
    found = likelihoods.NegativeBinomial(dispersion).log_density(count, 1.0)
    assert_allclose(found, expected, rtol=1e-13, atol=1e-12)
