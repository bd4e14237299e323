"""Compute and draw three figures on Bolthausen's iteration and the Gardner formula.

They are the SK phase diagram with measured convergence over it, predicted against measured
overlaps, and the entropy of the Ising perceptron up to its capacity. See docs/bolthausen.md.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from adatap import ensembles, likelihoods, theory

POINTS = [(1, 0.5), (1.5, 0.8), (2, 0.3)]  # beta and field; the last is unstable


def late_distance(matrix, beta, field, steps):
    """The mean squared change in a step, over the last fifth of the run."""
    iterates = theory.sk_iteration(matrix, beta, field, steps).magnetizations
    return np.mean(np.diff(iterates[4 * steps // 5 :], axis=0) ** 2)


def phase_figure(matrix, resolution, steps):
    temperatures, fields = np.linspace(0.3, 1.3, resolution), np.linspace(0.05, 1.25, resolution)
    points = [(1 / temperature, field) for field in fields for temperature in temperatures]
    distances = {
        f"Measured, N = {len(matrix)}, {steps} steps": [
            late_distance(matrix, *point, steps) for point in points
        ],
        "Predicted limit": [theory.sk_prediction(*point).limit_distance for point in points],
    }
    fine_temperatures, fine_fields = np.linspace(0.25, 1.35, 50), np.linspace(0, 1.15, 50) ** 2
    grid = theory.sk_phase_diagram(1 / fine_temperatures, fine_fields[:, None])
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, (title, values) in zip(panels, distances.items(), strict=True):
        values = np.reshape(values, (resolution, resolution))
        mesh = axes.pcolormesh(temperatures, fields, values, cmap="Oranges", vmin=0, vmax=1.5)
        axes.contour(fine_temperatures, fine_fields, grid.at_number, [1], colors="black")
        axes.text(0.75, 0.9, "AT number < 1:\nthe iterates converge")
        axes.set(title=title, xlabel="temperature, 1 / beta", xlim=(0.25, 1.35), ylim=(0, 1.31))
    panels[0].set_ylabel("field")
    figure.colorbar(mesh, ax=panels, label="mean squared distance between iterates")
    return figure


def overlap_figure(matrix, steps=12):
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes, index = figure.subplots(), np.arange(1, steps + 1)
    for number, (beta, field) in enumerate(POINTS):
        run = theory.sk_iteration(matrix, beta, field, steps + 1)
        measured = run.magnetizations[1:-1] @ run.magnetizations[-1] / len(matrix)
        label = f"beta {beta}, field {field}: AT number {run.at_number:.2f}"
        axes.plot(index, run.prediction.overlaps[:steps], color=f"C{number}", label=label)
        axes.plot(index, measured, "o", color=f"C{number}")
        axes.axhline(run.overlap, color=f"C{number}", linestyle=":")
    title = f"Predicted (lines), measured at N = {len(matrix)} (dots), and q (dotted)"
    axes.set(
        title=title, xlabel="k", ylabel=f"overlap of m[k] and m[{steps + 1}]", ylim=(-0.1, 0.6)
    )
    axes.legend(loc="lower right")
    return figure


def entropy_figure(resolution):
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for margin in 0, 0.5, 1:
        capacity = theory.capacity(margin)
        step = likelihoods.Probit(noise_variance=0, margin=margin)
        alphas = np.linspace(0, capacity, 2 * resolution)
        entropies = [theory.gardner(alpha, step).free_entropy + np.log(2) for alpha in alphas]
        axes.plot(alphas, entropies, label=f"margin {margin}: capacity {capacity:.4f}")
    axes.axhline(0, color="0.4", linewidth=1)
    axes.set(
        title="Ising perceptron",
        xlabel="constraints per weight, alpha",
        ylabel="ln(number of solutions) / N",
    )
    axes.legend()
    return figure


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("figures"), help="folder for the PNGs")
    parser.add_argument("--size", type=int, default=4000, help="N; the phase diagram takes half")
    parser.add_argument("--resolution", type=int, default=11, help="cells a side of that diagram")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    if min(options.size, options.resolution) < 2 or options.seed < 0:
        parser.error("--size and --resolution must be at least 2, and --seed at least 0")
    draw = ensembles.SK(1).sample
    figures = {
        "phases": phase_figure(draw(options.size // 2, seed=options.seed), options.resolution, 60),
        "overlaps": overlap_figure(draw(options.size, seed=options.seed)),
        "entropy": entropy_figure(options.resolution),
    }
    options.output.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(options.output / f"bolthausen-{name}.png", dpi=85)
    print(f"The figures are in {options.output}")


if __name__ == "__main__":
    main()
