"""Which columns a model leans on, over all rows and for each alert, whatever its kind."""

from collections.abc import Callable

import numpy as np

from ranvier.arrays import Floats, Integers

type Answer = Callable[[Floats], Floats]

_MOST_EXAMINED, _ROWS_A_CLASS = 30, 500
_MOST_REASONS, _WEAKEST_REASON = 3, 0.1


def typical_row(matrix: Floats, codes: Integers) -> Floats:
    """Return each number's median, or blank if most are, and each category's commonest code."""
    ordered = np.sort(matrix, axis=0)
    present = np.isfinite(ordered).sum(axis=0)
    median = ordered[(present - 1) // 2, np.arange(len(codes))]
    return np.where(codes > 0, 0, np.where(2 * present < len(matrix), np.nan, median))


def strengths(
    answer: Answer, matrix: Floats, labels: Integers, sources: Integers, reliance: Floats, seed: int
) -> dict[int, float]:
    """Return the strongest columns' shares of how far shuffling each one moves the logits.

    Each class gets an equal say, and `reliance` picks the columns that are worth the test.
    """
    random = np.random.default_rng(seed)
    count = max(5, 2 * _ROWS_A_CLASS // (labels.max() + 1))
    taken = [random.choice(np.flatnonzero(labels == label), count) for label in np.unique(labels)]
    rows = matrix[np.concatenate(taken)]
    usual, other = answer(rows), random.permutation(rows)
    moves = {
        int(column): float(np.abs(answer(np.where(sources == column, other, rows)) - usual).mean())
        for column in np.argsort(-np.bincount(sources, reliance), kind="stable")[:_MOST_EXAMINED]
    }
    ranked = sorted(
        (column for column in moves if moves[column]), key=lambda column: -moves[column]
    )
    return {column: moves[column] / sum(moves.values()) for column in ranked}


def main_reasons(
    score: Answer, rows: Floats, typical: Floats, sources: Integers, columns: list[int]
) -> list[list[int]]:
    """For each row, list the `columns` whose typical value would lower its score the most."""
    if not (columns and len(rows)):
        return [[] for _ in rows]
    own = score(rows)
    falls = np.column_stack([own - score(np.where(sources == c, typical, rows)) for c in columns])
    order = np.argsort(-falls, axis=1, kind="stable")[:, :_MOST_REASONS]
    ranked = np.take_along_axis(falls, order, axis=1)
    matters = (ranked > 0) & (ranked >= _WEAKEST_REASON * ranked[:, :1])
    return [row[kept].tolist() for row, kept in zip(np.array(columns)[order], matters, strict=True)]
