"""A well-known tutorial on card fraud, followed step by step, and then what `fit` does instead."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit
from sklearn.model_selection import KFold, train_test_split

from ranvier import InputError, TableClassifier, l1_logistic_path
from ranvier.arrays import Array, Floats, Integers
from ranvier.data.sources import is_table
from ranvier.data.tables import load_tables
from ranvier.metrics import average_precision
from ranvier.report.page import Page, Section, Table
from ranvier.tables.resampling import smote

CS = (0.01, 0.1, 1.0, 10.0, 100.0)
THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9)
PUBLISHED_RECALLS = {
    "undersampled": (0.9554, 0.9006, 0.9156, 0.9098, 0.9091),
    "SMOTE": (0.9096, 0.9121, 0.9122, 0.9122, 0.9123),
}
PUBLISHED = {
    "undersampled, on balanced rows": (0.902, 0.939, 0.919),
    "undersampled": (0.012, 0.925, 0.869),
    "SMOTE": (0.0604, 0.9184, 0.9753),
}
_FEATURES = [*(f"V{number}" for number in range(1, 29)), "Amount"]
_FEWEST_FRAUDS = 20


class Outcome(NamedTuple):
    found: int
    missed: int
    false_alarms: int
    cleared: int

    @property
    def figures(self) -> dict[str, float]:
        return {
            "precision": self.found / max(1, self.found + self.false_alarms),
            "recall": self.found / max(1, self.found + self.missed),
            "accuracy": (self.found + self.cleared) / sum(self),
        }


def outcome(fraud: Array, alert: Array) -> Outcome:
    return Outcome(*np.bincount(2 * (fraud == 0) + (alert == 0), minlength=4).tolist())


class Tutorial(NamedTuple):
    recalls: dict[str, Floats]
    """Mean recall over the folds for each C."""
    scored: dict[str, tuple[Array, Floats]]
    """Labels and probabilities for each row of `PUBLISHED`."""
    train: Integers
    test: Integers


def _choose_and_fit(X: Floats, y: Array) -> tuple[Floats, Callable[[Floats], Floats]]:
    """Pick C by recall over unshuffled, unstratified folds, as the tutorial does."""
    recalls = np.zeros(len(CS))
    for kept, held in KFold(5).split(X):
        coefs, intercepts = l1_logistic_path(X.take(kept, axis=0), y[kept], CS)
        if len(frauds := held[y[held] == 1]):
            recalls += np.mean(X.take(frauds, axis=0) @ coefs.T + intercepts > 0, axis=0) / 5
    [coef], [intercept] = l1_logistic_path(X, y, [CS[recalls.argmax()]])
    return recalls, lambda rows: expit(rows @ coef + intercept)


def follow_tutorial(X: Floats, y: Array) -> Tutorial:
    """X's last column is the amount."""
    X = np.column_stack([X[:, :-1], (X[:, -1] - X[:, -1].mean()) / X[:, -1].std()])
    train, test = train_test_split(np.arange(len(y)), test_size=0.3, random_state=0)
    frauds, honest = np.flatnonzero(y == 1), np.flatnonzero(y == 0)
    balanced = np.append(
        frauds, np.random.RandomState(0).choice(honest, len(frauds), replace=False)
    )
    few_train, few_test = train_test_split(balanced, test_size=0.3, random_state=0)
    few_recalls, few_model = _choose_and_fit(X[few_train], y[few_train])
    known = X[train[y[train] == 1]]
    made = smote(known, known, np.arange(0), len(train) - 2 * len(known), np.random.RandomState(0))
    recalls, model = _choose_and_fit(
        np.vstack([X[train], made]), np.append(y[train], np.ones(len(made)))
    )
    scored = [
        (y[rows], own(X[rows]))
        for own, rows in [(few_model, few_test), (few_model, test), (model, test)]
    ]
    by_method = {"undersampled": few_recalls, "SMOTE": recalls}
    return Tutorial(by_method, dict(zip(PUBLISHED, scored, strict=True)), train, test)


