"""Solve a factor graph, and put the results in the terms of its file."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict
from difflib import get_close_matches
from typing import Any

from adatap import ConvergenceWarning, exact, solve
from adatap.cli.options import as_options
from adatap.formats.words import are_whole
from adatap.inference.graphs.posterior import GraphPosterior
from adatap.inference.graphs.solver import METHODS
from adatap.model.graph import FactorGraph

_OPTIONS = {
    "Use solve,": "Use --method auto,",
    "method='auto'": "--method auto",
    "method='bethe'": "--method bethe",
    "max_iter if": "--max-iter if",
    "given()": "--given",
    "log_z": "log_partition",
}


def observed(graph: FactorGraph, settings: list[str]) -> FactorGraph:
    """The graph given each NAME=STATE. A file with no names has numbers in their place."""
    for setting in settings:
        splits = [
            (setting[:i].strip(), setting[i + 1 :].strip())
            for i, character in enumerate(setting)
            if character == "="  # names may have one too, as in CO2=>=7.5
        ]
        if not splits:
            raise ValueError(f"--given takes NAME=STATE, not {setting!r:.80}")
        name, state = next((pair for pair in splits if pair[0] in (graph.names or ())), splits[0])
        variable = _position(name, graph.n_variables, graph.names, "a variable of this file")
        states = graph.state_names[variable] if graph.state_names else None
        count = graph.n_states[variable]
        graph = graph.given({variable: _position(state, count, states, f"a state of {name}")})
    return graph


def _position(word: str, count: int, names: Sequence[str] | None, what: str) -> int:
    """Where there are names, a number is no position: states are often named 1, 2, 3."""
    if names is None:
        if are_whole([word]) and int(word) < count:
            return int(word)
        raise ValueError(f"--given: {word!r:.80} is not {what}: they count from 0 to {count - 1}")
    if word in names:
        return names.index(word)
    lower = {name.lower(): name for name in names}
    nearest = [lower[name] for name in get_close_matches(word.lower(), lower, 10, cutoff=0)]
    listed = "the nearest are" if count > len(nearest) else "choose from"
    raise ValueError(f"--given: {word!r:.80} is not {what}: {listed} {', '.join(nearest):.400}")


def answer(
    graph: FactorGraph, method: str, best: bool, max_iter: int | None, seed: int
) -> dict[str, Any]:
    """The command's JSON object."""
    found = _solve(graph, method, max_iter)
    verdict = asdict(found.diagnose(seed=seed))
    return {
        "n_variables": graph.n_variables,
        "n_factors": len(graph.factors),
        "method": found.method,
        "converged": found.converged,
        "diagnosis": verdict | {"remedy": as_options(verdict["remedy"], _OPTIONS)},
        "log_partition": found.log_z,
        "names": graph.names,
        "state_names": graph.state_names,
        "evidence": sorted(graph.evidence.items()),
        "marginals": [marginal.tolist() for marginal in found.probabilities],
        **({"best": found.best.tolist()} if best else {}),
    }


def _solve(graph: FactorGraph, method: str, max_iter: int | None) -> GraphPosterior:
    if method not in (choices := (*METHODS, "exact")):
        raise ValueError(f"--method must be one of {', '.join(choices)}, not {method!r:.80}")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the command words its own
            return exact(graph) if method == "exact" else solve(graph, method, max_iter=max_iter)
    except (ValueError, MemoryError) as error:
        raise ValueError(as_options(str(error), _OPTIONS)) from None
