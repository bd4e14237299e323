"""One BLAS thread for small problems, where waking a second costs more than the work."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_SMALL = 3e7  # floating-point operations in one step
_LIMITING = threading.Lock()


@contextmanager
def threads_for(operations: float) -> Iterator[None]:
    """Hold BLAS to one thread while a small job runs.

    The setting is the whole process's, so only one caller at a time may change and restore it.
    """
    if operations > _SMALL or not _LIMITING.acquire(blocking=False):
        yield
        return
    try:
        with _pools().limit(limits=1):
            yield
    finally:
        _LIMITING.release()


@cache
def _pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
