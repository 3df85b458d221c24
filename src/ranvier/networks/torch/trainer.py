"""Training on PyTorch. Under `torch.distributed`, each process takes a share of every batch."""

import numpy as np
import torch
from torch import Tensor

from ranvier.arrays import Integers
from ranvier.data.recordings import Recordings
from ranvier.networks.backend import Batches, Examples, OptimizerState, Recipe, Tally
from ranvier.networks.network import AnyNetwork
from ranvier.networks.torch import devices, processes
from ranvier.networks.torch.models import to_model, to_network
from ranvier.networks.torch.optimizer import Optimizer
from ranvier.networks.torch.stacks import Lesson


class Trainer:
    def __init__(
        self,
        network: AnyNetwork,
        examples: Examples,
        recipe: Recipe,
        state: OptimizerState,
        threads: int,
        device: torch.device,
    ) -> None:
        self._like, self._examples, self._recipe = network, examples, recipe
        self._threads, self._device = threads, device
        self._type, self.model = devices.working_type(network, device), to_model(network, device)
        self._optimizer = Optimizer(self.model, recipe, self._type)
        self._optimizer.restore(state.moments)
        self._updates, self._rows_seen = state.updates, state.rows_seen
        self._mirrored = np.random.default_rng(recipe.seed).integers(2, size=len(examples.X))

    @property
    def network(self) -> AnyNetwork:
        return to_network(self.model, self._like)

    @property
    def state(self) -> OptimizerState:
        return OptimizerState(self._optimizer.moments(), self._updates, self._rows_seen)

    def learn(self, batches: Batches) -> Tally:
        losses, squares, ends = [], [], batches.sizes.cumsum()
        with devices.using_threads(self._threads), torch.enable_grad():
            for end, size, rate in zip(ends, batches.sizes, batches.rates, strict=True):
                own = slice(end - size, end)
                lesson = self.lesson(
                    batches.rows[own], batches.shifts[own], batches.steps, batches.examples
                )
                losses.append(self._add_gradients(lesson) * size)
                squares.append(self._optimizer.step(float(rate)))
                self._updates, self._rows_seen = self._updates + 1, self._rows_seen + int(size)
        return Tally(
            torch.stack(losses).numpy(force=True).astype(float), np.array([*map(float, squares)])
        )

    def lesson(
        self, rows: Integers, shifts: Integers, steps: int | None, examples: Examples | None = None
    ) -> Lesson:
        recipe, (rank, count), size = self._recipe, processes.rank_and_count(), len(rows)
        random, own = (
            np.random.default_rng([recipe.seed, self._rows_seen]),
            slice(rank, None, count),
        )
        places = random.permutation(size)[own]
        X, labels, weights, targets = (examples or self._examples).take(rows[places])
        lengths = X.lengths if isinstance(X, Recordings) else None
        # An image is mirrored in every other epoch, which shows both sides sooner than chance does.
        epoch = self._rows_seen // len(self._mirrored)
        flips = (
            (self._mirrored[rows[places] % len(self._mirrored)] + epoch) % 2 == 1
            if recipe.flip
            else None
        )
        x = devices.as_input(
            self._like, X, self._device, shifts[places] if len(shifts) else None, flips
        )
        return Lesson(
            x=x,
            labels=torch.tensor(labels, dtype=torch.int64, device=x.device),
            weights=torch.tensor((weights / size).astype(self._like.dtype), device=x.device),
            targets=None
            if targets is None
            else torch.tensor(targets.astype(self._like.dtype), device=x.device),
            lengths=None if lengths is None else torch.tensor(lengths, device=x.device),
            steps=steps or self._like.dynamics.steps if lengths is None else x.shape[1],
            dropout=recipe.dropout,
            dropout_between=recipe.dropout_between,
            random=random,
            size=size,
            own=own,
        )

    def _add_gradients(self, lesson: Lesson) -> Tensor:
        parts, totals = self.model.losses(lesson), []
        while True:
            with devices.precision(self._type, self._device):
                if (losses := next(parts, None)) is None:
                    break
            if losses.requires_grad:
                losses.sum().backward()  # type: ignore[no-untyped-call]
            totals.append(losses.detach())
        total = torch.stack(totals).sum(0)
        if processes.rank_and_count()[1] > 1:
            processes.add_up(
                [total, *(p.grad for p in self.model.parameters() if p.grad is not None)]
            )
        return total
