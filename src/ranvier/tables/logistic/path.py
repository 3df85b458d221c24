"""The L1 logistic path: minimise |w|_1 + C * sum of log losses, with a free intercept."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ranvier import inputs
from ranvier.arrays import Array, Floats
from ranvier.cores import count_threads, single_threaded_blas
from ranvier.errors import InputError
from ranvier.options import POSITIVE, Option, listed
from ranvier.tables.logistic.curvature import Curvature, DenseCurvature, SparseCurvature, minimise
from ranvier.tables.logistic.loss import Matrix, Point, Problem
from ranvier.tables.options import STRENGTHS, TOLERANCE

_MOST_STEPS, _MOST_HALVINGS, _MOST_WORKING_SETS = 200, 50, 100
_FEWEST_WORKING_FEATURES = 100
_PILOT_ROWS_A_CLASS = 8_000
# A step that leaves more than this share of the error calls for new curvature.
_GOOD_STEP = 0.3


def l1_logistic_path(
    X: Any,
    y: ArrayLike,
    Cs: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    tol: float = TOLERANCE,
    n_jobs: int | None = None,
) -> tuple[Floats, Floats]:
    """Return (coefs[len(Cs), features], intercepts[len(Cs)]) for the second of y's two classes.

    X is dense or sparse. Each objective is within a share `tol` of its minimum, as the duality
    gap proves; if that cannot be shown, a ConvergenceWarning says so.
    """
    Option(STRENGTHS, "").check("Cs", Cs)
    Option(POSITIVE, "").check("tol", tol)
    matrix = inputs.as_matrix(X)
    labels = inputs.as_labels(y, matrix.shape[0])
    if len(classes := inputs.as_classes(labels)) > 2:
        raise InputError(f"y has {len(classes)} classes. Use SparseLogistic for more than two.")
    weights = inputs.as_weights(sample_weight, len(labels))
    return solve_path(matrix, labels == classes[1], weights, listed(Cs), tol, count_threads(n_jobs))


def solve_path(
    X: Matrix, positive: Array, weights: Floats, Cs: list[float], tol: float, threads: int
) -> tuple[Floats, Floats]:
    """Solve from the smallest C up, each from the solution before."""
    coefs, intercepts = np.empty((len(Cs), X.shape[1])), np.empty(len(Cs))
    with ThreadPoolExecutor(threads) as pool, single_threaded_blas():
        signs, spread = np.where(positive, 1.0, -1.0), pool.map if threads > 1 else map
        X = np.require(X, requirements=["C", "A"]) if isinstance(X, np.ndarray) else X
        problem = Problem(X, signs, np.array(weights), spread)
        point, solver = _first_point(problem, min(Cs)), _Solver()
        for index in np.argsort(Cs):
            point, gap = solver.solve(problem, point, Cs[index], tol)
            if not gap <= tol:
                _warn(Cs[index], gap)
            coefs[index], intercepts[index] = point.coef, point.intercept
    return coefs, intercepts


def _warn(C: float, gap: float) -> None:
    from sklearn.exceptions import ConvergenceWarning

    message = f"at C={C:g} the objective is proven only to within {gap:.1e}. Scale the features."
    warnings.warn(message, ConvergenceWarning, stacklevel=4)


def _first_point(problem: Problem, C: float) -> Point:
    """Start from the base rate or, for many rows, from the solution on a sample of them."""
    rows, features = problem.X.shape
    classes = [np.flatnonzero(problem.signs * sign * problem.weights > 0) for sign in (1, -1)]
    totals = np.array([problem.weights[own].sum() for own in classes])
    if not totals.all():
        raise InputError("only one class has rows whose sample weight is above zero.")
    if rows > max(8 * _PILOT_ROWS_A_CLASS, 400 * features) and not sparse.issparse(problem.X):
        samples = [own[:: -(-len(own) // _PILOT_ROWS_A_CLASS)] for own in classes]
        weights = [
            problem.weights[own] * total / problem.weights[own].sum()
            for own, total in zip(samples, totals, strict=True)
        ]
        taken = np.concatenate(samples)
        pilot = Problem(problem.X[taken], problem.signs[taken], np.concatenate(weights), map)
        # A sample is easier to separate, so its weights need a firmer hand.
        firm = min(C, len(taken) / totals.sum())
        rough, _ = _Solver().solve(pilot, _first_point(pilot, firm), firm, 1e-3)
        point = problem.at(rough.coef, rough.intercept)
        if point.loss < totals @ np.log(totals.sum() / totals) and np.isfinite(point.pulls).all():
            return point
    with np.errstate(invalid="ignore", over="ignore"):
        point = problem.at(np.zeros(features), float(np.log(totals[0] / totals[1])))
    if not np.isfinite(point.pulls).all():
        raise InputError("X has NaN or infinite values. Fill in or remove them.")
    return point


class _Solver:
    """Proximal Newton steps on a growing set of features. It keeps its curvature while it holds."""

    def __init__(self) -> None:
        self._known: tuple[Matrix, Curvature] | None = None

    def solve(self, problem: Problem, point: Point, C: float, tol: float) -> tuple[Point, float]:
        """Return the solution and its duality gap."""
        features, gap = len(point.coef), np.inf
        if features <= _FEWEST_WORKING_FEATURES:
            return self._descend(problem, point, C, tol)
        for _ in range(_MOST_WORKING_SETS):
            if (gap := problem.gap(point, C)) <= tol:
                break
            used = point.coef != 0
            urge = np.where(used, np.inf, C * np.abs(point.gradient))
            room = max(_FEWEST_WORKING_FEATURES, 2 * used.sum())
            size = min(room, np.count_nonzero(urge > 0.9)) or 1
            chosen = np.sort(np.argpartition(-urge, size - 1)[:size])
            # While features that want in are left out, a rough answer is enough.
            aim = tol / 2 if np.count_nonzero(urge > 1) <= 1.1 * used.sum() else max(tol, gap / 30)
            X = (
                problem.X.take(chosen, 1)
                if isinstance(problem.X, np.ndarray)
                else problem.X[:, chosen]
            )
            start = point._replace(coef=point.coef[chosen], pulls=point.pulls[:, chosen])
            found, _ = self._descend(problem._replace(X=X), start, C, aim)
            if found is start:
                break
            coef = np.zeros(features)
            coef[chosen] = found.coef
            point = problem.at(coef, found.intercept)
        return point, gap

    def _descend(self, problem: Problem, point: Point, C: float, tol: float) -> tuple[Point, float]:
        kind = DenseCurvature if isinstance(problem.X, np.ndarray) else SparseCurvature
        for _ in range(_MOST_STEPS):
            is_fresh = not self._known or self._known[0] is not problem.X
            if is_fresh or not self._known:
                self._known = problem.X, kind(problem, point.miss)
            _, curvature = self._known
            imbalance = point.masses[1] - point.masses[0]
            slope = point.gradient - curvature.means * imbalance
            error = _error(point.coef, slope, C)
            accuracy = max(tol / 10, min(0.1, error) * min(error, 1)) / C
            step = minimise(curvature, slope, point.coef, 1 / C, accuracy) - point.coef
            shift = -imbalance / curvature.total - curvature.means @ step
            promised = np.abs(point.coef).sum() - np.abs(point.coef + step).sum()
            promised -= C * (point.gradient @ step + imbalance * shift)
            # The gap costs a pass, and cannot be small while a step still promises much.
            if promised <= 2 * tol * point.objective(C) and (gap := problem.gap(point, C)) <= tol:
                return point, gap
            better = _line_search(problem, point, step, shift, C, promised)
            if not better and is_fresh:
                break
            point = better or point
            slope = point.gradient - curvature.means * (point.masses[1] - point.masses[0])
            if _error(point.coef, slope, C) > _GOOD_STEP * error:
                self._known = None
        return point, problem.gap(point, C)


def _error(coef: Floats, slope: Floats, C: float) -> float:
    """Return how far the worst feature is from optimal, in units of the penalty."""
    in_use = np.abs(np.where(coef, C * slope + np.sign(coef), 0))
    return float(max(in_use.max(), C * np.abs(slope).max() - 1))


def _line_search(
    problem: Problem, point: Point, step: Floats, shift: float, C: float, promised: float
) -> Point | None:
    # Near the end, a good step changes the objective by less than rounding does.
    ceiling = point.objective(C) * (1 + 1e-13)
    for length in 0.5 ** np.arange(_MOST_HALVINGS):
        trial = problem.at(point.coef + length * step, point.intercept + length * shift)
        if trial.objective(C) <= ceiling - 0.01 * length * promised:
            return trial
    return None
