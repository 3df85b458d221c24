"""Folders with a subfolder for each class. The rows are the files' paths."""

from pathlib import Path

import numpy as np

from ranvier.data.dataset import Dataset, Part
from ranvier.errors import InputError

KINDS = {".bin": "events"} | dict.fromkeys([".wav", ".flac", ".ogg"], "sound")
KINDS |= dict.fromkeys(
    [".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff"], "picture"
)
_PARTS = (("train", "training"), ("test", "testing", "val", "valid", "validation"))


def _is_stray(path: Path) -> bool:
    return path.name.startswith((".", "__"))


def list_files(folder: Path) -> list[Path]:
    """Return the recordings or pictures at any depth, in order, and no other files."""
    files = []
    for path in sorted(each for each in folder.iterdir() if not _is_stray(each)):
        files += list_files(path) if path.is_dir() else [path] * (path.suffix.lower() in KINDS)
    return files


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not _is_stray(path))


def _read_part(folder: Path, *, scoring: bool) -> Part:
    by_class = {own.name: list_files(own) for own in _subfolders(folder)}
    if not any(by_class.values()):
        if not (files := list_files(folder)):
            raise InputError(f"{folder} holds no recordings or pictures.")
        return Part(np.array(files, object), None)
    for name, files in by_class.items():
        if not (files or scoring):
            raise InputError(f"{folder / name} is a class with no files. Fill or remove it.")
    labels = np.repeat(list(by_class), list(map(len, by_class.values())))
    files = [file for own in by_class.values() for file in own]
    # Where there are classes, a picture beside them is no sample; but scoring must miss no file.
    if scoring and len(every := list_files(folder)) > len(files) and len(by_class) < 2:
        return Part(np.array(every, object), None)
    are_numbers = all(name.isdecimal() and str(int(name)) == name for name in by_class)
    return Part(np.array(files, object), labels.astype(int) if are_numbers else labels)


def read_folder(folder: Path, *, scoring: bool) -> Dataset:
    own = {path.name.lower(): path for path in _subfolders(folder)}
    train, test = (next((own[name] for name in names if name in own), None) for names in _PARTS)
    if not (train or (test and len(own) == 1)):
        return Dataset(_read_part(folder, scoring=scoring), None)
    return Dataset(
        _read_part(train, scoring=scoring) if train and not (scoring and test) else None,
        _read_part(test, scoring=True) if test else None,
    )
