"""`predict` and `evaluate`: a saved model on new rows."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np
import polars as pl

from ranvier.arrays import Array, Floats, Integers
from ranvier.data.headers import column_names
from ranvier.data.preparation import raw_items
from ranvier.data.soft_labels import read_soft_labels
from ranvier.data.sources import is_table, rows_to_predict, scoring_rows
from ranvier.errors import InputError
from ranvier.inputs import class_indices
from ranvier.metrics import Predictions, counted, figures, redundancy
from ranvier.readout import answer_columns
from ranvier.tables.options import TableOptions
from ranvier.workflow.loading import load
from ranvier.workflow.parts import ARRAY_TARGET, as_table, labelled
from ranvier.workflow.settings import FitOptions, take_options

if TYPE_CHECKING:
    from ranvier.tables.classifier import TableClassifier

_FILES_A_BATCH = 2_000
# A spreadsheet runs a cell that starts like this, unless it is a plain number or a lone sign.
_FORMULA, _NUMBER = r"^\s*[=@+-]|^[\t\r]", r"^\s*[+-]\d*\.?\d*$"


def _plain(labels: Array) -> list[Any]:
    values: list[Any] = (labels if labels.dtype.kind in "biufO" else labels.astype(str)).tolist()
    return values


def _predictions(
    model: Any, truth: Integers, unseen: list[Any], chosen: Integers, probability: Floats
) -> Predictions:
    """A label that the model never saw counts as a mistake, unless no label is one that it saw."""
    classes = _plain(model.classes_)
    if not len(truth):
        raise InputError("there are no labelled rows to test on.")
    if truth.min() >= len(classes):
        raise InputError(
            f"no test label, such as {unseen[0]!r}, is one of the model's classes, such as "
            f"{classes[0]!r}."
        )
    if len(classes) == 2 and unseen and not np.isin([0, 1], truth).all():
        raise InputError(
            f"the test rows have the label {unseen[0]!r} in place of one of the model's classes, "
            f"{classes[0]!r} and {classes[1]!r}. Code them as in training."
        )
    if len(unseen) > max(100, len(classes)):
        raise InputError(f"the test rows have {len(unseen):,} labels that the model never saw.")
    return Predictions(
        classes + unseen, truth, chosen, probability, getattr(model, "positive_", None)
    )


def network_predictions(model: Any, X: Array, y: Array) -> Predictions:
    # Folders called 01 and 10 give text, and one called 10 alone gives a number.
    as_text = {y.dtype.kind, model.classes_.dtype.kind} == {"U", "i"}
    truth = class_indices(*(each.astype(str) if as_text else each for each in (y, model.classes_)))
    probability = model.predict_proba(X)
    unseen, places = np.unique_inverse(y[truth < 0])
    truth[truth < 0] = len(model.classes_) + places
    return _predictions(model, truth, _plain(unseen), probability.argmax(axis=1), probability)


def table_predictions(model: TableClassifier, frame: pl.DataFrame, target: str) -> Predictions:
    """Rows without a label are left out."""
    from ranvier.tables.audit import group_numbers
    from ranvier.tables.decisions import costs
    from ranvier.tables.frames import find_column, match_column
    from ranvier.tables.labels import class_places, natural

    labels = natural(frame[find_column(target, frame.columns, "the labels")])
    truth, unseen = class_places(labels, model.classes_)
    probability = model.predict_proba(frame)[truth >= 0]
    chosen = model.detector_.choose(probability)
    found = _predictions(model, truth[truth >= 0], list(map(str, unseen)), chosen, probability)
    ids = (match_column(name, frame.columns) for name in model.detector_.ids)
    groups = (group_numbers(frame[name].filter(truth >= 0)) for name in ids if name)
    return found._replace(
        redundancy=max((redundancy(g, found.truth) for g in groups), default=1), costs=costs(model)
    )


def _open(
    path: Path, data: str, typed: Mapping[str, str]
) -> tuple[Any, Iterator[pl.DataFrame] | None, str]:
    """Return the model and, if it reads tables, the rows in batches and their target's name."""
    model, rest = load(path), dict(typed)
    if not hasattr(model, "detector_"):
        for name in typed.keys() - {"soft_labels"}:
            raise InputError(f"`{name}` applies to models that were fitted on a table.")
        return model, None, ""
    options = FitOptions(**take_options(FitOptions, rest))
    model.set_params(**{"decimal": None, "dates": None} | take_options(TableOptions, rest))
    if not is_table(data):
        return model, iter([as_table(scoring_rows(data))]), ARRAY_TARGET
    from ranvier.data.tables import scoring_batches

    expected = [field.name for field in model.detector_.inputs]
    return model, scoring_batches(data, expected, options.sheet), options.target or model.target_


def evaluate(path: Path, data: str, typed: Mapping[str, str]) -> tuple[list[str], dict[str, Any]]:
    """Return the verdict and the summary."""
    from ranvier.report.scores import verdict

    model, batches, target = _open(path, data, typed)
    if batches is None:
        predictions = network_predictions(model, *labelled(scoring_rows(data), data))
        if source := typed.get("soft_labels"):
            reference = read_soft_labels(source, len(predictions.truth), model.classes_)
            predictions = predictions._replace(reference=reference)
        test = figures(predictions)
        difference = (
            f"Its behavioural difference from the {'soft ' * bool(source)}labels, a KL divergence "
            f"of outputs, is {test['behavioural_difference']:.4f}."
        )
        return [*verdict(test, detects=False, row="row"), difference], {"test": test}
    if "soft_labels" in typed:
        raise InputError("`soft_labels` applies to networks on arrays or files.")
    if not target:
        raise InputError("the model does not know its column of labels. Name it with `target`.")
    from ranvier.tables.classifier import unlabelled_note

    frame = pl.concat(batches)
    test = figures(table_predictions(model, frame, target))
    notes = unlabelled_note(frame.height - test["rows"])
    summary = {"excluded": model.excluded_, "cross_validation": model.cross_validation_}
    sentences = verdict(test, detects=True, budget=model.alert_budget, row="row")
    return sentences + notes, summary | {"notes": notes, "test": test}


def predict(
    path: Path, data: str, typed: Mapping[str, str], *, alerts: bool
) -> Iterator[pl.DataFrame]:
    """Yield the answers in the order of the rows, or only the `alerts`."""
    model, batches, _ = _open(path, data, typed)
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
            _plain(model.classes_), positive, probability, probability.argmax(1)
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
