"""Columns that are too good to have been known before the outcome."""

import numpy as np
import polars as pl
from scipy.special import bdtrc

from ranvier.arrays import Array, Floats, Integers
from ranvier.tables.audit import FEW_LEVELS, FEWEST_ROWS
from ranvier.tables.columns import Column
from ranvier.tables.encoding import measured
from ranvier.tables.survey import Survey

_LEAKING_AUC, _PURE, _COVERED, _FEWEST_PURE_ROWS = 0.995, 0.98, 0.05, 10
# On fewer rows, honest columns can be as strong as leaks.
_FEWEST_ROWS_TO_DROP_A_LEAK = 700
_MOST_CLASSES_AUDITED = 30


def _auc(values: Floats, positive: Array) -> float:
    """Blanks rank lowest."""
    filled = np.nan_to_num(values, nan=-np.inf)
    negatives, positives = np.sort(filled[~positive]), np.sort(filled[positive])
    below = sum(negatives.searchsorted(positives, side).sum() for side in ("left", "right"))
    return float(below / (2 * len(negatives) * len(positives)))


def _repeats_the_labels(column: Column, labels: Integers) -> bool:
    if len(labels) < FEWEST_ROWS or column.values.n_unique() != labels.max() + 1:
        return False
    return (
        pl.DataFrame({"value": column.values, "label": labels}).n_unique() == int(labels.max()) + 1
    )


def _leak_reason(column: Column, positive: Array) -> str | None:
    """Say why a column is too good to be known before the outcome, for one class's rows."""
    if column.kind != "category":
        auc = _auc(column.values.to_numpy(), positive)
        if max(auc, 1 - auc) >= _LEAKING_AUC:
            return f"alone it separates the classes (AUC {max(auc, 1 - auc):.3f})"
    values = column.values
    sample = values.gather_every(len(values) // 5_000 + 1)
    if sample.n_unique() > FEW_LEVELS:
        # Honest predictors have nearly pure tails, so only blank, the mode and the rest are tested.
        values = values == sample.drop_nulls().mode().sort()[0]
    levels = pl.DataFrame({"level": values, "positive": positive}).group_by("level")
    rows, hits = levels.agg(pl.len(), pl.sum("positive")).drop("level").to_numpy().astype(int).T
    by_chance = bdtrc(hits - 1, rows, positive.mean())
    pure = (rows >= _FEWEST_PURE_ROWS) & (hits >= _PURE * rows) & (by_chance < 1e-5)
    if positive.mean() <= 0.5 and (covered := hits[pure].sum() / positive.sum()) >= _COVERED:
        return (
            f"some of its values all but settle the class, for {covered:.0%} of that class's rows"
        )
    return None


def screen_for_leaks(
    found: Survey, labels: Integers, positive: int | None
) -> tuple[dict[str, Column], dict[str, str], dict[str, str]]:
    """Return the columns to use, the leaks that are set aside, and those only suspected."""
    counts = np.bincount(labels)
    rarest = counts.argsort(kind="stable")[: 1 if len(counts) == 2 else _MOST_CLASSES_AUDITED]
    certain, reasons = {}, {}
    for name, column in found.columns.items():
        if name in found.kept:
            continue
        forms = [column.values]
        if column.kind == "date" and found.clock:
            forms.append(measured(name, column.values, found.clock.values))
        # Copies of a row would make any of its values look decisive.
        once = [column._replace(values=values.filter(found.originals)) for values in forms]
        whys = (
            _leak_reason(form, labels[found.originals] == label)
            for form in once
            for label in rarest
        )
        if _repeats_the_labels(column, labels):
            certain[name] = "it repeats the labels"
        elif why := next(filter(None, whys), None):
            reasons[name] = why
    if positive is not None and len(labels) >= _FEWEST_ROWS_TO_DROP_A_LEAK:
        certain, reasons = certain | reasons, {}
    if len(certain) == len(found.columns):
        return found.columns, {}, certain
    columns = {name: column for name, column in found.columns.items() if name not in certain}
    return columns, {name: f"a leak: {why}" for name, why in certain.items()}, reasons
