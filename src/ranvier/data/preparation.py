"""From files or event arrays to rows. A model keeps the preparation that it was trained with."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ranvier.data.audio import MelFrames
from ranvier.data.events import EventFrames
from ranvier.data.folders import KINDS, list_files
from ranvier.data.images import Pictures
from ranvier.data.recordings import Recordings
from ranvier.errors import InputError
from ranvier.memory import check_fits

type Preparation = EventFrames | MelFrames | Pictures

_PREPARATIONS: dict[str, Any] = {"events": EventFrames, "sound": MelFrames, "picture": Pictures}
_LARGEST_SETTING = {"width": 2**16, "height": 2**16, "bands": 2**10, "rate": 2**20}


def _is_events(value: Any) -> bool:
    return bool(getattr(getattr(value, "dtype", None), "names", None))


def event_pairs(X: Any) -> list[tuple[Any, Any]] | None:
    """Return a data set such as Tonic's as a list, if its items are (events, label)."""
    is_sequence = hasattr(X, "__len__") and hasattr(X, "__getitem__")
    if not is_sequence or hasattr(X, "shape") or isinstance(X, str | Mapping) or not len(X):
        return None
    is_pair = isinstance(first := X[0], tuple) and len(first) == 2 and _is_events(first[0])
    return [X[number] for number in range(len(X))] if is_pair else None


def raw_items(X: Any) -> list[Any] | None:
    """Return X as a list if it is a path, an event array, or several of either."""
    if isinstance(X, str | os.PathLike):
        return list_files(Path(X)) if Path(X).is_dir() else [Path(X)]
    if _is_events(X):
        return [X] if X.ndim == 1 else list(X)
    if pairs := event_pairs(X):
        return [events for events, _ in pairs]
    if not (isinstance(X, list | tuple) or getattr(X, "ndim", 0) == 1) or not len(X):
        return None
    first = next(iter(X))
    if isinstance(first, str | os.PathLike) and Path(first).suffix.lower() in KINDS:
        return list(map(Path, X))
    return list(X) if _is_events(first) else None


def prepare(items: list[Any], preparation: Preparation | None) -> tuple[Any, Preparation]:
    """Return images or recordings, and the preparation: the one given, or one fitted to them."""
    names = [
        str(item) if isinstance(item, Path) else f"recording {n}" for n, item in enumerate(items)
    ]
    kinds = [KINDS.get(x.suffix.lower()) if isinstance(x, Path) else "events" for x in items]
    wanted = describe(preparation)["kind"] if preparation else kinds[0]
    for item, name, kind in zip(items, names, kinds, strict=True):
        if isinstance(item, Path) and not item.is_file():
            raise InputError(f"{name} does not exist.")
        if kind != wanted or not kind:
            raise InputError(f"{name} is not of the kind that the model reads: {wanted or 'none'}.")
    own = preparation or _PREPARATIONS[str(wanted)].fit(items, names)
    if isinstance(own, Pictures):
        check_fits(6 * len(items) * own.width * own.height, f"reading {len(items):,} pictures")
    rows: list[Any] = list(map(own.apply, items, names, strict=True))
    if isinstance(preparation, EventFrames):
        preparation.check_unit(items)
    return np.stack(rows) if isinstance(own, Pictures) else Recordings.join(rows), own


def prepared(X: Any, preparation: Preparation | None) -> tuple[Any, Preparation | None]:
    """Like `prepare`, but rows that need no preparation pass as they are."""
    return prepare(items, preparation) if (items := raw_items(X)) else (X, None)


def describe(preparation: Preparation) -> dict[str, Any]:
    [kind] = (name for name, own in _PREPARATIONS.items() if isinstance(preparation, own))
    return {"kind": kind} | preparation._asdict()


def from_description(description: Mapping[str, Any]) -> Preparation:
    settings = {name: value for name, value in description.items() if name != "kind"}
    for name, value in settings.items():
        if not (isinstance(value, bool) or 0 < value <= _LARGEST_SETTING.get(name, np.inf)):
            raise ValueError(f"its {name} is out of range")
    preparation: Preparation = _PREPARATIONS[description["kind"]](**settings)
    return preparation
