"""The model file: arrays in safetensors format, with a JSON header. See docs/model-format.md."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from ranvier.arrays import Array
from ranvier.errors import InputError
from ranvier.files import PathLike, replacing

FORMAT = 2


class Record(NamedTuple):
    """A model as plain data."""

    header: dict[str, Any]
    arrays: dict[str, Array]

    def take(self, name: str, shape: tuple[int, ...], dtype: str = "float64") -> Array:
        """Return an array, which must be as described and finite."""
        array = self.arrays[name]
        if array.shape != shape or array.dtype != dtype or not np.isfinite(array).all():
            raise ValueError(f"{name} is not {shape} finite {dtype} values")
        return array


def _checksum(header: str, arrays: Mapping[str, Array]) -> str:
    running = zlib.crc32(header.encode())
    for name in sorted(arrays):
        running = zlib.crc32(arrays[name].ravel().data, running)
    return f"{running:08x}"


def _as_json(value: Any) -> Any:
    """Stand in for what JSON lacks: NumPy's numbers and arrays, and ranges."""
    return np.asarray(value).tolist()


def write(path: PathLike, record: Record) -> None:
    header = json.dumps(record.header, default=_as_json, allow_nan=False)
    arrays = {name: np.ascontiguousarray(array) for name, array in record.arrays.items()}
    # One entry, as safetensors writes several in an order that changes from run to run.
    metadata = {"ranvier": f"{FORMAT} {_checksum(header, arrays)} {header}"}
    with replacing(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(arrays, metadata))


def read(path: PathLike) -> Record:
    if not Path(path).is_file():
        raise InputError(f"there is no model file at {path}.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            version, checksum, header = (file.metadata() or {})["ranvier"].split(" ", 2)
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
        is_newer = int(version) > FORMAT
    except safetensors.SafetensorError, KeyError, TypeError, ValueError:
        raise InputError(f"{path} is not a Ranvier model, or it is damaged.") from None
    if is_newer:
        raise InputError(f"{path} has format {version}, from a newer release. Upgrade Ranvier.")
    if checksum != _checksum(header, arrays):
        raise InputError(f"{path} is damaged: its checksum does not match. Copy or fit it again.")
    return Record(json.loads(header), arrays)


def pack_labels(labels: Array) -> dict[str, Any]:
    """Describe labels of any type in JSON."""
    values = labels.astype(str) if labels.dtype.kind in "MS" else labels
    if not all(isinstance(_as_json(value), str | int | float) for value in values):
        raise InputError("a model file can hold labels that are text, numbers, booleans or dates.")
    return {
        "dtype": labels.dtype.kind if labels.dtype.kind in "US" else labels.dtype.str,
        "values": values.tolist(),
    }


def unpack_labels(packed: Mapping[str, Any]) -> Array:
    return np.array(packed["values"], np.dtype(packed["dtype"]))
