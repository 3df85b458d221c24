"""The order of the rows, their shifts and the learning rate, through a run of training."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ranvier.arrays import Floats
from ranvier.networks.backend import Batches

_WARM_UP_SHARE = 0.1


class Plan(NamedTuple):
    epochs: int
    learning_rate: float
    schedule: str
    shift: int
    patience: int | None = None
    """Epochs without a better score on the rows watched as "validation" before training stops."""
    early_steps: int | None = None

    @property
    def early_epochs(self) -> int:
        """How many run with `early_steps`: all but the last tenth."""
        return self.epochs - max(1, self.epochs // 10) if self.early_steps else 0


def rate_shares(schedule: str, done: Floats) -> Floats:
    """Return the share of the peak learning rate when a share `done` of the updates is made."""
    shares = np.ones_like(done)
    if schedule == "one-cycle":
        shares = np.minimum(done / _WARM_UP_SHARE, (1 - done) / (1 - _WARM_UP_SHARE))
    elif schedule == "cosine":
        shares = (1 + np.cos(np.pi * done)) / 2
    return shares


class Batcher:
    """Deals out epochs. What an epoch holds does not depend on how many are asked for at once."""

    def __init__(self, plan: Plan, rows: int, batch_size: int, seed: tuple[int, ...]) -> None:
        self._plan, self._rows = plan, rows
        self._sizes = np.diff(np.append(np.arange(0, rows, batch_size), rows))
        self._order, self._shifts = np.random.default_rng(seed).spawn(2)
        self._dealt = 0

    @property
    def state(self) -> list[Any]:
        return [self._dealt, self._order.bit_generator.state, self._shifts.bit_generator.state]

    @state.setter
    def state(self, state: list[Any]) -> None:
        self._dealt, self._order.bit_generator.state, self._shifts.bit_generator.state = state

    def deal(self, epochs: int, rows_a_slice: int) -> Iterator[Batches]:
        """Yield the next epochs, in slices of whole batches."""
        plan, sizes = self._plan, np.tile(self._sizes, epochs)
        order = np.tile(np.arange(self._rows), (epochs, 1))
        if len(self._sizes) > 1:
            self._order.permuted(order, axis=1, out=order)
        moved = order.size if plan.shift else 0
        shifts = self._shifts.integers(-plan.shift, plan.shift, (moved, 2), endpoint=True)
        done = (self._dealt + np.arange(len(sizes)) + 0.5) / (plan.epochs * len(self._sizes))
        rates = plan.learning_rate * rate_shares(plan.schedule, done)
        self._dealt += len(sizes)
        ends, run = sizes.cumsum(), max(1, rows_a_slice // sizes[0])
        for first in range(0, len(sizes), run):
            batches = slice(first, first + run)
            rows = slice(ends[first] - sizes[first], ends[batches][-1])
            yield Batches(order.ravel()[rows], shifts[rows], sizes[batches], rates[batches])
