"""Structured TAP with clamping, against exact sums."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import sixteen_spins, spin_grid, symmetric
from scipy import stats

from adatap import Model, exact, likelihoods, priors, solve_states


def error(answer, truth):
    return np.abs(answer.mean - truth.mean).mean() / 2


@pytest.mark.parametrize("seed", range(8))
def test_a_model_within_the_width_is_exact_in_any_coding(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(2, 9)
    prior = priors.Discrete(rng.normal(size=2), rng.dirichlet([2, 2]))
    couplings = symmetric(rng, size, 3) + np.diag(rng.normal(size=size))
    model = Model(prior, couplings=couplings, fields=rng.normal(size=size))
    mixture, truth = solve_states(model), exact(model)
    assert_allclose(mixture.mean, truth.mean, atol=1e-4)
    assert_allclose(mixture.covariance(), truth.covariance(), atol=1e-4)
    assert_allclose(mixture.log_z, truth.log_z, atol=1e-4)


# The last column is the best figure of the row in Table 1 of Opper & Winther 2005.
@pytest.mark.parametrize(
    ("row", "published"),
    [
        (("full", "repulsive", 0.25), 0.0017),
        (("full", "mixed", 0.5), 0.0151),
        (("grid", "mixed", 2), 0.0068),
        (("grid", "attractive", 2), 0.0002),
    ],
)
def test_sixteen_spins_beat_the_published_error(row, published):
    rng = np.random.default_rng(0)
    models = [sixteen_spins(rng, *row) for _ in range(10)]
    assert np.mean([error(solve_states(m, width=2), exact(m)) for m in models]) < 0.6 * published


@pytest.mark.long
def test_a_wider_subgraph_helps_on_a_grid():
    model = spin_grid(np.random.default_rng(0), 12, 12)
    truth, answers = exact(model), [solve_states(model, width=width) for width in (0, 2, 8)]
    assert [answer.width for answer in answers] == [0, 2, 8]
    plain, narrow, wide = (error(answer, truth) for answer in answers)
    assert wide < narrow < plain
    assert wide < 0.003
    assert abs(answers[2].log_z - truth.log_z) < 0.05
    assert answers[2].diagnose()


def test_a_broad_piece_does_not_replace_the_two_modes_that_it_spans():
    size, up = 120, np.arange(121)
    model = Model(priors.Ising(), couplings=1.6 * (1 - np.eye(size)) / size)
    mass = stats.binom.pmf(up, size, 0.5) * np.exp(0.8 * ((2 * up - size) ** 2 - size) / size)
    mixture = solve_states(model, width=2)
    assert_allclose(mixture.log_z, np.log(mass.sum()), atol=0.01)
    assert_allclose(mixture.weights, [0.5, 0.5], atol=1e-6)


def test_plain_tap_is_kept_where_it_suffices():
    rng = np.random.default_rng(0)
    upper, fields = np.triu(rng.normal(size=(90, 90)), 1) / 90**0.5, rng.normal(0, 0.1, 90)
    weak, strong = (
        Model(priors.Ising(), couplings=beta * (upper + upper.T), fields=fields)
        for beta in (0.3, 1.0)
    )
    assert solve_states(weak).width == 0
    assert solve_states(strong).width > 0


@pytest.mark.long
def test_the_verdict_sees_lost_modes():
    grid = spin_grid(np.random.default_rng(2), 8, 8)
    model = Model(priors.Ising(), couplings=4 * grid.couplings, fields=grid.fields)
    mixture = solve_states(model, width=1)
    assert error(mixture, exact(model)) > 0.05
    assert "adatap.sample" in mixture.diagnose().remedy


def test_refusals():
    with pytest.raises(ValueError, match="width must be an integer of at least 0"):
        solve_states(Model(priors.Ising(), fields=[0.1, 0.2]), width=1.5)
    rows = {"design": np.eye(2), "targets": [1, 2], "likelihood": likelihoods.Gaussian()}
    with pytest.raises(ValueError, match="width needs two-valued variables with no design"):
        solve_states(Model(priors.Ising(), **rows), width=2)
