"""Seeds, and holding rows out."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ranvier.arrays import Array, Integers
from ranvier.errors import InputError


def as_seed(random_state: Any) -> int:
    """Return a seed as it is, or draw one from a RandomState or, for None, from NumPy's own."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


def hold_out(labels: Array, share: float, seed: int | None) -> tuple[Integers, Integers]:
    """Return the rows to keep and those held out, with each class in proportion.

    Every class keeps at least one row.
    """
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    # Rounding the running total spreads the odd rows over the classes.
    quotas = np.diff(np.round(counts.cumsum() * share), prepend=0).clip(max=counts - 1)
    rank = np.arange(len(labels)) - np.repeat(counts.cumsum() - counts, counts)
    held = rank < np.repeat(quotas, counts)
    if not held.any():
        raise InputError(f"{len(labels):,} rows are too few to hold out a share of {share:g}.")
    return np.sort(by_class[~held]), np.sort(by_class[held])
