"""The course's experiment on L2 and dropout, and its gradient check."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from ranvier import InputError, NeuralClassifier, check_gradients
from ranvier.analysis.differences import GradientReport
from ranvier.arrays import Floats
from ranvier.data.tables import read_table
from ranvier.report.page import Page, Section, Table
from ranvier.studies.course import SETTINGS, Figures, Rows, as_rows, experiment

PUBLISHED = {
    "plain": Figures(0.9479, 0.915, [0.655741, 0.1633, 0.138516]),
    "l2": Figures(0.9384, 0.93, [0.697448, 0.268492, 0.268092]),
    "dropout": Figures(0.9289, 0.95),
}
_CHANGES: dict[str, dict[str, Any]] = {"plain": {}, "l2": {"l2": 0.7}, "dropout": {"dropout": 0.14}}
_COURSE_CHECK: dict[str, Any] = {"epsilon": 1e-7, "tolerance": 2e-7}


def _generated(rows: int, seed: int) -> Rows:
    """Two sides of a diagonal, blurred enough that a network can learn the noise."""
    random = np.random.default_rng(seed)
    X = random.uniform(-0.6, 0.6, (rows, 2))
    return X, (X[:, 1] - X[:, 0] > random.normal(0, 0.15, rows)).astype(int)


def _read(data: str) -> tuple[Rows, Rows]:
    files = [Path(data).expanduser() / f"{part}.csv" for part in ("train", "test")]
    if not all(file.is_file() for file in files):
        raise InputError(f"{data} must be a folder that holds train.csv and test.csv.")
    train, test = (as_rows(read_table(file), str(file)) for file in files)
    return train, test


def _planted_fault(X: Floats, y: Floats) -> GradientReport:
    """Check a small network written by hand, whose gradient for b1 is four times too large."""

    def forward(p: Mapping[str, Floats]) -> tuple[Floats, Floats]:
        hidden = np.maximum(X @ p["W1"] + p["b1"], 0)
        return hidden, hidden @ p["W2"] + p["b2"]

    def loss(p: Mapping[str, Floats]) -> float:
        return float(np.logaddexp(0, (1 - 2 * y) * forward(p)[1]).mean())

    def gradient(p: Mapping[str, Floats]) -> dict[str, Floats]:
        hidden, logits = forward(p)
        error = (expit(logits) - y) / len(y)
        below = np.outer(error, p["W2"]) * (hidden > 0)
        return {"W1": X.T @ below, "b1": 4 * below.sum(0), "W2": error @ hidden, "b2": error.sum()}

    random, shapes = np.random.default_rng(0), {"W1": (2, 5), "b1": (5,), "W2": (5,), "b2": ()}
    parameters = {name: random.standard_normal(shape) for name, shape in shapes.items()}
    return check_gradients(loss, gradient, parameters, **_COURSE_CHECK)


def run(
    data: str | None, seeds: int, progress: Callable[[float, float], None]
) -> tuple[Page, dict[str, Any]]:
    parts = _read(data) if data else (_generated(211, 0), _generated(200, 1))
    published = PUBLISHED if data else dict.fromkeys(PUBLISHED, Figures(None, None))
    shared: dict[str, Any] = dict(
        SETTINGS, hidden=(20, 3), init="lecun", learning_rate=0.3, epochs=30_000
    )
    models = {name: NeuralClassifier(**shared, **change) for name, change in _CHANGES.items()}
    sections, results = experiment(models, published, parts, (0, 10_000, 20_000), progress)
    checks = {
        "our network": check_gradients(
            NeuralClassifier(**shared, l2=0.7, dropout=0.14), *parts[0], **_COURSE_CHECK
        ),
        "a planted fault": _planted_fault(*parts[0]),
    }
    rows = [
        [name, each.name, f"{each.error:.1e}", "ok" if each.passed else "FAULTY"]
        for name, report in checks.items()
        for each in report.parameters
    ]
    table = Table(["check", "parameter", "relative error", "outcome"], rows, text_columns=1)
    sections.append(
        Section("Gradient checks", "The course's epsilon, 1e-7, and limit, 2e-7.", [table])
    )
    plain, l2, dropout = (f"{own['test']:.1%}" for own in results.values())
    ours, planted = checks.values()
    verdict = [
        f"On the test rows, the plain network scores {plain}, L2 {l2}, and dropout {dropout}.",
        "The course reuses one dropout mask at every iteration; we draw fresh ones, so that row "
        "differs."
        if data
        else "These rows are generated, as the course's football data has no open licence, so "
        "there are no published figures for them. Pass your copy with `data`.",
        f"The gradient check {'passes' if ours else 'fails'} on our network. With a fault planted "
        f"in b1, it names {', '.join(planted.faulty) or 'nothing'}.",
    ]
    outcomes = {name: {"passed": own.passed, "faulty": own.faulty} for name, own in checks.items()}
    summary = {"generated": not data, "models": results, "gradient_checks": outcomes}
    return Page("Regularisation", verdict, sections), summary
