"""Checking what a caller passes to a network, and bringing it to the types that back ends read."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from ranvier.arrays import Array, Floats, Integers
from ranvier.errors import InputError

MOST_CLASSES = 10_000
_BYTES_A_PART = 2**21


@contextlib.contextmanager
def _as_input_errors() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None


def as_rows(model: Any, X: ArrayLike, *, first: bool) -> Array:
    """Return X[n, ...] as contiguous uint8, float32 or float64, copied only if it is not.

    The `first` rows that a model sees set the shape and column names that later ones must have.
    """
    with _as_input_errors():
        rows = check_array(X, allow_nd=True, ensure_all_finite=False, ensure_min_samples=0)
        if not rows.size:
            raise InputError(f"X has no {'values' if len(rows) else 'rows'}.")
        if rows.dtype.kind not in "biuf":
            raise InputError(f"X must hold numbers, not {rows.dtype}.")
        rows = np.require(rows, _readable_dtype(rows), ["C", "A", "E"])
        flat = X if rows.ndim == 2 and hasattr(X, "columns") else rows.reshape(len(rows), -1)
        validate_data(model, flat, reset=first, skip_check_array=True)
    if first:
        model.input_shape_ = rows.shape[1:]
    shapes = [
        [size for size in shape if size > 1] for shape in (model.input_shape_, rows.shape[1:])
    ]
    if min(map(len, shapes)) > 1 and shapes[0] != shapes[1]:
        raise InputError(
            f"each row of X has the shape {rows.shape[1:]}, but the model was fitted on "
            f"{model.input_shape_}. Put the axes in the same order."
        )
    result: Array = rows
    return result


def _readable_dtype(rows: Array) -> type:
    if rows.dtype.kind == "f":
        return np.float32 if rows.itemsize <= 4 else np.float64
    if rows.dtype in (np.uint8, np.bool) or (rows.min() >= 0 and rows.max() < 256):
        return np.uint8
    return np.float32 if rows.itemsize <= 2 else np.float64


def column_extremes(rows: Array, threads: int) -> tuple[Array, Array]:
    """Return each feature's lowest and highest value, which must be finite."""
    flat = rows.reshape(len(rows), -1)
    # Both passes over a part find it in the cache.
    parts = np.array_split(flat, -(-len(flat) // max(256, _BYTES_A_PART // flat[0].nbytes)))
    with ThreadPoolExecutor(threads) as pool:
        lows, highs = zip(*pool.map(lambda part: (part.min(0), part.max(0)), parts), strict=True)
    low, high = np.min(lows, axis=0), np.max(highs, axis=0)
    if not (np.isfinite(low).all() and np.isfinite(high).all()):
        raise unusable_value(rows)
    return low, high


def unusable_value(rows: Array) -> InputError:
    """Name the value that keeps a network from answering."""
    flat = rows.reshape(len(rows), -1)
    row, feature = np.unravel_index(np.abs(flat).argmax(), flat.shape)
    value, place = flat[row, feature], f"in row {row}, feature {feature} (counting from 0)"
    if np.isfinite(value):
        return InputError(f"X has {value:g} {place}, which is too large for this network.")
    what = "NaN" if np.isnan(value) else "an infinite value"
    return InputError(f"X has {what} {place}. Fill in or remove such values.")


def as_labels(y: ArrayLike | None, rows: int) -> Array:
    if y is None:
        raise InputError("this classifier requires y to be passed, but the target y is None.")
    with _as_input_errors():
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
    with _as_input_errors():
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
