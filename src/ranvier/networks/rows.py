"""Checking the rows that a network is given, and bringing them to the types that back ends read."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array, validate_data

from ranvier.arrays import Array
from ranvier.data.recordings import Recordings, as_recordings
from ranvier.errors import InputError
from ranvier.inputs import as_input_errors

_BYTES_A_PART = 2**21


def as_rows(model: Any, X: ArrayLike, *, first: bool) -> Array:
    """Return X[n, ...] as contiguous uint8, float32 or float64, copied only if it is not.

    The `first` rows that a model sees set the shape and column names that later ones must have.
    """
    if isinstance(X, list | tuple) and len({np.shape(row)[:1] for row in X[:1_000]}) > 1:
        raise InputError("the rows of X differ in length. If they are time series, set `temporal`.")
    with as_input_errors():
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


def as_series(model: Any, X: Any, *, first: bool) -> Recordings:
    """Like `as_rows`, for time series."""
    if not first and getattr(X, "ndim", 0) == 2 and model.n_features_in_ > 1:
        raise InputError(f"X has the shape {X.shape}. For one recording, pass a list: [X].")
    with as_input_errors():
        series = as_recordings(X)
    frames = series.frames
    if isinstance(frames, np.ndarray):
        series = replace(series, frames=as_rows(model, frames, first=first))
    else:
        as_rows(model, np.zeros((1, frames.shape[1]), frames.dtype), first=first)
        frames.check_format()  # The kernels trust its indices.
    return series.without_padding()


def check_finite(rows: Any, threads: int) -> None:
    values = rows.frames if isinstance(rows, Recordings) else rows
    if not isinstance(values, np.ndarray):
        if not np.isfinite(values.data).all():
            raise unusable_value(rows)
    elif values.dtype.kind == "f":
        try:
            column_extremes(values, threads)
        except InputError:
            raise unusable_value(rows) from None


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


def unusable_value(rows: Any) -> InputError:
    """Name the value that keeps a network from answering."""
    flat = rows.frames if isinstance(rows, Recordings) else rows.reshape(len(rows), -1)
    row, feature = np.unravel_index(abs(flat).argmax(), flat.shape)
    value, place = flat[row, feature], f"in row {row}, feature {feature} (counting from 0)"
    if isinstance(rows, Recordings):
        place = f"in recording {np.sum(rows.starts <= row) - 1} (counting from 0)"
    if np.isfinite(value):
        return InputError(f"X has {value:g} {place}, which is too large for this network.")
    what = "NaN" if np.isnan(value) else "an infinite value"
    return InputError(f"X has {what} {place}. Fill in or remove such values.")
