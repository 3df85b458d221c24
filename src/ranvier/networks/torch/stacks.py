"""Dense and residual networks, as layers run step by step."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ranvier.networks.network import AnyNetwork, Network, pools
from ranvier.networks.neuron import charge
from ranvier.networks.torch.lessons import Lesson
from ranvier.networks.torch.modules import LIF, Head, LocalLayer, SpikingLayer, Step
from ranvier.networks.torch.processes import SharedBatchNorm

_HEAD_UNITS, _MOST_HEAD_INPUTS = 256, 2048
_SMOOTHING = 0.1


class Moment(NamedTuple):
    """A network at one step."""

    layers: list[Step]
    logits: Tensor | None


class Convolution(nn.Module):
    """Pooling if it widens, a 3x3 convolution and batch norm, and a skip if it keeps the width."""

    def __init__(self, inputs: int, outputs: int, *, pools: bool, skips: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, 9 * inputs))
        self.norm, self.pools, self.skips = SharedBatchNorm(outputs), pools, skips

    def _kernels(self, weight: Tensor) -> Tensor:
        return weight.view(len(weight), 3, 3, -1).permute(0, 3, 1, 2)

    def folded(self) -> tuple[Tensor, Tensor]:
        """Return the kernels and the biases, with batch norm's running figures worked in."""
        scale, shift = self.norm.factors(self.norm.mean, self.norm.variance)
        return self._kernels(self.weight * scale[:, None]), shift

    def forward(self, x: Tensor) -> Tensor:
        x = functional.max_pool2d(x, 2) if self.pools else x
        current: Tensor
        if self.training:
            current = self.norm(functional.conv2d(x, self._kernels(self.weight), padding=1))
        else:
            current = functional.conv2d(x, *self.folded(), padding=1)
        return current.add_(x) if self.skips else current


def _image_head(channels: int, side: int, outputs: int) -> Head:
    grid = max(
        g for g in (1, 2, 4) if g == 1 or (g <= side and g * g * channels <= _MOST_HEAD_INPUTS)
    )
    return Head(channels, outputs, grid=grid, hidden=_HEAD_UNITS)


