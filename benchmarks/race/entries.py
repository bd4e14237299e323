"""What a job consists of."""

from collections.abc import Callable
from typing import NamedTuple


class Entry(NamedTuple):
    """A contestant. `prepare(problem)` imports and compiles, and returns the call to be timed.

    An entry without a `target` is ours. A peer's `target` is the speed-up over it that we aim at,
    or 0 if we aim at none.
    """

    name: str
    prepare: Callable
    target: float | None = None


class Job(NamedTuple):
    """`problem()` makes the input, and `truth(problem)` what the answers are judged by.

    `judge(answer, truth)` is an error, lower being better, and a remark. One of our entries counts
    against a peer only if its error is at most `margin` above the peer's.
    """

    title: str
    error: str
    problem: Callable
    truth: Callable
    judge: Callable
    entries: list[Entry]
    margin: float = 0.0
