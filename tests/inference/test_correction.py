import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from problems import labelled, probit, sixteen_spins, sparse_recovery
from scipy.stats import norm

from adatap import KernelModel, Model, ensembles, exact, likelihoods, priors, solve
from adatap.inference.trust import correction


@pytest.mark.parametrize("row", [("repulsive", 0.25), ("mixed", 0.25), ("attractive", 0.06)])
def test_cuts_the_error_of_weakly_coupled_spins_fivefold(row):
    rng, errors = np.random.default_rng(0), []
    for _ in range(10):
        model = sixteen_spins(rng, "full", *row)
        posterior = solve(model)
        error = exact(model).log_z - posterior.log_z
        errors.append([error, error - posterior.log_z_correction()])
    before, after = np.abs(errors).mean(axis=0)
    assert after < before / 5


@pytest.mark.parametrize("weights", [1, [3, 1, 0, 2, 1, 0.5]])
def test_finds_most_of_a_probit_models_error(weights):
    design, targets = labelled(np.random.default_rng(1), 6, 2)
    posterior = solve(probit(design, targets, noise=0.2, weights=weights))
    axis, step = np.linspace(-7, 7, 200, retstep=True)
    grid = np.reshape(np.meshgrid(axis, axis), (2, -1)).T
    rows = weights * norm.logcdf(targets * (grid @ design.T) / np.sqrt(0.2))
    truth = np.log(np.exp(rows.sum(axis=1) + norm.logpdf(grid).sum(axis=1)).sum() * step**2)
    assert posterior.log_z_correction() == pytest.approx(truth - posterior.log_z, rel=0.3)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(2, 12), st.integers(2, 12))
def test_weights_repeated_rows_and_kernels_agree(seed, rows, columns):
    rng = np.random.default_rng(seed)
    (design, targets), counts = labelled(rng, rows, columns), rng.integers(1, 4, rows)
    models = (
        probit(design, targets, weights=counts),
        probit(design.repeat(counts, axis=0), targets.repeat(counts)),
        KernelModel(
            design @ design.T, targets=targets, likelihood=likelihoods.Probit(), weights=counts
        ),
    )
    first, *others = (solve(model, tol=1e-9).log_z_correction() for model in models)
    assert others == pytest.approx([first, first], rel=1e-5, abs=1e-10)


def test_both_forms_agree_when_variables_and_rows_are_non_gaussian():
    design, targets = labelled(np.random.default_rng(2), 9, 14)
    rows = {"design": design, "targets": targets, "likelihood": likelihoods.Probit()}
    wide = solve(Model(priors.Ising(), **rows), tol=1e-9)
    square = solve(Model(priors.Ising(), couplings=np.zeros((14, 14)), **rows), tol=1e-9)
    assert wide.log_z_correction() == pytest.approx(square.log_z_correction(), rel=1e-6)
    assert wide.log_z_correction() == pytest.approx(exact(wide.model).log_z - wide.log_z, rel=0.3)


def test_both_forms_agree_with_negative_sites():
    model, _ = sparse_recovery(np.random.default_rng(0), "iid", 30, 50, noise=0.01)
    rows = {"design": model.design, "targets": model.targets, "likelihood": model.likelihood}
    wide = solve(model, tol=1e-9)
    square = solve(Model(model.prior, couplings=np.zeros((50, 50)), **rows), tol=1e-9, init=wide)
    assert (wide.onsager + 1 / wide.variance).min() < 0
    assert wide.log_z_correction() == pytest.approx(square.log_z_correction(), rel=1e-6)


def test_vanishes_where_the_answer_is_exact():
    design, targets = labelled(np.random.default_rng(0), 8, 3)
    rows = {"design": design, "targets": targets, "likelihood": likelihoods.Gaussian()}
    assert solve(Model(priors.Gaussian(), **rows)).log_z_correction() == 0
    assert solve(Model(priors.Ising(), fields=[0.3, 900])).log_z_correction() == 0
    frozen = Model(priors.Ising(), couplings=1 - np.eye(3), fields=[900, -200, 0.1])
    assert solve(frozen).log_z_correction() == pytest.approx(0, abs=1e-12)


def test_a_sample_of_sites_estimates_the_whole_sum(monkeypatch):
    posterior = solve(probit(*labelled(np.random.default_rng(0), 800, 4, 0.05), noise=0.003))
    whole = posterior.log_z_correction()
    monkeypatch.setattr(correction, "MOST_SITES", 100)
    estimates = [posterior._correction(seed).total for seed in range(30)]
    assert np.std(estimates) > 0
    assert np.mean(estimates) == pytest.approx(whole, rel=0.1)


def test_many_rows_need_no_square_array():
    posterior = solve(probit(*labelled(np.random.default_rng(0), 20_000, 5)))
    tracemalloc.start()
    value = posterior.log_z_correction()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert abs(value) < 0.01
    assert peak < 100e6


@pytest.mark.parametrize("method", ["naive", "spectral", ensembles.SK(0.5)])
def test_other_methods_name_the_adaptive_one(method):
    model = sixteen_spins(np.random.default_rng(0), "full", "mixed", 0.1)
    with pytest.raises(ValueError, match="method='adaptive'"):
        solve(model, method).log_z_correction()
