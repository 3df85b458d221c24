"""Choosing a model by cross-validation. Resampling happens here, on training folds alone."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import joblib
import numpy as np

from ranvier.arrays import Floats, Integers
from ranvier.cores import single_threaded_blas
from ranvier.errors import InputError
from ranvier.metrics import average_precision
from ranvier.readout import log_probabilities
from ranvier.tables.learners import Learner, Linear, Net, Settings
from ranvier.tables.resampling import Sample, resample
from ranvier.tables.trees import Forest

LEARNERS: dict[str, type[Learner]] = {
    "logistic": Linear,
    "trees": Forest,
    "neural": Net,
    "spiking": Net,
}

_ROUNDS = (50, 100, 200, 400)

type Fold = tuple[Integers, Integers]


class Family(NamedTuple):
    """Candidates that are learnt together."""

    model: str
    candidates: Sequence[Settings]


def families(model: str, network: Mapping[str, Any]) -> list[Family]:
    if model in ("neural", "spiking"):
        return [Family(model, [{"network": model, **network}])]
    shapes = [{"num_leaves": 5, "learning_rate": 0.1}, {"num_leaves": 16, "learning_rate": 0.05}]
    trees = Family("trees", [shape | {"rounds": n} for shape in shapes for n in _ROUNDS])
    logistic = Family("logistic", [{"C": C} for C in (0.01, 0.03, 0.1, 0.3, 1.0, 10.0)])
    return [family for family in (logistic, trees) if model in ("auto", family.model)]


def make_folds(places: Floats, labels: Integers, count: int, *, by_time: bool) -> list[Fold]:
    """By time, each fold is scored by a model of the rows before it.

    A fold is passed over if it is empty, or if the rows that it would learn from lack a class.
    """
    parts = (places * (count + by_time)).astype(int)
    folds: list[Fold] = [
        (np.flatnonzero(parts < part if by_time else parts != part), np.flatnonzero(parts == part))
        for part in range(by_time, count + by_time)
    ]
    classes = labels.max() + 1
    folds = [
        (fit, held) for fit, held in folds if len(held) and len(np.unique(labels[fit])) == classes
    ]
    if not any(len(np.unique(labels[held])) > 1 for _, held in folds):
        what, way_out = (
            ("times", "pass `split` random") if by_time else ("groups", "use a finer `group`")
        )
        raise InputError(
            f"a class is confined to too few {what}, so no fold can both learn and test it. "
            f"Add rows, or {way_out}."
        )
    return folds


class Trainer(NamedTuple):
    """What every fit within one `TableClassifier.fit` has in common."""

    sample: Sample
    resample: str | None
    seed: int

    def learn(
        self, family: Family, rows: Integers | None, threads: int
    ) -> tuple[list[Any], Floats]:
        """Return the learners, and what to add to their logits to undo the resampling."""
        real = self.sample if rows is None else self.sample.take(rows)
        balanced = resample(real, self.resample, self.seed)
        shift = real.log_totals - balanced.log_totals
        learners = LEARNERS[family.model].learn(balanced, family.candidates, self.seed, threads)
        return learners, np.diff(shift) if len(shift) == 2 else shift

    def held_out_logits(self, family: Family, fold: Fold) -> list[Floats]:
        learners, shift = self.learn(family, fold[0], threads=1)
        answers = LEARNERS[family.model].answer(learners, self.sample.matrix[fold[1]], 1)
        return [logits + shift for logits in answers]


class Trial(NamedTuple):
    model: str
    settings: Settings
    scores: list[float]
    """For each fold that can be scored: average precision, or minus the log loss."""
    logits: Floats
    """Out of fold, for the folds' rows in turn."""


def _score(logits: Floats, labels: Integers, positive: int | None) -> float:
    if positive is None:
        return float(log_probabilities(logits)[np.arange(len(labels)), labels].mean())
    return average_precision(labels == positive, logits[:, 0] * (2 * positive - 1))


def cross_validate(
    trainer: Trainer,
    contenders: list[Family],
    folds: list[Fold],
    positive: int | None,
    threads: int,
    tick: Callable[[], None],
) -> list[Trial]:
    """Return each family's best candidate."""
    labels, trials = trainer.sample.labels, []
    jobs = (
        joblib.delayed(trainer.held_out_logits)(family, fold)
        for family in contenders
        for fold in folds
    )
    with single_threaded_blas():
        results = joblib.Parallel(threads, prefer="threads", return_as="generator")(jobs)
        for family in contenders:
            by_fold = []
            for _ in folds:
                by_fold.append(next(results))
                tick()
            own = []
            for settings, *logits in zip(family.candidates, *by_fold, strict=True):
                scores = [
                    _score(each, labels[held], positive)
                    for each, (_, held) in zip(logits, folds, strict=True)
                    if positive is None or np.ptp(labels[held])
                ]
                own.append(Trial(family.model, settings, scores, np.concatenate(logits)))
            trials.append(best(own))
        list(results)  # joblib tidies up when its generator ends.
    return trials


def best(trials: Sequence[Trial]) -> Trial:
    return max(trials, key=lambda trial: float(np.mean(trial.scores)))


def summary(trials: Sequence[Trial], winner: Trial, *, binary: bool) -> dict[str, Any]:
    """Describe each kind of model at its best, as `--json` prints it."""
    kinds = dict.fromkeys(trial.model for trial in trials)
    bests = {kind: best([trial for trial in trials if trial.model == kind]) for kind in kinds}
    sign = 1 if binary else -1
    return {
        "measure": "average_precision" if binary else "log_loss",
        "chosen": winner.model,
        "settings": dict(winner.settings),
        "models": {
            kind: {
                "mean": sign * float(np.mean(trial.scores)),
                "folds": [sign * score for score in trial.scores],
                "settings": dict(trial.settings),
            }
            for kind, trial in bests.items()
        },
    }


class Calibration(NamedTuple):
    """`slope * logits + offset`. It changes no ranking."""

    slope: float
    offset: Floats

    @classmethod
    def fit(cls, logits: Floats, labels: Integers) -> Self:
        """Minimise the log loss out of fold, with a weak pull towards changing nothing."""
        from scipy import optimize  # It is slow to import, and scoring does not need it.

        outputs = logits.shape[1]
        truth = np.eye(max(2, outputs), dtype=bool)[labels]

        def loss(change: Floats) -> tuple[float, Floats]:
            logs = log_probabilities(logits * (1 + change[0]) + change[1:])
            miss = (np.exp(logs) - truth)[:, -outputs:]
            slopes = np.append(np.vdot(miss, logits), miss.sum(axis=0))
            pull = np.append(4 * change[0], 0.1 * change[1:])
            return float(pull @ change / 2 - logs[truth].sum()), slopes + pull

        bounds = [(-0.95, 4)] + [(-50, 50)] * outputs
        change = optimize.minimize(loss, np.zeros(1 + outputs), jac=True, bounds=bounds, tol=1e-7).x
        return cls(float(1 + change[0]), change[1:])

    def apply(self, logits: Floats) -> Floats:
        return self.slope * logits + self.offset
