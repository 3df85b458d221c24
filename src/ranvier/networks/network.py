"""A dense network as plain arrays: what back ends run and model files hold."""

from collections.abc import Callable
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

    def map(self, function: Callable[..., Floats], *others: Network) -> Network:
        """Return the network of `function` of each weight array, and of its peers in `others`."""

        def mapped(field: str) -> tuple[Dense, ...]:
            peers = zip(*(getattr(network, field) for network in (self, *others)), strict=True)
            return tuple(Dense(*map(function, *layers, strict=True)) for layers in peers)

        return replace(self, layers=mapped("layers"), heads=mapped("heads"))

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
        return sum(layer.weights.size for layer in self.layers)
