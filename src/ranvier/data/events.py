"""Event-camera recordings, counted into frames."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from ranvier.arrays import Array
from ranvier.errors import InputError

_NMNIST_SIDE, _NMNIST_OVERFLOW = 34, 240
_USUAL_FRAMES, _MOST_FRAMES, _LONGEST_SIDE = 30, 100_000, 64
_EVENT = np.dtype([("x", "u1"), ("y", "u1"), ("t", "i8"), ("p", "u1")])


def read_nmnist(path: Path) -> Array:
    """Each event is five bytes: x, y, a bit of polarity and 23 bits of microseconds."""
    content = np.fromfile(path, np.uint8)
    if len(content) % 5:
        raise InputError(f"{path} is cut short: N-MNIST events have five bytes each.")
    x, y, high, middle, low = content.reshape(-1, 5).T.astype(np.int64)
    is_event = y != _NMNIST_OVERFLOW
    t = ((high & 127) << 16 | middle << 8 | low) + 2**13 * np.cumsum(~is_event)
    events = np.empty(len(x), _EVENT)
    events["x"], events["y"], events["t"], events["p"] = x, y, t, high >> 7
    return np.compress(is_event, events)


def _events(source: Path | Array, name: str) -> Array:
    events = read_nmnist(source) if isinstance(source, Path) else source
    if not set("xytp") <= set(events.dtype.names or ()):
        raise InputError(f"{name} must have the fields x, y, t and p.")
    if not len(events) or not np.isfinite(events["t"]).all():
        raise InputError(f"{name} holds no events, or times that are not numbers.")
    return events


class EventFrames(NamedTuple):
    """A frame holds counts as [polarity, y, x], with squares of `pool` pixels joined."""

    width: int
    height: int
    pool: int
    duration: float
    """Of a frame, in the events' own unit of time."""

    @classmethod
    def fit(cls, sources: Sequence[Path | Array], names: Sequence[str]) -> Self:
        """A usual recording gets 30 frames. The sensor is as large as the events show."""
        are_files = isinstance(sources[0], Path)
        stride = len(sources) // 500 + 1 if are_files else 1
        seen = list(map(_events, sources[::stride], names[::stride], strict=True))
        width, height = (
            _NMNIST_SIDE if are_files else max(int(each[axis].max()) + 1 for each in seen)
            for axis in "xy"
        )
        usual = float(np.median([np.ptp(each["t"]) for each in seen]))
        return cls(
            width, height, -(-max(width, height, 1) // _LONGEST_SIDE), usual / _USUAL_FRAMES or 1
        )

    def check_unit(self, sources: Sequence[Path | Array]) -> None:
        """In a coarser unit of time, every recording would pass for one frame."""
        longest = max(np.inf if isinstance(x, Path) else float(np.ptp(x["t"])) for x in sources)
        if 0 < longest < self.duration / 10:
            raise InputError(
                f"no recording lasts longer than {longest:g}, and the model's frames last "
                f"{self.duration:g} each. Give t in the unit that it was trained with."
            )

    def apply(self, source: Path | Array, name: str) -> sparse.csr_array[np.float32]:
        """Counting needs no order, so events may come unsorted."""
        events = _events(source, name)
        x, y = (events[axis].astype(np.int64) for axis in "xy")
        if (outside := (x < 0) | (x >= self.width) | (y < 0) | (y >= self.height)).any():
            raise InputError(
                f"{name} has an event at x {x[outside][0]}, y {y[outside][0]}, outside the sensor "
                f"of {self.width} x {self.height}."
            )
        step = (events["t"] - events["t"].min()) // self.duration
        if step.max() >= _MOST_FRAMES:
            raise InputError(
                f"{name} lasts {step.max():,.0f} frames; the limit is {_MOST_FRAMES:,}."
            )
        across, down = (-(-side // self.pool) for side in (self.width, self.height))
        place = ((events["p"] > 0) * down + y // self.pool) * across + x // self.pool
        cells, shape = (
            (step.astype(np.int32), place.astype(np.int32)),
            (int(step.max()) + 1, 2 * across * down),
        )
        return sparse.csr_array((np.ones(len(x), np.float32), cells), shape)
