"""A network's first weights."""

import itertools
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from ranvier.arrays import Array
from ranvier.networks import cpu
from ranvier.networks.network import Dense, Network
from ranvier.networks.neuron import fire
from ranvier.networks.scaling import Scaling, sample_rows

_CALIBRATION_ROWS = 128
# A frame says little. If the readers begin loud, a layer's quickest gain is to fall silent.
_TEMPORAL_READERS = 0.2


def draw_layers(
    init: str, shapes: list[tuple[int, int]], dtype: DTypeLike, random: np.random.RandomState
) -> tuple[Dense, ...]:
    """Draw a layer for each (inputs, outputs), in order, with zero biases."""
    layers = []
    for inputs, outputs in shapes:
        he = np.sqrt(2 / inputs)
        size = {"zeros": 0, "random": 10, "lecun": inputs**-0.5, "he": he, "auto": he}[init]
        # Drawn as [outputs, inputs], a seed gives the weights that it gives in the textbooks.
        weights = random.standard_normal((outputs, inputs)).T * size
        layers.append(Dense(weights.astype(dtype, order="C"), np.zeros(outputs, dtype)))
    return tuple(layers)


def layer_shapes(widths: tuple[int, ...]) -> list[tuple[int, int]]:
    return list(itertools.pairwise(widths))


def calibrate(network: Network, X: Array) -> Network:
    """Scale each hidden layer so that it fires on rows of X, and its readers to match.

    Potentials then spread as wide as the threshold is high, so about one neuron in six fires
    at the first step, however deep the layer lies.
    """
    neuron = network.dynamics.neuron
    wanted = max(neuron.threshold, 1.0)
    one_step = network.dynamics._replace(steps=1, temporal=False, trace=False)
    signal, scaling, hidden = sample_rows(X, _CALIBRATION_ROWS), network.scaling, []
    for layer in network.layers[:-1]:
        unread = Dense(np.zeros_like(layer.bias)[:, None], layer.bias[:1])
        [potential] = cpu.potentials(Network(scaling, (layer, unread), (), one_step), signal)
        gain = wanted / (float(np.sqrt(np.mean(np.square(potential, dtype=float)))) or wanted)
        hidden.append(_scaled(layer, gain))
        signal, _ = fire(potential * gain, neuron)
        signal, scaling = signal.astype(potential.dtype), Scaling.uniform(len(layer.bias))
    gain = _TEMPORAL_READERS if network.dynamics.temporal else 1
    output = _scaled(network.layers[-1], gain / wanted if neuron.graded else gain)
    heads = tuple(_scaled(head, gain / wanted) for head in network.heads)
    return replace(network, layers=(*hidden, output), heads=heads)


def _scaled(layer: Dense, gain: float) -> Dense:
    return layer._replace(weights=layer.weights * gain)
