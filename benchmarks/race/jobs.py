"""The rows of the race, and the two calls that run in processes of their own."""

from typing import NamedTuple

from everyday import EVERYDAY
from graphs import GRAPHS
from ising import ISING
from kernels import LEARNED, fixed
from measure import measure
from mixed import MIXED
from probit import PROBIT
from regression import sparse

JOBS = {
    **EVERYDAY,
    **{f"fixed-{size}": fixed(size) for size in (500, 2000, 5000)},
    "learned": LEARNED,
    "probit": PROBIT,
    "sparse": sparse(density=0.2, noise=0.01, entry_variance=1 / 1000),
    "sparser": sparse(density=0.15, noise=0.02, entry_variance=1 / 500),
    "ising": ISING,
    **GRAPHS,
    **MIXED,
}


class Result(NamedTuple):
    seconds: float
    memory: float
    error: float
    remark: str


def reference(row):
    return JOBS[row].truth(JOBS[row].problem())


def contest(row, index, truth):
    job = JOBS[row]
    entry = job.entries[index]
    answer, seconds, memory = measure(entry.prepare(job.problem()))
    return Result(seconds, memory, *job.judge(answer, truth))
