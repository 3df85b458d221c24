"""Columns that would mislead a model: clocks, IDs, free text and constants."""

import math
import re
from collections.abc import Mapping

import numpy as np
import polars as pl

from ranvier.arrays import Floats, Integers
from ranvier.metrics import agreement
from ranvier.tables.columns import Column

_TIME_WORDS = {"time", "timestamp", "datetime", "date", "dt", "ts", "step", "epoch", "period"}
_TIME_WORDS |= {"second", "seconds", "minute", "hour", "day", "week", "month", "year", "at"}
_SPAN_WORDS = {"tenure", "age", "duration", "since", "per", "term", "elapsed", "lead"}
_PARTY_WORDS = {"customer", "client", "user", "account", "card", "patient", "subject", "email"}
_NUMBER_WORDS = {"no", "nr", "num", "number", "ref", "reference"}
_ID_WORDS = {"id", "uuid", "guid", "key"}
FEWEST_ROWS = 20
FEW_LEVELS = 40


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def _named_like_a_time(name: str) -> bool:
    words = _words(name)
    if not words or _SPAN_WORDS.intersection(words):
        return False
    return words[-1] in _TIME_WORDS or words[0] in ("time", "date", "timestamp")


def _written_like_a_time(numbers: Floats) -> bool:
    """Recognise 20240131, and seconds, milliseconds or finer since 1970."""
    low, high = numbers.min(), numbers.max()
    if 1950_00_00 < low <= high < 2100_00_00:
        return bool(np.all((numbers // 100 % 100 <= 12) & (numbers % 100 <= 31)))
    spans = ((low / unit, high / unit) for unit in (1, 1e3, 1e6, 1e9))
    return any(first > 9e8 and first + 86_400 < last < 2.5e9 for first, last in spans)


def _is_in_order(values: pl.Series) -> bool:
    """Logs are written a little out of order, so the order is judged by rank."""
    if (distinct := values.n_unique()) < 2:
        return False
    correlation = np.corrcoef(values.rank().to_numpy(), np.arange(len(values)))[0, 1]
    return bool(abs(correlation) > 0.99 - 1 / distinct**2)


def find_clock(columns: Mapping[str, Column], labels: Integers) -> str | None:
    """Return the time that the rows, or those of each class, are in order of, up or down."""
    clocks, commonest = {}, labels == np.bincount(labels).argmax()
    for name, (kind, values, _) in columns.items():
        if kind not in ("date", "number") or values.count() < 0.5 * len(values):
            continue
        present = values.drop_nulls()
        is_id = not (_ID_WORDS | _NUMBER_WORDS | _PARTY_WORDS).isdisjoint(_words(name))
        is_date = kind == "date" or (not is_id and _written_like_a_time(present.to_numpy()))
        if not (is_date or _named_like_a_time(name)):
            continue
        distinct = present.n_unique()
        if distinct >= (3 if is_date else 10) and _is_in_order(
            values.filter(commonest).drop_nulls()
        ):
            clocks[name] = distinct
    return max(clocks, key=clocks.__getitem__, default=None)


def find_groups(columns: Mapping[str, Column], labels: Integers) -> str | None:
    """Return a column that names who a row is about, if their rows tend to share a label.

    A model could learn them by heart, and a random split would reward that.
    """
    agreements = {}
    for name, (kind, values, _) in columns.items():
        is_named = not (_ID_WORDS | _PARTY_WORDS).isdisjoint(_words(name)[-1:])
        if kind == "category" or (kind == "number" and is_named):
            groups = group_numbers(values)
            if FEW_LEVELS < groups.max() + 1 < len(groups) - FEW_LEVELS:
                agreements[name] = agreement(groups, labels) - (0.3 if is_named else 0.9)
    best = max(agreements, key=agreements.__getitem__, default=None)
    return best if best and agreements[best] > 0 else None


def group_numbers(values: pl.Series) -> Integers:
    """Number the sets of equal values in the order that they appear. A blank is alone."""
    rows = values.alias("key").to_frame().with_row_index("row")
    first = pl.when(pl.col("key").is_null()).then("row").otherwise(pl.min("row").over("key"))
    return rows.select(first.rank("dense") - 1).to_series().to_numpy().astype(np.intp)


def id_reason(name: str, column: Column) -> str | None:
    """Say why a column is an ID. It must be in file order, without the copies of any row."""
    values = column.values.drop_nulls()
    if column.kind not in ("number", "category") or len(values) < FEWEST_ROWS:
        return None
    if column.kind == "number" and not (values.is_finite() & (values == values.round())).all():
        return None
    unique = values.n_unique() / len(values)
    if unique >= 0.2 and _ID_WORDS.intersection(_words(name)[-1:]):
        return "an ID: it is named as one, and few rows share a value"
    if unique < 0.95 or free_text_reason(column):
        return None
    if column.kind == "category":
        if values.head(100).str.contains(r"^\D*\d[\d,. ]*[.,]\d+\D*$").all():
            return f'numbers that cannot be read as they are spelt, like "{values[0][:30]}"'
        return "an ID: nearly every row has its own value"
    numbers = values.to_numpy()
    if np.mean(np.abs(np.diff(numbers)) == 1) >= 0.4:
        return "an ID: it counts the rows"
    in_order = np.all(np.diff(numbers) > 0) and 1e5 <= numbers[0] < numbers[-1] < 10 * numbers[0]
    if in_order or _NUMBER_WORDS.intersection(_words(name)[-1:]):
        return "an ID: it numbers the rows, with gaps"
    span = 2 * float(np.subtract(*np.quantile(numbers, [0.75, 0.25]))) + 1
    expected_repeats = len(numbers) + span * math.expm1(-len(numbers) / span)
    if expected_repeats > 20 + 10 * (1 - unique) * len(numbers):
        return "an ID: its numbers repeat far less than their range predicts"
    if (
        numbers.min() >= 1e11
        and numbers.max() < 10 * numbers.min()
        and not _named_like_a_time(name)
    ):
        return "an ID: every row has its own long number"
    return None


def free_text_reason(column: Column) -> str | None:
    if column.kind != "category":
        return None
    values = column.values.drop_nulls()
    if values.n_unique() > max(FEW_LEVELS, len(values) / 2):
        spaces = values.str.count_matches(" ", literal=True).to_numpy()
        return "free text" if spaces.mean() >= 3 else None
    return None


def useless_reason(column: Column) -> str | None:
    if column.kind == "other":
        return f"it holds {column.values.dtype}, which cannot be used"
    if not column.values.count():
        return "empty"
    if not column.values.null_count() and (column.values == column.values[0]).all():
        return "constant"
    return free_text_reason(column)
