"""The neuron, a layer and a head, as modules whose state is passed in and out."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ranvier.networks.neuron import Neuron, charge, fire
from ranvier.networks.torch.processes import SharedBatchNorm


class Step(NamedTuple):
    """A layer at one step. Pass `carried` back in at the next."""

    spikes: Tensor
    potential: Tensor
    carried: Tensor
    logits: Tensor | None = None


class LIF(nn.Module):
    """Leaky integrate-and-fire neurons: u = leak * carried + current.

    Above the threshold a neuron sends u (or 1, unless `graded`) and carries 0; otherwise it sends
    0 and carries u. For gradients, the threshold is smoothed into an arctangent, unless
    `surrogate` is turned off.
    """

    surrogate = True

    def __init__(self, leak: float = 0.5, threshold: float = 1.0, graded: bool = True) -> None:
        super().__init__()
        self.constants = Neuron(leak, threshold, graded)

    def forward(self, current: Tensor, carried: Tensor | None = None, *, cut: bool = False) -> Step:
        """With `cut`, no gradient flows into `carried`, or out through the spikes."""
        leak, threshold, graded = self.constants
        potential = current
        if carried is not None:
            potential = charge(carried.detach() if cut else carried, current, leak)
        seen = potential.detach() if cut else potential
        if graded:  # The same as `fire`, in a third of the passes over memory.
            spikes = functional.threshold(seen, threshold, 0)
            carried = seen - spikes
        else:
            spikes, carried = fire(seen, self.constants)
        if self.surrogate and seen.requires_grad and (threshold or not graded):
            smooth = torch.atan(math.pi * (seen - threshold)) / math.pi
            spikes = spikes + (threshold if graded else 1) * (smooth - smooth.detach())
        return Step(spikes, potential, carried)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.constants._asdict().items())


class Head(nn.Sequential):
    """A classifier of `features` values, or of as many channels pooled to `grid` x `grid`.

    It is linear, unless it has a layer of `hidden` units with batch norm.
    """

    def __init__(self, features: int, classes: int, *, grid: int = 0, hidden: int = 0) -> None:
        inputs = features * max(1, grid) ** 2
        parts: list[nn.Module] = [_Pool(grid)] if grid else []
        if hidden:
            parts += [nn.Linear(inputs, hidden, bias=False), SharedBatchNorm(hidden), nn.ReLU()]
        super().__init__(*parts, nn.Linear(hidden or inputs, classes))


class _Pool(nn.Module):
    def __init__(self, grid: int) -> None:
        super().__init__()
        self.grid = grid

    def forward(self, images: Tensor) -> Tensor:
        return functional.adaptive_avg_pool2d(images, self.grid).permute(0, 2, 3, 1).flatten(1)


class SpikingLayer(nn.Module):
    """`synapses`, any module that gives a current, into neurons. Gradients pass through it."""

    def __init__(self, synapses: nn.Module, neuron: LIF | None = None) -> None:
        super().__init__()
        self.synapses, self.neuron = synapses, neuron or LIF()

    def forward(self, x: Tensor, carried: Tensor | None = None) -> Step:
        return self.neuron.forward(self.synapses(x), carried)


class LocalLayer(nn.Module):
    """A layer that learns from its own head, which reads relu(potential).

    A loss on its `logits` trains the head and the synapses, and reaches no other layer or step.
    """

    def __init__(self, synapses: nn.Module, head: nn.Module, neuron: LIF | None = None) -> None:
        super().__init__()
        self.synapses, self.head, self.neuron = synapses, head, neuron or LIF()

    def forward(self, x: Tensor, carried: Tensor | None = None, mask: Tensor | None = None) -> Step:
        """`mask` holds dropout's factors for the head."""
        step = self.neuron.forward(self.synapses(x.detach()), carried, cut=True)
        return step._replace(logits=self.read(step.potential, mask))

    def read(self, potential: Tensor, mask: Tensor | None = None) -> Tensor:
        activity = potential.relu()
        logits: Tensor = self.head(activity if mask is None else activity * mask)
        return logits
