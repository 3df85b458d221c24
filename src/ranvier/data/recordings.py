"""Time series of any lengths, as runs of rows in one array of frames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from ranvier.arrays import Array, Integers
from ranvier.errors import InputError


@dataclass(frozen=True)
class Recordings:
    """Indexing gives some of the recordings, and copies no frames."""

    frames: Any
    """[all frames, features]: an array, or a CSR array."""
    starts: Integers
    lengths: Integers

    ndim = 3

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, starts=self.starts[rows], lengths=self.lengths[rows])

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self), int(self.lengths.max(initial=0)), self.frames.shape[1]

    def frame_numbers(self) -> Integers:
        skips = self.starts - (self.lengths.cumsum() - self.lengths)
        return np.arange(self.lengths.sum()) + skips.repeat(self.lengths)

    def dense_frames(self, numbers: Integers) -> Array:
        frames = self.frames[numbers]
        dense: Array = frames if isinstance(frames, np.ndarray) else frames.toarray()
        return dense

    def sample_frames(self, count: int) -> Array:
        ends = self.lengths.cumsum()
        places = np.random.default_rng(0).choice(ends[-1], min(count, ends[-1]), replace=False)
        rows = np.searchsorted(ends, places, "right")
        return self.dense_frames(places + (self.starts + self.lengths - ends)[rows])

    def padded(self) -> Array:
        """Return [n, the longest length, features]."""
        result = np.zeros(self.shape, self.frames.dtype)
        result[np.arange(self.shape[1]) < self.lengths[:, None]] = self.dense_frames(
            self.frame_numbers()
        )
        return result

    def without_padding(self) -> Self:
        """Leave out the frames of zeros at the end of each, but for a first frame."""
        lengths, open_rows = self.lengths.copy(), np.flatnonzero(self.lengths > 1)
        while len(open_rows):
            last = self.frames[self.starts[open_rows] + lengths[open_rows] - 1]
            open_rows = open_rows[(last != 0).sum(axis=1) == 0]
            lengths[open_rows] -= 1
            open_rows = open_rows[lengths[open_rows] > 1]
        return replace(self, lengths=lengths)

    @classmethod
    def join(cls, series: Sequence[Any]) -> Self:
        """Join arrays [steps, ...] or sparse arrays [steps, features]."""
        parts: list[Any] = [each if sparse.issparse(each) else np.asarray(each) for each in series]
        for number, each in enumerate(parts):
            if not each.ndim or not each.shape[0]:
                raise InputError(f"recording {number} has no frames.")
            if each.shape[1:] != parts[0].shape[1:]:
                raise InputError(
                    f"the frames of recording {number} have the shape {each.shape[1:]}, but those "
                    f"of the first have {parts[0].shape[1:]}. Time is the first axis of each."
                )
        lengths, flat = (
            np.array([each.shape[0] for each in parts]),
            [p.reshape(p.shape[0], -1) for p in parts],
        )
        if any(map(sparse.issparse, parts)):
            frames = sparse.vstack(list(map(sparse.csr_array, flat)), "csr")
            return cls(frames, lengths.cumsum() - lengths, lengths)
        return cls(np.concatenate(flat), lengths.cumsum() - lengths, lengths)


def as_recordings(X: Any) -> Recordings:
    """Read an array [n, steps, ...], dense or sparse, or a list of recordings."""
    if isinstance(X, Recordings):
        return X
    if not (X.shape[0] if hasattr(X, "shape") else len(X)):
        raise InputError("X has no rows.")
    if isinstance(X, list | tuple) or getattr(X, "dtype", None) == np.dtype(object):
        return Recordings.join(X)
    is_sparse = bool(sparse.issparse(X))
    X = X if is_sparse else np.asarray(X)
    if X.ndim < 2 + is_sparse or not X.shape[1]:
        raise InputError(f"time series need the shape [n, steps, features], not {X.shape}.")
    count, steps = X.shape[:2]
    frames = X.reshape(count * steps, -1)
    frames = sparse.csr_array(frames) if is_sparse else frames
    return Recordings(frames, np.arange(count) * steps, np.full(count, steps))
