"""Balancing the classes of the rows that a model is about to learn from."""

from typing import NamedTuple

import numpy as np

from ranvier.arrays import Floats, Integers
from ranvier.memory import check_fits
from ranvier.tables.encoding import Design

_NEIGHBOURS = 5


class Sample(NamedTuple):
    matrix: Floats
    labels: Integers
    weights: Floats
    codes: Integers
    """See `code_counts`."""

    def take(self, rows: Integers) -> Sample:
        return Sample(self.matrix[rows], self.labels[rows], self.weights[rows], self.codes)

    @property
    def log_totals(self) -> Floats:
        return np.log(np.bincount(self.labels, self.weights))


def smote(
    rows: Floats, positions: Floats, copied: Integers, count: int, random: np.random.RandomState
) -> Floats:
    """Return `count` new rows, each between a row and one of its neighbours by `positions`.

    The `copied` features, and blanks, cannot be blended and come from the nearer of the two.
    """
    from sklearn.neighbors import NearestNeighbors

    if not (neighbours := min(_NEIGHBOURS, len(rows) - 1)):
        return rows.repeat(count, axis=0)
    nearest = (
        NearestNeighbors(n_neighbors=neighbours).fit(positions).kneighbors(return_distance=False)
    )
    pairs, way = random.randint(nearest.size, size=count), random.uniform(size=(count, 1))
    start, end = rows[pairs // neighbours], rows[nearest.ravel()[pairs]]
    blend = start + way * (end - start)
    unblended = np.isnan(blend)
    unblended[:, copied] = True
    return np.where(unblended, np.where(way < 0.5, start, end), blend) if unblended.any() else blend


def resample(sample: Sample, method: str | None, seed: int) -> Sample:
    matrix, labels, _, codes = sample
    counts, random = np.bincount(labels), np.random.RandomState(seed)
    classes = [np.flatnonzero(labels == label) for label in range(len(counts))]
    if method == "weights":
        return sample._replace(weights=(counts.mean() / counts)[labels])
    if method == "under":
        kept = [random.choice(rows, counts.min(), replace=False) for rows in classes]
        return sample.take(np.sort(np.concatenate(kept)))
    if method == "smote":
        check_fits(
            6 * counts.max() * len(counts) * matrix[0].nbytes, "SMOTE", "Try `resample` under."
        )
        design, lacking = Design.fit(matrix, codes), counts.max() - counts
        made = [
            smote(matrix[rows], design.apply(matrix[rows]), np.flatnonzero(codes), count, random)
            for rows, count in zip(classes, lacking, strict=True)
            if count
        ]
        labels = np.concatenate([labels, np.repeat(np.arange(len(counts)), lacking)])
        return Sample(np.vstack([matrix, *made]), labels, np.ones(len(labels)), codes)
    return sample
