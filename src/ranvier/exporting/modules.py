"""ResNets and Forward-Forward networks in an ONNX graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ranvier.errors import InputError
from ranvier.exporting.graph import Value
from ranvier.networks.network import TorchNetwork
from ranvier.networks.neuron import charge, fire
from ranvier.networks.torch.forward_forward import ForwardForward
from ranvier.networks.torch.models import to_model
from ranvier.networks.torch.processes import SharedBatchNorm


def module_steps(network: TorchNetwork, x: Value) -> list[Value]:
    """Return the output at each step, for flat, scaled rows."""
    model = to_model(network, torch.device("cpu")).requires_grad_(False)
    if isinstance(model, ForwardForward):
        return [_forward_forward(network, model, x)]
    if network.dtype == "float64":
        raise InputError("ONNX runtimes have no float64 convolution. Train with `dtype` float32.")
    assert network.image
    images = x.apply("Reshape", [0, *network.image]).apply("Transpose", perm=[0, 3, 1, 2])
    first, neuron = _convolve(model.layers[0].synapses, images), network.dynamics.neuron
    carried: list[Any] = [0] * len(model.layers)
    outputs = []
    for _ in range(network.dynamics.steps):
        sides, votes = np.array(network.image[:2]), []
        for number, layer in enumerate(model.layers):
            current, sides = (
                _convolve(layer.synapses, x) if number else first,
                sides >> layer.synapses.pools,
            )
            potential = charge(carried[number], current, neuron.leak)
            x, carried[number] = fire(potential, neuron)
            if model.is_local and number >= len(model.layers) // 2:
                votes.append(_head(layer.head, potential.apply("Relu"), sides.tolist()))
        votes = votes or [_head(model.output, x, sides.tolist())]
        outputs.append(votes[0].apply("Mean", *votes[1:]))
    return outputs


def _convolve(convolution: Any, x: Value) -> Value:
    if convolution.pools:
        x = x.apply("MaxPool", kernel_shape=[2, 2], strides=[2, 2])
    kernels, shift = convolution.folded()
    current = x.apply("Conv", kernels.numpy(), shift.numpy(), pads=[1] * 4)
    return current + x if convolution.skips else current


def _linear(linear: Any, x: Value) -> Value:
    product = x.apply("MatMul", linear.weight.numpy().T)
    return product if linear.bias is None else product.apply("Add", linear.bias.numpy())


def _head(head: Any, x: Value, sides: Sequence[int]) -> Value:
    pool, *parts = head
    # Windows may overlap or differ in size, which ONNX's pooling cannot express.
    down, across = (functional.adaptive_avg_pool1d(torch.eye(n), pool.grid).numpy() for n in sides)
    x = x.graph.apply("MatMul", down.T, x @ across)
    x = x.apply("Transpose", perm=[0, 2, 3, 1]).apply("Flatten")
    for part in parts:
        if isinstance(part, SharedBatchNorm):
            scale, shift = part.factors(part.mean, part.variance)
            x = x * scale.numpy() + shift.numpy()
        else:
            x = _linear(part, x) if isinstance(part, nn.Linear) else x.apply("Relu")
    return x


def _direction(x: Value) -> Value:
    return x / ((x * x).apply("ReduceMean", axes=[1]) + 1e-12).apply("Sqrt")


def _forward_forward(network: TorchNetwork, model: ForwardForward, x: Value) -> Value:
    if model.classes:
        x = x.apply("Pad", [0, 0, 0, model.classes], 1 / model.classes)
    x, read, neuron = _direction(x), [], network.dynamics.neuron
    for layer in model.layers:
        current, carried, sent = _linear(layer.synapses, x), 0, []
        for _ in range(network.dynamics.steps):
            spikes, carried = fire(charge(carried, current, neuron.leak), neuron)
            sent.append(spikes)
        read.append(x := _direction(sent[0].apply("Sum", *sent[1:]) / float(len(sent))))
    return _linear(model.output, read[0].apply("Concat", *read[1:], axis=1))
