"""`evaluate`: a model's answers beside the labels of new rows."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ranvier.arrays import Array, Floats, Integers
from ranvier.data.soft_labels import read_soft_labels
from ranvier.data.sources import is_table, scoring_rows
from ranvier.errors import InputError
from ranvier.inputs import class_indices
from ranvier.metrics import Predictions, figures, redundancy
from ranvier.tables.options import TableOptions
from ranvier.workflow.loading import load
from ranvier.workflow.parts import ARRAY_TARGET, as_table, labelled
from ranvier.workflow.settings import FitOptions, take_options

if TYPE_CHECKING:
    from ranvier.tables.classifier import TableClassifier


def plain_labels(labels: Array) -> list[Any]:
    values: list[Any] = (labels if labels.dtype.kind in "biufO" else labels.astype(str)).tolist()
    return values


def _predictions(
    model: Any, truth: Integers, unseen: list[Any], chosen: Integers, probability: Floats
) -> Predictions:
    """A label that the model never saw counts as a mistake, unless no label is one that it saw."""
    classes = plain_labels(model.classes_)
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
    return _predictions(model, truth, plain_labels(unseen), probability.argmax(axis=1), probability)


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


def open_model(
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

    model, batches, target = open_model(path, data, typed)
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
    from ranvier.tables.labels import unlabelled_note

    frame = pl.concat(batches)
    test = figures(table_predictions(model, frame, target))
    notes = unlabelled_note(frame.height - test["rows"])
    summary = {"excluded": model.excluded_, "cross_validation": model.cross_validation_}
    sentences = verdict(test, detects=True, budget=model.alert_budget, row="row")
    return sentences + notes, summary | {"notes": notes, "test": test}
