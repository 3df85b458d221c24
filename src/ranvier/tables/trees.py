"""Gradient-boosted trees: LightGBM grows them, and a small kernel walks them.

As plain arrays, trees can be checked when they are loaded, and they answer several times faster.
"""

import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import expit

from ranvier.arrays import Array, Floats, Integers
from ranvier.compiling import compiled
from ranvier.errors import RanvierError
from ranvier.store import Record
from ranvier.tables.learners import Settings
from ranvier.tables.resampling import Sample

# LightGBM's defaults take huge steps on a rare class, and end up worse than logistic regression.
_STEADY = {
    "lambda_l2": 3,
    "max_delta_step": 1,
    "min_sum_hessian_in_leaf": 0.1,
    "min_data_in_leaf": 5,
    "feature_fraction_bynode": 0.6,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}
_PILOT = {"num_leaves": 8, "learning_rate": 0.3, "rounds": 40}
_FEWEST_COMMON_ROWS = 15_000
_LEVEL_PRIOR_ROWS = 20
_ROWS_A_PASS = 16


def _lightgbm() -> Any:
    try:
        import lightgbm
    except OSError as error:
        raise RanvierError(
            f"LightGBM cannot start ({error}). Install OpenMP (apt install libgomp1, or brew "
            "install libomp), or pass `model` logistic."
        ) from None
    return lightgbm


@compiled
def _walk(
    matrix: Floats, nodes: Array, values: Floats, trees: Array, outputs: int, logits: Floats
) -> None:
    """Add each tree's leaf to logits[rows, outputs]. A leaf's children are itself.

    Several rows descend together, without branches, so the processor need not guess their way.
    """
    at = np.empty(_ROWS_A_PASS, np.uint32)
    for first in range(0, len(matrix), _ROWS_A_PASS):
        rows = matrix[first : first + _ROWS_A_PASS]
        for number in range(len(trees)):
            at[:] = trees[number, 0]
            for _ in range(trees[number, 1]):
                for row in range(len(rows)):
                    node = at[row]
                    value = rows[row, nodes[node, 0]]
                    way = np.uint32(value > values[node]) + np.uint32(2 * (value != value))
                    at[row] = nodes[node, np.uint32(1 + way)]
            for row in range(len(rows)):
                logits[first + row, number % outputs] += values[at[row]]


class Forest(NamedTuple):
    nodes: Array
    """[nodes, 4]: the feature, then the next node for a low, a high and a blank value."""
    values: Floats
    """A node's threshold, or a leaf's output."""
    trees: Array
    """[trees, 2]: the root and the depth. The trees take turns over the outputs."""
    level_scores: Floats
    """For each code of each category in turn, the number that stands for it."""
    gains: Floats
    codes: Integers
    outputs: int

    @classmethod
    def learn(
        cls, sample: Sample, candidates: Sequence[Settings], seed: int, threads: int
    ) -> list[Self]:
        """Candidates that differ only in `rounds` must follow each other, the fewest first."""
        scores = _level_scores(sample)
        sample = sample._replace(matrix=_scored(sample.matrix, sample.codes, scores))
        common = {"seed": seed % 2**31, "num_threads": threads}
        data, forests = _dataset(_thinned(sample, common)), []
        for _, group in itertools.groupby(candidates, lambda each: dict(each, rounds=None)):
            *fewer, most = group
            nodes, values, trees, gains, outputs = _grow(data, common | dict(most))
            forests += [
                cls(
                    nodes,
                    values,
                    trees[: each["rounds"] * outputs],
                    scores,
                    gains,
                    sample.codes,
                    outputs,
                )
                for each in (*fewer, most)
            ]
        return forests

    @classmethod
    def answer(cls, learners: Sequence[Self], matrix: Floats, threads: int) -> list[Floats]:
        matrix = _scored(matrix, learners[0].codes, learners[0].level_scores)
        answers: list[Floats] = []
        for before, forest in zip([None, *learners], learners, strict=False):
            done = len(before.trees) if before and before.nodes is forest.nodes else 0
            logits = answers[-1].copy() if done else np.zeros((len(matrix), forest.outputs))
            _add_trees(matrix, forest.nodes, forest.values, forest.trees[done:], logits, threads)
            answers.append(logits)
        return answers

    def reliance(self) -> Floats:
        return self.gains

    def to_record(self) -> Record:
        return Record({}, {name: getattr(self, name) for name in self._fields[:5]})

    @classmethod
    def from_record(cls, record: Record, codes: Integers, outputs: int) -> Self:
        count = len(record.arrays["values"])
        nodes = record.take("nodes", (count, 4), "uint32")
        trees = record.take("trees", (len(record.arrays["trees"]), 2), "uint32")
        if nodes[:, 0].max() >= len(codes) or max(nodes[:, 1:].max(), trees.max()) >= count:
            raise ValueError("its trees point outside themselves")
        scores, gains = (
            record.take("level_scores", (int(codes.sum()),)),
            record.take("gains", codes.shape),
        )
        return cls(nodes, record.take("values", (count,)), trees, scores, gains, codes, outputs)


