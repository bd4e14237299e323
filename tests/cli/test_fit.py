import functools
import json
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import log_ndtr, logsumexp

from adatap.cli import main

RANDOM = np.random.default_rng(0)
DOSE = RANDOM.normal(50, 10, size=80)
CURED = (DOSE - 48) / 10 + RANDOM.normal(size=80) > 0


@pytest.fixture
def run(tmp_path, capsys):
    def run(*options, labels=("0", "1"), header="dose,y", dose=DOSE, extra=""):
        rows = [f"{x},{labels[int(y)]}" for x, y in zip(dose, CURED, strict=True)]
        path = tmp_path / "trial.csv"
        path.write_text("\n".join([header, *rows, extra]), encoding="utf-8")
        status = main(["fit", str(path), "--target", "y", *options])
        output = capsys.readouterr()
        return status, json.loads(output.out) if "--json" in options else output.out, output.err

    return run


def test_example_gives_the_reference_values(capsys):
    assert main(["fit", "--example", "breast-cancer", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["n_rows"], len(result["coefficients"]), result["converged"]) == (569, 30, True)
    assert result["log_evidence"] == pytest.approx(-56.70, abs=0.02)
    assert result["loo"]["elpd"] == pytest.approx(-46.57, abs=0.02)


def test_fit_agrees_with_integration_on_a_grid(run):
    axis, step = np.linspace(-3, 3, 151, retstep=True)
    slope, constant = (grid.ravel() for grid in np.meshgrid(axis, axis))
    latent = np.outer((DOSE - DOSE.mean()) / DOSE.std(), slope) + constant
    log_rows = log_ndtr(np.where(CURED, 1, -1)[:, None] * latent)
    log_mass = log_rows.sum(axis=0) - (slope**2 + constant**2) / 2 + np.log(step**2 / (2 * np.pi))
    log_z = logsumexp(log_mass)
    loo = log_z - logsumexp(log_mass - log_rows, axis=1)
    _, result, _ = run("--json")
    assert result["log_evidence"] == pytest.approx(log_z, abs=0.01)
    assert result["loo"]["elpd"] == pytest.approx(loo.sum(), abs=0.05)
    assert result["loo"]["errors"] == np.sum(loo < np.log(0.5))
    weights, per_unit = np.exp(log_mass - log_z), slope / DOSE.std()
    for estimate, values in [
        (result["coefficients"][0], per_unit),
        (result["intercept"], constant - per_unit * DOSE.mean()),
    ]:
        mean = weights @ values
        std = np.sqrt(weights @ (values - mean) ** 2)
        assert estimate["lower"] == pytest.approx(mean - 1.96 * std, abs=0.05 * std)
        assert estimate["upper"] == pytest.approx(mean + 1.96 * std, abs=0.05 * std)


@pytest.mark.parametrize("labels", [("-1", "+1"), ("False", "True"), ("no", "yes")])
def test_every_coding_of_the_labels_gives_the_same_fit(run, labels):
    assert run("--json", labels=labels)[1]["coefficients"] == run("--json")[1]["coefficients"]


def test_positive_flips_the_signs(run):
    mean = run("--json")[1]["coefficients"][0]["mean"]
    assert run("--json", "--positive", "0")[1]["coefficients"][0]["mean"] == pytest.approx(-mean)


@pytest.mark.parametrize("dose", [DOSE + 1e6, DOSE * 1e-200, DOSE * 1e200])
def test_shift_and_units_leave_the_evidence_alone(run, dose):
    expected = run("--json")[1]["log_evidence"]
    assert run("--json", dose=dose)[1]["log_evidence"] == pytest.approx(expected)


def test_a_constant_column_changes_nothing(run):
    constant, without = run("--json", dose=[0.1] * 80)[1], run("--json", "--drop", "dose")[1]
    assert constant["log_evidence"] == pytest.approx(without["log_evidence"])
    assert constant["intercept"] == pytest.approx(without["intercept"], abs=1e-5)


def test_terminal_reports_incomplete_rows_and_keeps_names_as_text(run):
    status, output, _ = run(header="[/b]:x:\x1b,y", labels=("[red]", "yes"), extra=",yes\n3,NA")
    assert status == 0
    for text in ("[/b]:x:\\x1b", "yes against [red]", "2 incomplete", "Log evidence", "yes, in"):
        assert text in output


def test_no_convergence_has_status_3(run, monkeypatch):
    from adatap.cli import probit

    monkeypatch.setattr(probit, "solve", functools.partial(probit.solve, max_iter=1))
    status, output, error = run()
    assert status == 3
    assert "NO (max_iter" in output
    assert error.startswith("adatap: warning:")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fit", "--target"),
        ("fit absent.csv --target y", "absent.csv"),
        ("fit --example iris", "breast-cancer"),
        ("fit --example breast-cancer --target y", "--example takes no"),
        ("fit --example breast-cancer --drop size", "no column 'size'"),
        ("fit --example breast-cancer --positive sick", "'benign', 'malignant'"),
        ("fit a.csv --target y --skip-rows two", "--skip-rows"),
        ("fit --colour", "--colour"),
        ("fix", "fix"),
    ],
)
def test_bad_input_has_status_2_and_one_line(capsys, arguments, cause):
    assert main(arguments.split()) == 2
    output = capsys.readouterr()
    assert not output.out
    assert len(output.err.splitlines()) == 1
    assert cause in output.err


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "adatap", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--target" in result.stdout
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numpy", "scipy", "sklearn", "pandas", "openpyxl"}
