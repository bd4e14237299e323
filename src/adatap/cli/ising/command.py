"""`adatap ising`: marginals and the log partition function of a binary pairwise model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from adatap.cli.options import Decimal, Encoding, Evidence, Json, NoEvidence, chosen_evidence
from adatap.cli.status import end_unconverged, plain_warnings

File = Annotated[Path, Argument(metavar="FILE", help="UAI, COO, QUBO, i,j,w edges or a matrix.")]
Beta = Annotated[float, Option(metavar="B", help="The inverse temperature; negative for max-cut.")]
Correlations = Annotated[bool, Option("--correlations", help="Also give those of every pair.")]
Format = Annotated[
    str | None, Option(metavar="NAME", help="uai, coo, qubo, biqmac, edges, mtx or numpy.")
]
Vartype = Annotated[str | None, Option(metavar="NAME", help="spin (-1/+1) or binary (0/1).")]
Seed = Annotated[int, Option(metavar="N", min=0, help="For the search for states, and tempering.")]
Starts = Annotated[int | None, Option(metavar="N", min=1, help="The most starts of that search.")]
Width = Annotated[
    int | None, Option(metavar="N", min=0, help="The most treewidth that TAP sums exactly.")
]
Sweeps = Annotated[int | None, Option(metavar="N", min=10, help="The most sweeps of tempering.")]


def ising(
    file: File,
    beta: Beta = 1.0,
    correlations: Correlations = False,
    format: Format = None,
    vartype: Vartype = None,
    evidence: Evidence = None,
    no_evidence: NoEvidence = False,
    decimal: Decimal = None,
    encoding: Encoding = None,
    seed: Seed = 0,
    starts: Starts = None,
    as_json: Json = False,
    width: Width = None,
    sweeps: Sweeps = None,
) -> None:
    """Marginals, the log partition function and the best state of a binary pairwise model."""
    from adatap.cli.ising.answer import answer
    from adatap.cli.ising.solving import Effort
    from adatap.cli.ising.terminal import print_answer
    from adatap.cli.terminal import print_json
    from adatap.formats import read_ising

    with plain_warnings():
        problem = read_ising(
            file,
            format=format,
            vartype=vartype,
            evidence=chosen_evidence(evidence, no_evidence),
            decimal=decimal,
            encoding=encoding,
        )
        result = answer(problem, beta, correlations, Effort(seed, starts, width, sweeps))
    (print_json if as_json else print_answer)(result)
    if not result["converged"]:
        end_unconverged("the iteration", "these results")
