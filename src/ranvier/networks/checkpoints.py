"""Keeping a run of training on disk, so that it can go on after an interruption."""

import math
import time
import warnings
import zlib
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ranvier import store
from ranvier.arrays import Array
from ranvier.data.recordings import Recordings
from ranvier.errors import InputError
from ranvier.files import PathLike
from ranvier.networks import records
from ranvier.networks.backend import OptimizerState
from ranvier.networks.backends import is_distributed
from ranvier.networks.network import AnyNetwork

SECONDS_BETWEEN = 3.0
_MOST_TIME_SHARE = 0.02


class Snapshot(NamedTuple):
    """A run at the end of an epoch."""

    networks: list[AnyNetwork]
    """The present one and, under early stopping, the best."""
    state: OptimizerState
    notes: dict[str, Any]
    """The rest, as JSON."""


def _arrays(value: Any) -> Iterator[Array]:
    if isinstance(value, np.ndarray):
        yield np.ascontiguousarray(value)
    elif isinstance(value, Recordings):
        yield from _arrays((value.frames, value.starts, value.lengths))
    elif hasattr(value, "indptr"):
        yield from _arrays((value.data, value.indices, value.indptr))
    elif isinstance(value, tuple | list):
        for each in value:
            yield from _arrays(each)
    else:
        yield np.frombuffer(repr(value).encode(), np.uint8)


class Checkpoint:
    """One file. With `replaces`, one of another run is dropped; otherwise that is refused."""

    def __init__(self, path: PathLike, *, replaces: bool = False) -> None:
        self.path, self._replaces = Path(path), replaces
        self.earlier_seconds = 0.0
        """The training that it held when it was opened."""
        self._run: Any = None
        self._began, self._due, self._writes = 0.0, math.inf, True

    def _fingerprint(self) -> str:
        """The rows are read only for a run that is long enough to need it."""
        if not isinstance(self._run, str):
            running = 0
            for array in _arrays(self._run):
                running = zlib.crc32(array.ravel().data, running)
            self._run = f"{version('ranvier')} {running:08x}"
        return self._run

    def _read(self) -> store.Record | None:
        if not self.path.exists():
            return None
        try:
            if (record := store.read(self.path)).header.get("run") == self._fingerprint():
                return record
            fault = "is from a run with other rows or options"
        except InputError:
            fault = "is damaged"
        if self._replaces:
            return None
        raise InputError(
            f"the checkpoint {self.path} {fault}. Repeat that run's options, or remove the file "
            "to start again."
        )

    def open(self, first: AnyNetwork, run: tuple[Any, ...]) -> Snapshot | None:
        """Return where the run stands. `run` is all that decides its course from `first` on."""
        description, weights = records.to_record(first)
        self._run = (run, list(description.items()), list(weights.values()))
        self._began = time.perf_counter()
        self._due = self._began + SECONDS_BETWEEN
        if is_distributed():
            from ranvier.networks.torch.processes import from_first, rank_and_count

            record, self._writes = from_first(self._read), not rank_and_count()[0]
        else:
            record = self._read()
        if record is None:
            return None
        header, self.earlier_seconds = record.header, record.header["seconds"]
        shape = getattr(first, "input_shape", first.widths[:1])
        networks = [
            records.from_record(store.Record(own, _under(f"{n}/", record)), shape, first.outputs)
            for n, own in enumerate(header["networks"])
        ]
        state = OptimizerState(_under("moments/", record), *header["counts"])
        return Snapshot(networks, state, header["notes"])

    def is_due(self, *, at_end: bool) -> bool:
        return self._writes and (
            time.perf_counter() >= self._due or (at_end and self.path.exists())
        )

    def write(self, snapshot: Snapshot) -> None:
        began, (moments, *counts) = time.perf_counter(), snapshot.state
        parts = list(map(records.to_record, snapshot.networks))
        arrays = {f"moments/{name}": array for name, array in moments.items()}
        for number, part in enumerate(parts):
            arrays |= {f"{number}/{name}": array for name, array in part.arrays.items()}
        header = {
            "run": self._fingerprint(),
            "seconds": self.earlier_seconds + began - self._began,
            "networks": [part.header for part in parts],
            "counts": counts,
            "notes": snapshot.notes,
        }
        try:
            store.write(self.path, store.Record(header, arrays))
        except OSError as error:  # The model is smaller, and may yet find room.
            warnings.warn(f"no checkpoint at {self.path}: {error.strerror}.", stacklevel=1)
            self._writes = False
        now = time.perf_counter()
        self._due = now + max(SECONDS_BETWEEN, (now - began) / _MOST_TIME_SHARE)


def _under(prefix: str, record: store.Record) -> dict[str, Array]:
    arrays = record.arrays.items()
    return {name.removeprefix(prefix): array for name, array in arrays if name.startswith(prefix)}
