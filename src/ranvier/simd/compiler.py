"""How kernels are compiled and cached."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
from numba import extending
from numba.core.codegen import get_host_cpu_features

from ranvier.compiling import compiled

REGISTER_LANES = 16 if "+avx512f" in (numba.config.CPU_FEATURES or get_host_cpu_features()) else 8
"""Singles in one of the processor's widest registers."""

# Kernels allocate nothing, and counting references to arrays that threads share would be slow.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Let compiled code call `function`."""
    extending.register_jitable(**_OPTIONS)(function)
    return function


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Like `kernel`, for a caller of large kernels, which LLVM would otherwise optimise again."""
    extending.register_jitable(inline="always", **_OPTIONS)(function)
    return function


def intrinsic(define: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function of `define`, which maps argument types to a signature and an IR emitter."""
    return cast(Callable[..., Any], extending.intrinsic(prefer_literal=True)(define))


def entry_point[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` at its first call, to run without the GIL, and cache it on disk."""
    # Numba notices edits only in the function's own file, so its name carries all the sources.
    own, here = Path(function.__code__.co_filename).parent, Path(__file__).parent
    sources = sorted([*own.glob("*.py"), *here.glob("*.py"), *own.parent.glob("neuron.py")])
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources))
    digest.update(repr(numba.config.BOUNDSCHECK).encode())
    function.__qualname__ += f"_{digest.hexdigest()[:16]}"
    return compiled(function, **_OPTIONS)
