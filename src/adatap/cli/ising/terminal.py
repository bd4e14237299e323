"""The results of `adatap ising` as text."""

from itertools import combinations
from typing import Any

from adatap.cli.terminal import print_facts
from adatap.numerics.text import printable


def print_answer(result: dict[str, Any]) -> None:
    """The marginals first, so that the verdict stays on screen below a long table."""
    labels = [printable(str(label)) for label in result["labels"]]
    width, clamped = max(8, *map(len, labels)), set(result["clamped"])
    print(f"{'variable':<{width}}  P({'+1' if result['values'][0] else '1'})")
    for name, label, marginal in zip(labels, result["labels"], result["marginals"], strict=True):
        print(f"{name:<{width}}  {marginal:.6f}" + ("  clamped" if label in clamped else ""))
    if "correlations" in result:
        print(f"\n{'i':<{width}}  {'j':<{width}}  E[x_i x_j]  covariance")
        for i, j in combinations(range(len(labels)), 2):
            numbers = f"{result['correlations'][i][j]:10.6f}  {result['covariance'][i][j]:10.6f}"
            print(f"{labels[i]:<{width}}  {labels[j]:<{width}}  {numbers}")
    print()
    print_facts(_facts(result), result["diagnosis"])


def _facts(result: dict[str, Any]) -> list[tuple[str, str]]:
    weights = result["state_weights"]
    coding = "-1/+1" if result["values"][0] else "0/1"
    method = result["method"]
    if weights:
        listed = ", ".join(f"{weight:.3g}" for weight in weights)
        mixed = f"a mixture of {len(weights)} states, of weights {listed}"
        name = f"structured TAP of width {result['width']}" if result["width"] else "adaptive TAP"
        method = f"{name}: {mixed if len(weights) > 1 else 'one state'}"
    symbols = {-1: "-", 0: "0", 1: "+" if result["values"][0] else "1"}
    worth = f"energy {result['best_energy']:.10g}"
    if result["best_cut"] is not None and result["beta"] < 0:
        worth += f", cut {result['best_cut']:.10g}"
    if result["method"] in ("states", "tempering"):
        worth += "; the best that tempering saw"
    return [
        ("Read as", result["convention"]),
        *(("Note", note) for note in result["notes"]),
        ("Variables", f"{result['n_variables']:,}, coded {coding}"),
        ("Couplings", f"{result['n_couplings']:,}"),
        ("Beta", f"{result['beta']:g}"),
        ("Method", method),
        ("Log partition", f"{result['log_partition']:.6f} (natural log)"),
        ("Best state", "".join(symbols[value] for value in result["best"])),
        ("", worth),
    ]
