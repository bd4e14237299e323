"""Compute and draw Figs. 1-4 of Opper & Winther 2001, Phys. Rev. E 64, 056131.

Figs. 1-3 compare leave-one-out fields from the cavities with those from refits. Fig. 4 compares
the free energies under four Onsager terms with replica theory. See docs/papers.md.
"""

import argparse
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from rich.console import Console
from rich.progress import track

from adatap import ConvergenceWarning, Model, ensembles, likelihoods, priors, solve, theory

N_WEIGHTS, NOISE_VARIANCE = 60, 0.2  # of Fig. 4
STYLES = {
    "adaptive": {"marker": "*", "color": "C0", "zorder": 3},
    "self-averaging": {"marker": "o", "color": "C1", "markerfacecolor": "none", "markersize": 8},
    "Hopfield": {"marker": "x", "color": "C2"},
    "SK": {"marker": "^", "color": "C3", "markerfacecolor": "none"},
}
GUIDE = {"color": "0.4", "linestyle": "--", "linewidth": 1}
WHERE_TO_GET_SONAR = """\
Fig. 3 needs the Sonar data of Gorman & Sejnowski 1988: "Connectionist Bench (Sonar, Mines vs.
Rocks)" in the UCI Machine Learning Repository, https://archive.ics.uci.edu/dataset/151.
Pass its sonar.all-data to use all 208 rows. For the paper's 104, pass a CSV with the header
V1,...,V60,label,split in which the original training rows have split = train."""


class LeaveOneOut(NamedTuple):
    """Each row's label times its left-out field, found in two ways. Negative is an error."""

    cavity: np.ndarray
    refitted: np.ndarray
    variance: np.ndarray
    unconverged: int

    @property
    def distance(self):
        return np.sqrt(np.mean((self.cavity - self.refitted) ** 2))

    @property
    def errors(self):
        return int(np.sum(self.cavity < 0)), int(np.sum(self.refitted < 0))


def progress(items, description):
    return track(items, description=f"{description:<24}", console=Console(stderr=True))


def perceptron(size, rng):
    """As many random inputs as weights, labelled without noise by a random teacher."""
    design = rng.standard_normal((size, size)) / np.sqrt(size)
    return design, np.sign(design @ rng.standard_normal(size))


def read_sonar(path):
    """Standardised columns over sqrt(60), with a bias column on that scale, and -1/+1 labels."""
    columns = [*(f"V{i}" for i in range(1, 61)), "label"]
    table = pd.read_csv(path)
    if "label" not in table and table.shape[1] == len(columns):
        table = pd.read_csv(path, names=columns)
    if not set(columns) <= set(table):
        raise ValueError("it must hold the columns V1 to V60 and label, or those 61 with no header")
    if "split" in table:
        table = table[table["split"] == "train"]
    features, labels = table[columns[:-1]].to_numpy(float), table["label"]
    if labels.nunique() != 2 or table[columns].isna().any(axis=None):
        raise ValueError("its training rows must have two distinct labels and no empty cell")
    standardised = (features - features.mean(axis=0)) / features.std(axis=0)
    design = np.c_[standardised, np.ones(len(table))] / np.sqrt(60)
    return design, np.where(labels == labels.iloc[0], 1.0, -1.0)


def leave_one_out(design, targets, noise_variance, title=""):
    """For each method, the cavities of one fit beside a fresh fit without each row in turn."""
    likelihood, rows = likelihoods.Probit(noise_variance), np.arange(len(targets))

    def fit(kept, method):
        data = {"design": design[kept], "targets": targets[kept], "likelihood": likelihood}
        return solve(Model(priors.Gaussian(), **data), method)

    results = {}
    for name, method in {"adaptive": "adaptive", "self-averaging": ensembles.IID()}.items():
        whole = fit(rows, method)
        refitted, unconverged = np.empty(len(rows)), int(not whole.converged)
        for row in progress(rows, f"{title} {name}"):
            refit = fit(rows != row, method)
            refitted[row] = design[row] @ refit.mean
            unconverged += not refit.converged
        results[name] = LeaveOneOut(
            targets * whole.loo.mean, targets * refitted, whole.loo.variance, unconverged
        )
    return results


def regression_free_energies(n_rows, rng):
    """(Onsager term, -ln P(y), converged) for one data set from a noise-free binary teacher."""
    design = rng.standard_normal((n_rows, N_WEIGHTS)) / np.sqrt(N_WEIGHTS)
    targets = design @ rng.choice([-1.0, 1.0], N_WEIGHTS)
    likelihood = likelihoods.Gaussian(NOISE_VARIANCE)
    data = Model(priors.Ising(), design=design, targets=targets, likelihood=likelihood)
    # SK and Hopfield describe couplings, so expand the likelihood's square and keep its constant.
    spins = Model(
        priors.Ising(),
        couplings=-design.T @ design / NOISE_VARIANCE,
        fields=design.T @ targets / NOISE_VARIANCE,
    )
    constant = np.sum(targets**2 / NOISE_VARIANCE + np.log(2 * np.pi * NOISE_VARIANCE)) / 2
    for name, model, method, shift in [
        ("adaptive", data, "adaptive", 0),
        ("self-averaging", data, ensembles.IID(variance=1 / N_WEIGHTS), 0),
        ("Hopfield", spins, ensembles.Hopfield(n_rows / N_WEIGHTS, 0.99), constant),
        ("SK", spins, ensembles.SK(1), constant),
    ]:
        posterior = solve(model, method)
        yield name, shift - posterior.log_z, posterior.converged