class Stack(nn.Module):
    """Hidden layers, then an output. A locally trained ResNet's is the mean of its later heads."""

    def __init__(self, network: AnyNetwork) -> None:
        super().__init__()
        widths, image, self.is_local = network.widths, network.image, network.rule == "local"
        self.widths, self.is_residual = widths[1:], bool(image)
        neuron, self.leak = LIF(*network.dynamics.neuron), network.dynamics.neuron.leak
        side, pooled = min(image[:2]) if image else 0, pools(widths[1:])
        self.layers: Any = nn.ModuleList()
        for number, (inputs, width) in enumerate(itertools.pairwise(widths)):
            synapses: nn.Module
            if image:
                side //= 1 + pooled[number]
                skips = number > 0 and inputs == width
                synapses = Convolution(inputs, width, pools=pooled[number], skips=skips)
                head = _image_head(width, side, network.outputs)
            else:
                synapses, head = nn.Linear(inputs, width), Head(width, network.outputs)
            layer = LocalLayer(synapses, head, neuron) if self.is_local else None
            self.layers.append(layer or SpikingLayer(synapses, neuron))
        self.dynamics = network.dynamics
        looped = self.widths if isinstance(network, Network) and network.loops else ()
        self.loops = nn.ModuleList(nn.Linear(width, width, bias=False) for width in looped)
        self.output: nn.Module | None = None if self.is_local else head
        if not image:
            self.output = nn.Linear(widths[-1], network.outputs)

    def _layers(
        self,
        first: Tensor,
        carried: Sequence[Tensor | None],
        masks: Sequence[Tensor] = (),
    ) -> tuple[list[Step], Tensor]:
        """Take one step from the first layer's current. Also return what the last layer sends."""
        steps, x = [], first
        for number, layer in enumerate(self.layers):
            current = layer.synapses(x) if number else first
            steps.append(layer.neuron(current, carried[number], cut=self.is_local))
            x = steps[-1].spikes * masks[number] if masks else steps[-1].spikes
        return steps, x

    def _frame(
        self, x: Tensor, before: list[Step], traces: list[Any], masks: Sequence[Tensor]
    ) -> tuple[list[Step], Tensor]:
        """Like `_layers`, for a frame of a recording. It updates the eligibility `traces`."""
        steps = []
        for number, layer in enumerate(self.layers):
            current = layer.synapses(x)
            if self.dynamics.trace and self.training:
                # What is left of earlier input joins the gradient, and adds nothing to the current.
                echo = functional.linear(
                    charge(traces[number], 0 * x, self.leak), layer.synapses.weight
                )
                current, traces[number] = (
                    current + (echo - echo.detach()),
                    charge(traces[number], x, self.leak),
                )
            if self.loops:
                current = current + self.loops[number](
                    before[number].spikes if before else 0 * current.detach()
                )
            steps.append(
                layer.neuron(current, before[number].carried if before else None, cut=self.is_local)
            )
            x = steps[-1].spikes * masks[number] if masks else steps[-1].spikes
        return steps, x

    def run(
        self, x: Tensor, steps: int, *, heads: bool, masks: Sequence[Tensor] = ()
    ) -> Iterator[Moment]:
        """Yield each step. Layers have logits if `heads`, or if the output needs them."""
        carried: Sequence[Tensor | None] = [None] * len(self.layers)
        first = output = None
        before: list[Step] = []
        traces: list[Tensor | float] = [0.0] * len(self.layers)
        for step in range(steps):
            if self.dynamics.temporal:
                layers, last = self._frame(
                    x[:, step], before, traces, () if self.is_local else masks
                )
            else:
                # Under the local rule a step's graph is gone once it has learnt.
                if first is None or (self.training and self.is_local):
                    first = self.layers[0].synapses(x)
                layers, last = self._layers(first, carried, () if self.is_local else masks)
            before, carried = layers, [layer.carried for layer in layers]
            for number, layer in enumerate(self.layers if self.is_local else ()):
                if heads or (self.output is None and number >= len(layers) // 2):
                    logits = layer.read(layers[number].potential, *masks[number : number + 1])
                    layers[number] = layers[number]._replace(logits=logits)
            if self.output is None:
                output = _vote([layer.logits for layer in layers])
            elif output is None or self.is_residual:
                output = self.output(last)
            else:
                kept = output.detach() if self.is_local else output
                output = charge(kept, self.output(last), self.leak)
            yield Moment(layers, output)

    @torch.no_grad()
    def _carried_to_random_steps(
        self, lesson: Lesson, masks: Sequence[Tensor]
    ) -> list[Tensor | None]:
        """Run each image up to a step of its own, and return the potentials carried into that.

        No gradient crosses a step, so one random step gives an unbiased gradient of them all.
        """
        before = lesson.steps_before
        if not before.any():
            return [None] * len(self.layers)
        self.eval()
        first, kept = self.layers[0].synapses(lesson.x[: np.sum(before > 0)]), []
        carried: Sequence[Tensor | None] = [None] * len(self.layers)
        for step in range(before.max()):
            live, going_on = np.sum(before > step), np.sum(before > step + 1)
            layers, _ = self._layers(first[:live], carried, [mask[:live] for mask in masks])
            kept.append([layer.carried[going_on:].clone() for layer in layers])
            carried = [layer.carried[:going_on] for layer in layers]
        self.train()
        resting = (0,) * 7 + (int(np.sum(before == 0)),)
        return [
            functional.pad(torch.cat(parts), resting) for parts in zip(*reversed(kept), strict=True)
        ]

    def losses(self, lesson: Lesson) -> Iterator[Tensor]:
        """Yield parts of [each head's loss, the output's], to be learnt from one at a time."""
        masks = lesson.masks
        if self.output is None:
            yield from self._losses_by_layer(lesson, masks)
            return
        smoothing = _SMOOTHING * self.is_residual
        parts = (
            torch.stack([
                lesson.at(step).cross_entropy(logits, smoothing, head=logits is not moment.logits)
                for logits in [*(layer.logits for layer in moment.layers), moment.logits]
                if logits is not None
            ])
            for step, moment in enumerate(self.run(lesson.x, lesson.steps, heads=True, masks=masks))
        )  # fmt: skip
        yield from parts if self.is_local else [torch.stack(list(parts)).sum(0)]

    def _losses_by_layer(self, lesson: Lesson, masks: Sequence[Tensor]) -> Iterator[Tensor]:
        """Each convolution learns while its values are still in the cache."""
        between = masks if lesson.dropout_between else []
        x, read, count = lesson.x, [], len(self.layers)
        for number, carried in enumerate(self._carried_to_random_steps(lesson, between)):
            x, _, _, logits = self.layers[number](x, carried, *masks[number : number + 1])
            x = x * between[number] if between else x
            read.append(logits)
            yield functional.pad(
                lesson.cross_entropy(logits, _SMOOTHING, head=True)[None], (number, count - number)
            )
        yield functional.pad(lesson.cross_entropy(_vote(read))[None], (count, 0))


def _vote(logits: Sequence[Any]) -> Tensor:
    later = torch.stack(list(logits[len(logits) // 2 :])).detach()
    return later.to(torch.promote_types(later.dtype, torch.float)).mean(0)
