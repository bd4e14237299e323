"""`adatap graph`: marginals and the log partition function of a discrete network."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from adatap.cli.options import Encoding, Evidence, Json, NoEvidence, chosen_evidence
from adatap.cli.status import end_unconverged, plain_warnings

File = Annotated[Path, Argument(metavar="FILE", help="A UAI or BIF file, perhaps ending in .gz.")]
Given = Annotated[
    list[str] | None, Option(metavar="NAME=STATE", help="An observation; may be repeated.")
]
Method = Annotated[str, Option(metavar="NAME", help="auto, exact, bethe or kikuchi.")]
Best = Annotated[bool, Option("--best", help="Also give the likeliest joint state.")]
MaxIter = Annotated[int | None, Option(metavar="N", min=1, help="The most steps to approximate.")]
Seed = Annotated[int, Option(metavar="N", min=0, help="For the checks of the verdict.")]


def graph(
    file: File,
    given: Given = None,
    method: Method = "auto",
    best: Best = False,
    evidence: Evidence = None,
    no_evidence: NoEvidence = False,
    encoding: Encoding = None,
    max_iter: MaxIter = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Marginals and the log partition function of a discrete Bayes or Markov network."""
    from adatap.cli.graph.answer import answer, observed
    from adatap.cli.graph.terminal import print_answer
    from adatap.cli.terminal import print_json
    from adatap.formats.graphs.reader import read_with_source

    with plain_warnings():
        model, source = read_with_source(file, chosen_evidence(evidence, no_evidence), encoding)
        result = answer(observed(model, given or []), method, best, max_iter, seed)
    result["evidence_file"] = str(source) if source else None
    (print_json if as_json else print_answer)(result)
    if not result["converged"]:
        end_unconverged("the iteration", "these results")
