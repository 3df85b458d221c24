"""Running each contender alone, in a process of its own, on a set number of cores."""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path


def isolated(module, function, cores, **arguments):
    """Return what `module.function(**arguments)` returns, in a new process."""
    # These two make OpenBLAS pick slower code, which would flatter us.
    hidden = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    code = (
        f"import json, os; os.sched_setaffinity(0, {allowed}); import {module}; "
        f"print(json.dumps({module}.{function}(**{arguments!r})))"
    )
    finished = subprocess.run(
        [sys.executable, "-c", code],
        cwd=Path(__file__).parent,
        env=environment,
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(finished.stdout.splitlines()[-1])


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def median_seconds(call, repeats):
    return statistics.median(seconds(call) for _ in range(repeats))


def print_header(*columns):
    print()
    print_row(*columns)
    print("|---" * len(columns) + "|")


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
