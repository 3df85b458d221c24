"""What any classifier's predictions say: in words, and as the confusion matrix."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ranvier.metrics import Predictions
from ranvier.report.page import Picture, Section, Shaded, Table
from ranvier.wording import counted

_MOST_TABULATED_CLASSES = 30
_FEWEST_TO_JUDGE = 20
_RARE_SHARE = 0.25
_OVERFITTING_GAP = 0.03
UNTESTED = "No rows were held out, so nothing here shows how it does on new ones."


def _ranged(test: Mapping[str, Any], name: str) -> str:
    low, high = test[f"{name}_interval"]
    return f"{test[name]:.0%} ({low:.0%} to {high:.0%})"


def _alerts(test: Mapping[str, Any], row: str, budget: float | None) -> list[str]:
    if not test["alerts"]:
        sentence = "It raises no alert"
    else:
        share = test["alerts"] / test["rows"]
        sentence = (
            f"It raises {counted(test['alerts'], 'alert')}, on {100 * share:.3g}% of the {row}s"
        )
        if budget:
            sentence += (
                f", {'above' if share > budget else 'within'} the budget of {100 * budget:g}%"
            )
    if "cost" not in test:
        return [f"{sentence}."]
    cost, otherwise = (f"{test[name]:,.10g}" for name in ("cost", "cost_without_alerts"))
    return [
        f"{sentence}.",
        f"Its misses and false alarms cost {cost}; raising no alert would cost {otherwise}.",
    ]


def _detection(
    test: Mapping[str, Any], row: str, budget: float | None
) -> tuple[list[str], list[str]]:
    """Return any doubt, and the figures for a reader who cares about the positive class."""
    positives, name = test["positives"], f'class "{test["positive"]}"'
    rows, alerts = counted(test["rows"], row), _alerts(test, row, budget)
    if not positives:
        return [f"It cannot be judged: there is no row of {name} in the {rows}."], alerts
    (low, high), chance = test["average_precision_interval"], positives / test["rows"]
    right = f", and {_ranged(test, 'precision')} of its alerts are right" if test["alerts"] else ""
    sentences = [
        f"It finds {_ranged(test, 'recall')} of the {counted(positives, row)} of {name}{right}.",
        f"Its average precision on the {rows} is "
        f"{test['average_precision']:.3f} ({low:.2f} to {high:.2f}); chance scores {chance:.3g}. "
        "Ranges are 95% intervals.",
        *alerts,
    ]
    if positives < _FEWEST_TO_JUDGE:
        return [
            f"These figures are rough: the {row}s hold too few of {name}, only {positives}."
        ], sentences
    return ["These rows do not show that it does better than chance."] * (low <= chance), sentences


def verdict(
    test: Mapping[str, Any], *, detects: bool, budget: float | None = None, row: str = "test row"
) -> list[str]:
    """Put `metrics.figures` in words. A model that `detects` is not judged by accuracy."""
    unseen = [
        f'The model never saw the label "{label}"; its rows count as mistakes.'
        for label in test["unseen_classes"][:3]
    ]
    doubts: list[str] = []
    detection: list[str] = []
    if "positive" in test and (detects or test["positives"] < _RARE_SHARE * test["rows"]):
        doubts, detection = _detection(test, row, budget)
        if detects:
            return doubts + detection + [text.replace("mistakes", "negative") for text in unseen]
    low, high = test["accuracy_interval"]
    sentences = [
        f"It classifies {test['accuracy']:.2%} of {counted(test['rows'], row)} correctly "
        f"(95% interval {low:.1%} to {high:.1%}).",
        f"Always naming the commonest class would score {test['commonest_class_share']:.1%}.",
        *detection,
    ]
    confusion = np.array(test["confusion"])
    mistakes = confusion - np.diag(confusion.diagonal())
    if "positive" not in test and mistakes.max() > 1:
        true, taken = divmod(int(mistakes.argmax()), len(mistakes))
        sentences.append(
            f'Its commonest mistake is to take "{test["classes"][true]}" for '
            f'"{test["classes"][taken]}" ({mistakes.max():,} rows).'
        )
    if not doubts and low <= test["commonest_class_share"]:
        doubts = ["These rows do not show that it is more accurate than a guess."]
    return doubts + sentences + unseen


def confusion_section(predictions: Predictions) -> Section:
    from ranvier.report import plots

    counts, names = predictions.confusion, list(map(str, predictions.classes))
    shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
    # By count, a rare class's mistakes would pale beside a common one's.
    worst = np.max(shares - np.diag(shares.diagonal())) or 1

    def cell(true: int, taken: int) -> Shaded:
        count = counts[true, taken]
        if true == taken:
            return Shaded(f"{count:,}", shares[true, taken], "good")
        return Shaded(f"{count:,}" if count else "·", shares[true, taken] / worst, "bad")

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
