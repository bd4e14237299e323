"""Draw the phase diagram of the Hopfield model, and recall beside its theory.

See docs/theory.md.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import brentq

from adatap import Model, ensembles, priors, solve, theory

LOADS = [0.02, 0.05, 0.1]


def heaviest_up_to(beta):
    """The alpha below which retrieval outweighs the spin glass."""

    def lead(alpha):
        glass = theory.replica(ensembles.Hopfield(alpha, beta))
        return theory.hopfield(alpha, beta).free_entropy - glass.free_entropy

    capacity = theory.hopfield_capacity(beta)
    return brentq(lead, capacity / 4, capacity, xtol=1e-5)


def draw_phases(axes, resolution):
    temperatures = np.linspace(0.02, 0.95, resolution)
    heights, alphas = np.append(temperatures, 1), np.linspace(0, 0.4, 50) ** 2
    capacities = [theory.hopfield_capacity(1 / t) for t in heights]
    heaviest = [*(heaviest_up_to(1 / t) for t in temperatures), 0]
    axes.fill_betweenx(heights, capacities, color="C0", alpha=0.2, linewidth=0)
    axes.fill_betweenx(heights, heaviest, color="C0", alpha=0.3, linewidth=0)
    axes.plot(capacities, heights, heaviest, heights, alphas, 1 + np.sqrt(alphas), color="black")
    axes.text(0.01, 1.33, "paramagnet")
    axes.text(0.09, 0.8, "spin glass")
    axes.text(0.058, 0.12, "retrieval is\nmetastable")
    axes.text(0.004, 0.12, "retrieval is\nheaviest")
    axes.set(xlabel="patterns per spin, alpha", ylabel="temperature, 1 / beta", title="Phases")
    axes.set(xlim=(0, 0.16), ylim=(0.02, 1.45))


def draw_recall(axes, size, resolution, rng):
    """Dots stop at four fifths of the capacity: nearer to it, a finite network may forget."""
    temperatures = np.linspace(0.02, 1, 4 * resolution)
    for number, alpha in enumerate(LOADS):
        curve = [theory.hopfield(alpha, 1 / t).retrieval for t in temperatures]
        axes.plot(temperatures, curve, color=f"C{number}", label=f"alpha {alpha}")
        patterns = rng.choice([-1.0, 1.0], (round(alpha * size), size))
        couplings = (patterns.T @ patterns - len(patterns) * np.eye(size)) / size
        for t in np.arange(0.1, 1, 0.1):
            if alpha < 0.8 * theory.hopfield_capacity(1 / t):
                posterior = solve(Model(priors.Ising(), couplings=couplings / t), init=patterns[0])
                axes.plot(t, posterior.mean @ patterns[0] / size, "o", color=f"C{number}")
    axes.set(xlabel="temperature, 1 / beta", ylabel="overlap with the pattern")
    axes.set(title=f"Theory (lines), and solve at N = {size} (dots)")
    axes.legend(loc="upper right")


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("figures"), help="folder for the PNG")
    parser.add_argument("--size", type=int, default=1000, help="N")
    parser.add_argument("--resolution", type=int, default=20, help="points on a phase boundary")
    options = parser.parse_args(arguments)
    if options.size < 50 or options.resolution < 1:
        parser.error("--size must be at least 50, and --resolution at least 1")
    figure = Figure(figsize=(9.5, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    draw_phases(left, options.resolution)
    draw_recall(right, options.size, options.resolution, np.random.default_rng(0))
    options.output.mkdir(parents=True, exist_ok=True)
    figure.savefig(options.output / "hopfield.png", dpi=85)
    print(f"The figure is in {options.output}")


if __name__ == "__main__":
    main()
