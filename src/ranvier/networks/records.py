"""A network as the plain data of a model file."""

from ranvier.networks.network import Dense, Dynamics, Network
from ranvier.networks.neuron import Neuron
from ranvier.networks.options import SpikingOptions
from ranvier.networks.scaling import Scaling
from ranvier.options import options_of
from ranvier.store import Record


def to_record(network: Network) -> Record:
    arrays = {f"scaling.{field}": array for field, array in network.scaling._asdict().items()}
    for group, layers in [("layers", network.layers), ("heads", network.heads)]:
        for index, layer in enumerate(layers):
            arrays |= {f"{group}.{index}.{name}": array for name, array in layer._asdict().items()}
    (leak, threshold, graded), steps, readout = network.dynamics
    description = {
        "hidden": network.widths[1:],
        "rule": "local" if network.heads else "backprop",
        "dtype": network.layers[0].weights.dtype.name,
        "steps": steps,
        "spikes": "graded" if graded else "binary",
        "leak": leak,
        "spike_threshold": threshold,
        "readout": readout,
    }
    return Record(description, arrays)


def from_record(record: Record, inputs: int, outputs: int) -> Network:
    """Kernels trust what they are given, so each value and shape is checked here."""
    described, limits = record.header, options_of(SpikingOptions)
    for name in described.keys() - {"rule"}:
        limits[name].check(name, described[name])

    def dense(name: str, inputs: int, outputs: int) -> Dense:
        weights = record.take(f"{name}.weights", (inputs, outputs), described["dtype"])
        return Dense(weights, record.take(f"{name}.bias", (outputs,), described["dtype"]))

    widths = (inputs, *described["hidden"], outputs)
    with_heads = widths[1:-1] if described["rule"] == "local" else ()
    neuron = Neuron(
        described["leak"], described["spike_threshold"], described["spikes"] == "graded"
    )
    return Network(
        Scaling(*(record.take(f"scaling.{field}", (inputs,)) for field in Scaling._fields)),
        tuple(dense(f"layers.{i}", widths[i], widths[i + 1]) for i in range(len(widths) - 1)),
        tuple(dense(f"heads.{i}", width, outputs) for i, width in enumerate(with_heads)),
        Dynamics(neuron, described["steps"], described["readout"]),
    )
