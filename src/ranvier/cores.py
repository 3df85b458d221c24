"""How many threads to run."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator

import joblib
from threadpoolctl import ThreadpoolController


def count_threads(n_jobs: int | None) -> int:
    """Read `n_jobs` as scikit-learn does, except that None is all cores.

    Threads that wait on each other must not outnumber the cores. joblib tells its workers their
    share of those through NUMBA_NUM_THREADS.
    """
    cores: int = joblib.cpu_count()
    if n_jobs is None:
        return max(1, min(cores, int(os.environ.get("NUMBA_NUM_THREADS", cores))))
    return min(cores, int(n_jobs)) if n_jobs > 0 else max(1, cores + 1 + int(n_jobs))


@functools.cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


_lock, _limit = threading.Lock(), contextlib.ExitStack()
_users: list[None] = []


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS to one thread while ours run. That is global, so the last one out resets it."""
    with _lock:
        if not _users:
            _limit.enter_context(_libraries().limit(limits=1, user_api="blas"))
        _users.append(None)
    try:
        yield
    finally:
        with _lock:
            _users.pop()
            if not _users:
                _limit.close()
