"""Compiling a self-contained function with Numba."""

import contextlib
from collections.abc import Callable
from typing import Any, cast

import numba


def compiled[F: Callable[..., Any]](function: F, **options: Any) -> F:
    """Compile `function` at its first call, to run without the GIL, and cache it on disk."""
    dispatcher = numba.njit(nogil=True, **options)(function)
    with contextlib.suppress(RuntimeError):  # With nowhere to write, each process compiles.
        dispatcher.enable_caching()
    return cast(F, dispatcher)
