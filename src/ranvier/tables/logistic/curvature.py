"""The loss's second derivative, with the intercept solved for, and the L1 step under it.

Dense data gives a small matrix. Sparse data would give a large one, so its columns stand in.
"""

import functools
from typing import Protocol

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg

from ranvier.arrays import Array, Floats, Integers
from ranvier.compiling import compiled
from ranvier.tables.logistic.loss import Matrix, Problem

# Columns that repeat each other would make the matrix singular.
_RIDGE = 1e-11
_MOST_ROUNDS = 50


_compiled = functools.partial(compiled, fastmath={"reassoc", "contract"})


@_compiled
def _coordinate_step(weight: float, slope: float, bend: float, penalty: float) -> float:
    pull = weight * bend - slope
    if abs(pull) <= penalty or bend <= 0:
        return -weight
    return (pull - (penalty if pull > 0 else -penalty)) / bend - weight


@_compiled
def _sweep_matrix(
    matrix: Floats, slope: Floats, coef: Floats, penalty: float, tolerance: float, sweeps: int
) -> bool:
    for _ in range(sweeps):
        worst = 0.0
        for j in range(len(coef)):
            step = _coordinate_step(coef[j], slope[j], matrix[j, j], penalty)
            if step != 0:
                coef[j] += step
                for k in range(len(coef)):
                    slope[k] += step * matrix[j, k]
                worst = max(worst, abs(step) * matrix[j, j])
        if worst <= tolerance:
            return True
    return False


@_compiled
def _sweep_columns(
    columns: tuple[Array, Array, Floats],
    means: Floats,
    bends: Floats,
    total_bend: float,
    slope: Floats,
    coef: Floats,
    moved: Floats,
    limits: tuple[float, float, int],
) -> bool:
    """`slope` is as it was at the start; `moved` gathers each row's weighted change since."""
    (starts, rows, values), (penalty, tolerance, sweeps), shift = columns, limits, 0.0
    for _ in range(sweeps):
        worst = 0.0
        for j in range(len(coef)):
            now = slope[j] - shift * means[j] * total_bend
            for at in range(starts[j], starts[j + 1]):
                now += values[at] * moved[rows[at]]
            step = _coordinate_step(coef[j], now, bends[j], penalty)
            if step != 0:
                coef[j] += step
                shift += step * means[j]
                for at in range(starts[j], starts[j + 1]):
                    moved[rows[at]] += step * values[at]
                worst = max(worst, abs(step) * bends[j])
        if worst <= tolerance:
            return True
    return False


class Curvature(Protocol):
    means: Floats
    """Each feature's mean, weighted by the rows' second derivatives."""

    def times(self, step: Floats) -> Floats: ...

    def sweep(self, slope: Floats, coef: Floats, penalty: float, tolerance: float) -> bool:
        """Run some coordinate descent on `coef` in place, and say whether it converged."""

    def solve(self, used: Integers, pull: Floats, tolerance: float) -> Floats:
        """Return the step in the `used` features that changes their slopes by `pull`."""


class DenseCurvature:
    def __init__(self, problem: Problem, bends: Floats) -> None:
        # Any point among the rows keeps a column far from zero from losing its digits.
        origin, floor = problem.X[bends.argmax()], 1e-7 * bends.mean()

        def products(X: Matrix, rows: slice) -> tuple[Floats, Floats]:
            matter = np.flatnonzero(bends[rows] > floor)
            roots, scaled = np.sqrt(bends[rows][matter]), X.take(matter, axis=0)
            scaled -= origin
            scaled *= roots[:, None]
            return scaled.T @ scaled, roots @ scaled

        if problem.X.shape[1] > 256:  # Each part's matrix would be larger than the part.
            parts = [products(problem.X, slice(None))]
        else:
            parts = problem.over_parts(products)
        matrix, sums = (np.sum(values, axis=0) for values in zip(*parts, strict=True))
        ridge = _RIDGE * matrix.diagonal()
        self._matrix = matrix - np.outer(sums, sums / bends.sum()) + np.diag(ridge)
        self.means = origin + sums / bends.sum()

    def times(self, step: Floats) -> Floats:
        change: Floats = self._matrix @ step
        return change

    def sweep(self, slope: Floats, coef: Floats, penalty: float, tolerance: float) -> bool:
        sweeps = 10 + len(coef) // 20  # About the cost of a `solve`.
        return bool(_sweep_matrix(self._matrix, slope.copy(), coef, penalty, tolerance, sweeps))

    def solve(self, used: Integers, pull: Floats, tolerance: float) -> Floats:
        matrix = self._matrix[used][:, used].T
        _, step, failed = linalg.lapack.dposv(matrix, pull.astype(float), overwrite_a=True)
        return np.zeros_like(pull) if failed else np.asarray(step)


