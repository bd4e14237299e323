"""A progress bar on standard error, which a quick fit never shows."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Timer

from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn

from adatap.cli.status import tell
from adatap.learning.progress import watching

DELAY = 1.0
LOG_INTERVAL = 10.0


@contextmanager
def progress_bar() -> Iterator[None]:
    """Follow the search for the largest evidence. A log file gets a line now and then instead."""
    console = Console(stderr=True)
    columns = ("Fitting", BarColumn(20), TimeElapsedColumn(), "{task.description}")
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task = bar.add_task("", total=None)  # the number of steps is not known beforehand
    steps, logged = 0, time.monotonic()

    def advance(log_evidence: float) -> None:
        nonlocal steps, logged
        steps += 1
        state = f"step {steps}, log evidence {log_evidence:.2f}"
        bar.update(task, description=state)
        if not console.is_terminal and time.monotonic() - logged >= LOG_INTERVAL:
            logged = time.monotonic()
            tell("fitting", state)

    timer = Timer(DELAY, bar.start if console.is_terminal else lambda: None)
    timer.start()
    try:
        with watching(advance):
            yield
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()
