"""From a labelled table to a detector: audit, encode, choose, calibrate and decide."""

import copy
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, final

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ranvier import store
from ranvier.arrays import Array, Floats, Integers
from ranvier.cores import count_threads
from ranvier.errors import InputError
from ranvier.files import PathLike
from ranvier.inputs import as_weights
from ranvier.networks.scaling import sample_rows
from ranvier.options import check_options, documented
from ranvier.readout import log_probabilities
from ranvier.splits import as_seed, check_folds, divide
from ranvier.tables import reasons, selection
from ranvier.tables.columns import Column, Reader
from ranvier.tables.decisions import DECISION_OPTIONS, decide
from ranvier.tables.detector import Detector
from ranvier.tables.encoding import Field, code_counts, encode, sources
from ranvier.tables.frames import as_frame, quoted
from ranvier.tables.labels import (
    TO_TWO_CLASSES,
    Target,
    class_places,
    needs_two_classes,
    positive_place,
    read_target,
    unlabelled_note,
    with_labels,
)
from ranvier.tables.leaks import screen_for_leaks
from ranvier.tables.learners import Net
from ranvier.tables.options import TableOptions
from ranvier.tables.resampling import Sample
from ranvier.tables.survey import survey

_RARE_RATIO = 0.2
_FINDINGS = (
    "target_",
    "excluded_",
    "suspects_",
    "notes_",
    "split_",
    "aim_",
    "cross_validation_",
    "class_counts_",
)


