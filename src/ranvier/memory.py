"""Refusing, before it starts, a job that cannot fit in memory."""

import psutil

from ranvier.errors import InputError


def check_fits(size: float, what: str, advice: str = "") -> None:
    """Refuse `size` bytes if they exceed the machine's memory."""
    if size > (memory := psutil.virtual_memory().total):
        raise InputError(
            f"{what} needs {size / 1e9:,.1f} GB of memory; this machine has {memory / 1e9:,.1f}. "
            f"{advice}".strip()
        )
