"""CIFAR-10's binary batches: a label, then 32 x 32 values of red, of green and of blue."""

from pathlib import Path

import numpy as np

from ranvier.data.dataset import Dataset, Part
from ranvier.errors import InputError

_RECORD = 1 + 3 * 32 * 32
_PATTERNS = ("data_batch_*.bin", "test_batch.bin")


def find_cifar_folder(path: Path) -> Path | None:
    """The archive unpacks into a folder of its own, so look one down too."""
    files = (file for depth in ("", "*/") for name in _PATTERNS for file in path.glob(depth + name))
    return next((file.parent for file in files), None)


def _read(files: list[Path]) -> Part | None:
    parts = [np.fromfile(file, np.uint8) for file in files]
    for file, content in zip(files, parts, strict=True):
        if not len(content) or len(content) % _RECORD or content[::_RECORD].max() > 9:
            raise InputError(f"{file} is cut short, or it is not a CIFAR-10 batch.")
    if not parts:
        return None
    records = np.concatenate(parts).reshape(-1, _RECORD)
    images = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return Part(np.ascontiguousarray(images), records[:, 0].copy())


def read_cifar(folder: Path, *, scoring: bool) -> Dataset:
    train, test = (sorted(folder.glob(pattern)) for pattern in _PATTERNS)
    return Dataset(None if scoring and test else _read(train), _read(test))
