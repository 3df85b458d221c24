"""A first look at a table, before any label is used to judge a column: types, IDs, how to split."""

import contextlib
from typing import NamedTuple

import numpy as np
import polars as pl

from ranvier.arrays import Floats, Integers
from ranvier.errors import InputError
from ranvier.options import listed
from ranvier.splits import spread_rows
from ranvier.tables import audit
from ranvier.tables.columns import Column, Reader
from ranvier.tables.frames import find_column, find_columns
from ranvier.tables.options import TableOptions
from ranvier.tables.spellings import tidy

_FEW_COPIES, _SKEWING_SHARE = 5, 0.05


class Survey(NamedTuple):
    columns: dict[str, Column]
    """Those that are not set aside."""
    excluded: dict[str, str]
    ids: list[str]
    kept: list[str]
    places: Floats
    """Each row's place from 0 to 1; ranges of it are the parts of a split."""
    by_time: bool
    split: str
    """The kind of split, in words."""


def survey(
    frame: pl.DataFrame, labels: Integers, options: TableOptions, reader: Reader, seed: int
) -> Survey:
    names = frame.columns
    keep, drop = (
        find_columns(listed(getattr(options, o)), names, f"`{o}`") for o in ("keep", "drop")
    )
    time, group = (
        name and find_column(name, names, f"`{option}`")
        for option, name in [("time", options.time), ("group", options.group)]
    )
    if both := set(keep) & set(drop):
        raise InputError(f'column "{both.pop()}" is in both `keep` and `drop`.')
    if time and options.split == "random":
        raise InputError("`time` and `split` random ask for different splits; give one of them.")
    columns = _read_columns(frame, reader, [name for name in drop if name != time])
    clock = time or audit.find_clock({n: c for n, c in columns.items() if n not in keep})
    if clock and columns[clock].kind not in ("number", "date"):
        raise InputError(
            f'column "{clock}" holds neither dates nor numbers, so it cannot be `time`.'
        )

    usable = {name: column for name, column in columns.items() if column.kind != "other"}
    firsts = _row_keys(usable, frame.height).is_first_distinct()
    ids = {
        name: reason
        for name, column in usable.items()
        if name != clock
        and (reason := audit.id_reason(name, column._replace(values=column.values.filter(firsts))))
    }
    if group:
        ids[group] = "it names the groups"
    reasons = dict(ids) | ({clock: "the clock: later rows lie beyond its range"} if clock else {})
    reasons = {name: reason for name, reason in reasons.items() if name not in keep}
    for name, column in columns.items():
        if (name not in keep or column.kind == "other") and (
            reason := audit.useless_reason(column)
        ):
            reasons.setdefault(name, reason)
    reasons |= dict.fromkeys(drop, "dropped on request")
    used = {name: column for name, column in columns.items() if name not in reasons}
    if not used:
        listing = "; ".join(f'"{name}" is {why}' for name, why in list(reasons.items())[:5])
        raise InputError(f"no column is left to learn from. {listing}. Overrule that with `keep`.")

    groups = _groups(frame[group]) if group else None
    by_time = bool(time or (clock and not group and options.split == "auto"))
    if clock and by_time:
        places, split = _time_places(columns[clock].values, groups), f'by time ("{clock}")'
    elif groups is not None:
        places, split = spread_rows(labels, seed, groups), f'by group ("{group}")'
    else:
        places, split = spread_rows(labels, seed, _copies(used, labels)), "at random, by class"
    excluded = {name: reasons[name] for name in names if name in reasons}
    return Survey(used, excluded, [n for n in names if n in ids], keep, places, by_time, split)


def _read_columns(frame: pl.DataFrame, reader: Reader, dropped: list[str]) -> dict[str, Column]:
    """A dropped column may still be the clock or an ID, but must not stop the work."""
    wanted = [column for column in frame if column.name not in dropped]
    read = dict(
        zip((c.name for c in wanted), reader.read(wanted, [None] * len(wanted)), strict=True)
    )
    for name in dropped:
        with contextlib.suppress(InputError):
            [read[name]] = reader.read([frame[name]], [None])
    return {name: read[name] for name in frame.columns if name in read}


def _row_keys(columns: dict[str, Column], rows: int) -> pl.Series:
    """Return a number for each row that is the same for its copies."""
    values = {str(place): column.values for place, column in enumerate(columns.values())}
    return pl.DataFrame(values or {"row": range(rows)}).hash_rows()


def _first_rows(keys: pl.Series) -> Integers:
    """Name each set of equal keys by its first row, which does not depend on how they are spelt."""
    rows = keys.alias("key").to_frame().with_row_index("row")
    return rows.select(pl.col("row").min().over("key")).to_series().to_numpy().astype(np.intp)


def _groups(column: pl.Series) -> Integers:
    """A row with a blank is a group of its own."""
    keys = tidy(column.cast(pl.String))
    return np.where(keys.is_null().to_numpy(), np.arange(len(keys)), _first_rows(keys))


def _copies(columns: dict[str, Column], labels: Integers) -> Integers:
    """Group the copies of a row, unless they are a common case: many, or of several classes."""
    sets = _first_rows(_row_keys(columns, len(labels)))
    sizes, mixed = np.bincount(sets)[sets], np.bincount(sets, labels != labels[sets])[sets] > 0
    common = (sizes > _FEW_COPIES) & (
        mixed | (sizes > _SKEWING_SHARE * np.bincount(labels)[labels])
    )
    return np.where(common, np.arange(len(labels)), sets)


def _time_places(times: pl.Series, groups: Integers | None) -> Floats:
    """Rows of one time share a place, and a group has its first row's. Blanks count as earliest."""
    rows = times.fill_null(-np.inf).alias("time").to_frame()
    if groups is not None:
        rows = rows.select(pl.col("time").min().over(pl.Series(groups)))
    places: Floats = (rows["time"].rank().to_numpy() - 0.5) / len(times)
    return places
