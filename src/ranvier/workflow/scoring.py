"""`predict` and `evaluate`: a saved model on new rows."""

import csv
import re
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from ranvier.arrays import Array
from ranvier.data.dataset import Part
from ranvier.data.sources import scoring_rows
from ranvier.errors import InputError
from ranvier.metrics import Predictions, figures
from ranvier.networks.classifier import NetworkClassifier
from ranvier.networks.inputs import as_labels, class_indices
from ranvier.workflow.loading import load

# A spreadsheet runs a cell that starts like this, unless it is a plain number or a lone sign.
_FORMULA = re.compile(r"[=@\t\r]|[+-](?!\d*\.?\d*$)")


def labelled(part: Part, source: str) -> Array:
    if part.y is None:
        raise InputError(f"{source} has no labels.")
    return as_labels(part.y, len(part.X))


def _plain(labels: Array) -> list[Any]:
    values: list[Any] = (labels if labels.dtype.kind in "biufO" else labels.astype(str)).tolist()
    return values


def predictions_of(model: NetworkClassifier, X: Array, y: Array) -> Predictions:
    """A label that the model never saw counts as a mistake."""
    probability, truth = model.predict_proba(X), class_indices(y, model.classes_)
    unseen, places = np.unique(y[truth < 0], return_inverse=True)
    if len(places) == len(y):
        raise InputError(
            f"no test label, such as {_plain(y[:1])[0]!r}, is one of the model's classes, such "
            f"as {_plain(model.classes_)[0]!r}."
        )
    truth[truth < 0] = len(model.classes_) + places
    classes = _plain(model.classes_) + _plain(unseen)
    return Predictions(classes, truth, probability.argmax(axis=1), probability, model.positive_)


def evaluate(model_path: Path, data: str) -> dict[str, Any]:
    model, part = load(model_path), scoring_rows(data)
    return figures(predictions_of(model, part.X, labelled(part, data)))


def predict(model_path: Path, data: str) -> dict[str, list[Any]]:
    """Return the columns `prediction` and `probability`, in the order of the rows."""
    model = load(model_path)
    probability = model.predict_proba(scoring_rows(data).X)
    chosen = probability.argmax(axis=1)
    shown = chosen if model.positive_ is None else model.positive_
    return {
        "prediction": _plain(model.classes_[chosen]),
        "probability": probability[np.arange(len(chosen)), shown].tolist(),
    }


def write_csv(columns: dict[str, list[Any]], stream: TextIO) -> None:
    def as_text(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    rows = [columns, *zip(*columns.values(), strict=True)]
    csv.writer(stream, lineterminator="\n").writerows(map(as_text, row) for row in rows)
