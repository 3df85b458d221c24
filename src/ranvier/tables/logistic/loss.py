"""The weighted log loss of a linear model, its derivatives, and a bound on the objective."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ranvier.arrays import Array, Floats

type Matrix = Any
"""A float64 array, or a CSC array."""

# A part stays in the cache between its two products.
_BYTES_A_PART, _FEWEST_ROWS_A_PART = 2**21, 64
_SMALLEST = 1e-300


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

    def over_parts[Result](self, work: Callable[[Matrix, slice], Result]) -> list[Result]:
        """Call `work` on each run of rows. The runs do not depend on the number of threads."""
        rows, features = self.X.shape
        size = max(_FEWEST_ROWS_A_PART, _BYTES_A_PART // (8 * max(16, features)))
        if sparse.issparse(self.X) or rows <= size:
            return [work(self.X, slice(None))]
        parts = [slice(start, start + size) for start in range(0, rows, size)]
        return list(self.map(lambda part: work(self.X[part], part), parts))

    def at(self, coef: Floats, intercept: float) -> Point:
        miss = np.empty(len(self.signs))

        def measure(X: Matrix, rows: slice) -> tuple[float, Array, Array]:
            signs, weights = self.signs[rows], self.weights[rows]
            margin = (X @ coef + intercept) * signs
            odds = np.exp(-np.minimum(np.abs(margin), 600))
            np.divide(np.where(margin < 0, 1.0, odds), 1 + odds, out=miss[rows])
            loss = weights @ (np.log1p(odds) - np.minimum(margin, 0))
            by_class = np.empty((2, len(signs)))
            np.multiply(weights, miss[rows], out=by_class[1])
            np.multiply(by_class[1], signs > 0, out=by_class[0])
            by_class[1] -= by_class[0]
            return loss, by_class @ X, by_class.sum(axis=1)

        loss, pulls, masses = map(sum, zip(*self.over_parts(measure), strict=True))
        return Point(coef, intercept, float(loss), miss, np.asarray(pulls), np.asarray(masses))

    def gap(self, point: Point, C: float) -> float:
        """Return a share of the objective that it provably cannot fall by: the duality gap.

        The misses are a dual solution once shrunk so that the classes balance, which the free
        intercept asks, and so that no feature's pull exceeds the penalty's.
        """
        shrink = point.masses.min() / np.maximum(point.masses, _SMALLEST)
        pull = np.abs(shrink[0] * point.pulls[0] - shrink[1] * point.pulls[1]).max(initial=0)
        shrink /= max(1, C * pull)

        def entropy(_: Matrix, rows: slice) -> float:
            miss = point.miss[rows] * np.where(self.signs[rows] > 0, *shrink)
            hit = 1 - miss
            logs = miss * np.log(miss + _SMALLEST) + hit * np.log(hit + _SMALLEST)
            return -float(self.weights[rows] @ logs)

        return 1 - C * sum(self.over_parts(entropy)) / point.objective(C)