def _add_trees(
    matrix: Floats, nodes: Array, values: Floats, trees: Array, logits: Floats, threads: int
) -> None:
    def add(rows: Floats, own_logits: Floats) -> None:
        _walk(rows, nodes, values, trees, logits.shape[1], own_logits)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(add, np.array_split(matrix, threads), np.array_split(logits, threads)))


def _dataset(sample: Sample) -> Any:
    return _lightgbm().Dataset(sample.matrix, sample.labels, weight=sample.weights)


def _grow(data: Any, settings: Settings) -> tuple[Array, Floats, Array, Floats, int]:
    """Return the nodes, values, trees and gains of a `Forest`, and its number of outputs."""
    classes, options = int(data.get_label().max()) + 1, _STEADY | dict(settings)
    options |= (
        {"objective": "multiclass", "num_class": classes}
        if classes > 2
        else {"objective": "binary"}
    )
    rounds = options.pop("rounds")
    booster = _lightgbm().train(options, data, rounds, keep_training_booster=True)
    gains = booster.feature_importance("gain").astype(float)
    return *_flatten(booster.model_to_string()), gains, classes if classes > 2 else 1


def _thinned(sample: Sample, common: Settings) -> Sample:
    """Leave out most of a very common class's easy rows, and weigh the others up to match.

    A small forest says which rows are hard. Trees learn as much from those as from them all.
    """
    counts = np.bincount(sample.labels)
    is_common = sample.labels == counts.argmax()
    budget = max(_FEWEST_COMMON_ROWS, 10 * int(counts.min()))
    if len(counts) > 2 or counts.max() < 2 * budget:
        return sample
    draws = np.random.default_rng(common["seed"]).random((2, len(is_common)))
    even = budget / counts.max()
    pilot = sample.take(np.flatnonzero(~is_common | (draws[0] < even / 4)))
    nodes, values, trees, *_ = _grow(_dataset(pilot), _PILOT | dict(common))
    logits = np.zeros((len(is_common), 1))
    _add_trees(sample.matrix, nodes, values, trees, logits, common["num_threads"])
    doubt = expit(logits[:, 0] * (1 - 2 * counts.argmax()))
    chance = np.where(is_common, np.minimum(1, even / 2 * (1 + doubt / doubt[is_common].mean())), 1)
    return sample._replace(weights=sample.weights / chance).take(np.flatnonzero(draws[1] < chance))


def _level_scores(sample: Sample) -> Floats:
    """Order each category's levels by their mix of classes, so that a threshold can divide them."""
    scores = [np.empty(0)]
    classes = int(sample.labels.max()) + 1
    prior = np.bincount(sample.labels, sample.weights) / sample.weights.sum()
    for feature in np.flatnonzero(sample.codes):
        cells, levels = (
            sample.matrix[:, feature].astype(int) * classes + sample.labels,
            sample.codes[feature],
        )
        counts = np.bincount(cells, sample.weights, levels * classes).reshape(levels, classes)
        rows = counts.sum(axis=1, keepdims=True)
        departure = (counts - rows * prior) / (rows + _LEVEL_PRIOR_ROWS)
        scores.append(
            departure @ np.linalg.svd(departure * np.sqrt(rows), full_matrices=False).Vh[0]
        )
    return np.concatenate(scores)


def _scored(matrix: Floats, codes: Integers, level_scores: Floats) -> Floats:
    scored = np.array(matrix, order="C", copy=bool(codes.any()) or None)
    if codes.any():
        firsts = (codes.cumsum() - codes)[codes > 0]
        scored[:, codes > 0] = level_scores[matrix[:, codes > 0].astype(int) + firsts]
    return scored


def _flatten(model: str) -> tuple[Array, Floats, Array]:
    """Read LightGBM's text form, in which leaf i is child ~i."""
    nodes: list[tuple[int, ...]] = []
    values: list[float] = []
    trees = []
    for text in model.partition("end of trees")[0].split("\nTree=")[1:]:
        tree = {
            key: row.split() for key, _, row in (line.partition("=") for line in text.splitlines())
        }
        root, splits = len(nodes), len(tree["leaf_value"]) - 1
        depths = {root: 0}
        for index in range(splits):
            low, high = (int(tree[side][index]) for side in ("left_child", "right_child"))
            low, high = (root + (child if child >= 0 else splits + ~child) for child in (low, high))
            flags, threshold = int(tree["decision_type"][index]), float(tree["threshold"][index])
            # Where training saw no blank, LightGBM reads one as zero.
            blank_goes_low = flags & 2 if flags >> 2 else threshold >= 0
            nodes.append(
                (int(tree["split_feature"][index]), low, high, low if blank_goes_low else high)
            )
            values.append(threshold)
            depths[low] = depths[high] = depths[root + index] + 1
        nodes += [(0, leaf, leaf, leaf) for leaf in range(len(nodes), len(nodes) + splits + 1)]
        values += map(float, tree["leaf_value"])
        trees.append((root, max(depths.values())))
    return np.array(nodes, np.uint32), np.nan_to_num(values), np.array(trees, np.uint32)
