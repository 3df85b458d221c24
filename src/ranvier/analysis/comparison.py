"""Several models on the same rows, over several seeds, ranked on validation rows."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import joblib
import numpy as np
from sklearn.base import clone

from ranvier.arrays import Array, Floats, Integers
from ranvier.cores import count_threads
from ranvier.errors import DivergenceError, InputError
from ranvier.metrics import average_precision, difference_margin
from ranvier.options import SHARE, Option, whole
from ranvier.splits import as_seed, hold_out, spread_rows

_RARE_SHARE, _GROUPS = 0.25, 20
_TIE = 1e-12

type Rows = tuple[Any, Any]


class Run(NamedTuple):
    """One model with one seed."""

    scores: dict[str, float]
    """For "training", "validation" and, if there are such rows, "test"."""
    partial_scores: Floats
    """On the validation rows, with each of several groups of them left out in turn."""
    losses: Sequence[float]
    model: Any
    """Kept for the first seed only."""


class Entry(NamedTuple):
    name: str
    runs: Sequence[Run]
    """Those that did not diverge."""
    diverged: int
    behind: float | None = None
    """How far its validation score lies below the best model's."""
    margin: float | None = None
    """Half the width of the 95% interval of `behind`, over seeds and validation rows."""

    def scores(self, part: str) -> Floats:
        return np.array([run.scores[part] for run in self.runs])

    @property
    def within_chance(self) -> bool | None:
        return None if self.behind is None or self.margin is None else self.behind <= self.margin


class Comparison(NamedTuple):
    measure: str
    """"accuracy" or, where one of two classes is rare, "average_precision"."""
    entries: Sequence[Entry]
    """The best on the validation rows first. Models that ever diverged come last."""

    @property
    def tied(self) -> list[str]:
        """The models that share the top score, if several do. None of them is the best."""
        return [e.name for e in self.entries if e.behind is not None and e.behind < _TIE]


