"""The sections of a table model's report."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ranvier.arrays import Integers
from ranvier.metrics import Predictions, ranked_counts, share_bounds
from ranvier.report import plots
from ranvier.report.page import Section, Shaded, Table
from ranvier.tables.classifier import TableClassifier
from ranvier.tables.frames import quoted

_MODELS = {
    "logistic": "L1 logistic regression",
    "trees": "gradient-boosted trees",
    "neural": "a plain network",
    "spiking": "a spiking network",
}
_PROBABILITY_EDGES = [0.01, 0.05, 0.15, 0.3, 0.5, 0.7, 0.9]
_STRONGEST_SHOWN = 12


class Ablation(NamedTuple):
    """A test score with and without the strongest column."""

    column: str
    measure: str
    with_it: float
    without_it: float


def findings(model: TableClassifier, ablation: Ablation | None) -> list[str]:
    """Return what the verdict says besides the test figures."""
    sentences = [
        f'Column "{name}" was kept, but may be a leak: {why}.'
        for name, why in [*model.suspects_.items()][:3]
    ]
    if ablation:
        with_it, without_it = f"{ablation.with_it:.3f}", f"{ablation.without_it:.3f}"
        change = (
            f"still {with_it}" if with_it == without_it else f"{without_it} in place of {with_it}"
        )
        sentences.append(
            f'It leans most on "{ablation.column}": without it, '
            f"{ablation.measure.replace('_', ' ')} is {change}. Is that column known when the "
            "decision is made? If not, `drop` it."
        )
    threshold = (
        f" Its threshold, {model.threshold_:.3g}, aims at {model.aim_}." if model.aim_ else ""
    )
    sentences.append(
        f"The model is {_MODELS[model.cross_validation_['chosen']]}, trained on "
        f"{sum(model.class_counts_):,} rows; splits are {model.split_}.{threshold}"
    )
    kinds: dict[str, list[str]] = {}
    for name, reason in model.excluded_.items():
        kinds.setdefault(reason.partition(":")[0], []).append(name)
    if kinds:
        sentences.append(
            f"Set aside: {'; '.join(f'{quoted(n, 6)} ({kind})' for kind, n in kinds.items())}."
        )
    return sentences + model.notes_


def balance_section(model: TableClassifier, test_counts: Integers | None) -> Section:
    shares = np.divide(model.class_counts_, sum(model.class_counts_))
    rows: list[list[str | Shaded]] = [
        [
            str(name),
            f"{model.class_counts_[place]:,}",
            Shaded(f"{shares[place]:.2%}", shares[place]),
            "" if test_counts is None else f"{test_counts[place]:,}",
        ]
        for place, name in enumerate(model.classes_)
    ]
    text = "Where one class is rare, accuracy says little: always naming the other scores well."
    return Section(
        "Class balance", text, [Table(["class", "training rows", "share", "test rows"], rows)]
    )


def ranking_section(predictions: Predictions, test: Mapping[str, Any]) -> Section:
    positive = predictions.truth == predictions.positive
    stated = predictions.probability[:, predictions.positive]
    _, alerts, hits = ranked_counts(positive, stated)
    chosen = None if test["precision"] is None else (test["recall"], test["precision"])
    bins = np.unique_inverse(np.digitize(stated, _PROBABILITY_EDGES)).inverse_indices
    rows, found = np.bincount(bins), np.bincount(bins, positive)
    return Section(
        "Precision, recall and calibration",
        "Recall is the share of positive rows that raise an alert, and precision the share of "
        "alerts that are right. Both plots are of the test rows.",
        [
            plots.precision_recall("What each threshold would give.", hits, alerts, chosen),
            plots.calibration(
                "Whether its probabilities can be taken at their word.",
                np.bincount(bins, stated) / rows,
                found / rows,
                share_bounds(found, rows),
            ),
        ],
    )


def models_section(model: TableClassifier) -> Section:
    validation = model.cross_validation_
    rows = [
        [
            _MODELS[kind] + " (chosen)" * (kind == validation["chosen"]),
            f"{result['mean']:.3f}",
            f"{min(result['folds']):.3f} to {max(result['folds']):.3f}",
            ", ".join(f"{name}={value}" for name, value in result["settings"].items()),
        ]
        for kind, result in validation["models"].items()
    ]
    columns = ["model", validation["measure"].replace("_", " "), "over the folds", "best settings"]
    text = "Each was scored by cross-validation within the training rows."
    return Section("Models compared", text, [Table(columns, rows, text_columns=1)])


def strengths_section(model: TableClassifier) -> Section:
    strongest = list(model.strengths_.items())[:_STRONGEST_SHOWN]
    rows: list[list[str | Shaded]] = [
        [name, Shaded(f"{share:.0%}", share / strongest[0][1])] for name, share in strongest
    ]
    text = "How far shuffling each column moves the model's scores, as a share of the whole."
    if not rows:
        text = "None: its scores are the same whatever the columns hold."
    return Section("Strongest columns", text, [Table(["column", "strength"], rows)])


def audit_section(model: TableClassifier) -> Section:
    rows = [[name, reason] for name, reason in model.excluded_.items()]
    rows += [[name, f"kept, but may be a leak: {why}"] for name, why in model.suspects_.items()]
    if not rows:
        return Section("Columns set aside", "None.", [])
    table = Table(["column", "reason"], rows, text_columns=1)
    return Section("Columns set aside", "To use one all the same, name it in `keep`.", [table])
