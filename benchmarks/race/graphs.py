"""Exact marginals of Bayes networks, and the decoding of a long parity-check code."""

import gzip
import warnings
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from runpy import run_path

import numpy as np
from entries import Entry, Job

from adatap import solve
from adatap.formats import read_graph

EXAMPLE = Path(__file__).parents[2] / "examples" / "ldpc.py"
BITS, WORDS, NOISE, MOST_STEPS = 10_000, 100, 0.07, 200


def network(name, observed):
    """One of pgmpy's files, and the likeliest states of its first leaves."""
    path = Path(find_spec("pgmpy").origin).parent / "utils" / "example_models" / f"{name}.bif.gz"
    graph = read_graph(path)
    parents, best = {v for scope, _ in graph.factors for v in scope[:-1]}, solve(graph).best
    leaves = [v for v in range(graph.n_variables) if v not in parents][:observed]
    return path, {graph.names[v]: graph.state_names[v][best[v]] for v in leaves}


def eliminate(problem):
    graph, evidence = read_graph(problem[0]), problem[1]
    return lambda: dict(zip(graph.names, solve(graph.given(evidence)).probabilities, strict=True))


def pgmpy(problem):
    warnings.filterwarnings("ignore", category=FutureWarning, module="pgmpy")  # about its own code
    from pgmpy.inference import VariableElimination
    from pgmpy.readwrite import BIFReader

    path, evidence = problem
    model = BIFReader(string=gzip.decompress(path.read_bytes()).decode()).get_model()

    def run():
        query = partial(VariableElimination(model).query, evidence=evidence, show_progress=False)
        return {name: query([name]).values for name in model if name not in evidence}

    return run


def network_job(name, observed):
    return Job(
        f"All marginals of {name}, given {f'{observed} leaves' if observed else 'nothing'}",
        "largest distance from pgmpy's",
        partial(network, name, observed),
        lambda problem: pgmpy(problem)(),
        lambda answer, truth: (max(np.abs(answer[v] - truth[v]).max() for v in truth), ""),
        [Entry("adatap, default", eliminate), Entry("pgmpy, variable elimination", pgmpy)],
    )


def transmission():
    rng, example = np.random.default_rng(0), run_path(str(EXAMPLE))
    checks = example["regular_code"](rng, BITS)
    sent = example["code_words"](rng, checks, WORDS)
    return checks, sent ^ (rng.random(sent.shape) < NOISE), sent


def decode(problem):
    run = run_path(str(EXAMPLE))["decode"]
    return lambda: run(*problem[:2], NOISE).best


def sum_product(problem):
    from ldpc import BpDecoder
    from scipy.sparse import csr_matrix

    checks, received = csr_matrix(problem[0], dtype=np.uint8), problem[1].astype(np.uint8)
    options = {"error_rate": NOISE, "max_iter": MOST_STEPS, "bp_method": "product_sum"}

    def run():
        decoder = BpDecoder(checks, input_vector_type="received_vector", **options)
        return np.array([decoder.decode(word) for word in received])

    return run


def wrong_words(answer, sent):
    return (answer != sent).any(axis=1).sum(), f"{(answer != sent).sum():,} bits"


GRAPHS = {
    name + "-given" * bool(observed): network_job(name, observed)
    for name in ("alarm", "hailfinder", "andes")
    for observed in (0, 5)
}
GRAPHS["ldpc"] = Job(
    f"{WORDS} words of a (3, 6) code of {BITS:,} bits, {NOISE:.0%} of them flipped",
    "wrong words",
    transmission,
    lambda problem: problem[2],
    wrong_words,
    [Entry("adatap, `solve_batch`", decode), Entry("ldpc, sum-product", sum_product)],
)
