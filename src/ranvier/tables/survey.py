"""A first look at a table, before any label is used to judge a column: types, IDs, how to split."""

import contextlib
from typing import NamedTuple

import numpy as np
import polars as pl

from ranvier.arrays import Array, Floats, Integers
from ranvier.errors import InputError
from ranvier.options import listed
from ranvier.splits import spread_rows
from ranvier.tables import audit
from ranvier.tables.columns import Column, Reader
from ranvier.tables.frames import find_column, find_columns, quoted
from ranvier.tables.options import TableOptions
from ranvier.tables.spellings import level_keys

# Shares of a class. Copies within a rare class are more often made than met, so they get more rope.
_FEW_COPIES, _SKEWING_SHARE, _SKEWING_RARE_SHARE = 5, 0.05, 0.25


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
    originals: Array
    """Marks the rows that are not mere copies of an earlier one."""
    notes: list[str]
    clock: Column | None
    """The rows' own time, if other dates are to be measured from it."""


def survey(
    frame: pl.DataFrame, labels: Integers, options: TableOptions, reader: Reader, seed: int
) -> Survey:
    names = frame.columns
    keep, drop, categorical = (
        find_columns(listed(getattr(options, option)), names, f"`{option}`")
        for option in ("keep", "drop", "categorical")
    )
    time, group = (
        name and find_column(name, names, f"`{option}`")
        for option, name in [("time", options.time), ("group", options.group)]
    )
    if both := set(keep) & set(drop):
        raise InputError(f'column "{both.pop()}" is in both `keep` and `drop`.')
    if time and options.split == "random":
        raise InputError("`time` and `split` random ask for different splits; give one of them.")
    columns = _read_columns(frame, reader, [name for name in drop if name != time], categorical)
    clock = time or audit.find_clock(columns, labels)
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
    by_time = bool(time or (clock and not group and options.split == "auto"))
    if not (group or by_time) and options.split == "auto":
        group = audit.find_groups({n: c for n, c in usable.items() if n not in keep}, labels)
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

    groups = audit.group_numbers(level_keys(frame[group])) if group else None
    # Copies that share an ID are one record; others may be coincidences.
    own_ids = {name: usable[name] for name in ids.keys() & usable.keys() - {group}}
    records = audit.group_numbers(_row_keys(used | own_ids, len(labels))) if own_ids else None
    copies, notes = _copies(used, labels, records), []
    if clock and by_time:
        places = _time_places(columns[clock].values, records if groups is None else groups)
        split = f'by time ("{clock}")'
    elif groups is not None:
        places, split = spread_rows(labels, seed, groups), f'by group ("{group}")'
    else:
        places, split = spread_rows(labels, seed, copies), "at random, by class"
    dates = [name for name, column in used.items() if column.kind == "date"]
    if dates and not by_time and options.split == "auto":
        notes.append(
            f"The split ignores the dates in {quoted(dates, 3)}. If one says when a row happened, "
            "name it with `time`: these figures may flatter the model on later rows."
        )
    excluded = {name: reasons[name] for name in names if name in reasons}
    ids_in_order, originals = [n for n in names if n in ids], pl.Series(copies).is_first_distinct()
    origin = (
        columns[clock] if clock and clock not in drop and columns[clock].kind == "date" else None
    )
    return Survey(
        used,
        excluded,
        ids_in_order,
        keep,
        places,
        by_time,
        split,
        originals.to_numpy(),
        notes,
        origin,
    )


def _read_columns(
    frame: pl.DataFrame, reader: Reader, dropped: list[str], categorical: list[str]
) -> dict[str, Column]:
    """A dropped column may still be the clock or an ID, but must not stop the work."""
    wanted = [column for column in frame if column.name not in dropped]
    kinds = ["category" if column.name in categorical else None for column in wanted]
    read = dict(zip((c.name for c in wanted), reader.read(wanted, kinds), strict=True))
    for name in dropped:
        with contextlib.suppress(InputError):
            [read[name]] = reader.read([frame[name]], [None])
    return {name: read[name] for name in frame.columns if name in read}


def _row_keys(columns: dict[str, Column], rows: int) -> pl.Series:
    """Return a number for each row that is the same for its copies."""
    values = {str(place): column.values for place, column in enumerate(columns.values())}
    return pl.DataFrame(values or {"row": range(rows)}).hash_rows()


def _copies(columns: dict[str, Column], labels: Integers, records: Integers | None) -> Integers:
    """Group the copies of a row, unless they are a common case: many, or of several classes."""
    sets, counts = audit.group_numbers(_row_keys(columns, len(labels))), np.bincount(labels)
    sizes, own = np.bincount(sets)[sets], np.empty_like(labels)
    own[sets] = labels
    mixed = np.bincount(sets, labels != own[sets])[sets] > 0
    most = counts * np.where(counts < counts.max() / 2, _SKEWING_RARE_SHARE, _SKEWING_SHARE)
    common = (sizes > _FEW_COPIES) & (mixed | (sizes > most[labels]))
    apart = np.arange(len(labels)) if records is None else records
    return np.where(common, len(labels) + apart, sets)


def _time_places(times: pl.Series, groups: Integers | None) -> Floats:
    """Rows of one time share a place, and a group has its first row's. Blanks count as earliest."""
    rows = times.fill_null(-np.inf).alias("time").to_frame()
    if groups is not None:
        rows = rows.select(pl.col("time").min().over(pl.Series(groups)))
    places: Floats = (rows["time"].rank().to_numpy() - 0.5) / len(times)
    return places