class SparseCurvature:
    def __init__(self, problem: Problem, bends: Floats) -> None:
        X, roots, self._total = problem.X, np.sqrt(bends), float(bends.sum())
        self._scaled = sparse.csc_array((X.data * roots[X.indices], X.indices, X.indptr), X.shape)
        self.means = bends @ X / self._total
        squares = self._scaled.power(2).sum(axis=0)
        self._diagonal = squares * (1 + _RIDGE) - self._total * self.means**2

    def _times(self, columns: Matrix, means: Floats, step: Floats) -> Floats:
        change: Floats = columns.T @ (columns @ step) - means * (self._total * (means @ step))
        return change

    def times(self, step: Floats) -> Floats:
        return self._times(self._scaled, self.means, step)

    def sweep(self, slope: Floats, coef: Floats, penalty: float, tolerance: float) -> bool:
        X = self._scaled
        # Unsigned indices spare Numba its test for negative ones.
        columns = (X.indptr.astype(np.uint64), X.indices.astype(np.uint32), X.data)
        moved, limits = np.zeros(X.shape[0]), (penalty, tolerance, 8)
        return bool(
            _sweep_columns(
                columns, self.means, self._diagonal, self._total, slope, coef, moved, limits
            )
        )

    def solve(self, used: Integers, pull: Floats, tolerance: float) -> Floats:
        columns, means = self._scaled[:, used], self.means[used]
        matrix = LinearOperator(
            (len(used), len(used)), lambda step: self._times(columns, means, step), dtype=float
        )
        guide = sparse.diags_array(1 / self._diagonal[used])
        step, _ = cg(matrix, pull, rtol=0.01, atol=tolerance, maxiter=25, M=guide)
        return np.asarray(step)


def minimise(
    curvature: Curvature, slope: Floats, start: Floats, penalty: float, tolerance: float
) -> Floats:
    """Return the weights that minimise the quadratic model plus `penalty` * |weights|.

    Coordinate descent finds which weights are in use, but crawls where features are correlated.
    A direct step on those in use then does its work at once.
    """
    coef, now = start.copy(), slope

    def value(weights: Floats, own_slope: Floats) -> float:
        return float((slope + own_slope) @ (weights - start) / 2 + penalty * np.abs(weights).sum())

    for _ in range(_MOST_ROUNDS):
        if curvature.sweep(now, coef, penalty, tolerance) or not coef.any():
            break
        now, used = slope + curvature.times(coef - start), np.flatnonzero(coef)
        signs = np.sign(coef[used])
        step = curvature.solve(used, -now[used] - penalty * signs, tolerance)
        first_zero = 1 / np.max(-step / coef[used], initial=1)
        for length in np.geomspace(1, first_zero, 4 if first_zero < 1 else 1):
            trial = coef.copy()
            trial[used] = signs * np.maximum(0, signs * (coef[used] + length * step))
            trial_slope = slope + curvature.times(trial - start)
            if value(trial, trial_slope) <= value(coef, now):
                coef, now = trial, trial_slope
                break
    return coef
