"""Callers' tables as Polars frames, and finding columns in them by name."""

import difflib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from ranvier.data.headers import column_names
from ranvier.errors import InputError


def as_series(values: Any, name: str = "") -> pl.Series:
    """Convert a column. One that mixes types becomes text, as it would be in a file."""
    if isinstance(values, pl.Series):
        is_extension = isinstance(values.dtype, pl.BaseExtension)
        return (values.ext.storage() if is_extension else values).alias(name)
    if (kind := str(getattr(values, "dtype", ""))).startswith(("period", "interval", "Sparse")):
        values = values.dt.to_timestamp() if kind.startswith("period") else np.asarray(values)
    elif kind == "category":
        values = np.asarray(values, object)
    if not hasattr(values, "dtype"):
        values = np.array(values, object)
    if values.ndim != 1:
        raise InputError(f"{name} has the shape {values.shape}; it must be a single column.")
    if values.dtype != object:
        is_seconds = isinstance(values, np.ndarray) and values.dtype.kind == "M"
        return pl.Series(name, values.astype("M8[us]") if is_seconds else values)
    cells = [None if _is_missing(cell) else cell for cell in values]
    is_of_one_type = len({type(cell) for cell in cells if cell is not None}) == 1
    if is_of_one_type and (series := pl.Series(name, cells, strict=False)).dtype != pl.Object:
        return series
    return pl.Series(name, [None if cell is None else str(cell) for cell in cells], pl.String)


def as_text(values: pl.Series) -> pl.Series:
    return values.dt.to_string("polars") if values.dtype == pl.Duration else values.cast(pl.String)


def as_written(values: pl.Series) -> pl.Series:
    """Spell values as a person would: 113 and 2025-03-05, with no needless zeros."""
    text = as_text(values)
    if values.dtype.is_float():
        return text.str.strip_suffix(".0")
    text = text.str.replace(r"(\d\d:\d\d:\d\d)\.0+\b", "$1")
    return text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1")


def _is_missing(cell: Any) -> bool:
    return cell is None or (not isinstance(cell, str) and str(cell) in ("nan", "<NA>", "NaT"))


def as_frame(X: Any) -> pl.DataFrame:
    """Convert a pandas or Polars frame, or an array, whose columns are then named 0, 1, ..."""
    if isinstance(X, pl.LazyFrame):
        X = X.collect()
    if isinstance(X, pl.DataFrame):
        header, columns = X.columns, X.get_columns()
    elif hasattr(X, "iloc") and X.ndim == 2:
        header, columns = (
            list(X.columns),
            [
                as_text(as_series(column)).cast(pl.Categorical)
                if column.dtype == "category"
                else column
                for _, column in X.items()
            ],
        )
    else:
        rows = X if isinstance(X, np.ndarray) else np.array(X, object)
        if rows.ndim < 2:
            raise InputError("X must be a pandas or Polars frame, or an array [rows, columns].")
        columns = list(rows.reshape(len(rows), math.prod(rows.shape[1:])).T)
        header = list(map(str, range(len(columns))))
    return pl.DataFrame(list(map(as_series, columns, column_names(header), strict=True)))


def match_column(name: str, columns: Sequence[str]) -> str | None:
    """Return the column of this name or, failing that, the only one that differs in case alone."""
    [name] = column_names([name])
    if name in columns:
        return name
    alike = [column for column in columns if column.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def find_column(name: str, columns: Sequence[str], purpose: str) -> str:
    if found := match_column(name, columns):
        return found
    folded = {column.casefold(): column for column in columns}
    nearest = difflib.get_close_matches(name.casefold(), folded, 1)
    hint = f'Did you mean "{folded[nearest[0]]}"?' if nearest else f"There are {quoted(columns)}."
    raise InputError(f'there is no column "{name}" for {purpose}. {hint}')


def find_columns(names: Sequence[str], columns: Sequence[str], purpose: str) -> list[str]:
    """A name with commas that is not a column is a list of names."""
    parts = [[name] if match_column(name, columns) else name.split(",") for name in names]
    return [find_column(name, columns, purpose) for part in parts for name in part]


def quoted(values: Sequence[Any], most: int = 12) -> str:
    shown = ", ".join(f'"{str(value)[:60]}"' for value in values[:most])
    return shown + f" and {len(values) - most:,} more" * (len(values) > most)
