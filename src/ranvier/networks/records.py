"""A network as the plain data of a model file."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ranvier.networks.network import AnyNetwork, Dense, Dynamics, Network, TorchNetwork
from ranvier.networks.neuron import Neuron
from ranvier.networks.options import FORWARD_FORWARD, SpikingOptions
from ranvier.networks.scaling import Scaling
from ranvier.options import options_of
from ranvier.store import Record


def to_record(network: AnyNetwork) -> Record:
    arrays = {f"scaling.{field}": array for field, array in network.scaling._asdict().items()}
    if isinstance(network, TorchNetwork):
        arrays |= network.arrays
    else:
        for group, layers in [
            ("layers", network.layers),
            ("heads", network.heads),
            ("loops", network.loops),
        ]:
            for index, layer in enumerate(layers):
                arrays |= {f"{group}.{index}.{k}": array for k, array in layer._asdict().items()}
    (leak, threshold, graded), steps, readout, temporal, trace = network.dynamics
    description = {
        "hidden": network.widths[1:],
        "rule": network.rule,
        "architecture": "resnet" if network.image else "dense",
        "dtype": network.dtype,
        "steps": steps,
        "spikes": "graded" if graded else "binary",
        "leak": leak,
        "spike_threshold": threshold,
        "readout": readout,
        "temporal": temporal,
        "trace": trace,
    }
    return Record(description, arrays)


def from_record(record: Record, input_shape: tuple[int, ...], outputs: int) -> AnyNetwork:
    """Kernels trust what they are given, so each value and shape is checked here."""
    described: dict[str, Any] = {
        "architecture": "dense",
        "temporal": False,
        "trace": False,
    } | record.header
    limits = options_of(SpikingOptions)
    for name, value in described.items():
        limits[name].check(name, "" if value is None else value)
    architecture, rule, dtype = (described[name] for name in ("architecture", "rule", "dtype"))
    inputs, hidden, graded = (
        math.prod(input_shape),
        tuple(described["hidden"]),
        described["spikes"] == "graded",
    )
    scaling = Scaling(*(record.take(f"scaling.{field}", (inputs,)) for field in Scaling._fields))
    neuron = Neuron(described["leak"], described["spike_threshold"], graded)
    if described["trace"] and not described["temporal"]:
        raise ValueError("it has a trace but no time")
    dynamics = Dynamics(neuron, *(described[name] for name in Dynamics._fields[1:]))
    if architecture == "resnet" or rule in FORWARD_FORWARD:
        from ranvier.networks.torch.models import array_shapes

        blank = TorchNetwork(
            scaling, dynamics, architecture, rule, input_shape, hidden, outputs, dtype, {}
        )
        arrays = {
            name: record.take(name, shape, dtype) for name, shape in array_shapes(blank).items()
        }
        return replace(blank, arrays=arrays)

    def dense(name: str, inputs: int, outputs: int) -> Dense:
        weights = record.take(f"{name}.weights", (inputs, outputs), dtype)
        return Dense(weights, record.take(f"{name}.bias", (outputs,), dtype))

    widths = (inputs, *hidden, outputs)
    return Network(
        scaling,
        tuple(dense(f"layers.{i}", widths[i], widths[i + 1]) for i in range(len(widths) - 1)),
        tuple(
            dense(f"heads.{i}", width, outputs) for i, width in enumerate(hidden) if rule == "local"
        ),
        dynamics,
        tuple(
            Dense(record.take(f"loops.{i}.weights", (width, width), dtype), np.zeros(0, dtype))
            for i, width in enumerate(hidden)
            if "loops.0.weights" in record.arrays and dynamics.temporal
        ),
    )
