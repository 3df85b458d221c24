"""How often other programs agree with an exported MNIST network."""

import contextlib
import tempfile
from pathlib import Path

import numpy as np
from harness import print_header, print_row

import ranvier


def in_snntorch(graph):
    from snntorch.import_nir import import_from_nir

    with contextlib.redirect_stdout(None):  # It prints every neuron's constants.
        return import_from_nir(graph)


def in_spikingjelly(graph):
    from spikingjelly.activation_based.nir_exchange import import_from_nir

    return import_from_nir(graph, dt=graph.metadata["dt"])


def nir_agreement(importer, path, X, expected):
    """Return the share of equal classes with the output's leak, and with a plain sum."""
    import nir
    import torch

    graph, totals, outputs, state = nir.read(path), [0], [], None
    network = importer(graph)
    for _ in range(graph.metadata["steps"]):
        output, state = network(torch.tensor(X).flatten(1), state)
        outputs.append(output)
        totals.append(graph.metadata["leak"] * totals[-1] + output)
    return [np.mean(sum(each).argmax(1).numpy() == expected) for each in (totals, outputs)]


def table(data):
    import onnxruntime

    train, test = ranvier.load_data(data("mnist"))
    X = test.X.astype(np.float32)
    print_header("network", "run by", "rows that agree")
    with tempfile.TemporaryDirectory() as folder:
        for spikes in ("graded", "binary"):
            model = ranvier.SpikingClassifier(spikes=spikes, random_state=0).fit(*train)
            ranvier.export(model, path := Path(folder, "m.onnx"))
            [found] = onnxruntime.InferenceSession(path).run(None, {"X": X})
            close = np.abs(found - model.predict_proba(X)).max(axis=1) < 1e-4
            print_row(spikes, "onnxruntime, within 1e-4", f"{close.mean():.2%}")
        ranvier.export(model, path := Path(folder, "m.nir"))
        for name, importer in [("snnTorch", in_snntorch), ("SpikingJelly", in_spikingjelly)]:
            leaky, plain = nir_agreement(importer, path, X, model.predict(X))
            print_row(spikes, f"{name}, same class", f"{leaky:.2%}; {plain:.2%} by a plain sum")


TABLES = {"exports": table}
