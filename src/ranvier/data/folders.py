"""Folders with a subfolder for each class. The rows are the files' paths."""

import collections
import re
import warnings
from pathlib import Path

import numpy as np

from ranvier.data.dataset import Dataset, Part
from ranvier.errors import InputError

_ENDINGS = {
    "events": "bin",
    "sound": "wav flac ogg mp3 aif aiff",
    "picture": "png jpg jpeg jfif bmp gif webp avif tif tiff ppm pgm pbm",
}
KINDS = {f".{ending}": kind for kind, own in _ENDINGS.items() for ending in own.split()}
NO_SAMPLES = f"no recordings or pictures, which end in {', '.join(KINDS)}."
_NOTES = ("", ".txt", ".md", ".pdf", ".csv", ".json", ".xml", ".db", ".ini")
_PART = re.compile(r"(?:.*[\W_])?(train|test|val)(?:ing|id|idation)?(?:[\W_]?(?:set|data|images))?")


def _is_stray(path: Path) -> bool:
    """A link to a folder above itself would repeat every file."""
    loops = path.is_symlink() and path.parent.resolve().is_relative_to(path.resolve())
    return path.name.startswith((".", "__")) or loops


def _entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not _is_stray(path))


def _subfolders(folder: Path) -> list[Path]:
    return list(filter(Path.is_dir, _entries(folder)))


def _walk(folder: Path) -> list[Path]:
    return [
        file for path in _entries(folder) for file in (_walk(path) if path.is_dir() else [path])
    ]


def holds_samples(folder: Path) -> bool:
    return any(
        holds_samples(path) if path.is_dir() else path.suffix.lower() in KINDS
        for path in _entries(folder)
    )


def list_files(folder: Path) -> list[Path]:
    """Return the files of the commonest kind, at any depth and in order. Warn of other media."""
    files = [file for file in _walk(folder) if file.suffix.lower() not in _NOTES]
    kinds = [KINDS.get(file.suffix.lower()) for file in files]
    counts = collections.Counter(kinds)
    if not counts[usual := max(_ENDINGS, key=counts.__getitem__)]:
        raise InputError(f"{folder} holds {NO_SAMPLES}")
    if others := [file for file, kind in zip(files, kinds, strict=True) if kind != usual]:
        warnings.warn(
            f"passed over {len(others):,} of the files in {folder}, such as {others[0].name}, as "
            f"they do not end in {_ENDINGS[usual].replace(' ', ', ')}.",
            stacklevel=1,
        )
    return [file for file, kind in zip(files, kinds, strict=True) if kind == usual]


def _unwrapped(folder: Path) -> Path:
    """An archive often unpacks into one more folder."""
    while len(inner := _subfolders(folder)) == 1 and len(_subfolders(inner[0])) > 1:
        folder = inner[0]
    return folder


def _has_classes(folder: Path) -> bool:
    return any(map(holds_samples, _subfolders(_unwrapped(folder))))


def _read_part(folder: Path, *, scoring: bool) -> Part:
    """Where there are classes, a file beside them is no sample."""
    if not _has_classes(folder):
        return Part(np.array(list_files(folder), object), None)
    depth = len((folder := _unwrapped(folder)).parts)
    files = [file for file in list_files(folder) if len(file.parts) > depth + 1]
    labels = np.array([file.parts[depth] for file in files])
    names = set(labels.tolist())
    for own in _subfolders(folder):
        if not (scoring or own.name in names):
            raise InputError(f"{own} is a class with no files. Fill or remove it.")
    are_numbers = all(name.isdecimal() and str(int(name)) == name for name in names)
    return Part(np.array(files, object), labels.astype(int) if are_numbers else labels)


def _parts(folder: Path) -> dict[str, Path]:
    """Return the folders for "train", "test" and "val". A class may be called train, too."""
    own = list(filter(holds_samples, _subfolders(_unwrapped(folder))))
    parts = {found[1]: path for path in own[::-1] if (found := _PART.fullmatch(path.name.lower()))}
    is_split = len(parts) == len(own) or (len(parts) > 1 and any(map(_has_classes, parts.values())))
    return parts if is_split else {}


def files_to_predict(folder: Path) -> list[Path]:
    """Return every file of the test part or, if there is none, of the folder."""
    parts = _parts(folder)
    return list_files(parts.get("test") or parts.get("val") or folder)


def read_folder(folder: Path, *, scoring: bool) -> Dataset:
    if not (parts := _parts(folder)):
        return Dataset(_read_part(folder, scoring=scoring), None)
    train, held = parts.get("train"), [parts[name] for name in ("test", "val") if name in parts]
    test = next(filter(_has_classes, held), held[0] if held and scoring else None)
    for unused in (path for path in held if path != test and not scoring):
        why = f"{test} is the test part" if _has_classes(unused) else "it has no class folders"
        warnings.warn(f"{unused} is not used: {why}.", stacklevel=1)
    return Dataset(
        _read_part(train, scoring=scoring) if train and not (scoring and test) else None,
        _read_part(test, scoring=True) if test else None,
    )
