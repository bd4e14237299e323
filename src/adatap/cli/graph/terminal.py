"""The results of `adatap graph` as text."""

import math
from typing import Any

from adatap.cli.terminal import print_facts
from adatap.numerics.text import printable

_BAR = 20
_METHODS = {
    "elimination": "elimination (exact)",
    "bethe": "belief propagation",
    "kikuchi": "belief propagation on Kikuchi's regions",
    "join-graph": "belief propagation on join graphs",
}


def print_answer(result: dict[str, Any]) -> None:
    """The marginals first, so that the verdict stays on screen below a long table."""
    marginals, evidence, best = result["marginals"], dict(result["evidence"]), result.get("best")
    names = [printable(str(name)) for name in result["names"] or range(len(marginals))]
    states = [
        [printable(str(state)) for state in each]
        for each in result["state_names"] or (range(len(marginal)) for marginal in marginals)
    ]
    left = max(len("variable"), *map(len, names))
    middle = max(len("state"), *(len(state) for each in states for state in each))
    print(f"{'variable':<{left}}  {'state':<{middle}}  probability")
    for variable, marginal in enumerate(marginals):
        name = names[variable]
        for state in [evidence[variable]] if variable in evidence else range(len(marginal)):
            share = marginal[state]
            number = f"{share:.2e}" if 0 < share < 1e-4 else f"{share:.6f}"
            bar = "given" if variable in evidence else "#" * round(_BAR * share)
            mark = "best" if best and best[variable] == state and variable not in evidence else ""
            label = f"{name:<{left}}  {states[variable][state]:<{middle}}"
            print(f"{label}  {number:>11}  {bar:<{_BAR}}  {mark}".rstrip())
            name = ""
    print()
    print_facts(_facts(result), result["diagnosis"])


def _facts(result: dict[str, Any]) -> list[tuple[str, str]]:
    facts = {"Variables": f"{result['n_variables']:,}", "Factors": f"{result['n_factors']:,}"}
    source = f" (with the evidence in {result['evidence_file']})" if result["evidence_file"] else ""
    facts["Observed"] = f"{len(result['evidence']):,}{source}"
    facts["Method"] = _METHODS.get(result["method"], result["method"])
    log_z = round(result["log_partition"], 12) + 0.0  # so that rounding gives no -0.000000
    facts["Log partition"] = f"{log_z:.6f} (natural log), {log_z / math.log(10):.6f} (log10)"
    if "best" in result:
        sure = result["method"] == "elimination"
        facts["Best"] = "the likeliest joint state" if sure else "the end of a local search"
    return list(facts.items())
