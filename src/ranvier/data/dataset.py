"""What reading gives."""

from typing import NamedTuple

from ranvier.arrays import Array, Integers
from ranvier.errors import InputError


class Part(NamedTuple):
    """Rows X[n, ...], and their labels if the source has them."""

    X: Array
    y: Array | None

    def take(self, rows: Integers) -> Part:
        return Part(self.X[rows], None if self.y is None else self.y[rows])


class Dataset(NamedTuple):
    """A source's own split. Rows that are not split count as `train`."""

    train: Part | None
    test: Part | None


def paired(X: Array, y: Array | None, X_name: str, y_name: str) -> Part:
    """Check that rows and labels belong together. The names say where each came from."""
    if X.ndim < 2:
        raise InputError(f"{X_name} has the shape {X.shape}; it needs a row for each sample.")
    if not len(X):
        raise InputError(f"{X_name} has no rows.")
    if y is None:
        return Part(X, None)
    if y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    elif y.ndim == 2 and _is_one_hot(y):
        y = y.argmax(axis=1)
    if y.ndim != 1:
        raise InputError(f"{y_name} has the shape {y.shape}; it needs one label for each row.")
    if len(y) != len(X):
        raise InputError(f"{X_name} has {len(X):,} rows but {y_name} has {len(y):,} labels.")
    return Part(X, y.astype("T").astype(object) if y.dtype.kind == "S" else y)


def _is_one_hot(y: Array) -> bool:
    return bool(((y == 0) | (y == 1)).all() and ((y == 1).sum(axis=1) == 1).all())
