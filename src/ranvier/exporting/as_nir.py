"""NIR, the exchange format of neuromorphic simulators and chips."""

import io
import itertools
import json
from typing import Any

import nir
import numpy as np

from ranvier import store
from ranvier.errors import InputError
from ranvier.networks.classifier import NetworkClassifier
from ranvier.networks.network import AnyNetwork, Dense, Network

DT = 1e-4
"""Seconds a step. NIR runs in continuous time, and snnTorch assumes this."""


def _expressible(network: AnyNetwork, detector: Any) -> Network:
    neuron = network.dynamics.neuron
    if neuron.graded:
        reason = "spikes have no size. Train a spiking network with `spikes` binary"
    elif not isinstance(network, Network):
        reason = "nodes can neither take a maximum nor normalise, as this network does"
    elif detector:
        reason = "nodes cannot encode a table's columns. Train on an .npz file"
    elif neuron.leak == 1:
        reason = "LIF neuron needs a finite time constant, and so a `leak` below 1"
    else:
        return network
    raise InputError(f"NIR's {reason}; or export to ONNX.")


def _affine(layer: Dense, gain: float) -> Any:
    return nir.Affine(
        *((gain * array).astype(np.float32, order="C") for array in (layer.weights.T, layer.bias))
    )


def convert(model: NetworkClassifier, detector: Any) -> tuple[bytes, str]:
    network = _expressible(model.network(), detector)
    (leak, threshold, _), (offset, gain) = network.dynamics.neuron, network.scaling
    layers = list(network.layers)
    weights = layers[0].weights * gain[:, None]
    layers[0] = Dense(weights, layers[0].bias - offset @ weights)
    if network.outputs == 1:  # An output for each class lets the larger one decide.
        layers[-1] = Dense(*(array * [0, 1] for array in layers[-1]))
    # An Euler step of NIR's neuron multiplies its input by dt / tau = 1 - leak.
    boost, nodes = 1 / (1 - leak), {"input": nir.Input(np.array([len(offset)]))}
    for number, layer in enumerate(layers[:-1]):
        ones = np.ones(len(layer.bias), np.float32)
        nodes[f"synapses{number}"] = _affine(layer, boost)
        nodes[f"neurons{number}"] = nir.LIF(
            tau=DT * boost * ones,
            r=ones,
            v_leak=0 * ones,
            v_threshold=threshold * ones,
            v_reset=0 * ones,
        )
    nodes |= {
        "readout": _affine(layers[-1], 1),
        "output": nir.Output(np.array([len(layers[-1].bias)])),
    }
    edges = list(itertools.pairwise(nodes))
    for number, loop in enumerate(network.loops):
        nodes[f"loop{number}"] = nir.Linear((boost * loop.weights.T).astype(np.float32))
        edges += [(f"neurons{number}", f"loop{number}"), (f"loop{number}", f"neurons{number}")]
    _, steps, readout, temporal, _ = network.dynamics
    classes = json.dumps(store.pack_labels(model.classes_)["values"])
    metadata = {"dt": DT, "leak": leak, "readout": readout, "classes": classes}
    nir.write(
        content := io.BytesIO(),
        nir.NIRGraph(nodes, edges, metadata=metadata | ({} if temporal else {"steps": steps})),
    )
    fed = "a frame at each step" if temporal else f"a row for {steps} steps"
    return content.getvalue(), (
        f"With dt = {DT}, feed it {fed}, flat and unscaled. Add each output to {leak} times the "
        f"total so far; the {readout} of those totals is the logits."
    )
