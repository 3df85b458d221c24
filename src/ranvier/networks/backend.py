"""What the training loop hands to a back end, and what it gets back."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ranvier.arrays import Array, Floats, Integers
from ranvier.data.recordings import Recordings

type Rows = Array | Recordings


def steps_of(still: int, X: Rows) -> Integers:
    """Return each row's steps: a recording's length, or else `still`."""
    return X.lengths if isinstance(X, Recordings) else np.full(len(X), still)


def still_rows(X: Rows, count: int) -> Array:
    """Return rows as they are, or up to `count` of the recordings' frames."""
    return X.sample_frames(count) if isinstance(X, Recordings) else X


class Examples(NamedTuple):
    """Rows X[n, ...] with their class indices and weights."""

    X: Any
    """`Rows`"""
    labels: Integers
    weights: Floats
    targets: Floats | None = None
    """[n, 2, classes]: what the heads and the output are to give, in place of the labels."""

    def take(self, rows: Integers) -> Examples:
        targets = None if self.targets is None else self.targets[rows]
        return Examples(self.X[rows], self.labels[rows], self.weights[rows], targets)

    def sample(self, count: int) -> Examples:
        """Return at most `count` rows, the same ones each time."""
        if count >= len(self.X):
            return self
        return self.take(np.sort(np.random.default_rng(0).choice(len(self.X), count, False)))


class Recipe(NamedTuple):
    """What stays the same through a run of training."""

    adam: bool
    weight_decay: float
    l2: float
    """Already divided by the number of training rows."""
    dropout: float
    batch_size: int
    seed: int
    muon: bool = False
    flip: bool = False
    dropout_between: bool = False


class Batches(NamedTuple):
    """Consecutive batches to learn from."""

    rows: Integers
    """Every batch's rows, one batch after another."""
    shifts: Integers
    """[rows, 2]: how far to move each image down and right."""
    sizes: Integers
    rates: Floats
    steps: int | None = None
    """Fewer time steps than the network's own."""
    examples: Examples | None = None
    """What `rows` refers to, if not the trainer's own examples."""

    @classmethod
    def single(cls, rows: int, steps: int | None = None) -> Batches:
        """Return the first rows as one batch, unmoved, at the rate 0."""
        return cls(np.arange(rows), np.empty((0, 2), int), np.array([rows]), np.zeros(1), steps)


class Tally(NamedTuple):
    """Sums over each batch's rows, taken before its update. Steps are averaged."""

    loss: Floats
    """[batches, losses]: the weighted loss of any heads, then the output's."""
    squares: Floats
    """[batches]: the sum of squared weights, heads aside."""


class OptimizerState(NamedTuple):
    """What lets training go on where it stopped."""

    moments: Mapping[str, Array] = {}
    updates: int = 0
    rows_seen: int = 0


class Response(NamedTuple):
    """A network's answer to some rows."""

    logits: Floats
    """[readers, rows, outputs]: the heads, if they were asked for, then the output layer."""
    firing_share: Floats
    """[hidden layers]"""
