"""How many threads to run."""

import os

import joblib


def count_threads(n_jobs: int | None) -> int:
    """Read `n_jobs` as scikit-learn does, except that None is all cores.

    Threads that wait on each other must not outnumber the cores. joblib tells its workers their
    share of those through NUMBA_NUM_THREADS.
    """
    cores: int = joblib.cpu_count()
    if n_jobs is None:
        return max(1, min(cores, int(os.environ.get("NUMBA_NUM_THREADS", cores))))
    return min(cores, int(n_jobs)) if n_jobs > 0 else max(1, cores + 1 + int(n_jobs))
