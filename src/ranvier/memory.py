"""Refusing, before it starts, a job that cannot fit in memory."""

import contextlib
from pathlib import Path

import psutil

from ranvier.errors import InputError


def _allowed() -> int:
    """Return the machine's memory, or any lower limit of the container or the process."""
    limits = [psutil.virtual_memory().total]
    with contextlib.suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    if psutil.LINUX:  # These two count address space, of which libraries reserve much.
        used = (process := psutil.Process()).memory_info()
        for kind, taken in [(psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)]:
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                limits.append(max(0, limit - taken))
    return int(min(limits))


def check_fits(size: float, what: str, advice: str = "") -> None:
    """Refuse `size` bytes if they exceed the memory that there is."""
    if size > (memory := _allowed()):
        raise InputError(
            f"{what} needs {size / 1e9:,.1f} GB of memory, and there are {memory / 1e9:,.1f}. "
            f"{advice}".strip()
        )
