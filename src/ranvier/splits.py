"""Seeds, and holding rows out."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ranvier.arrays import Array, Floats, Integers
from ranvier.errors import InputError
from ranvier.wording import counted


def as_seed(random_state: Any) -> int:
    """Return a seed as it is, or draw one from a RandomState or, for None, from NumPy's own."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


def spread_rows(labels: Integers, seed: int | None, groups: Integers | None = None) -> Floats:
    """Give each row a random place from 0 to 1, such that any range has its share of each class.

    The rows of a group share one place. A group counts for the rarest class in it.
    """
    groups = np.arange(len(labels)) if groups is None else np.unique_inverse(groups).inverse_indices
    rarity = np.bincount(labels).argsort(kind="stable").argsort()[labels]
    stratum = np.full(groups.max() + 1, rarity.max())
    np.minimum.at(stratum, groups, rarity)
    size = np.bincount(groups, rarity == stratum[groups])
    shuffled = np.random.default_rng(seed).permutation(len(size))
    order, totals = shuffled[stratum[shuffled].argsort(kind="stable")], np.bincount(stratum, size)
    middle = size[order].cumsum() - size[order] / 2 - (totals.cumsum() - totals)[stratum[order]]
    places = np.empty(len(size))
    places[order] = middle / totals[stratum[order]]
    return places[groups]


def divide(places: Floats, share: float) -> tuple[Integers, Integers]:
    """Return the rows to keep, and those in the last `share` of the places."""
    held = places > 1 - share
    if held.all() or not held.any():
        raise InputError(
            f"a share of {share:g} cannot be held out of these {len(places):,} rows: there are "
            "too few of them, or too few groups or times (see `split`)."
        )
    return np.flatnonzero(~held), np.flatnonzero(held)


def hold_out(labels: Array, share: float, seed: int | None) -> tuple[Integers, Integers]:
    """Hold out a share of each class. Every class keeps at least one row."""
    classes = np.unique_inverse(labels).inverse_indices
    places = spread_rows(classes, seed)
    return divide(np.where(places * np.bincount(classes)[classes] < 1, 0, places), share)


def check_folds(labels: Integers, classes: Sequence[Any], folds: int, source: str) -> None:
    counts = np.bincount(labels, minlength=len(classes))
    if (fewest := int(counts.min())) < folds:
        rarest = classes[int(counts.argmin())]
        raise InputError(
            f'{source} has {counted(fewest, "row")} of "{rarest}" '
            f"to train on; {folds} folds need at least {folds}. Label more rows"
            + (f" or pass `folds` {fewest}." if fewest > 1 else ", or mend a slip.")
        )
