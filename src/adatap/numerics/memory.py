"""Refuse a job that cannot fit in memory before the system kills it."""

import os
from collections.abc import Iterator
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
_SURELY_FITS = 1e7  # bytes. For so small a job, asking the system could cost more than the work


class TooLargeError(MemoryError, ValueError):
    """The input needs more memory than this process may use."""


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Raise `TooLargeError` if `what`, which needs `n_bytes`, exceeds `memory_limit()`."""
    if n_bytes > _SURELY_FITS and n_bytes > (limit := memory_limit()):
        raise TooLargeError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB of memory, but this process may use "
            f"{limit / 1e9:,.1f} GB. {remedy}"
        )


def memory_limit() -> float:
    """The least of physical memory and the limits on this process, in bytes; inf if unknown."""
    return min((*_system_limits(), *_group_limits()), default=float("inf"))


def _system_limits() -> Iterator[int]:
    if os.name != "posix":
        return
    import resource

    yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if (addresses := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        yield addresses


def _group_limits() -> Iterator[int]:
    """Of this process's control group and those above it, in either version of the layout."""
    for line in _text(_MEMBERSHIP).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            root, name = _GROUPS, "memory.max"
        elif "memory" in controllers.split(","):
            root, name = _GROUPS / "memory", "memory.limit_in_bytes"
        else:
            continue
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            if (limit := _text(root / folder / name).strip()).isdigit():
                yield int(limit)


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:  # no such group on this system, so no limit from it
        return ""
