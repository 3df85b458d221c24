"""What any classifier's predictions say: in words, and as the confusion matrix."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ranvier.metrics import Predictions
from ranvier.report.page import Picture, Section, Shaded, Table

_MOST_TABULATED_CLASSES = 30
_FEWEST_TO_JUDGE = 20
_OVERFITTING_GAP = 0.03
UNTESTED = "No rows were held out, so nothing here shows how it does on new ones."


def _ranged(test: Mapping[str, Any], name: str) -> str:
    low, high = test[f"{name}_interval"]
    return f"{test[name]:.0%} ({low:.0%} to {high:.0%})"


def detection_verdict(test: Mapping[str, Any]) -> list[str]:
    """Put the figures of two classes in words, for a reader who cares about the positive one."""
    positives, name = test["positives"], f'class "{test["positive"]}"'
    if not positives:
        return [f"It cannot be judged: none of the {test['rows']:,} test rows is of {name}."]
    (low, high), chance = test["average_precision_interval"], positives / test["rows"]
    right = (
        "it raises no alert"
        if test["precision"] is None
        else f"{_ranged(test, 'precision')} of its alerts are right"
    )
    sentences = [
        f"It finds {_ranged(test, 'recall')} of the {positives:,} test rows of {name}, "
        f"and {right}.",
        f"Its average precision on the {test['rows']:,} test rows is "
        f"{test['average_precision']:.3f} ({low:.2f} to {high:.2f}); chance scores {chance:.3g}. "
        "Ranges are 95% intervals.",
    ]
    if positives < _FEWEST_TO_JUDGE:
        sentences.insert(0, f"The test rows hold too few of {name} to judge it: only {positives}.")
    elif low <= chance:
        sentences.insert(0, "These rows do not show that it does better than chance.")
    return sentences


def verdict(test: Mapping[str, Any], *, detects: bool) -> list[str]:
    """Put `metrics.figures` in words. A model that `detects` is not judged by accuracy."""
    unseen = [
        f'The model never saw the label "{label}"; its rows count as mistakes.'
        for label in test["unseen_classes"][:3]
    ]
    if "positive" in test and detects:
        return detection_verdict(test) + [text.replace("mistakes", "negative") for text in unseen]
    low, high = test["accuracy_interval"]
    sentences = [
        f"It classifies {test['accuracy']:.2%} of {test['rows']:,} test rows correctly "
        f"(95% interval {low:.1%} to {high:.1%}).",
        f"Always naming the commonest class would score {test['commonest_class_share']:.1%}.",
    ]
    if "positive" in test:
        sentences += detection_verdict(test)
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
    return sentences + unseen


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
            [name, *(cell(true, taken) for taken in places), f"{shares[true, true]:.1%}"]
            for true, name in enumerate(names)
        ]
        block = Table(["true \\ predicted", *names, "found"], rows)
    return Section("Confusion matrix", "Rows by their true and their predicted class.", [block])


def overfitting(training: float, test: Mapping[str, Any], *, pictures: bool) -> list[str]:
    """Speak up if a network's training accuracy lies well above the test rows' interval."""
    if training - test["accuracy"] < _OVERFITTING_GAP or training <= test["accuracy_interval"][1]:
        return []
    return [
        f"It overfits: it scores {training:.1%} on training rows and {test['accuracy']:.1%} on "
        f"test rows. Try {'`shift` 1, ' * pictures}more `dropout` or `l2`, `early_stopping`, or "
        "more rows."
    ]


def settings_section(model: Any) -> Section:
    options = getattr(model, "options_", None) or model.get_params()
    settings = ", ".join(f"{name}={value!r}" for name, value in options.items())
    return Section("Settings", f"{type(model).__name__}({settings})", [])
