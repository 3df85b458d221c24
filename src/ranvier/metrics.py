"""How well predictions match labels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ranvier.arrays import Array, Floats, Integers

_Z_95 = 1.959964


def share_bounds(hits: ArrayLike, trials: ArrayLike, z: float = _Z_95) -> tuple[Floats, Floats]:
    """Return Wilson's interval for shares, by default at 95%."""
    hits, trials = np.asarray(hits, float), np.asarray(trials, float)
    reach = z * np.sqrt(hits * (trials - hits) / np.maximum(trials, 1) + z * z / 4)
    low, high = (
        np.clip((hits + z * z / 2 + side) / (trials + z * z), 0, 1) for side in (-reach, reach)
    )
    return low, high


def share_interval(hits: float, trials: float) -> tuple[float, float]:
    low, high = share_bounds(hits, trials)
    return float(low), float(high)


def agreement(groups: Integers, labels: Integers) -> float:
    """Return how far two rows of a group share a label: 0 is chance, and 1 is always."""
    sizes, shares = np.bincount(groups), np.bincount(labels) / len(labels)
    cells = np.unique_counts(groups * len(shares) + labels).counts
    pairs, chance = sizes @ (sizes - 1), shares @ shares
    if not pairs or chance == 1:
        return 0.0
    return float((cells @ (cells - 1) / pairs - chance) / (1 - chance))


def redundancy(groups: Integers, labels: Integers) -> float:
    """Return how many rows in these groups tell as much as one independent row."""
    usual_size = np.bincount(groups)[groups].mean()
    return float(1 + (usual_size - 1) * max(0, agreement(groups, labels)))


def ranked_counts(positive: Array, score: Floats) -> tuple[Floats, Integers, Integers]:
    """Return the distinct scores from the top, with the rows and the positives down to each."""
    order = np.argsort(-score)
    ends = np.append(np.flatnonzero(np.diff(score[order])), len(score) - 1)
    return score[order[ends]], ends + 1, np.cumsum(positive[order])[ends]


def _runs(positive: Array, score: Floats) -> tuple[Integers, Integers]:
    """Split the ranking after each score that has positives; count those, and the negatives."""
    _, alerts, hits = ranked_counts(positive, score)
    gains = np.diff(hits, prepend=0)
    return gains[gains > 0], np.diff((alerts - hits)[gains > 0], prepend=0)


def _area(positives: Integers, negatives: Integers) -> float:
    hits = positives.cumsum()
    return float(positives @ (hits / np.maximum(1, hits + negatives.cumsum())) / hits[-1])


def average_precision(positive: Array, score: Floats) -> float:
    return _area(*_runs(positive, score))


def average_precision_interval(
    positive: Array, score: Floats, redundancy: float
) -> tuple[float, float]:
    """Return a 95% interval from 400 resamplings of the rows."""
    (positives, negatives), random = _runs(positive, score), np.random.default_rng(0)
    count, shares = max(1, round(positives.sum() / redundancy)), positives / positives.sum()
    areas = [
        _area(random.multinomial(count, shares), random.poisson(negatives / redundancy))
        for _ in range(400)
    ]
    low, high = np.quantile(areas, [0.025, 0.975])
    return float(low), float(high)


class Predictions(NamedTuple):
    """A model's answers on labelled rows. Classes are given by their place in `classes`."""

    classes: list[Any]
    """The model's, then any that only these rows have."""
    truth: Integers
    predicted: Integers
    probability: Floats
    """[rows, the model's classes]"""
    positive: int | None
    """The class of interest, if the model has two."""
    redundancy: float = 1.0
    """Widens the intervals where rows are not independent."""
    reference: Floats | None = None
    """Answers to hold `probability` against, in place of the labels."""
    costs: tuple[float, float] | None = None
    """Of a miss and of a false alarm."""

    @property
    def behavioural_difference(self) -> float:
        """The mean KL divergence from the reference answers to the model's."""
        logs, known = np.log(self.probability + 1e-300), self.truth < self.probability.shape[1]
        if self.reference is None:
            return -float(logs[np.flatnonzero(known), self.truth[known]].mean())
        return float(np.sum(self.reference * (np.log(self.reference + 1e-300) - logs)) / len(logs))

    @property
    def confusion(self) -> Integers:
        """Counts as [true class, predicted class]."""
        count = len(self.classes)
        cells = np.bincount(self.truth * count + self.predicted, minlength=count * count)
        return cells.reshape(count, count)


def figures(predictions: Predictions) -> dict[str, Any]:
    """Return the figures that `--json` prints. One that the rows cannot give is None."""
    confusion, rows, positive = predictions.confusion, len(predictions.truth), predictions.positive
    right, redundancy = int(confusion.trace()), predictions.redundancy

    def interval(hits: int, trials: int) -> tuple[float, float]:
        return share_interval(hits / redundancy, trials / redundancy)

    result = {
        "rows": rows,
        "accuracy": right / rows,
        "accuracy_interval": interval(right, rows),
        "behavioural_difference": predictions.behavioural_difference,
        "commonest_class_share": int(confusion.sum(axis=1).max()) / rows,
        "classes": predictions.classes,
        "unseen_classes": predictions.classes[predictions.probability.shape[1] :],
        "confusion": confusion.tolist(),
    }
    if positive is not None:
        hits, alerts = int(confusion[positive, positive]), int(confusion[:, positive].sum())
        is_positive, score = predictions.truth == positive, predictions.probability[:, positive]
        positives = int(is_positive.sum())
        result |= {
            "positive": predictions.classes[positive],
            "positives": positives,
            "alerts": alerts,
            "average_precision": average_precision(is_positive, score) if positives else None,
            "average_precision_interval": average_precision_interval(is_positive, score, redundancy)
            if positives
            else None,
            "precision_interval": interval(hits, alerts),
            "recall_interval": interval(hits, positives),
            "precision": hits / alerts if alerts else None,
            "recall": hits / positives if positives else None,
        }
        if predictions.costs:
            miss, alarm = predictions.costs
            result["cost"] = miss * (positives - hits) + alarm * (alerts - hits)
            result["cost_without_alerts"] = miss * positives
    return result


def difference_margin(
    ours: Floats, theirs: Floats, other: tuple[float, int] = (0, 1)
) -> tuple[float, float]:
    """Return the difference of the means, and half the width of Welch's 95% interval.

    `other` is a further source's variance, with its degrees of freedom.
    """
    from scipy.special import stdtrit

    own = [(np.var(runs, ddof=1) / len(runs), len(runs) - 1) for runs in (ours, theirs)]
    (variances, freedoms), margin = np.array([*own, other]).T, 0.0
    if variances.any():
        freedom = variances.sum() ** 2 / np.sum(variances**2 / freedoms)
        margin = float(stdtrit(freedom, 0.975) * np.sqrt(variances.sum()))
    return float(ours.mean() - theirs.mean()), margin
