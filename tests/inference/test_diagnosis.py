from itertools import product

import numpy as np
import pytest
from problems import labelled, probit, rbf, sixteen_spins, sparse_recovery, symmetric
from scipy.sparse import diags_array, kronsum
from scipy.stats import multivariate_normal

from adatap import KernelModel, Model, Posterior, ensembles, exact, likelihoods, priors, solve
from adatap.inference.driver import Outcome
from adatap.inference.solver import solve_quietly
from adatap.inference.trust import diagnosis
from adatap.inference.trust.draws import Draws
from adatap.inference.trust.loops import loop_gains
from adatap.inference.weighted import Weighted


def glass(beta, size=150, field=0.3):
    couplings = symmetric(np.random.default_rng(0), size, beta)
    return Model(priors.Ising(), couplings=couplings, fields=field)


def chain(size, strength):
    return diags_array([np.full(size - 1, strength)] * 2, offsets=[-1, 1])


@pytest.mark.parametrize("seed", range(3))
def test_accepts_an_accurate_answer(seed):
    model = sixteen_spins(np.random.default_rng(seed), "full", "mixed", 0.2)
    posterior = solve(model)
    assert np.abs(posterior.mean - exact(model).mean).mean() < 0.01
    verdict = posterior.diagnose()
    assert verdict.reliable is True
    assert verdict.remedy == ""
    assert str(verdict).startswith("Reliable.\n- The iteration converged")


def test_restarts_expose_one_frozen_state_of_two():
    model = Model(priors.Ising(), couplings=0.5 * (1 - np.eye(12)), fields=0.05)
    posterior = solve(model)
    assert np.abs(posterior.mean - exact(model).mean).mean() > 0.4
    assert abs(posterior.log_z_correction()) < 0.01
    verdict = posterior.diagnose(seed=3)
    assert verdict.reliable is False
    assert "solve_states" in verdict.remedy
    assert verdict == posterior.diagnose(seed=3)


def test_a_second_state_of_no_weight_is_no_fault():
    model = Model(priors.Ising(), couplings=0.3 * (1 - np.eye(12)), fields=0.5)
    assert solve(model).diagnose().reliable


def test_a_hard_pair_is_not_hidden_by_many_easy_spins():
    couplings, fields = np.zeros((100, 100)), np.full(100, 0.1)
    couplings[0, 1] = couplings[1, 0] = 4
    assert not solve(Model(priors.Ising(), couplings=couplings, fields=fields)).diagnose().reliable


def test_large_healthy_models_are_reliable():
    rng = np.random.default_rng(0)
    points = rng.standard_normal((200, 1))
    rows = {"targets": np.sign(points[:, 0]), "likelihood": likelihoods.Probit()}
    process = solve(KernelModel(rbf(points, points, 100), **rows))
    assert process.log_z_correction() > 0.2
    assert process.diagnose().reliable
    assert solve(glass(0.8)).diagnose().reliable
    assert solve(glass(0.6), ensembles.SK(0.6)).diagnose().reliable


def test_an_early_stop_is_unreliable():
    verdict = solve_quietly(glass(0.8), max_iter=1).diagnose()
    assert not verdict.reliable
    assert "did not converge" in verdict.reasons[0]
    assert "Remedy: Raise max_iter" in str(verdict)


@pytest.mark.parametrize(
    ("name", "harmless"),
    [(name, False) for name in ("bounded_variable", "bounded_row", "beyond_spectral_edge")]
    + [(name, True) for name in ("escalation", "shortened_step", "frozen_variable")],
)
def test_only_safeguards_that_change_the_answer_count(name, harmless):
    sound = solve(probit(*labelled(np.random.default_rng(0), 30, 5)))
    outcome = Outcome(sound._solution, "converged", 0.0, sound.history, {name: 2})
    assert Posterior(sound.model, "adaptive", outcome).diagnose().reliable is harmless


@pytest.mark.parametrize("method", ["spectral", "naive", ensembles.IID()])
def test_a_method_that_does_not_suit_the_matrix_is_unreliable(method):
    model, _ = sparse_recovery(np.random.default_rng(0), "scaled", 80, 60, noise=1e-2)
    rows = {"design": model.design, "targets": model.targets, "likelihood": model.likelihood}
    verdict = solve_quietly(Model(priors.Gaussian(), **rows), method).diagnose()
    assert not verdict.reliable
    assert "method='adaptive'" in verdict.remedy


def test_the_wrong_ensemble_is_unreliable():
    assert not solve_quietly(glass(0.3), ensembles.SK(0.95)).diagnose().reliable


def test_an_answer_too_large_to_check_is_not_called_reliable(monkeypatch):
    posterior = solve(glass(0.1, 30), "naive")
    assert posterior.diagnose().reliable
    monkeypatch.setattr(diagnosis, "_MOST_OPERATIONS", 1e3)
    assert "could not be checked" in posterior.diagnose().reasons[0]


@pytest.mark.parametrize(
    ("couplings", "reliable"),
    [
        (chain(500, 3.0), True),
        (kronsum(chain(30, 0.2), chain(30, 0.2)), True),
        (kronsum(chain(4, 1.0), chain(4, 1.0)), False),
    ],
)
def test_belief_propagation_is_judged_by_its_loops(couplings, reliable):
    model = Model(priors.Ising(), couplings=couplings, fields=0.02)
    assert solve(model, "bethe").diagnose().reliable is reliable


def test_loop_gains_of_a_regular_graph():
    model = Model(priors.Ising(), couplings=-0.2 * (1 - np.eye(5)))
    assert loop_gains(model) == pytest.approx((3 * np.tanh(0.2), 3 * np.tanh(0.2) ** 2))


def test_refuses_a_bad_seed():
    with pytest.raises(ValueError, match="seed"):
        solve(glass(0.1, 5)).diagnose(seed="one")


@pytest.mark.parametrize("values", [(-1, 1), (0, 1), (0, 1, 3)], ids=str)
def test_draws_cover_discrete_variables_beside_continuous_ones(values):
    rng = np.random.default_rng(0)
    design, targets = rng.standard_normal((12, 6)) / 2, rng.standard_normal(12)
    prior = priors.Blocks([(priors.Discrete(values), 3), (priors.Gaussian(), 3)])
    noise = likelihoods.Gaussian(2)
    posterior = solve(Model(prior, design=design, targets=targets, likelihood=noise))
    # The Gaussian variables integrate out, and the others are enumerated.
    states = np.array(list(product(values, repeat=3)))
    law = multivariate_normal(targets, design[:, 3:] @ design[:, 3:].T + 2 * np.eye(12))
    mass = law.pdf(states @ design[:, :3].T)
    found = Draws.of(Weighted([posterior]), rng).weighted()
    assert found.log_z == pytest.approx(np.log(mass.mean()), abs=0.05)
    assert found.mean[:3] == pytest.approx(mass @ states / mass.sum(), abs=0.06)
    assert posterior.diagnose().reliable
