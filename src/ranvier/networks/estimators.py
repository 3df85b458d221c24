"""The two classifiers. They are one network: a graded neuron with threshold 0 is a ReLU."""

from typing import final

from ranvier.errors import InputError
from ranvier.networks.classifier import NetworkClassifier
from ranvier.networks.network import Dynamics, Network
from ranvier.networks.neuron import Neuron
from ranvier.networks.options import SpikingOptions
from ranvier.networks.stream import Stream
from ranvier.options import documented


@final
@documented
class SpikingClassifier(SpikingOptions, NetworkClassifier):
    """A network of leaky integrate-and-fire neurons in which each layer learns on its own.

    At each step a layer computes the potential u = leak * v + W x + b. A neuron whose u exceeds
    the threshold sends a spike and carries v = 0 to the next step; any other carries v = u.
    A small head predicts the class from relu(u), and its loss trains that layer alone.
    No gradient crosses a layer or a step.
    """

    def _dynamics(self) -> Dynamics:
        own = self._settled()
        neuron = Neuron(own.leak, own.spike_threshold, own.spikes == "graded")
        return Dynamics(neuron, 1 if own.temporal else own.steps, own.readout, own.temporal)

    def stream(self) -> Stream:
        """Return a new stream, whose `push` takes frames and gives the probabilities so far."""
        network = self.network()
        if not (isinstance(network, Network) and network.dynamics.temporal):
            raise InputError("only a model that was fitted on time series (`temporal`) can stream.")
        return Stream(network)


@final
@documented
class NeuralClassifier(NetworkClassifier):
    """A plain network of ReLU layers, trained by backpropagation or by the local rule."""

    def _dynamics(self) -> Dynamics:
        return Dynamics()


NETWORKS: dict[str, type[NetworkClassifier]] = {
    "spiking": SpikingClassifier,
    "neural": NeuralClassifier,
}
