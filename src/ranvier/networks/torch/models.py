"""Between a network's plain arrays and its PyTorch module."""

from dataclasses import replace

import numpy as np
import torch

from ranvier.arrays import Array
from ranvier.networks.initialisers import draw_layers
from ranvier.networks.network import AnyNetwork, Network, TorchNetwork
from ranvier.networks.torch.forward_forward import ForwardForward
from ranvier.networks.torch.stacks import Stack

type Model = Stack | ForwardForward


def blank_model(network: AnyNetwork) -> Model:
    """Return the module, with shapes but no values."""
    with torch.device("meta"):
        is_stack = isinstance(network, Network) or network.image
        model = Stack(network) if is_stack else ForwardForward(network)  # type: ignore[arg-type]
    return model.to(getattr(torch, network.dtype))


def _named_arrays(network: AnyNetwork) -> dict[str, Array]:
    """Return the arrays, or views of them, as the module names and shapes them."""
    if isinstance(network, TorchNetwork):
        return dict(network.arrays)
    *hidden, output = network.layers
    parts = {f"layers.{number}.synapses": layer for number, layer in enumerate(hidden)}
    parts |= {f"layers.{number}.head.0": head for number, head in enumerate(network.heads)}
    arrays: dict[str, Array] = {}
    for name, (weights, bias) in (parts | {"output": output}).items():
        arrays |= {f"{name}.weight": weights.T, f"{name}.bias": bias}
    return arrays | {f"loops.{n}.weight": loop.weights.T for n, loop in enumerate(network.loops)}


def to_model(network: AnyNetwork, device: torch.device) -> Model:
    model = blank_model(network)
    arrays = _named_arrays(network).items()
    tensors = {name: torch.tensor(np.ascontiguousarray(a), device=device) for name, a in arrays}
    model.load_state_dict(tensors, assign=True)
    return model


def to_network(model: Model, like: AnyNetwork) -> AnyNetwork:
    network, state = like.map(np.empty_like), model.state_dict()
    for name, array in _named_arrays(network).items():
        array[...] = state[name].numpy(force=True)
    return network


def array_shapes(network: TorchNetwork) -> dict[str, tuple[int, ...]]:
    return {name: tuple(each.shape) for name, each in blank_model(network).state_dict().items()}


def with_first_weights(network: TorchNetwork, init: str, seed: int) -> TorchNetwork:
    """Batch norm's gains put about a third of the neurons over the threshold."""
    random, arrays = np.random.RandomState(seed), {}
    gain = 2 * network.dynamics.neuron.threshold or 1
    for name, shape in array_shapes(network).items():
        if len(shape) == 2:
            [layer] = draw_layers(init, [(shape[1], shape[0])], network.dtype, random)
            arrays[name] = np.ascontiguousarray(layer.weights.T)
        else:
            value = gain if name.endswith("norm.gain") else name.endswith(("gain", "variance"))
            arrays[name] = np.full(shape, value, network.dtype)
    return replace(network, arrays=arrays)
