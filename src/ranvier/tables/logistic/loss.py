"""The weighted log loss of a linear model, its derivatives, and a bound on the objective."""

import functools
import itertools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ranvier.arrays import Floats
from ranvier.tables.logistic import kernels

type Matrix = Any
"""A float64 array in row order, or a CSC array."""

_VALUES_A_PART, _MOST_PARTS = 2**18, 8
_SMALLEST = 1e-300


def whole_vectors(count: int) -> int:
    return -(-count // kernels.LANES) * kernels.LANES


def as_columns(X: Matrix) -> kernels.Columns:
    """Unsigned indices spare Numba its test for negative ones."""
    return (
        X.indptr.astype(np.uint64),
        X.indices.astype(np.int32, copy=False).view(np.uint32),
        X.data,
    )


class Point(NamedTuple):
    """The loss at some weights. Where there are two of a thing, the positive rows' is first."""

    coef: Floats
    intercept: float
    loss: float
    miss: Floats
    """Each row's probability of the wrong class."""
    pulls: Floats
    """[2, features]: sums of weight * miss * x."""
    masses: Floats
    """[2]: sums of weight * miss."""

    @property
    def gradient(self) -> Floats:
        difference: Floats = self.pulls[1] - self.pulls[0]
        return difference

    def objective(self, C: float) -> float:
        return float(np.abs(self.coef).sum()) + C * self.loss


class Problem(NamedTuple):
    X: Matrix
    signs: Floats
    """1 for a positive row and -1 for a negative one."""
    weights: Floats
    map: Callable[..., Iterable[Any]]
    """`map`, or a thread pool's."""

    def over_parts[Result](
        self, work: Callable[[int, int], Result], count: int, values: int
    ) -> list[Result]:
        """Call `work` on runs of range(count). They do not depend on the number of threads."""
        parts = min(_MOST_PARTS, 1 << (values // _VALUES_A_PART).bit_length() >> 1)
        if parts < 2:
            return [work(0, count)]
        edges = [count * part // parts // kernels.LANES * kernels.LANES for part in range(parts)]
        return list(self.map(lambda run: work(*run), itertools.pairwise([*edges, count])))

    def at(self, coef: Floats, intercept: float) -> Point:
        X, (rows, features) = self.X, self.X.shape
        miss, used = np.empty(whole_vectors(rows)), np.flatnonzero(coef)
        labelled = kernels.Rows(self.signs, self.weights, miss)

        def measure(start: int, end: int) -> tuple[Floats, Floats]:
            totals, pulls = np.zeros((3, kernels.LANES)), np.zeros((2, whole_vectors(features)))
            model, scores = (coef, used, intercept), np.zeros(kernels.LANES)
            kernels.measure_dense(X, labelled, start, end, model, scores, totals, pulls)
            return totals, pulls

        if isinstance(X, np.ndarray):
            parts = zip(*self.over_parts(measure, rows, X.size), strict=True)
            totals, pulls = (np.sum(values, axis=0) for values in parts)
        else:
            columns, scores = as_columns(X), np.full(len(miss), intercept)
            totals, pulls = np.zeros((3, kernels.LANES)), np.empty((2, features))
            kernels.measure_sparse(columns, labelled, coef, used, scores, totals)
            pull = functools.partial(kernels.pull_columns, columns, scores, pulls)
            self.over_parts(pull, features, X.nnz)
        sums = totals.sum(axis=1)
        return Point(coef, intercept, float(sums[2]), miss[:rows], pulls[:, :features], sums[:2])

    def gap(self, point: Point, C: float) -> float:
        """Return a share of the objective that it provably cannot fall by: the duality gap.

        The misses are a dual solution once shrunk so that the classes balance, which the free
        intercept asks, and so that no feature's pull exceeds the penalty's.
        """
        shrink = point.masses.min() / np.maximum(point.masses, _SMALLEST)
        pull = np.abs(shrink[0] * point.pulls[0] - shrink[1] * point.pulls[1]).max(initial=0)
        shrink /= max(1, C * pull)
        rows = kernels.Rows(self.signs, self.weights, point.miss)
        entropy = functools.partial(kernels.entropy, rows, *shrink)
        bound = sum(self.over_parts(entropy, len(self.signs), 4 * len(self.signs)))
        return 1 - C * bound / point.objective(C)
