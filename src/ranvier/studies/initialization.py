"""The course's experiment on initial weights."""

from collections.abc import Callable
from typing import Any

from ranvier import InputError, NeuralClassifier
from ranvier.data.tables import circles
from ranvier.report.page import Page
from ranvier.studies.course import SETTINGS, Figures, as_rows, experiment

PUBLISHED = {
    "zeros": Figures(0.5, 0.5, [0.693147] * 3),
    "random": Figures(0.83, 0.86),
    "he": Figures(0.9933, 0.96, [0.883054, 0.31178, 0.073579]),
}


def network(init: str) -> NeuralClassifier:
    return NeuralClassifier(
        hidden=(10, 5), init=init, learning_rate=0.01, epochs=15_000, **SETTINGS
    )


def run(
    data: str | None, seeds: int, progress: Callable[[float, float], None]
) -> tuple[Page, dict[str, Any]]:
    if data not in (None, "circles"):
        raise InputError("this study makes its own two rings of points, so it takes no `data`.")
    train, test, _ = circles()
    assert test is not None
    parts = as_rows(train, "circles"), as_rows(test, "circles")
    models = {init: network(init) for init in PUBLISHED}
    sections, results = experiment(models, PUBLISHED, parts, (0, 7_000, 14_000), progress)
    zeros, random, he = (f"{own['test']:.0%}" for own in results.values())
    verdict = [
        f"On the test rows, zero weights score {zeros}, large random ones {random}, and He's {he}.",
        "Zeros keep all neurons alike. Large weights saturate the output, and learning is slow. "
        "The course's loss overflows there; ours is computed from the logits and stays finite.",
    ]
    return Page("Initial weights", verdict, sections), {"models": results}
