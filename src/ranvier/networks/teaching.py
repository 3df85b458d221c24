"""Targets that the network gives itself: feedback to its heads, and answers for unlabelled rows."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ranvier.arrays import Array, Floats
from ranvier.data.recordings import Recordings
from ranvier.networks.backend import Batches, Examples
from ranvier.networks.backends import Backend
from ranvier.networks.network import AnyNetwork
from ranvier.networks.scaling import sample_rows
from ranvier.readout import log_probabilities

UNLABELLED_RATIO = 2
"""Unlabelled rows in a batch for each labelled one."""
ROWS_A_PASS = 2_048
"""Labelled rows between two passes that renew the targets."""
_SURE, _HIDDEN_SHARE = 0.8, 0.3


class Teaching(NamedTuple):
    feedback: float = 0.0
    unlabelled: Any = None


def picture_shape(X: Any) -> tuple[int, ...] | None:
    """Rows that were flattened from square pictures give themselves away by their neighbours."""
    if isinstance(X, Recordings) or X.ndim > 4:
        return None
    if X.ndim > 2:
        return tuple(X.shape[1:])
    side = math.isqrt(X.shape[1])
    if side < 8 or side * side != X.shape[1]:
        return None
    rows = sample_rows(X, 500).astype(float)
    rows -= rows.mean(axis=0)
    return (
        (side, side) if np.sum(rows[:, side:] * rows[:, :-side]) > 0.3 * np.sum(rows**2) else None
    )


class Teacher:
    """Rewrites batches so that they carry their own rows and targets."""

    def __init__(self, teaching: Teaching, examples: Examples, classes: int, seed: int) -> None:
        self._teaching, self._examples, self._seed = teaching, examples, seed
        self._classes, self._picture = classes, picture_shape(examples.X)

    def teach(self, batches: Batches, network: AnyNetwork, backend: Backend, seen: int) -> Batches:
        """`seen` rows have been dealt before these."""

        def answer(X: Any) -> Floats:
            return np.exp(log_probabilities(backend.respond(network, X).logits[0]))

        feedback, unlabelled = self._teaching
        own = self._examples.take(batches.rows)
        labels = np.eye(self._classes)[own.labels] if own.targets is None else own.targets[:, 1]
        heads = labels
        if feedback:
            heads = (1 - feedback) * labels + feedback * answer(own.X)
        own, order = own._replace(targets=np.stack([heads, labels], 1)), np.arange(len(labels))
        if unlabelled is None:
            return batches._replace(rows=order, examples=own)
        random, count = np.random.default_rng([self._seed, seen]), UNLABELLED_RATIO * len(order)
        clean = unlabelled[random.integers(len(unlabelled), size=count)]
        guesses = answer(clean)
        # Unchecked, a class that is a little too popular would take ever more of the rows.
        guesses *= labels.mean(axis=0) / (guesses.mean(axis=0) + 1e-9) + 1e-9
        is_sure, chosen = guesses.max(axis=1) > _SURE * guesses.sum(axis=1), guesses.argmax(axis=1)
        X = _joined(own.X, clean, network, random)
        shifts = batches.shifts if len(batches.shifts) else np.zeros((len(order), 2), np.int64)
        reach = min(self._picture[:2]) // 12 if self._picture else 0
        shifts = np.vstack([shifts, random.integers(-reach, reach + 1, (count, 2))])
        targets = np.eye(self._classes)[chosen, None].repeat(2, axis=1)
        mixed = Examples(
            X.reshape(-1, *self._picture) if self._picture else X,
            np.append(own.labels, chosen),
            np.append(own.weights, is_sure),
            np.concatenate([np.stack([heads, labels], 1), targets]),
        )
        rows = np.column_stack(
            [order, len(order) + np.arange(count).reshape(len(order), -1)]
        ).ravel()
        return batches._replace(
            rows=rows,
            shifts=shifts[rows if shifts.any() else rows[:0]],
            sizes=batches.sizes * (1 + UNLABELLED_RATIO),
            examples=mixed,
        )


def _perturbed(rows: Array, network: AnyNetwork, random: np.random.Generator) -> Array:
    """Hide some values, by setting them to what the network reads as zero."""
    kept = np.frombuffer(random.bytes(rows.size), np.uint8) >= 256 * _HIDDEN_SHARE
    offset = network.scaling.offset.reshape(rows.shape[1:])
    kept = kept.reshape(rows.shape)
    return np.where(kept, rows, offset) if offset.any() else rows * kept


def _joined(labelled: Any, clean: Any, network: AnyNetwork, random: np.random.Generator) -> Any:
    if not isinstance(clean, Recordings):
        clean = clean.reshape(-1, *labelled.shape[1:])
        return np.concatenate([labelled, _perturbed(clean, network, random)])
    known, others = (part.dense_frames(part.frame_numbers()) for part in (labelled, clean))
    lengths = np.append(labelled.lengths, clean.lengths)
    frames = np.concatenate([known, _perturbed(others, network, random)])
    return replace(clean, frames=frames, starts=lengths.cumsum() - lengths, lengths=lengths)
