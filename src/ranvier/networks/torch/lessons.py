"""A batch as tensors, with every random choice that learning from it needs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ranvier.arrays import Array, Integers
from ranvier.data.recordings import Recordings
from ranvier.networks.backend import Batches, Examples, Recipe
from ranvier.networks.network import AnyNetwork
from ranvier.networks.torch.devices import as_input, send, working_type
from ranvier.networks.torch.processes import rank_and_count


class Dice(NamedTuple):
    """Numbers are drawn for all `rows` of a batch, and this process keeps its `own` share."""

    random: np.random.Generator
    rows: int
    own: slice
    device: torch.device

    def draw(self, *shape: int) -> Tensor:
        return send(self.random.random((self.rows, *shape), np.float32)[self.own], self.device)

    def steps_before(self, steps: int) -> Integers:
        """Deal the shuffled rows evenly among the steps, the latest first.

        Each row is as likely to get one step as another, and few shapes of batch occur.
        """
        deal = (np.arange(self.rows) * steps + self.random.integers(steps)) // self.rows
        return deal[::-1][self.own]


class Lesson(NamedTuple):
    """This process's share of a batch."""

    x: Tensor
    labels: Tensor
    weights: Tensor
    """Each row's part in the batch's mean loss."""
    targets: Tensor | None
    """[rows, 2, classes]: the heads' and the output's, in place of the labels."""
    lengths: Tensor | None
    """Each recording's steps, if x is [rows, steps, features]."""
    masks: Sequence[Tensor]
    """Each layer's dropout factors, if there is dropout. A ResNet drops whole channels."""
    dropout_between: bool
    steps: int
    steps_before: Integers
    """The steps that each image runs before it learns, in a locally trained ResNet."""
    dice: Dice

    def at(self, step: int) -> Lesson:
        """Return it with each row's weight at one step."""
        lengths = self.steps if self.lengths is None else self.lengths
        return self._replace(weights=self.weights * (step < lengths) / lengths)

    def cross_entropy(self, logits: Tensor, smoothing: float = 0, *, head: bool = False) -> Tensor:
        if logits.shape[1] == 1:
            logits = functional.pad(logits, (1, 0))
        losses = functional.cross_entropy(
            logits.to(self.weights.dtype),
            self.labels if self.targets is None else self.targets[:, 1 - head],
            reduction="none",
            label_smoothing=smoothing,
        )
        return self.mean(losses)

    def mean(self, losses: Tensor) -> Tensor:
        # A matrix product would be rounded to bfloat16 along with the convolutions.
        return (losses * self.weights).sum()


class Tutor:
    """Makes the lessons of one run of training."""

    def __init__(
        self, network: AnyNetwork, examples: Examples, recipe: Recipe, device: torch.device
    ) -> None:
        self._network, self._examples = network, examples
        self._recipe, self._device = recipe, device
        self._mirrored = np.random.default_rng(recipe.seed).integers(2, size=len(examples.X))

    def lesson(self, batch: Batches, rows_seen: int) -> Lesson:
        network, recipe, device = self._network, self._recipe, self._device
        (rank, processes), size = rank_and_count(), len(batch.rows)
        random = np.random.default_rng([recipe.seed, rows_seen])
        dice = Dice(random, size, slice(rank, None, processes), device)
        places = random.permutation(size)[dice.own]
        X, labels, weights, targets = (batch.examples or self._examples).take(batch.rows[places])
        shifts = batch.shifts[places] if len(batch.shifts) else None
        x = as_input(network, X, device, shifts, self._flips(batch.rows[places], rows_seen))
        x = x.to(working_type(network, device))
        is_series = isinstance(X, Recordings)
        steps = x.shape[1] if is_series else batch.steps or network.dynamics.steps
        widths = network.widths[1:] if recipe.dropout else ()
        draws = (dice.draw(width, *[1, 1] * bool(network.image)) for width in widths)
        return Lesson(
            x=x,
            labels=send(labels.astype(np.int64), device),
            weights=send((weights / size).astype(network.dtype), device),
            targets=None if targets is None else send(targets.astype(network.dtype), device),
            lengths=send(X.lengths, device) if is_series else None,
            masks=[(draw >= recipe.dropout).to(x.dtype) / (1 - recipe.dropout) for draw in draws],
            dropout_between=recipe.dropout_between,
            steps=steps,
            steps_before=dice.steps_before(steps),
            dice=dice,
        )

    def _flips(self, rows: Integers, rows_seen: int) -> Array | None:
        """An image is mirrored in every other epoch, which shows both sides sooner than chance."""
        count = len(self._mirrored)
        is_odd = (self._mirrored[rows % count] + rows_seen // count) % 2 == 1
        return is_odd if self._recipe.flip else None
