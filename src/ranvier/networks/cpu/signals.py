"""How compiled threads tell each other of their progress."""

import os
from typing import Any

import numpy as np
from numba import types

from ranvier.arrays import Integers
from ranvier.simd.compiler import intrinsic, kernel
from ranvier.simd.memory import part
from ranvier.simd.vectors import Lowering

FINISHED = np.iinfo(np.int64).max
"""Progress that satisfies any wait."""

# A partner on another core is seldom this far behind; one that has lost its core needs ours.
_SPINS_BEFORE_YIELDING = 20_000
_yield_core = types.ExternalFunction(
    "SwitchToThread" if os.name == "nt" else "sched_yield", types.int32()
)


def _counter(context: Any, builder: Any, kind: Any, args: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, args[0]).data, [args[1]])


@intrinsic
def announce(_: Any, counters: Any, index: Any, value: Any) -> Lowering:
    """Set a counter. A thread that sees the new value also sees all earlier writes."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store_atomic(args[2], _counter(context, builder, counters, args), "release", 8)

    return types.void(counters, types.intp, types.int64), emit


@intrinsic
def observe(_: Any, counters: Any, index: Any) -> Lowering:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load_atomic(_counter(context, builder, counters, args), "acquire", 8)

    return types.int64(counters, types.intp), emit


@kernel
def wait_until(progress: Integers, stage: int, value: int, stop: Integers) -> None:
    """Return once progress[worker, stage] has reached `value` for every worker, or on a stop."""
    for worker in range(len(progress)):
        spins = 0
        while observe(part(progress, worker, 1), stage) < value and not observe(stop, 0):
            spins += 1
            if spins > _SPINS_BEFORE_YIELDING:
                _yield_core()
