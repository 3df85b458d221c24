"""Bringing inputs to a size that networks train well on."""

from typing import Any, NamedTuple, Self

import numpy as np

from ranvier.arrays import Array, Floats

_SAMPLED_VALUES = 2**18
_FEWEST_SAMPLED_ROWS = 256
_VALUES_A_PASS = 2**18
_FEWEST_PIXELS = 64
_MANY_ZEROS = 0.25


class Scaling(NamedTuple):
    """`(x - offset) * gain`, with one of each for every feature."""

    offset: Floats
    gain: Floats

    @classmethod
    def uniform(cls, features: int, gain: float = 1.0, offset: float = 0.0) -> Self:
        return cls(np.full(features, offset), np.full(features, gain))

    def apply(self, rows: Array) -> Floats:
        scaled: Floats = (rows - self.offset) * self.gain
        return scaled


def sample_rows(X: Any, count: int) -> Any:
    """Return at most `count` rows, spread evenly, as files are often sorted by class."""
    return X[np.linspace(0, len(X) - 1, min(count, len(X))).astype(int)]


def fit_scaling(X: Array, low: Array, high: Array) -> Scaling:
    """Scale pixels and counts by one number, which keeps common zeros zero, and else by column.

    `low` and `high` are the extremes of each column of the flattened X[n, ...].
    """
    rows = X.reshape(len(X), -1)
    sample = sample_rows(rows, max(_FEWEST_SAMPLED_ROWS, _SAMPLED_VALUES // rows.shape[1]))
    if low.min() >= 0 and sample.any():
        level = _level(sample)
        if (X.ndim > 2 and X.dtype == np.uint8) or _share_a_unit(sample / level, high / level):
            # With few zeros to keep, a bright ground would push all of a neuron's weights one way.
            ground = 0.0
            if np.mean(sample == 0) <= _MANY_ZEROS:
                ground = float(np.quantile(sample, 0.5, method="lower"))
                level = _level(sample.astype(float) - ground) or level
            return Scaling.uniform(rows.shape[1], 1 / level, ground)
    return _by_column(rows, sample, low.astype(float), high.astype(float))


def _level(values: Array) -> float:
    sizes = np.abs(values[values != 0].astype(float))
    return float(np.quantile(sizes, 0.99)) if len(sizes) else 0.0


def _share_a_unit(sample: Floats, high: Floats) -> bool:
    """Say whether dividing by one number left every column that is in use a fair voice."""
    used = np.mean(sample > 0, axis=0) >= 0.01
    if not used.any() or high.max() > 30:
        return bool(high.max() <= 30)
    many_or_sparse = sample.shape[1] >= _FEWEST_PIXELS or np.mean(sample == 0) > _MANY_ZEROS
    spread = sample[:, used].std(axis=0)
    # A column that stays far from zero for its spread, like a year, must be centred.
    off_centre = sample[:, used].mean(axis=0) > 10 * spread
    return bool(many_or_sparse and high[used].min() >= 0.1 and not np.any(off_centre[spread > 0]))


def _by_column(rows: Array, sample: Array, low: Floats, high: Floats) -> Scaling:
    """Standardise each column or, if it mostly rests at one value, its departures from that.

    Standardising a rare column would make its few values huge and all its zeros events.
    """
    centre = np.quantile(sample, 0.5, axis=0, method="lower").astype(float)
    rests = np.mean(sample == centre, axis=0) > 0.5
    reach = np.maximum(high - centre, centre - low)
    varies = reach > 0
    reach[~varies] = 1
    sums, squares, moved = np.zeros((3, rows.shape[1]))
    rows_a_pass = max(1, _VALUES_A_PASS // rows.shape[1])
    for start in range(0, len(rows), rows_a_pass):
        departure = (rows[start : start + rows_a_pass] - centre) / reach
        sums += departure.sum(axis=0)
        squares += np.square(departure).sum(axis=0)
        moved += np.count_nonzero(departure, axis=0)
    mean = np.where(rests, 0, sums / len(rows))
    variance = squares / np.where(rests, np.maximum(moved, 1), len(rows)) - mean**2
    spread = reach * np.sqrt(variance)
    # Nothing is learnt about a constant column, so a later change in it should count for little.
    spread[~varies] = spread.max() or 1
    return Scaling(centre + mean * reach, 1 / spread)


def channel_scaling(X: Array) -> Scaling:
    """Standardise each channel of images, the same at every pixel, as a convolution needs."""
    channels = (*X.shape, 1)[3]
    pixels = sample_rows(X, 4 * _FEWEST_SAMPLED_ROWS).reshape(-1, channels).astype(float)
    spread, places = pixels.std(axis=0), X[0].size // channels
    gain = 1 / np.where(spread > 0, spread, spread.max() or 1)
    return Scaling(np.tile(pixels.mean(axis=0), places), np.tile(gain, places))
