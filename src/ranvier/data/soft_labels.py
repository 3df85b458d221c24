"""Files that give each row a share for every class."""

import csv
from pathlib import Path

import numpy as np

from ranvier.arrays import Array, Floats
from ranvier.errors import InputError
from ranvier.inputs import as_soft_labels


def _read_csv(path: Path, rows: int, names: list[str]) -> Array:
    with path.open(encoding="utf-8-sig", newline="") as file:
        cells = np.strings.strip(np.array(list(filter(None, csv.reader(file))), str, ndmin=2))
    header = cells[0].tolist()
    # With the classes 0 and 1, a row of shares can look like their names.
    if sorted(header) == sorted(names) and (len(cells) > rows or sorted(names) != ["0", "1"]):
        return cells[1:, list(map(header.index, names))].astype(float)
    has_header = len(cells) == rows + 1 and any(char.isalpha() for char in "".join(header))
    return cells[has_header:].astype(float)


def read_soft_labels(source: str, rows: int, classes: Array) -> Floats:
    """Columns are in the order of `classes`, unless a CSV file's header names the classes."""
    path, names = Path(source).expanduser(), list(map(str, classes))
    try:
        shares = np.load(path) if path.suffix.lower() == ".npy" else _read_csv(path, rows, names)
    except (EOFError, ValueError, csv.Error) as error:
        raise InputError(f"{path} is not a table of numbers: {error}") from None
    return as_soft_labels(shares, rows, len(classes))
