"""Training on PyTorch. Under `torch.distributed`, each process takes a share of every batch."""

import torch
from torch import Tensor

from ranvier.networks.backend import Batches, Examples, OptimizerState, Recipe, Tally
from ranvier.networks.network import AnyNetwork
from ranvier.networks.torch import devices, processes
from ranvier.networks.torch.lessons import Lesson, Tutor
from ranvier.networks.torch.models import to_model, to_network
from ranvier.networks.torch.optimizer import Optimizer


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
        self._like, self._threads, self._device = network, threads, device
        self._type, self.model = devices.working_type(network, device), to_model(network, device)
        self._tutor = Tutor(network, examples, recipe, device)
        self._optimizer = Optimizer(self.model, recipe, self._type)
        self._optimizer.restore(state.moments)
        self._updates, self._rows_seen = state.updates, state.rows_seen

    @property
    def network(self) -> AnyNetwork:
        return to_network(self.model, self._like)

    @property
    def state(self) -> OptimizerState:
        return OptimizerState(self._optimizer.moments(), self._updates, self._rows_seen)

    def lesson(self, batch: Batches) -> Lesson:
        return self._tutor.lesson(batch, self._rows_seen)

    def learn(self, batches: Batches) -> Tally:
        results = []
        with devices.using(self._device, self._threads), torch.enable_grad():
            for end, size, rate in zip(
                batches.sizes.cumsum(), batches.sizes.tolist(), batches.rates.tolist(), strict=True
            ):
                own = slice(end - size, end)
                batch = batches._replace(rows=batches.rows[own], shifts=batches.shifts[own])
                results.append(self._update(self.lesson(batch), rate))
                self._updates, self._rows_seen = self._updates + 1, self._rows_seen + size
        table = torch.stack(results).numpy(force=True).astype(float)
        return Tally(table[:, :-1] * batches.sizes[:, None], table[:, -1])

    def _update(self, lesson: Lesson, rate: float) -> Tensor:
        """Return the mean losses, and then the squared weights."""
        losses = self._add_gradients(lesson)
        return torch.cat([losses, losses.new_zeros(1) + self._optimizer.step(rate)])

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
