"""Fitting a network to arrays, and reporting on it."""

import contextlib
import os
import time
from collections.abc import Callable
from typing import Any

from ranvier.analysis.health import check_fitted
from ranvier.metrics import figures
from ranvier.networks.checkpoints import Checkpoint
from ranvier.networks.scaling import sample_rows
from ranvier.networks.training import Progress
from ranvier.report import network as sections
from ranvier.report.page import Page
from ranvier.report.scores import (
    UNTESTED,
    confusion_section,
    overfitting,
    settings_section,
    verdict,
)
from ranvier.workflow.parts import array_parts
from ranvier.workflow.scoring import network_predictions
from ranvier.workflow.settings import Settings, leave_unless_first

_WATCHED_ROWS = {"training": 2_000, "test": 10_000}
_WATCHED_IMAGES = {"training": 500, "test": 1_000}


def _together() -> contextlib.AbstractContextManager[None]:
    if int(os.environ.get("WORLD_SIZE", 1)) < 2 or "RANK" not in os.environ:
        return contextlib.nullcontext()
    from ranvier.networks.torch.processes import process_group

    return process_group()


def run(
    data: str,
    test: str | None,
    settings: Settings,
    progress: Callable[..., None],
    checkpoint: Checkpoint | None,
) -> tuple[Any, Page, dict[str, Any]]:
    kind = settings.fit.model
    model = settings.estimator()
    train, testing, preparation, extras, files = array_parts(
        data, test, settings.fit, model.random_state
    )
    is_costly = model.architecture == "resnet" or getattr(model, "temporal", False)
    most = _WATCHED_IMAGES if is_costly or preparation else _WATCHED_ROWS
    watch = {
        name: (sample_rows(part.X, most[name]), sample_rows(part.y, most[name]))
        for name, part in [("training", train), ("test", testing)]
        if part
    }

    def report_progress(now: Progress) -> None:
        note = f"epoch {now.epochs_done:,.0f} of {now.epochs:,}, loss {now.loss:.4f}"
        progress(now.epochs_done, now.epochs, note)

    start = time.perf_counter()
    with _together():
        model.fit(*train, **extras, watch=watch, progress=report_progress, checkpoint=checkpoint)
    leave_unless_first()
    model.preparation_ = preparation
    earlier = checkpoint.earlier_seconds if checkpoint else 0
    seconds = earlier + time.perf_counter() - start
    resumed = f", {earlier:.1f} of them before it was resumed" if earlier else ""

    X, y = testing or watch["training"]
    predictions, layers = network_predictions(model, X, y), model.score_layers(X, y)
    scores = figures(predictions)
    untested = [
        UNTESTED,
        f"It classifies {scores['accuracy']:.2%} of {len(X):,} training rows correctly.",
    ]
    is_still = not model.network_.dynamics.temporal
    findings = check_fitted(model, *train)
    on_training = model.score(*watch["training"])
    advice = overfitting(on_training, scores, pictures=is_still and X.ndim > 2) if testing else []
    headline, *details = verdict(scores, detects=False) if testing else untested
    page = Page(
        f"A {kind} network",
        [
            headline,
            *map(str, findings),
            *advice,
            *details,
            f"It trained on {len(train.X):,} rows for {model.n_iter_:,} epochs, "
            f"in {seconds:.1f} s{resumed}.",
        ],
        [
            sections.learning_section(model),
            sections.layers_section(layers, scores["accuracy"], spiking=kind == "spiking"),
            sections.health_section(findings),
            confusion_section(predictions),
            sections.mistakes_section(model, X, predictions, files),
            *([sections.spikes_section(model, X)] if kind == "spiking" else []),
            settings_section(model),
        ],
    )
    summary = {
        "model": kind,
        "training": {"rows": len(train.X), "epochs": model.n_iter_, "seconds": seconds},
        "layers": [layer._asdict() for layer in layers],
        "findings": [finding.as_json() for finding in findings],
        "test": scores if testing else None,
    }
    return model, page, summary
