"""A network as plain arrays: what back ends run and model files hold."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ranvier.arrays import Floats
from ranvier.networks.neuron import Neuron
from ranvier.networks.scaling import Scaling


class Dense(NamedTuple):
    """`x @ weights + bias`, with weights [inputs, outputs]."""

    weights: Floats
    bias: Floats


class Dynamics(NamedTuple):
    """How a network runs through time. The defaults describe a plain ReLU network."""

    neuron: Neuron = Neuron(leak=0.0, threshold=0.0, graded=True)
    steps: int = 1
    readout: str = "mean"
    temporal: bool = False
    """Each step gets a frame of a recording, and `steps` does not count."""
    trace: bool = False


@dataclass(frozen=True)
class Network:
    """Hidden layers, then an output layer that leaks and never fires.

    Under the local rule each hidden layer has a head; under backpropagation `heads` is empty.
    Two classes share one output, the logit of the second.
    """

    scaling: Scaling
    layers: tuple[Dense, ...]
    heads: tuple[Dense, ...]
    dynamics: Dynamics
    loops: tuple[Dense, ...] = ()
    """If it is recurrent, each hidden layer's weights from itself. They have no biases."""

    image = None

    @property
    def rule(self) -> str:
        return "local" if self.heads else "backprop"

    @property
    def dtype(self) -> str:
        return self.layers[0].weights.dtype.name

    @property
    def matrices(self) -> list[Floats]:
        """Each layer's weights as [inputs, outputs], heads aside."""
        return [layer.weights for layer in self.layers]

    def in_float64(self) -> Network:
        return self.map(lambda values: values.astype(float))

    def map(self, function: Callable[..., Floats], *others: Network) -> Network:
        """Return the network of `function` of each weight array, and of its peers in `others`."""

        def mapped(field: str) -> tuple[Dense, ...]:
            peers = zip(*(getattr(network, field) for network in (self, *others)), strict=True)
            return tuple(Dense(*map(function, *layers, strict=True)) for layers in peers)

        return replace(self, layers=mapped("layers"), heads=mapped("heads"), loops=mapped("loops"))

    @property
    def widths(self) -> tuple[int, ...]:
        """The input's width, then each hidden layer's."""
        return tuple(len(layer.weights) for layer in self.layers)

    @property
    def outputs(self) -> int:
        return len(self.layers[-1].bias)

    @property
    def size(self) -> int:
        """The number of weights, heads aside."""
        return sum(layer.weights.size for layer in self.layers + self.loops)


def pools(channels: Sequence[int]) -> list[bool]:
    """Say of each convolution whether 2x2 pooling comes before it."""
    return [False, *(after > before for before, after in itertools.pairwise(channels))]


@dataclass(frozen=True)
class TorchNetwork:
    """A ResNet or a Forward-Forward network, with its arrays as PyTorch names them."""

    scaling: Scaling
    dynamics: Dynamics
    architecture: str
    rule: str
    input_shape: tuple[int, ...]
    hidden: tuple[int, ...]
    outputs: int
    dtype: str
    arrays: Mapping[str, Floats]

    @property
    def image(self) -> tuple[int, ...] | None:
        """A ResNet's height, width and channels."""
        return (*self.input_shape, 1)[:3] if self.architecture == "resnet" else None

    @property
    def widths(self) -> tuple[int, ...]:
        return (self.image[2] if self.image else math.prod(self.input_shape), *self.hidden)

    @property
    def matrices(self) -> list[Floats]:
        return [self.arrays[f"layers.{n}.synapses.weight"].T for n in range(len(self.hidden))]

    @property
    def size(self) -> int:
        """The products for one row at one step, heads aside."""
        places, total = math.prod(self.image[:2]) if self.image else 1, 0
        for matrix, pooled in zip(self.matrices, pools(self.hidden), strict=True):
            places = max(1, places // 4) if pooled else places
            total += places * matrix.size
        return total

    def in_float64(self) -> TorchNetwork:
        return replace(self.map(lambda values: values.astype(float)), dtype="float64")

    def map(self, function: Callable[[Floats], Floats]) -> TorchNetwork:
        return replace(self, arrays={name: function(array) for name, array in self.arrays.items()})


type AnyNetwork = Network | TorchNetwork