def compare(
    models: Mapping[str, Any],
    X: Any,
    y: Any,
    *,
    seeds: int = 3,
    validation: Rows | float = 0.2,
    test: Rows | None = None,
    n_jobs: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Comparison:
    """Train each named classifier `seeds` times, from its own `random_state` up, through joblib.

    `validation` is a share of the rows to hold out, or rows (X, y). `test` rows are scored and
    take no part in the ranking. In a table, any `y` may be the name of the column of labels.
    """
    Option(whole(2, 1_000), "").check("seeds", seeds)
    if not models:
        raise InputError("there are no models to compare.")
    for name, model in models.items():
        if not all(hasattr(model, method) for method in ("get_params", "fit", "predict")):
            raise InputError(
                f'model "{name}" is a {type(model).__name__}; compare takes classifiers with '
                "scikit-learn's get_params, fit and predict, such as NeuralClassifier."
            )
    parts = split_parts(next(iter(models.values())), X, y, validation, test)
    classes, counts = np.unique_counts(np.asarray(parts["training"][1]))
    is_rare = len(classes) == 2 and counts.min() < _RARE_SHARE * counts.sum()
    rare = classes[counts.argmin()] if is_rare else None
    jobs = [
        joblib.delayed(_run)(_seeded(model, number), parts, rare, keep=not number)
        for model in models.values()
        for number in range(seeds)
    ]
    runs: list[Run | None] = []
    # A cluster counts its own workers.
    workers = count_threads(n_jobs) if n_jobs else -1
    for run in joblib.Parallel(workers, prefer="threads", return_as="generator")(jobs):
        runs.append(run)
        if progress:
            progress(len(runs), len(jobs))
    entries = []
    for place, name in enumerate(models):
        finished = [run for run in runs[place * seeds :][:seeds] if run]
        entries.append(Entry(name, finished, seeds - len(finished)))
    return Comparison("average_precision" if is_rare else "accuracy", _ranked(entries))


def split_parts(
    model: Any, X: Any, y: Any, validation: Rows | float, test: Rows | None
) -> dict[str, Rows]:
    """Return the rows for "training", "validation" and any "test", with their labels as values."""
    parts = {"training": (X, y)}
    if not isinstance(validation, tuple):
        Option(SHARE, "").check("validation", validation)
        if isinstance(y, str):
            from ranvier.tables.classifier import TableClassifier
            from ranvier.tables.frames import as_frame

            splitter = model if isinstance(model, TableClassifier) else TableClassifier()
            X = as_frame(X)
            parts["training"], validation = (
                (X[rows], y) for rows in splitter.split_rows(X, y, validation)
            )
        else:
            parts["training"], validation = (
                (take_rows(X, rows), take_rows(y, rows))
                for rows in hold_out(np.asarray(y), validation, 0)
            )
    parts |= {"validation": validation} | ({"test": test} if test else {})
    if any(isinstance(labels, str) for _, labels in parts.values()):
        return _with_labels_read(parts)
    return parts


def _with_labels_read(parts: Mapping[str, Rows]) -> dict[str, Rows]:
    """Read them as `TableClassifier.fit` does: one spelling for each class, and no blanks."""
    from ranvier.tables.labels import class_places, read_target, with_labels

    _, column, name = with_labels(*parts["training"])
    classes = read_target(column, f'column "{name}"' if name else "y").classes

    def read(X: Any, y: Any) -> Rows:
        frame, labels, _ = with_labels(X, y)
        places, unseen = class_places(labels, classes)
        return frame.filter(places >= 0), np.array([*classes, *unseen])[places[places >= 0]]

    return {part: read(*rows) for part, rows in parts.items()}


def take_rows(X: Any, rows: Integers) -> Any:
    return [X[row] for row in rows] if isinstance(X, list) else getattr(X, "iloc", X)[rows]


def _seeded(model: Any, number: int) -> Any:
    known = model.get_params()
    own = {"random_state": (as_seed(known.get("random_state") or 0) + number) % 2**32, "n_jobs": 1}
    return clone(model).set_params(**{name: own[name] for name in own.keys() & known.keys()})


def _run(model: Any, parts: Mapping[str, Rows], rare: Any, *, keep: bool) -> Run | None:
    try:
        model.fit(*parts["training"])
    except DivergenceError:
        return None
    scores, partial_scores = {}, np.empty(0)
    for name, (X, y) in parts.items():
        score, labels = _scorer(model, X, np.asarray(y), rare)
        scores[name] = score(np.arange(len(labels)))
        if name == "validation":
            count = min(_GROUPS, len(labels))
            groups = (spread_rows(labels, 0) * count).astype(int)
            partial_scores = np.array([score(np.flatnonzero(groups != g)) for g in range(count)])
    return Run(scores, partial_scores, getattr(model, "loss_curve_", []), model if keep else None)


def _scorer(
    model: Any, X: Any, y: Array, rare: Any
) -> tuple[Callable[[Integers], float], Integers]:
    """Return the score as a function of which rows count, and the rows' classes."""
    labels = np.unique_inverse(y).inverse_indices
    if rare is None:
        right = model.predict(X) == y
        return lambda rows: float(right[rows].mean()), labels
    positive, probability = y == rare, model.predict_proba(X) @ (model.classes_ == rare)
    return (
        lambda rows: (
            average_precision(positive[rows], probability[rows]) if positive[rows].any() else 0.0
        ),
        labels,
    )


def _ranked(entries: list[Entry]) -> list[Entry]:
    best, *others = sorted(
        entries, key=lambda e: (e.diverged, -e.scores("validation").mean() if e.runs else 0)
    )

    def measured(entry: Entry) -> Entry:
        if entry.diverged:
            return entry
        # The jackknife: how much the lead varies as groups of rows are left out.
        ours, theirs = (np.mean([r.partial_scores for r in e.runs], 0) for e in (best, entry))
        from_rows = float(np.var(ours - theirs)) * (len(ours) - 1)
        behind, margin = difference_margin(
            best.scores("validation"), entry.scores("validation"), (from_rows, len(ours) - 1)
        )
        return entry._replace(behind=behind, margin=margin)

    others = list(map(measured, others))
    # In a tie, the first is no more the best than the next.
    is_tie = any(entry.behind is not None and entry.behind < _TIE for entry in others)
    return [measured(best) if is_tie else best, *others]
