"""The loss's second derivative, with the intercept solved for, and the L1 step under it.

Dense data gives a small matrix. Sparse data would give a large one, so its columns stand in.
"""

import functools
import operator
from typing import Protocol

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg

from ranvier.arrays import Floats, Integers
from ranvier.compiling import compiled
from ranvier.tables.logistic import kernels
from ranvier.tables.logistic.loss import Matrix, Problem, as_columns, whole_vectors

# Columns that repeat each other would make the matrix singular.
_RIDGE = 1e-11
_MOST_ROUNDS, _SPARSE_SWEEPS = 50, 12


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
    columns: kernels.Columns,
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


@_compiled
def _complete(lower: Floats, sums: Floats, total: float, matrix: Floats) -> None:
    """Centre the products in a lower triangle, and write them to both halves of `matrix`."""
    for j in range(len(matrix)):
        for k in range(j + 1):
            matrix[j, k] = matrix[k, j] = lower[j, k] - sums[j] * sums[k] / total
        matrix[j, j] += _RIDGE * lower[j, j]


@_compiled
def _scale_columns(
    columns: kernels.Columns, roots: Floats, scaled: Floats, sums: Floats, start: int, end: int
) -> None:
    """Scale each row by its root, and sum each column's bend * x and bend * x ** 2."""
    starts, rows, values = columns
    for j in range(start, end):
        plain = squares = 0.0
        for at in range(starts[j], starts[j + 1]):
            scaled[at] = value = values[at] * roots[rows[at]]
            plain += value * roots[rows[at]]
            squares += value * value
        sums[0, j], sums[1, j] = plain, squares


class Curvature(Protocol):
    total: float
    """The sum of the rows' second derivatives."""
    means: Floats
    """Each feature's mean, weighted by the rows' second derivatives."""

    def times(self, step: Floats) -> Floats: ...

    def sweep(self, slope: Floats, coef: Floats, penalty: float, tolerance: float) -> bool:
        """Run some coordinate descent on `coef` in place, and say whether it converged."""

    def solve(self, used: Integers, pull: Floats, tolerance: float) -> Floats:
        """Return the step in the `used` features that changes their slopes by `pull`."""


class DenseCurvature:
    def __init__(self, problem: Problem, miss: Floats) -> None:
        X, (rows, features) = problem.X, problem.X.shape
        # Any point among the rows keeps a column far from zero from losing its digits.
        origin = X[np.abs(miss[:: rows // 1000 + 1] - 0.5).argmin() * (rows // 1000 + 1)]
        labelled, width = (
            kernels.Rows(problem.signs, problem.weights, miss),
            whole_vectors(features),
        )

        def products(start: int, end: int) -> tuple[Floats, Floats, float]:
            matrix, sums = np.zeros((width, width)), np.zeros(width)
            panels = np.empty((width // kernels.LANES, kernels.PANEL_ROWS, kernels.LANES))
            total = kernels.bend_products(X, labelled, start, end, origin, panels, matrix, sums)
            return matrix[:features, :features], sums[:features], total

        # Each part has a matrix of its own, which must stay small beside the part.
        parts = problem.over_parts(products, rows, min(X.size * width // 16, 2**20 * rows // width))
        lower, sums, total = (functools.reduce(operator.iadd, p) for p in zip(*parts, strict=True))
        self.total = total + 1e-200
        self.means = origin + sums / self.total
        self._matrix = np.empty((features, features))
        _complete(lower, sums, self.total, self._matrix)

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
    def __init__(self, problem: Problem, miss: Floats) -> None:
        X, bends = problem.X, problem.weights * miss * (1 - miss) + 1e-200
        self._scaled = sparse.csc_array((np.empty(X.nnz), X.indices, X.indptr), X.shape)
        self.total, sums = float(bends.sum()), np.empty((2, X.shape[1]))
        scale = functools.partial(
            _scale_columns, as_columns(X), np.sqrt(bends), self._scaled.data, sums
        )
        problem.over_parts(scale, X.shape[1], X.nnz)
        self.means = sums[0] / self.total
        self._diagonal = sums[1] * (1 + _RIDGE) - self.total * self.means**2

    def _times(self, columns: Matrix, means: Floats, step: Floats) -> Floats:
        change: Floats = columns.T @ (columns @ step) - means * (self.total * (means @ step))
        return change

    def times(self, step: Floats) -> Floats:
        return self._times(self._scaled, self.means, step)

    def sweep(self, slope: Floats, coef: Floats, penalty: float, tolerance: float) -> bool:
        columns, moved = as_columns(self._scaled), np.zeros(self._scaled.shape[0])
        limits = (penalty, tolerance, _SPARSE_SWEEPS)
        return bool(
            _sweep_columns(
                columns, self.means, self._diagonal, self.total, slope, coef, moved, limits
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
