"""What any classifier's predictions say: in words, and as the confusion matrix."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ranvier.metrics import Predictions
from ranvier.report.page import Picture, Section, Shaded, Table

_MOST_TABULATED_CLASSES = 30


def percent(share: float | None) -> str:
    return "none" if share is None else f"{share:.1%}"


def accuracy_verdict(test: Mapping[str, Any]) -> list[str]:
    """Put the figures of `metrics.figures` in words."""
    low, high = test["accuracy_interval"]
    sentences = [
        f"It classifies {test['accuracy']:.2%} of {test['rows']:,} test rows correctly "
        f"(95% interval {low:.1%} to {high:.1%}).",
        f"Always naming the commonest class would score {test['commonest_class_share']:.1%}.",
    ]
    if "positive" in test and test["recall"] is not None:
        sentences.append(
            f'It finds {test["recall"]:.1%} of the rows of class "{test["positive"]}", and '
            f"{percent(test['precision'])} of those that it flags are right "
            f"(average precision {test['average_precision']:.3f})."
        )
    confusion = np.array(test["confusion"])
    mistakes = confusion - np.diag(confusion.diagonal())
    if "positive" not in test and mistakes.max() > 1:
        true, taken = divmod(int(mistakes.argmax()), len(mistakes))
        sentences.append(
            f'Its commonest mistake is to take "{test["classes"][true]}" for '
            f'"{test["classes"][taken]}" ({mistakes.max():,} rows).'
        )
    if low <= test["commonest_class_share"]:
        sentences.insert(0, "These rows do not show that it is more accurate than a guess.")
    return sentences


def confusion_section(predictions: Predictions) -> Section:
    from ranvier.report import plots

    counts, names = predictions.confusion, list(map(str, predictions.classes))
    shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
    worst = max(1, np.max(counts - np.diag(counts.diagonal())))

    def cell(true: int, taken: int) -> Shaded:
        count = counts[true, taken]
        if true == taken:
            return Shaded(f"{count:,}", shares[true, taken], "good")
        return Shaded(f"{count:,}" if count else "·", count / worst, "bad")

    block: Table | Picture
    if len(names) > _MOST_TABULATED_CLASSES:
        block = plots.heat_map("Darker cells hold more of their true class's rows.", shares)
    else:
        places = range(len(names))
        rows: list[list[str | Shaded]] = [
            [name, *(cell(true, taken) for taken in places), percent(shares[true, true])]
            for true, name in enumerate(names)
        ]
        block = Table(["true \\ predicted", *names, "found"], rows)
    return Section("Confusion matrix", "Rows by their true and their predicted class.", [block])
