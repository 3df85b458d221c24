"""Compiled passes over the rows. Arrays that are written have room for whole vectors."""

import math
from typing import NamedTuple

from ranvier.arrays import Array, Floats, Integers
from ranvier.simd.compiler import entry_point, kernel
from ranvier.simd.exponentials import exp, log
from ranvier.simd.memory import item, load, load_some, part, prefetch, put, store
from ranvier.simd.vectors import Vector, maximum, total, zeros

LANES = 16
PANEL_ROWS = 96
_SMALLEST, _FLAT = 1e-300, 1e-14

type Columns = tuple[Array, Array, Floats]
"""A CSC array's starts, rows and values."""


class Rows(NamedTuple):
    signs: Floats
    weights: Floats
    miss: Floats


@kernel
def _judge(rows: Rows, first: int, scores: Vector, totals: Floats) -> Vector:
    """Record the misses of a vector of rows, and return sign * weight * miss.

    totals[3, LANES] gathers weight * miss for each class, and the loss.
    """
    signs = load_some(rows.signs, first, len(rows.signs) - first, LANES)
    weights = load_some(rows.weights, first, len(rows.signs) - first, LANES)
    margin = scores * signs
    distance = maximum(margin, 0.0 - margin)
    odds = exp(0.0 - distance)
    miss = (odds + (1.0 - odds) * (margin <= 0.0)) / (1.0 + odds)
    store(rows.miss, first // LANES, miss)
    mass, loss = weights * miss, weights * (log(1.0 + odds) + maximum(0.0, 0.0 - margin))
    store(totals, 0, load(totals, 0, LANES) + mass * (signs > 0.0))
    store(totals, 1, load(totals, 1, LANES) + mass * (signs <= 0.0))
    store(totals, 2, load(totals, 2, LANES) + loss)
    return signs * mass


@kernel
def _score(X: Floats, row: int, coef: Floats, used: Integers) -> float:
    features, score = len(coef), 0.0
    if LANES * len(used) < features:
        for feature in used:
            score += item(X, row * features + feature) * item(coef, feature)
        return score
    sums = zeros(X, LANES)
    for first in range(0, features, LANES):
        values = load_some(X, row * features + first, features - first, LANES)
        sums += values * load_some(coef, first, features - first, LANES)
    return score + float(total(sums))


@entry_point
def measure_dense(
    X: Floats,
    rows: Rows,
    start: int,
    end: int,
    model: tuple[Floats, Integers, float],
    scores: Floats,
    totals: Floats,
    pulls: Floats,
) -> None:
    """Add rows to `totals` and pulls[2, features], while they are in the cache from scoring."""
    (coef, used, intercept), features, vectors = model, X.shape[1], pulls.shape[1] // LANES
    for first in range(start, end, LANES):
        count = min(LANES, end - first)
        for row in range(count):
            put(scores, row, _score(X, first + row, coef, used))
        store(scores, 0, _judge(rows, first, load(scores, 0, LANES) + intercept, totals))
        for index in range(vectors):
            positive, negative = load(pulls, index, LANES), load(pulls, vectors + index, LANES)
            for row in range(count):
                at, pull = (first + row) * features + index * LANES, item(scores, row)
                _fetch_ahead(X, at)
                values = load_some(X, at, features - index * LANES, LANES)
                positive += max(pull, 0.0) * values
                negative -= min(pull, 0.0) * values
            store(pulls, index, positive)
            store(pulls, vectors + index, negative)


@kernel
def _fetch_ahead(X: Floats, at: int) -> None:
    ahead = at + min(2 * LANES * X.shape[1], 1024)
    if ahead + LANES < X.size:
        prefetch(X, ahead)
        prefetch(X, ahead + LANES // 2)


@entry_point
def measure_sparse(
    columns: Columns, rows: Rows, coef: Floats, used: Integers, scores: Floats, totals: Floats
) -> None:
    """Add to `totals`. `scores` start as the intercept, and end as sign * weight * miss."""
    starts, places, values = columns
    for feature in used:
        weight = item(coef, feature)
        for at in range(starts[feature], starts[feature + 1]):
            put(
                scores, item(places, at), item(scores, item(places, at)) + weight * item(values, at)
            )
    for index in range(len(scores) // LANES):
        store(scores, index, _judge(rows, index * LANES, load(scores, index, LANES), totals))


@entry_point
def pull_columns(columns: Columns, by_row: Floats, pulls: Floats, start: int, end: int) -> None:
    starts, places, values = columns
    for feature in range(start, end):
        signed = unsigned = 0.0
        for at in range(starts[feature], starts[feature + 1]):
            pull = item(by_row, item(places, at))
            signed += item(values, at) * pull
            unsigned += item(values, at) * abs(pull)
        pulls[0, feature], pulls[1, feature] = (unsigned + signed) / 2, (unsigned - signed) / 2


@entry_point
def entropy(rows: Rows, if_positive: float, if_negative: float, start: int, end: int) -> float:
    """Return the weighted entropy of the misses, each shrunk by its class's factor."""
    sums = zeros(rows.miss, LANES)
    for first in range(start, end, LANES):
        signs = load_some(rows.signs, first, end - first, LANES)
        miss = load_some(rows.miss, first, end - first, LANES)
        miss = miss * if_positive * (signs > 0.0) + miss * if_negative * (signs <= 0.0)
        logs = miss * log(miss + _SMALLEST) + (1.0 - miss) * log(1.0 - miss + _SMALLEST)
        sums -= logs * load_some(rows.weights, first, end - first, LANES)
    result: float = total(sums)
    return result


@kernel
def _add_products(panels: Floats, count: int, matrix: Floats) -> None:
    """Add the products of `count` rows' columns to the lower triangle, four lines at a time."""
    vectors = len(panels)
    for line in range(0, vectors * LANES, 4):
        left, lane = part(panels, line // LANES, 1), line % LANES
        for index in range(line // LANES + 1):
            right, at = part(panels, index, 1), line * vectors + index
            a, b = load(matrix, at, LANES), load(matrix, at + vectors, LANES)
            c, d = load(matrix, at + 2 * vectors, LANES), load(matrix, at + 3 * vectors, LANES)
            for row in range(count):
                values = load(right, row, LANES)
                a += item(left, row * LANES + lane) * values
                b += item(left, row * LANES + lane + 1) * values
                c += item(left, row * LANES + lane + 2) * values
                d += item(left, row * LANES + lane + 3) * values
            store(matrix, at, a)
            store(matrix, at + vectors, b)
            store(matrix, at + 2 * vectors, c)
            store(matrix, at + 3 * vectors, d)


@entry_point
def bend_products(
    X: Floats,
    rows: Rows,
    start: int,
    end: int,
    origin: Floats,
    panels: Floats,
    matrix: Floats,
    sums: Floats,
) -> float:
    """Add bend * x x' to `matrix` and bend * x to `sums`, with x from `origin`; sum the bends.

    A row's bend is its loss's second derivative. `panels` is [vectors, PANEL_ROWS, LANES].
    """
    features, count, bends = X.shape[1], 0, 0.0
    for row in range(start, end):
        miss = item(rows.miss, row)
        bend = item(rows.weights, row) * max(miss * (1 - miss), _FLAT)
        root = math.sqrt(bend)
        for index in range(len(panels)):
            first, at = index * LANES, row * features + index * LANES
            _fetch_ahead(X, at)
            values = load_some(X, at, features - first, LANES)
            values = root * (values - load_some(origin, first, features - first, LANES))
            store(panels, index * PANEL_ROWS + count, values)
            store(sums, index, load(sums, index, LANES) + root * values)
        bends, count = bends + bend, count + 1
        if count == PANEL_ROWS or row == end - 1:
            _add_products(panels, count, matrix)
            count = 0
    return bends
