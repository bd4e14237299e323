"""Race adatap against its peers and print one Markdown table: `make bench ROWS="probit ising"`."""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

# Set before any library loads. With one thread, CPU time is little changed by other load.
os.environ.update(
    OPENBLAS_NUM_THREADS="1",
    OMP_NUM_THREADS="1",
    MKL_NUM_THREADS="1",
    VECLIB_MAXIMUM_THREADS="1",
    JAX_PLATFORMS="cpu",
    XLA_FLAGS="--xla_cpu_multi_thread_eigen=false",
)

from jobs import JOBS, contest, reference


def apart(function, *arguments):
    """Call in a child process, so that no entry inherits another's caches or freed memory."""
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def ratio(value):
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}"


def line(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def race(row):
    job, truth = JOBS[row], apart(reference, row)
    results = [apart(contest, row, index, truth) for index in range(len(job.entries))]
    line(f"**{job.title}**", "", "", "", f"*{job.error}*")
    for entry, result in zip(job.entries, results, strict=True):
        line(
            entry.name,
            f"{result.seconds:.3g}",
            ratio(result.seconds / results[0].seconds),
            f"{result.memory / 1e6:,.0f}".replace("nan", ""),
            f"{result.error:.4g}" + f"; {result.remark}" * bool(result.remark),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(JOBS)}; by default all")
    rows = parser.parse_args().rows or list(JOBS)
    if unknown := [row for row in rows if row not in JOBS]:
        parser.error(f"no row is named {unknown[0]!r}: choose from {', '.join(JOBS)}")
    line("Contestant", "CPU seconds", "Times ours", "Peak MB", "Error")
    line("---", "--:", "--:", "--:", "---")
    for row in rows:
        race(row)
