"""What the training loop hands to a back end, and what it gets back."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ranvier.arrays import Array, Floats, Integers


class Examples(NamedTuple):
    """Rows X[n, ...] with their class indices and weights."""

    X: Array
    labels: Integers
    weights: Floats

    def take(self, rows: Integers) -> Examples:
        return Examples(self.X[rows], self.labels[rows], self.weights[rows])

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
