"""How well predictions match labels."""

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score

from ranvier.arrays import Floats, Integers

_Z_95 = 1.959964


def share_interval(hits: float, trials: float, z: float = _Z_95) -> tuple[float, float]:
    """Return Wilson's interval for a share, by default at 95%."""
    if not trials:
        return 0.0, 1.0
    reach = z * math.sqrt(hits * (trials - hits) / trials + z * z / 4)
    low, high = ((hits + z * z / 2 + side) / (trials + z * z) for side in (-reach, reach))
    return max(0.0, low), min(1.0, high)


class Predictions(NamedTuple):
    """A model's answers on labelled rows. Classes are given by their place in `classes`."""

    classes: list[Any]
    """The model's, then any that only these rows have."""
    truth: Integers
    predicted: Integers
    probability: Floats
    """[rows, the model's classes]"""
    positive: int | None
    """The class of interest, if the model has two."""

    @property
    def confusion(self) -> Integers:
        """Counts as [true class, predicted class]."""
        count = len(self.classes)
        cells = np.bincount(self.truth * count + self.predicted, minlength=count * count)
        return cells.reshape(count, count)


def figures(predictions: Predictions) -> dict[str, Any]:
    """Return the figures that `--json` prints. One that the rows cannot give is None."""
    confusion, rows, positive = predictions.confusion, len(predictions.truth), predictions.positive
    right = int(confusion.trace())
    result = {
        "rows": rows,
        "accuracy": right / rows,
        "accuracy_interval": share_interval(right, rows),
        "commonest_class_share": int(confusion.sum(axis=1).max()) / rows,
        "classes": predictions.classes,
        "confusion": confusion.tolist(),
    }
    if positive is not None:
        hits, alerts = int(confusion[positive, positive]), int(confusion[:, positive].sum())
        is_positive, score = predictions.truth == positive, predictions.probability[:, positive]
        positives = int(is_positive.sum())
        result |= {
            "positive": predictions.classes[positive],
            "average_precision": average_precision_score(is_positive, score) if positives else None,
            "precision": hits / alerts if alerts else None,
            "recall": hits / positives if positives else None,
        }
    return result