def _read(data: str) -> tuple[pl.DataFrame, Floats, Array]:
    if not is_table(data):
        raise InputError(f"{data} is not a table; the study needs creditcard.csv.")
    frame = load_tables(data, "Class", None).train
    try:
        numbers = frame.select(*_FEATURES, "Class").cast(pl.Float64)
    except pl.exceptions.PolarsError:
        raise InputError(
            f"{data} must have the numeric columns V1 to V28, Amount and Class."
        ) from None
    y = numbers["Class"].to_numpy()
    if not _FEWEST_FRAUDS <= np.sum(y == 1) < np.sum(y == 0) / 2:
        raise InputError(
            f'{data} must have at least {_FEWEST_FRAUDS} rows of Class "1", and far more of "0".'
        )
    return numbers, numbers.drop("Class").to_numpy(), y


def run(
    data: str | None, seeds: int, progress: Callable[[float, float], None]
) -> tuple[Page, dict[str, Any]]:
    frame, X, y = _read(data or "creditcard")
    tutorial = follow_tutorial(X, y)
    model = TableClassifier().fit(frame[np.sort(tutorial.train)], "Class", progress=progress)
    test = frame[tutorial.test]
    scored = tutorial.scored | {"ranvier fit": (y[tutorial.test], model.predict_proba(test)[:, 1])}
    outcomes = {
        name: outcome(fraud, score > 0.5) for name, (fraud, score) in tutorial.scored.items()
    }
    ours = outcomes["ranvier fit"] = outcome(y[tutorial.test], model.predict(test))
    results = {
        name: own.figures
        | own._asdict()
        | {"average_precision": average_precision(scored[name][0] == 1, scored[name][1])}
        for name, own in outcomes.items()
    }
    theirs = outcomes["SMOTE"]
    verdict = [
        f"The tutorial's best model finds {theirs.found} of {theirs.found + theirs.missed} frauds, "
        f"with {theirs.false_alarms:,} false alarms. On the same rows, ranvier fit finds "
        f"{ours.found}, with {ours.false_alarms:,}.",
        "The tutorial undersamples before it splits, so that model is tested on frauds that it "
        "trained on. It also resamples before the folds, picks C by recall alone and keeps the "
        "threshold at 0.5.",
        "Its solver penalises the intercept and its sample is unseeded, so our undersampled "
        "figures differ.",
    ]
    recalls = {name: values.tolist() for name, values in tutorial.recalls.items()}
    return Page("Card fraud", verdict, _sections(tutorial, results)), {
        "models": results,
        "recall_by_C": recalls,
    }


def _sections(tutorial: Tutorial, results: dict[str, dict[str, float]]) -> list[Section]:
    def beside(ours: float, published: float | None) -> str:
        return f"{ours:.4f}" + (f" ({published:g})" if published else "")

    measures = ["precision", "recall", "accuracy", "average_precision"]
    scores = [
        [
            name,
            *itertools.starmap(
                beside, itertools.zip_longest(map(own.get, measures), PUBLISHED.get(name, ()))
            ),
        ]
        for name, own in results.items()
    ]
    recalls = [
        [name, *map(beside, ours, PUBLISHED_RECALLS[name], strict=True)]
        for name, ours in tutorial.recalls.items()
    ]
    confusions = [
        [name, f"{threshold}", *(f"{count:,}" for count in outcome(fraud, score > threshold))]
        for name, (fraud, score) in tutorial.scored.items()
        for threshold in THRESHOLDS
    ]
    return [
        Section(
            "Recall by C (published in brackets)",
            "The mean over five folds of the rebalanced rows.",
            [Table(["rows", *(f"C = {C:g}" for C in CS)], recalls)],
        ),
        Section(
            "Confusion by threshold",
            "Each row is a confusion matrix.",
            [
                Table(
                    ["model", "threshold", "found", "missed", "false alarms", "cleared"], confusions
                )
            ],
        ),
        Section(
            "Test figures (published in brackets)",
            "All but the first are on the same 30% of the rows.",
            [Table(["model", *(name.replace("_", " ") for name in measures)], scores)],
        ),
    ]
