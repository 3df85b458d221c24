"""What the two experiments from Andrew Ng's Improving Deep Neural Networks share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ranvier import InputError, NeuralClassifier
from ranvier.arrays import Array, Floats
from ranvier.report import plots
from ranvier.report.page import Section, Table

type Rows = tuple[Floats, Array]

SETTINGS: dict[str, Any] = {
    "optimizer": "sgd",
    "schedule": "constant",
    "batch_size": None,
    "scale": False,
    "dtype": "float64",
    "random_state": 3,
}


class Figures(NamedTuple):
    """The course gives None where its figure cannot be compared."""

    train: float | None
    test: float | None
    losses: Sequence[float | None] = (None, None, None)


def as_rows(table: pl.DataFrame, source: str) -> Rows:
    numbers = table.cast(pl.Float64, strict=False).to_numpy()
    if table.width != 3 or not np.isfinite(numbers).all() or set(numbers[:, 2]) != {0, 1}:
        raise InputError(f"{source} must have two columns of numbers, then labels 0 and 1.")
    return numbers[:, :2], numbers[:, 2].astype(int)


def experiment(
    models: Mapping[str, NeuralClassifier],
    published: Mapping[str, Figures],
    parts: tuple[Rows, Rows],
    iterations: Sequence[int],
    progress: Callable[[float, float], None],
) -> tuple[list[Section], dict[str, Any]]:
    """Train the models. Return the sections, and each model's figures beside the published."""
    (train, test), ours = parts, {}
    for done, (name, model) in enumerate(models.items()):
        progress(done, len(models))
        model.fit(*train)
        losses = [model.loss_curve_[iteration] for iteration in iterations]
        ours[name] = Figures(model.score(*train), model.score(*test), losses)

    def row(name: str) -> list[str]:
        own, theirs = ([*each[:2], *each.losses] for each in (ours[name], published[name]))
        pairs = zip(own, theirs, [4, 4, 6, 6, 6], strict=True)
        return [name, *(f"{a:.{digits}f}" + f" ({b})" * (b is not None) for a, b, digits in pairs)]

    columns = ["model", "train", "test", *(f"loss at {iteration:,}" for iteration in iterations)]
    curves = {name: (range(own.n_iter_), own.loss_curve_) for name, own in models.items()}
    pictures = [
        plots.boundary(name, *train, ["x1", "x2"], model.predict_proba)
        for name, model in models.items()
    ]
    is_published = any(each.test is not None for each in published.values())
    sections = [
        Section(
            "Accuracy and loss" + " (published in brackets)" * is_published,
            "Full-batch gradient descent in float64, from the course's seed.",
            [Table(columns, list(map(row, models)))],
        ),
        Section(
            "Loss and decision boundaries",
            "The points are the training rows.",
            [plots.curves("Training loss.", curves, "loss"), *pictures],
        ),
    ]
    return sections, {
        name: ours[name]._asdict() | {"published": published[name]._asdict()} for name in models
    }