@final
@documented
class TableClassifier(TableOptions, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A detector for a pandas or Polars table of numbers, categories, dates and blanks.

    It sets aside IDs, clocks and leaks, chooses a model by cross-validation, and takes its
    probabilities and its threshold from rows that the model had not seen.
    """

    detector_: Detector
    target_: str | None
    excluded_: dict[str, str]
    suspects_: dict[str, str]
    notes_: list[str]
    split_: str
    class_counts_: list[int]
    aim_: str | None
    cross_validation_: dict[str, Any]

    def fit(self, X: Any, y: Any, *, progress: Callable[[int, int], None] | None = None) -> Self:
        """Train on all of X. `y` is the labels, or the name of X's column that holds them.

        `progress` is told how many of how many fits are done.
        """
        seed, threads = as_seed(self.random_state), count_threads(self.n_jobs)
        frame, target, name, unlabelled = self._labelled(X, y)
        positive, labels = positive_place(target, self.positive), target.labels
        self._check_applies(target)
        check_folds(labels, target.classes.tolist(), self.folds, target.name)
        reader = self._reader({})
        found = survey(frame, labels, self, reader, seed)
        columns, leaks, suspects = screen_for_leaks(found, labels, positive)
        fields, sample, clock = _encoded(columns, labels, found.clock)
        matrix, codes = sample.matrix, sample.codes
        trainer = selection.Trainer(sample, self.resample, seed)
        folds = selection.make_folds(found.places, labels, self.folds, by_time=found.by_time)
        families = selection.families(self.model, self.network or {})
        done, fits = itertools.count(1), len(folds) * len(families) + 1

        def tick() -> None:
            if progress:
                progress(next(done), fits)

        trials = selection.cross_validate(trainer, families, folds, positive, threads, tick)
        winner, held_labels = (
            selection.best(trials),
            labels[np.concatenate([held for _, held in folds])],
        )
        calibration, threshold, aim = (
            selection.Calibration.fit(winner.logits, held_labels),
            0.5,
            None,
        )
        if positive is not None:
            held_out = np.exp(log_probabilities(calibration.apply(winner.logits)))[:, positive]
            threshold, aim = decide(held_out, held_labels == positive, self)
        [learner], shift = trainer.learn(
            selection.Family(winner.model, [winner.settings]), None, threads
        )
        strengths = reasons.strengths(
            lambda rows: learner.answer([learner], rows, threads)[0],
            matrix,
            labels,
            sources(fields),
            learner.reliance(),
            seed,
        )
        self.detector_ = Detector(
            model=winner.model,
            fields=fields,
            ids=found.ids,
            conventions=reader.conventions,
            classes=target.classes,
            positive=positive,
            learner=learner,
            calibration=calibration._replace(offset=calibration.apply(shift)),
            threshold=threshold,
            typical=reasons.typical_row(sample_rows(matrix, 10_000), codes),
            strengths={fields[place].name: share for place, share in strengths.items()},
            clock=clock,
        )
        self.target_, self.split_, self.aim_, self._seed = name, found.split, aim, seed
        self.class_counts_ = np.bincount(labels).tolist()
        self.excluded_, self.suspects_ = found.excluded | leaks, suspects
        self.notes_ = found.notes + _notes(self.detector_, unlabelled, target)
        self.cross_validation_ = selection.summary(trials, winner, binary=positive is not None)
        return self

    def split_rows(self, X: Any, y: Any, test_size: float = 0.2) -> tuple[Integers, Integers]:
        """Return the rows of X to train on and to test on, by time, by group or at random.

        Rows without a label go with the training rows, where `fit` leaves them out.
        """
        frame, target, _, _ = self._labelled(X, y)
        whole, column, _ = with_labels(X, y)
        has_label = np.flatnonzero(class_places(column, target.classes)[0] >= 0)
        found = survey(frame, target.labels, self, self._reader({}), as_seed(self.random_state))
        test = has_label[divide(found.places, test_size)[1]]
        left = np.bincount(
            np.delete(target.labels, has_label.searchsorted(test)), minlength=len(target.classes)
        )
        if not left.all() and np.bincount(target.labels)[left.argmin()] > 1:
            raise InputError(
                f'the split {found.split} leaves no row of "{target.classes[left.argmin()]}"'
                " to train on. Lower `test_size`, or pass `split` random."
            )
        return np.setdiff1d(np.arange(whole.height), test, assume_unique=True), test

    def as_network(self, X: Any, y: Any) -> tuple[Any, Floats, Integers]:
        """Return the network that `fit` would train, with the rows and labels that it would see."""
        if self.model not in ("neural", "spiking"):
            raise InputError(f"`model` is {self.model}; only neural and spiking are networks.")
        seed, (frame, target, _, _) = as_seed(self.random_state), self._labelled(X, y)
        found = survey(frame, target.labels, self, self._reader({}), seed)
        columns, _, _ = screen_for_leaks(
            found, target.labels, positive_place(target, self.positive)
        )
        _, sample, _ = _encoded(columns, target.labels, found.clock)
        [(_, [settings])] = selection.families(self.model, self.network or {})
        net, rows = Net.unfitted(sample, settings, seed, count_threads(self.n_jobs))
        return net.network, rows, target.labels

    def _labelled(self, X: Any, y: Any) -> tuple[pl.DataFrame, Target, str | None, int]:
        """Return the labelled rows, their labels, the target's name and the count of other rows."""
        check_options(self)
        frame, column, name = with_labels(X, y)
        target = read_target(column, f'column "{name}"' if name else "y")
        if unlabelled := int(np.sum(target.labels < 0)):
            frame = frame.filter(target.labels >= 0)
        return frame, target._replace(labels=target.labels[target.labels >= 0]), name, unlabelled

    def _check_applies(self, target: Target) -> None:
        for option in DECISION_OPTIONS:
            if len(target.classes) > 2 and getattr(self, option):
                raise InputError(f"`{option}` sets a threshold, which {needs_two_classes(target)}")
        if self.network and self.model not in ("neural", "spiking"):
            raise InputError("a network's options need `model` to be neural or spiking.")

    def _reader(self, usual: dict[str, str]) -> Reader:
        return Reader(
            {"number": self.decimal, "date": self.dates}, usual, count_threads(self.n_jobs)
        )

    def encode(self, X: Any) -> Floats:
        """Return the numbers that the model reads. Columns are found by name."""
        check_is_fitted(self)
        return self.detector_.matrix(as_frame(X), self._reader(self.detector_.conventions))

    def predict_proba(self, X: Any) -> Floats:
        """Return [rows, classes]."""
        matrix = self.encode(X)
        return self.detector_.probabilities(matrix, count_threads(self.n_jobs))

    def predict(self, X: Any) -> Array:
        """With two classes, a row is positive if its probability reaches `threshold_`."""
        probability = self.predict_proba(X)
        return self.classes_[self.detector_.choose(probability)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the rows that have a label. `y` is read as in `fit`."""
        frame, column, _ = with_labels(X, y)
        truth, chosen = (
            class_places(column, self.classes_)[0],
            self.detector_.choose(self.predict_proba(frame)),
        )
        weights = as_weights(sample_weight, len(truth)) * (truth >= 0)
        return float(np.average(chosen == truth, weights=weights))

    def explain(self, X: Any) -> pl.DataFrame:
        """Return the ID columns, `prediction`, `probability` and, for alerts, `reasons`."""
        [answers] = self.explain_batches([X])
        return answers

    def explain_batches(self, batches: Iterable[Any]) -> Iterator[pl.DataFrame]:
        """Like `explain`, for the parts of one file."""
        check_is_fitted(self)
        reader = self._reader(self.detector_.conventions)
        for batch in batches:
            yield self.detector_.explain(as_frame(batch), reader, count_threads(self.n_jobs))

    def without(self, column: str, X: Any, y: Any) -> Self:
        """Return the chosen model, trained again on X and y with one column hidden.

        Only its ranking means anything: its calibration and threshold are the full model's.
        """
        detector, (frame, target, _, _) = self.detector_, self._labelled(X, y)
        fields = [field for field in detector.fields if field.name != column]
        detector = detector._replace(fields=fields)
        matrix = detector.matrix(frame, self._reader(detector.conventions))
        sample = Sample(matrix, target.labels, np.ones(len(matrix)), code_counts(fields))
        family = selection.Family(detector.model, [self.cross_validation_["settings"]])
        trainer = selection.Trainer(sample, self.resample, self._seed)
        [learner], _ = trainer.learn(family, None, count_threads(self.n_jobs))
        lesser = copy.copy(self)
        lesser.detector_ = detector._replace(learner=learner, strengths={})
        return lesser

    @property
    def classes_(self) -> Array:
        return self.detector_.classes

    @property
    def positive_(self) -> int | None:
        return self.detector_.positive

    @property
    def threshold_(self) -> float | None:
        return None if self.positive_ is None else self.detector_.threshold

    @property
    def loss_curve_(self) -> list[float]:
        """A network's loss in each epoch. Other models have none."""
        return getattr(self.detector_.network, "loss_curve_", [])

    @property
    def strengths_(self) -> dict[str, float]:
        """The strongest columns, each with its share of the model's attention."""
        return self.detector_.strengths

    def save(self, path: PathLike) -> None:
        """Write the model to a file that `ranvier.load` reads."""
        check_is_fitted(self)
        description, arrays = self.detector_.to_record()
        header = {
            "model": "TableClassifier",
            "options": self.get_params() | {"random_state": self._seed},
            "detector": description,
            "findings": {name: getattr(self, name) for name in _FINDINGS},
        }
        store.write(path, store.Record(header, arrays))

    @classmethod
    def from_record(cls, record: store.Record) -> Self:
        model = cls(**record.header["options"])
        check_options(model)
        model.detector_ = Detector.from_record(
            store.Record(record.header["detector"], record.arrays)
        )
        model.__dict__.update({name: record.header["findings"][name] for name in _FINDINGS})
        model._seed = model.random_state
        return model


def _notes(detector: Detector, unlabelled: int, target: Target) -> list[str]:
    notes, counts = unlabelled_note(unlabelled), np.bincount(target.labels)
    if len(target.classes) > 2:
        classes = quoted(target.classes.tolist(), 5)
        notes.append(f"There is no threshold, as there are more than two classes: {classes}.")
        if counts.min() < _RARE_RATIO * counts.max():
            notes[-1] += f" So a rare one is seldom predicted. {TO_TWO_CLASSES}"
    if clock := detector.clock:
        dates = [f.name for f in detector.fields if f.kind == "date" and f.name != clock.name]
        notes.append(
            f'Dates in {quoted(dates, 3)} are measured from "{clock.name}", so new rows need that '
            "column too."
        )
    return notes + [
        f'In column "{field.name}", {quoted(field.strays, 3)} was read as blank.'
        for field in detector.fields
        if field.strays
    ]


def _encoded(
    columns: dict[str, Column], labels: Integers, clock: Column | None
) -> tuple[list[Field], Sample, Field | None]:
    """Also return the clock's field, if any date is measured from it."""
    fields = [Field.of(name, column) for name, column in columns.items()]
    matrix = encode(fields, list(columns.values()), clock.values if clock else None)
    sample = Sample(matrix, labels, np.ones(len(labels)), code_counts(fields))
    if clock and any(f.kind == "date" and f.name != clock.values.name for f in fields):
        return fields, sample, Field.of(clock.values.name, clock)
    return fields, sample, None
