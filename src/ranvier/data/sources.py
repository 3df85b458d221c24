"""Telling what a path or a name is, and reading it."""

import re
from pathlib import Path

import numpy as np

from ranvier.arrays import Array
from ranvier.data import catalogue, cifar, folders, idx
from ranvier.data.dataset import Dataset, Part
from ranvier.data.npz import read_npz
from ranvier.errors import InputError
from ranvier.files import PathLike


def _digits() -> Dataset:
    from sklearn.datasets import load_digits

    digits = load_digits()
    return Dataset(Part(digits.images.astype(np.uint8), digits.target), None)


_BUILT_IN = {"digits": _digits}
_TABLE_NAMES = ("circles", "creditcard")
_TABLE_FILE = re.compile(
    r".*\.((csv|tsv|tab|txt|data?)(\.(gz|bz2|zst))?|parquet|pq|xls[xm])", re.IGNORECASE
)
_NAMES = ", ".join(sorted({*_BUILT_IN, *_TABLE_NAMES, *catalogue.DOWNLOADS}))


def is_table(source: PathLike) -> bool:
    path = Path(source).expanduser()
    return str(source) in _TABLE_NAMES or (
        not path.is_dir() and bool(_TABLE_FILE.fullmatch(path.name))
    )


def load_data(source: PathLike, *, scoring: bool = False) -> Dataset:
    """Read an IDX or CIFAR folder, an .npz file or a named set, as (train, test), each (X, y).

    For a folder of classes, X is the files' paths, which the networks can read.
    A part that the source lacks is None. For `scoring`, a test part is all that is read.
    """
    path, name = Path(source).expanduser(), str(source)
    if is_table(source):
        raise InputError(f"{source} is a table, and arrays are needed here.")
    files = idx.find_idx_files(path) if path.is_dir() else []
    # A folder of results that happens to be called "mnist" must not hide the name.
    if not files and name in _BUILT_IN:
        return _BUILT_IN[name]()
    if not (files or cifar.find_cifar_folder(path)) and name in catalogue.DOWNLOADS:
        files = idx.find_idx_files(path := catalogue.fetch(name))
    if not files and (folder := cifar.find_cifar_folder(path)):
        return cifar.read_cifar(folder, scoring=scoring)
    if files or idx.is_idx_file(path):
        return idx.read_idx_files(files or idx.with_labels(path), scoring=scoring)
    if not path.exists():
        raise InputError(f"{path} does not exist, and it is not one of the names {_NAMES}.")
    if path.suffix.lower() in folders.KINDS and path.is_file():
        return Dataset(Part(np.array([path], object), None), None)
    if path.is_dir() and folders.holds_samples(path):
        return folders.read_folder(path, scoring=scoring)
    if path.is_dir():
        raise InputError(
            f"{path} holds no IDX files, such as train-images-idx3-ubyte.gz, no "
            f"CIFAR batches, such as data_batch_1.bin, and {folders.NO_SAMPLES}"
        )
    if path.suffix.lower() == ".npz":
        return read_npz(path, scoring=scoring)
    raise InputError(
        f"cannot read {path}: give a .csv, .tsv, .parquet, .xlsx or .npz file, an IDX folder, or "
        f"one of {_NAMES}."
    )


def rows_to_predict(source: PathLike) -> Array:
    """Like `scoring_rows`, but a file needs no class folder to count."""
    path = Path(source).expanduser()
    is_plain = path.is_dir() and not (idx.find_idx_files(path) or cifar.find_cifar_folder(path))
    if is_plain and str(source) not in _NAMES.split(", ") and folders.holds_samples(path):
        return np.array(folders.files_to_predict(path), object)
    return scoring_rows(source).X


def scoring_rows(source: PathLike) -> Part:
    """Return the test part where the source has one, and otherwise all of it."""
    train, test = load_data(source, scoring=True)
    part = test or train
    assert part
    return part
