"""`predict`: a saved model's answers, as CSV or JSON."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

import polars as pl

from ranvier.data.headers import column_names
from ranvier.data.preparation import raw_items
from ranvier.data.sources import rows_to_predict
from ranvier.errors import InputError
from ranvier.readout import answer_columns
from ranvier.wording import counted
from ranvier.workflow.scoring import open_model, plain_labels

_FILES_A_BATCH = 2_000
# A spreadsheet runs a cell that starts like this, unless it is a plain number or a lone sign.
_FORMULA, _NUMBER = r"^\s*[=@+-]|^[\t\r]", r"^\s*[+-]\d*\.?\d*$"


def predict(
    path: Path, data: str, typed: Mapping[str, str], *, alerts: bool
) -> Iterator[pl.DataFrame]:
    """Yield the answers in the order of the rows, or only the `alerts`."""
    model, batches, _ = open_model(path, data, typed)
    if alerts:
        if batches is None or model.positive_ is None:
            raise InputError("`alerts` needs a model that was fitted on a table of two classes.")
        yield _ranked_alerts(model.explain_batches(batches))
        return
    if batches is not None:
        yield from model.explain_batches(batches)
        return
    X, positive = rows_to_predict(data), getattr(model, "positive_", None)
    are_files = bool(raw_items(X))
    size = _FILES_A_BATCH if are_files else len(X)
    for rows in (X[start : start + size] for start in range(0, len(X), size)):
        probability, names = model.predict_proba(rows), []
        if are_files:
            names = [
                pl.Series("file", [os.fsencode(file).decode(errors="replace") for file in rows])
            ]
        answers = answer_columns(
            plain_labels(model.classes_), positive, probability, probability.argmax(1)
        )
        yield pl.DataFrame(names + answers)


def _ranked_alerts(batches: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Each gets its row's number, as a table need have no ID."""
    parts, first = [], 1
    for batch in batches:
        numbered = batch.with_row_index(column_names([*batch.columns, "row"])[-1], first)
        parts.append(numbered.drop_nulls("reasons"))
        first += batch.height
    return pl.concat(parts).sort("probability", descending=True, maintain_order=True)


def _counts(answers: pl.DataFrame) -> dict[str, int]:
    """Only a detector's answers end in reasons, and only its alerts have any."""
    alerts = {"alerts": answers["reasons"].count()} if answers.columns[-1] == "reasons" else {}
    return {"rows": answers.height} | alerts


def _as_text(cells: pl.Series) -> pl.Series:
    if cells.dtype in (pl.Categorical, pl.Enum):
        cells = cells.cast(pl.String)
    if cells.dtype != pl.String:
        return cells
    runs = cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
    return ("'" + cells).zip_with(runs.fill_null(False), cells)


def write_csv(batches: Iterable[pl.DataFrame], stream: TextIO) -> dict[str, int]:
    """Return the number of rows and, for a detector, of alerts."""
    counts: Counter[str] = Counter()
    for number, batch in enumerate(batches):
        names = _as_text(pl.Series(batch.columns))
        safe = pl.DataFrame(dict(zip(names, map(_as_text, batch), strict=True)))
        stream.write(safe.write_csv(include_header=not number))
        counts.update(_counts(batch))
    return dict(counts)


def written(counts: Mapping[str, int], *, alerts: bool) -> str:
    """Put `write_csv`'s counts in words."""
    if alerts:
        return counted(counts["alerts"], "alert")
    among = f" ({counted(counts['alerts'], 'alert')})" if "alerts" in counts else ""
    return counted(counts["rows"], "prediction") + among


def as_json(batches: Iterable[pl.DataFrame]) -> dict[str, Any]:
    answers = pl.concat(batches).with_columns(pl.selectors.temporal().cast(pl.String))
    return _counts(answers) | {"columns": answers.fill_nan(None).to_dict(as_series=False)}
