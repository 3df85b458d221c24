"""Checking the rows, labels and weights that a caller passes to a model."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from ranvier.arrays import Array, Floats, Integers
from ranvier.errors import InputError

MOST_CLASSES = 10_000


@contextlib.contextmanager
def as_input_errors() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None


def as_matrix(X: Any) -> Any:
    """Return a float64 array or, for sparse input, a CSC array. It may hold NaN."""
    with as_input_errors():
        matrix = check_array(X, accept_sparse="csc", dtype=np.float64, ensure_all_finite=False)
    if not isinstance(matrix, np.ndarray):
        matrix = sparse.csc_array(matrix, copy=not matrix.has_canonical_format)
        matrix.sum_duplicates()
    return matrix


def as_labels(y: ArrayLike | None, rows: int) -> Array:
    if y is None:
        raise InputError("this classifier requires y to be passed, but the target y is None.")
    with as_input_errors():
        labels: Array = column_or_1d(y, warn=True)
        if len(labels) != rows:
            raise InputError(f"X has {rows:,} rows but y has {len(labels):,} labels.")
        if labels.dtype.kind == "f" and not np.isfinite(labels).all():
            raise InputError("y has NaN or infinite labels. Remove those rows.")
        if labels.dtype.kind == "O" and len({isinstance(label, str) for label in labels}) > 1:
            raise InputError("y mixes text with other or missing labels. Make them all one type.")
        if labels.dtype.kind in "fc":
            check_classification_targets(labels)
    return labels


def as_classes(labels: ArrayLike) -> Array:
    try:
        classes = np.unique(labels)
    except TypeError:
        raise InputError("y has missing labels, or labels of several types.") from None
    if np.any(classes != classes):
        raise InputError("y has missing labels. Remove those rows.")
    if len(classes) < 2:
        raise InputError(f"y has only one class ({classes[0]}); a classifier needs two or more.")
    if len(classes) > MOST_CLASSES:
        raise InputError(f"y has {len(classes):,} classes; the limit is {MOST_CLASSES:,}.")
    return classes


def as_weights(sample_weight: ArrayLike | None, rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(rows)
    with as_input_errors():
        weights = np.array(sample_weight, float)
    if weights.shape not in ((), (rows,)):
        raise InputError(f"X has {rows:,} rows but sample_weight has the shape {weights.shape}.")
    if not np.all(np.isfinite(weights) & (weights >= 0)):
        raise InputError("sample_weight has negative, NaN or infinite values.")
    if not weights.any():
        raise InputError("every sample weight is zero, which leaves no rows to learn from.")
    return np.broadcast_to(weights, rows)


def class_indices(labels: Array, classes: Array) -> Integers:
    """Return each label's place in `classes`, or -1."""
    distinct, inverse = np.unique(labels, return_inverse=True)
    places = {label: place for place, label in enumerate(classes.tolist())}
    indices: Integers = np.array([places.get(label, -1) for label in distinct.tolist()])[inverse]
    return indices


def as_soft_labels(soft_labels: ArrayLike, rows: int, classes: int) -> Floats:
    """Return a distribution for each row. Counts of votes will do."""
    with as_input_errors():
        shares = np.array(soft_labels, float)
    if shares.shape != (rows, classes):
        raise InputError(
            f"`soft_labels` must have a row for each of {rows:,} samples and a column for each of "
            f"{classes} classes, in order; they have the shape {shares.shape}."
        )
    if not (np.isfinite(shares).all() and shares.min() >= 0 and shares.any(axis=1).all()):
        raise InputError(
            "`soft_labels` has a value that is negative or not finite, or a row of zeros."
        )
    shares /= shares.sum(axis=1, keepdims=True)
    return shares
