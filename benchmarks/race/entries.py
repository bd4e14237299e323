"""What a job consists of."""

from collections.abc import Callable
from typing import NamedTuple


class Entry(NamedTuple):
    """A contestant. `prepare(problem)` imports and compiles, and returns the call to be timed."""

    name: str
    prepare: Callable


class Job(NamedTuple):
    """`problem()` makes the input, and `truth(problem)` what the answers are judged by.

    `judge(answer, truth)` is an error, lower being better, and a remark. The first entry is ours
    with default settings, and the others are timed against it.
    """

    title: str
    error: str
    problem: Callable
    truth: Callable
    judge: Callable
    entries: list[Entry]