def simulate_free_energies(sizes, runs, rng):
    """A table with a line for each training set size, run and Onsager term."""
    records = [
        (n_rows, *record)
        for n_rows in progress(np.repeat(sizes, runs), "Fig. 4 simulation")
        for record in regression_free_energies(n_rows, rng)
    ]
    return pd.DataFrame(records, columns=["M", "term", "free_energy", "converged"])


def replica_free_energies(sizes):
    """The large-N prediction at each size: the lower of the two branches, where two exist."""

    def branch(n_rows, informed):
        point = theory.teacher_student(
            n_rows / N_WEIGHTS,
            priors.Ising(),
            likelihoods.Gaussian(NOISE_VARIANCE),
            teacher_likelihood=likelihoods.Gaussian(0),
            informed=informed,
        )
        return -N_WEIGHTS * point.free_entropy

    values = [min(branch(n, False), branch(n, True)) for n in progress(sizes, "Fig. 4 replica")]
    return pd.Series(values, index=sizes)


def draw_leave_one_out(results, title):
    figure = Figure(figsize=(8, 3.5), layout="constrained")
    fields, variances = figure.subplots(1, 2)
    for name, result in results.items():
        wrong = (result.cavity < 0) | (result.refitted < 0)
        label = f"{name}: {result.errors[0]} errors, {result.errors[1]} refitted"
        fields.plot(
            result.refitted[wrong], result.cavity[wrong], ls="", label=label, **STYLES[name]
        )
    fields.axline((0, 0), slope=1, **GUIDE)
    fields.set(xlabel="Label times refitted field", ylabel="Label times cavity field")
    fields.set_title("Rows that either estimate misclassifies", fontsize="medium")
    fields.legend(fontsize="small")
    variances.hist(results["adaptive"].variance, bins=20, label="adaptive")
    variances.axvline(results["self-averaging"].variance.mean(), color="C1", label="self-averaging")
    variances.set(xlabel="Cavity variance", ylabel="Rows")
    variances.set_title("All rows", fontsize="medium")
    variances.legend(fontsize="small")
    figure.suptitle(title)
    return figure


def draw_free_energies(means, replica, runs):
    figure = Figure(figsize=(6.5, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.plot(replica, label="replica theory", **GUIDE)
    for name, style in STYLES.items():
        axes.plot(means[name], ls="", label=name, **style)
    axes.set(xlabel="Training set size M", ylabel="Free energy, -ln P(y)")
    axes.set_title(f"Fig. 4. Regression with {N_WEIGHTS} binary weights, mean of {runs} runs")
    axes.legend()
    return figure


def leave_one_out_figure(number, subject, problem, noise_variance):
    results = leave_one_out(*problem, noise_variance, f"Fig. {number}")
    title = f"Fig. {number}. {subject}, M = {len(problem[0])}"
    lines = {name: (*r.errors, r.distance, r.unconverged) for name, r in results.items()}
    columns = ["cavity errors", "refit errors", "rms distance", "unconverged"]
    table = pd.DataFrame.from_dict(lines, orient="index", columns=columns)
    print(title, table.to_string(float_format="{:.4f}".format), sep="\n", end="\n\n")
    return draw_leave_one_out(results, title)


def free_energy_figure(runs, rng):
    simulated = simulate_free_energies(range(10, 81, 5), runs, rng)
    replica = replica_free_energies(range(10, 81))
    means = simulated.pivot_table("free_energy", "M", "term", sort=False)
    table = means.sub(replica[means.index], axis=0).rename_axis(columns=None)
    table.insert(0, "replica", replica)
    print("Fig. 4. The replica free energy, and each term's mean excess over it")
    print(table.reset_index().to_string(index=False, float_format="{:.2f}".format))
    failed = (~simulated["converged"]).groupby(simulated["term"], sort=False).sum()
    counts = ", ".join(f"{name} {count}" for name, count in failed.items())
    print(f"Unconverged, and kept in the means, of {runs * len(means)} runs each: {counts}\n")
    return draw_free_energies(means, replica, runs)


def figures(sonar, runs, seed):
    """Yield each figure with its number. Each has its own random stream."""
    first, second, fourth = np.random.default_rng(seed).spawn(3)
    yield 1, leave_one_out_figure(1, "Noise-free perceptron, N = 100", perceptron(100, first), 0)
    yield 2, leave_one_out_figure(2, "Noise-free perceptron, N = 200", perceptron(200, second), 0)
    if sonar is None:
        print(WHERE_TO_GET_SONAR, end="\n\n")
    else:
        yield 3, leave_one_out_figure(3, "Sonar", sonar, 0.5)
    yield 4, free_energy_figure(runs, fourth)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sonar", nargs="?", type=Path, help="the Sonar file, for Fig. 3")
    parser.add_argument("--output", type=Path, default=Path("figures"), help="folder for the PNGs")
    parser.add_argument("--runs", type=int, default=100, help="data sets a point in Fig. 4")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    if options.runs < 1 or options.seed < 0:
        parser.error("--runs must be positive and --seed must not be negative")
    try:
        sonar = None if options.sonar is None else read_sonar(options.sonar)
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {options.sonar}: {error}\n{WHERE_TO_GET_SONAR}")
    options.output.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the tables count these
        for number, figure in figures(sonar, options.runs, options.seed):
            figure.savefig(options.output / f"opper-winther-{number}.png", dpi=90)
    print(f"The figures are in {options.output}")


if __name__ == "__main__":
    main()
