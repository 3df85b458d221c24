"""Hinton's Forward-Forward: each layer is to be active on real rows, and quiet on false ones."""

import itertools
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from ranvier.networks.network import TorchNetwork
from ranvier.networks.torch.lessons import Lesson
from ranvier.networks.torch.modules import LIF, SpikingLayer, Step
from ranvier.networks.torch.stacks import Moment

_GOODNESS, _SHARPNESS = 1.0, 8.0
_MASK_CELLS = 5


class ForwardForward(nn.Module):
    """A linear output reads all the layers. Labels, if the layers get any, are extra inputs."""

    def __init__(self, network: TorchNetwork) -> None:
        super().__init__()
        self.classes = max(2, network.outputs) if network.rule == "forward-forward" else 0
        widths, self.shape = (
            (network.widths[0] + self.classes, *network.widths[1:]),
            network.input_shape,
        )
        self.neuron = LIF(*network.dynamics.neuron)
        self.layers = nn.ModuleList(
            SpikingLayer(nn.Linear(inputs, width), self.neuron)
            for inputs, width in itertools.pairwise(widths)
        )
        self.output = nn.Linear(sum(widths[1:]), network.outputs)

    def _pass(self, x: Tensor, labels: Tensor | None, steps: int) -> list[list[Step]]:
        """Return each layer's steps. A layer passes on the direction of its mean spikes."""
        if self.classes:
            neutral = x.new_full((len(x), self.classes), 1 / self.classes)
            marks = neutral if labels is None else functional.one_hot(labels, self.classes).to(x)
            x = torch.cat([x, marks], dim=1)
        layers = []
        for layer in self.layers:
            current = layer.get_submodule("synapses")(_direction(x))
            own = [self.neuron.forward(current, cut=True)]
            while len(own) < steps:
                own.append(self.neuron.forward(current, own[-1].carried, cut=True))
            layers.append(own)
            x = torch.stack([step.spikes for step in own]).mean(0)
        return layers

    def _read(self, layers: list[list[Step]]) -> Tensor:
        means = (torch.stack([step.spikes for step in own]).mean(0) for own in layers)
        logits: Tensor = self.output(torch.cat(list(map(_direction, means)), dim=1))
        return logits

    def run(self, x: Tensor, steps: int, *, heads: bool) -> Iterator[Moment]:
        layers = self._pass(x, None, steps)
        logits = self._read(layers)
        return (Moment(list(step), logits) for step in zip(*layers, strict=True))

    def losses(self, lesson: Lesson) -> Iterator[Tensor]:
        x, labels, steps = lesson.x, lesson.labels, lesson.steps
        real = self._pass(x, labels, steps)
        logits = self._read(self._pass(x, None, steps) if self.classes else real)
        if self.classes:
            # A wrong label is drawn by how likely the output finds it, as those teach the most.
            noise = -torch.log(-torch.log(lesson.dice.draw(self.classes)))
            odds = functional.pad(logits.detach(), (int(logits.shape[1] == 1), 0)) / 3 + noise
            false = self._pass(x, odds.scatter(1, labels[:, None], -torch.inf).argmax(1), steps)
        else:
            false = self._pass(torch.where(self._mask(lesson), x, x.roll(1, 0)), None, steps)
        own = [
            lesson.mean(functional.softplus(-_margin(high)) + functional.softplus(_margin(low)))
            for high, low in zip(real, false, strict=True)
        ]
        yield torch.stack([*own, lesson.cross_entropy(logits)])

    def _mask(self, lesson: Lesson) -> Tensor:
        """Large patches for images, so that only what lies far apart gives a false one away."""
        if len(self.shape) < 2:
            return lesson.dice.draw(*self.shape) > 0.5
        coarse = lesson.dice.draw(1, _MASK_CELLS, _MASK_CELLS)
        patches = functional.interpolate(coarse, self.shape[:2], mode="bilinear").flatten(1) > 0.5
        return patches.repeat_interleave(lesson.x.shape[1] // patches.shape[1], dim=1)


def _direction(x: Tensor) -> Tensor:
    return functional.rms_norm(x, x.shape[1:], eps=1e-12)


def _margin(steps: list[Step]) -> Tensor:
    goodness = torch.stack([step.potential.relu().square().mean(1) for step in steps]).mean(0)
    return _SHARPNESS * (goodness - _GOODNESS)
