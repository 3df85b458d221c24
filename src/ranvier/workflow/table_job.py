"""Fitting a detector to a table, and reporting on it."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from ranvier.metrics import Predictions, figures
from ranvier.report import table as sections
from ranvier.report.page import Page
from ranvier.report.scores import (
    UNTESTED,
    confusion_section,
    overfitting,
    settings_section,
    verdict,
)
from ranvier.tables.classifier import TableClassifier
from ranvier.workflow.parts import table_parts
from ranvier.workflow.scoring import table_predictions
from ranvier.workflow.settings import Settings


def run(
    data: str, test: str | None, settings: Settings, progress: Callable[..., None]
) -> tuple[Any, Page, dict[str, Any]]:
    model: TableClassifier = settings.estimator()
    train, testing, target = table_parts(model, data, test, settings.fit)
    start = time.perf_counter()
    model.fit(
        train, target, progress=lambda done, fits: progress(done, fits, f"fit {done} of {fits}")
    )
    seconds = time.perf_counter() - start
    predictions = None if testing is None else table_predictions(model, testing, target)
    scores, ablation = figures(predictions) if predictions else None, None
    if testing is not None and scores:
        ablation = _without_strongest(model, train, testing, target, scores)
    page = Page(
        "A detector" if model.positive_ is not None else "A classifier",
        [
            *(verdict(scores, detects=True, budget=model.alert_budget) if scores else [UNTESTED]),
            *sections.findings(model, ablation),
        ],
        _sections(model, predictions, scores),
    )
    summary = {
        "model": model.cross_validation_["chosen"],
        "training": {"rows": sum(model.class_counts_), "seconds": seconds},
        "split": model.split_,
        "excluded": model.excluded_,
        "suspects": model.suspects_,
        "notes": model.notes_,
        "cross_validation": model.cross_validation_,
        "threshold": model.threshold_,
        "strongest": model.strengths_,
        "without_strongest": ablation._asdict() if ablation else None,
        "test": scores,
    }
    if model.loss_curve_:
        page, summary["findings"] = _with_health(page, model, train, target, scores)
    return model, page, summary


def _with_health(
    page: Page,
    model: TableClassifier,
    train: pl.DataFrame,
    target: str,
    scores: dict[str, Any] | None,
) -> tuple[Page, list[dict[str, Any]]]:
    """Add what only a network has: its findings and its loss."""
    from ranvier.analysis.health import check_fitted
    from ranvier.report.network import health_section, loss_plot

    _, X, y = model.as_network(train, target)
    findings, advice = check_fitted(model.detector_.network, X, y), []
    if scores:
        on_training = np.diagonal(table_predictions(model, train, target).confusion).sum()
        advice = overfitting(on_training / sum(model.class_counts_), scores, pictures=False)
    health = health_section(findings)
    health = health._replace(blocks=[*health.blocks, loss_plot(model.loss_curve_)])
    return page._replace(
        verdict=[*page.verdict[:2], *map(str, findings), *advice, *page.verdict[2:]],
        sections=[*page.sections[:-1], health, page.sections[-1]],
    ), [finding.as_json() for finding in findings]


def _without_strongest(
    model: TableClassifier,
    train: pl.DataFrame,
    test: pl.DataFrame,
    target: str,
    scores: dict[str, Any],
) -> sections.Ablation | None:
    """No rule finds a column that is merely unknown at decision time, so the user is asked."""
    measure = "accuracy" if model.positive_ is None else "average_precision"
    if len(model.detector_.fields) < 2 or not model.strengths_ or scores[measure] is None:
        return None
    column = next(iter(model.strengths_))
    lesser = figures(table_predictions(model.without(column, train, target), test, target))
    return sections.Ablation(column, measure, scores[measure], lesser[measure])


def _sections(
    model: TableClassifier, predictions: Predictions | None, scores: dict[str, Any] | None
) -> list[Any]:
    tested = []
    if predictions and scores:
        tested = [confusion_section(predictions)]
        if scores.get("positives"):
            tested.insert(0, sections.ranking_section(predictions, scores))
    test_counts = (
        np.bincount(predictions.truth, minlength=len(model.classes_)) if predictions else None
    )
    return [
        sections.balance_section(model, test_counts),
        *tested,
        sections.models_section(model),
        sections.strengths_section(model),
        sections.audit_section(model),
        settings_section(model),
    ]
