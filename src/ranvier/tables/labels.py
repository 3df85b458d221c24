"""A target column as classes."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ranvier.arrays import Array, Integers
from ranvier.errors import InputError
from ranvier.tables.frames import as_frame, as_series, find_column, match_column, quoted
from ranvier.tables.spellings import level_keys, tidy
from ranvier.wording import counted

MOST_CLASSES = 1_000
TO_TWO_CLASSES = (
    'To detect one class, blank any label that means "not known yet", which leaves its rows out, '
    "and give all other classes one label."
)
_FEW_CLASSES = 20


class Target(NamedTuple):
    name: str
    """What to call it in a message."""
    classes: Array
    labels: Integers
    """Each row's place in `classes`, or -1 if it has no label."""


def natural(labels: pl.Series) -> pl.Series:
    """Give labels that were read as text the type that they are written in."""
    if labels.dtype == pl.Categorical:
        labels = labels.cast(pl.String)
    if labels.dtype.is_float():
        labels = labels.fill_nan(None)
    elif labels.dtype != pl.String:
        return labels
    keys = level_keys(labels)
    if keys.drop_nulls().is_in(["true", "false"]).all():
        return keys == "true"
    whole = keys.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == keys.null_count() else labels


def _keys(labels: pl.Series, *, cased: bool) -> pl.Series:
    if cased:
        return tidy(labels.cast(pl.String))
    return level_keys(labels).replace({"true": "1", "false": "0"})


def read_target(labels: pl.Series, name: str) -> Target:
    """Spellings that differ in case or spaces are one class, named by the commonest."""
    if labels.dtype.is_nested() or labels.dtype == pl.Object:
        raise InputError(f"{name} holds {labels.dtype}; labels are text, numbers or booleans.")
    if not (labels.dtype.is_numeric() or labels.dtype == pl.Boolean):
        labels = tidy(labels.cast(pl.String))
    counts = labels.alias("label").value_counts().sort("count", "label", descending=True)
    keys = _keys(counts["label"], cased=False)
    # In an alphabet, a and A are two classes.
    cased = (
        labels.dtype == pl.String
        and keys.n_unique() > _FEW_CLASSES
        and keys.str.len_chars().max() == 1
    )
    keys = _keys(counts["label"], cased=cased)
    classes = counts["label"].filter(keys.is_first_distinct() & keys.is_not_null()).sort()
    numbers = classes.cast(pl.String).str.replace(",", ".").cast(pl.Float64, strict=False)
    is_measure = not numbers.null_count() and (numbers != numbers.round()).any()
    too_many = len(classes) > min(MOST_CLASSES, max(_FEW_CLASSES, labels.count() / 5))
    if too_many or (is_measure and len(classes) > _FEW_CLASSES):
        raise InputError(
            f"{name} has {len(classes):,} different values, so it looks continuous or like an ID. "
            "Ranvier predicts classes: choose another target, or sort the values into a few."
        )
    if len(classes) < 2:
        what = f"only one value, {quoted(classes.to_list())}" if len(classes) else "no values"
        raise InputError(f"{name} has {what}; a classifier needs two or more.")
    names = np.array(classes.to_list())
    return Target(name, names, class_places(labels, names)[0])


def class_places(labels: pl.Series, classes: Array) -> tuple[Integers, list[Any]]:
    """Return each label's place, or -1 for a blank, and the unknown labels, which come last."""
    known = as_series(classes)
    cased = _keys(known, cased=False).n_unique() < len(classes)
    distinct = labels.unique(maintain_order=True)
    places = {key: place for place, key in enumerate(_keys(known, cased=cased))}
    unknown, found = [], []
    for label, key in zip(distinct, _keys(distinct, cased=cased), strict=True):
        if key is not None and key not in places:
            places[key] = len(places)
            unknown.append(label)
        found.append(places.get(key, -1))
    by_row = labels.replace_strict(distinct, found, default=-1, return_dtype=pl.Int64)
    return by_row.to_numpy(), unknown


def needs_two_classes(target: Target) -> str:
    return (
        f"needs two classes, but {target.name} has {len(target.classes):,}: "
        f"{quoted(target.classes.tolist(), 5)}. {TO_TWO_CLASSES}"
    )


def positive_place(target: Target, positive: Any) -> int | None:
    """Return the class of interest: the one named or, of two, the rarer."""
    if len(target.classes) > 2:
        if positive is not None:
            raise InputError(f"`positive` {needs_two_classes(target)}")
        return None
    if positive is None:
        return int(np.sum(target.labels == 1) <= np.sum(target.labels == 0))
    [place], _ = class_places(as_series([positive]), target.classes)
    if place not in (0, 1):
        raise InputError(
            f'`positive` is "{positive}", but the classes are {quoted(target.classes.tolist())}.'
        )
    return int(place)


def with_labels(X: Any, y: Any) -> tuple[pl.DataFrame, pl.Series, str | None]:
    """Return the features, the labels, and the name of the column that held them."""
    frame = as_frame(X)
    if not frame.height:
        raise InputError("the table has no rows.")
    if isinstance(y, str):
        name = find_column(y, frame.columns, "the target")
        return (
            frame.drop(pl.selectors.by_index(frame.get_column_index(name))),
            natural(frame[name]),
            name,
        )
    if y is None:
        raise InputError("this classifier requires y to be passed, but the target y is None.")
    labels, own_name = as_series(y, "y"), getattr(y, "name", None)
    if len(labels) != frame.height:
        raise InputError(f"X has {frame.height:,} rows but y has {len(labels):,} labels.")
    # Passing the whole table with one of its columns is an easy slip.
    if (
        own_name
        and (twin := match_column(str(own_name), frame.columns))
        and frame[twin].equals(labels)
    ):
        frame = frame.drop(pl.selectors.by_index(frame.get_column_index(twin)))
    return frame, labels, own_name if isinstance(own_name, str) and own_name else None


def unlabelled_note(rows: int) -> list[str]:
    return [f"Left out: {counted(rows, 'row')} without a label."] * bool(rows)
