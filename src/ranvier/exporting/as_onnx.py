"""ONNX: rows in, probabilities out, with the scaling inside the graph."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import helper

from ranvier import store
from ranvier.errors import InputError
from ranvier.exporting.graph import Graph, Value
from ranvier.networks.classifier import NetworkClassifier
from ranvier.networks.network import AnyNetwork, Network
from ranvier.networks.neuron import charge, fire

_OPSET, _IR_VERSION = 17, 9
_FAR = 1_000
_MOST_UNROLLED, _MOST_BYTES = 1_000, 2**31 - 2**26


def convert(model: NetworkClassifier, detector: Any) -> tuple[bytes, str]:
    network = model.network()
    _check(network)
    graph, classes = (
        Graph(given := _input_type(network, detector)),
        detector.classes if detector else model.classes_,
    )
    shape: list[int | str] = ["rows", *["steps"] * network.dynamics.temporal, *model.input_shape_]
    facts: dict[str, Any] = {"classes": store.pack_labels(classes)["values"]}
    if detector:
        shape = ["rows", len(detector.fields)]
        facts |= {"columns": [field.name for field in detector.fields]}
        facts |= {"positive": detector.positive, "threshold": detector.threshold}
    x = graph.input(shape, "X")
    logits = _logits(network, _design(x, detector) if detector else x)
    if detector:
        logits = logits * detector.calibration.slope + detector.calibration.offset
    if network.outputs == 1:
        logits = logits * np.array([0.0, 1.0])
    outputs = {"probabilities": (logits.apply("Softmax"), ["rows", len(classes)])}
    result = helper.make_model(
        graph.finish(outputs),  # type: ignore[arg-type]
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="ranvier",
    )
    helper.set_model_props(result, {name: json.dumps(fact) for name, fact in facts.items()})
    return result.SerializeToString(), (
        f"It takes X [{', '.join(map(str, shape))}] as {given}, unscaled, and gives "
        f"probabilities. Its metadata has the {', '.join(facts)}."
    )


def _check(network: AnyNetwork) -> None:
    if network.dynamics.steps > _MOST_UNROLLED:
        raise InputError(
            f"the graph repeats each step, so `steps` is limited to {_MOST_UNROLLED:,}."
        )
    if sum(matrix.nbytes for matrix in network.matrices) > _MOST_BYTES:
        raise InputError("an ONNX file holds 2 GB at most, and this network is larger.")


def _input_type(network: AnyNetwork, detector: Any) -> str:
    """Float32 would round away the spread of a column that lies far from 0, such as a time."""
    distances = network.scaling.offset * network.scaling.gain
    if detector:
        distances = np.append(distances, (design := detector.learner.design).centre / design.spread)
    return "float64" if np.abs(distances).max() > _FAR else network.dtype


def _design(x: Value, detector: Any) -> Value:
    """Do what `Design.apply` does to numbers."""
    for field in detector.fields:
        if field.kind != "number":
            raise InputError(f'the graph takes numbers, but "{field.name}" is a {field.kind}.')
    design, blank = detector.learner.design, x.apply("IsNaN")
    if detector.network.scale:
        inside = x.apply("Max", design.low).apply("Min", design.high)
        x = ((inside - design.centre) / (3 * design.spread)).apply("Cast", to=1).apply("Asinh")
        x = 3 * x.cast()
    flags = blank.cast() @ np.eye(len(design.low))[:, design.has_blanks]
    numbers = blank.apply("Where", 0.0, x)
    return numbers.apply("Concat", flags, axis=1) if design.has_blanks.any() else numbers


def _logits(network: AnyNetwork, x: Value) -> Value:
    offset, gain = network.scaling
    x = x.apply("Reshape", [0] * (1 + network.dynamics.temporal) + [len(offset)])
    scaled = (x - offset) * gain
    x.graph.dtype = network.dtype
    scaled = scaled.cast()
    if not isinstance(network, Network):
        from ranvier.exporting.modules import module_steps

        outputs = module_steps(network, scaled)
    else:
        first = scaled @ network.layers[0].weights + network.layers[0].bias
        if network.dynamics.temporal:
            return _over_recording(network, x.cast(), first)
        state: list[Any] = [0] * len(network.layers)
        outputs = []
        for _ in range(network.dynamics.steps):
            state = _step(network, first, state)
            outputs.append(state[-1])
    if network.dynamics.readout == "last":
        return outputs[-1]
    return outputs[0].apply("Sum", *outputs[1:]) / float(len(outputs))


def _step(network: Network, first: Value, state: Sequence[Any]) -> list[Any]:
    """The state is any spikes that loops will hear, each layer's carry, and the output's."""
    neuron, loops = network.dynamics.neuron, len(network.loops)
    current, sent, carried = first, [], []
    for number, above in enumerate(network.layers[1:]):
        if loops:
            current += state[number] @ network.loops[number].weights
        spikes, kept = fire(charge(state[loops + number], current, neuron.leak), neuron)
        current = spikes @ above.weights + above.bias
        sent.append(spikes)
        carried.append(kept)
    return [*sent[:loops], *carried, charge(state[-1], current, neuron.leak)]


def _over_recording(network: Network, x: Value, first: Value) -> Value:
    graph, hidden = x.graph, network.widths[1:]
    widths = [*hidden[: len(network.loops)], *hidden, network.outputs]
    body = Graph(network.dtype, graph)
    before = [body.input(["rows", width]) for width in widths]
    state = _step(network, body.input(["rows", hidden[0]]), before)
    results = zip([*state, state[-1]], [*widths, widths[-1]], strict=True)
    step = body.finish(
        {f"after{n}": (own, ["rows", size]) for n, (own, size) in enumerate(results)}
    )
    heard = x.apply("Abs").apply("ReduceMax", axes=[2]) > 0.0
    resting = heard.apply("ReduceMax", axes=[1], keepdims=0)
    outputs = graph.apply(
        "Scan",
        *(resting * np.zeros(width) for width in widths),
        first.apply("Transpose", perm=[1, 0, 2]),
        outputs=len(widths) + 1,
        body=step,
        num_scan_inputs=1,
    ).apply("Transpose", perm=[1, 0, 2])
    # Frames of zeros at the end are padding, but for a first frame.
    time = np.int64(1)
    is_first = (heard * 0.0 + 1.0).apply("CumSum", time) <= 1.0
    share = (heard + is_first).apply("CumSum", time, reverse=1) > 0.0
    if network.dynamics.readout == "last":
        share *= share.apply("CumSum", time, reverse=1) <= 1.0
    return (outputs * share / share.apply("ReduceSum", [1])).apply("ReduceSum", [1], keepdims=0)
