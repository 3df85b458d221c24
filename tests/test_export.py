"""Exported networks, run by other programs."""

import json

import numpy as np
import onnx
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose

from ranvier import NeuralClassifier, SpikingClassifier, export, load

RESNET = {"architecture": "resnet", "hidden": (4, 8, 8)}


def run_onnx(path, X):
    onnx.checker.check_model(path, full_check=True)
    runtime = pytest.importorskip("onnxruntime", reason="it has no build for Python 3.15 yet")
    return runtime.InferenceSession(path).run(["probabilities"], {"X": X})[0]


def assert_nearly_all_agree(found, expected):
    """A spike at the threshold can tip over under other rounding."""
    assert np.mean(np.abs(found - expected).max(axis=1) < 1e-4) >= 0.995


@pytest.mark.parametrize(
    "model",
    [
        SpikingClassifier(),
        SpikingClassifier(spikes="binary", readout="last", hidden=20, dtype="float64"),
        NeuralClassifier(),
        SpikingClassifier(temporal=True),
        SpikingClassifier(temporal=True, recurrent=True, readout="last", spikes="binary"),
        SpikingClassifier(**RESNET),
        SpikingClassifier(**RESNET, rule="backprop", steps=2, spikes="binary"),
        NeuralClassifier(**RESNET),
        SpikingClassifier(rule="forward-forward", hidden=(30, 30), steps=3),
        NeuralClassifier(rule="forward-forward-unsupervised", hidden=30),
    ],
    ids=range(10),
)
@pytest.mark.parametrize("classes", [2, 10])
def test_onnx_gives_the_same_probabilities(model, classes, digits, tmp_path):
    X, X_test = (np.float32(part[:, :7] * np.arange(1, 9) ** 2) for part in digits[::2])
    X_test[::3, 4:], X_test[1] = 0, 0
    model.set_params(epochs=3, random_state=0).fit(X, digits[1] % classes)
    export(model, path := tmp_path / "m.onnx")
    assert_nearly_all_agree(run_onnx(path, X_test.astype(model.dtype)), model.predict_proba(X_test))


@pytest.mark.parametrize("temporal", [False, True])
def test_onnx_takes_float64_where_a_column_needs_it(temporal, tmp_path):
    X = np.random.default_rng(0).normal([1.7e9, 0], [300, 1], (400, 3, 2))
    model = SpikingClassifier(epochs=5, temporal=temporal, random_state=0).fit(
        X, X[:, 0, 0] > 1.7e9
    )
    assert "as float64" in export(model, tmp_path / "m.onnx")
    assert_nearly_all_agree(run_onnx(tmp_path / "m.onnx", X), model.predict_proba(X))


@pytest.mark.parametrize("options", [[], ["--no-scale"], ["--dtype", "float64"]])
def test_onnx_of_a_table_of_numbers(options, ranvier):
    X = np.random.default_rng(0).normal(size=(400, 3)) * [1, 5, 0.1] + [0, 7, 1]
    y, X[::7, 1] = np.where(X[:, 0] > 0.5, "yes", "no"), np.nan
    frame = pl.DataFrame(X, ["a", "b", "c"])
    frame.with_columns(y=y).write_csv("t.csv")
    ranvier("fit", "t.csv", "--target", "y", "--model", "neural", "--epochs", 10, *options)
    assert "X [rows, 3]" in ranvier("export", "t.ranvier", "--out", "t.onnx").out
    facts = {each.key: json.loads(each.value) for each in onnx.load("t.onnx").metadata_props}
    assert (facts["classes"], facts["columns"]) == (["no", "yes"], ["a", "b", "c"])
    found = run_onnx("t.onnx", X.astype("f8" if "float64" in options else "f4"))
    assert_allclose(found, load("t.ranvier").predict_proba(frame), atol=1e-4)


@pytest.mark.filterwarnings("ignore")  # The importer's own.
@pytest.mark.parametrize("options", [{}, {"temporal": True, "leak": 0.7, "spike_threshold": 2}])
@pytest.mark.parametrize("classes", [2, 10])
def test_nir_gives_the_same_classes_in_snntorch(options, classes, digits, tmp_path):
    nir = pytest.importorskip("nir", reason="it needs h5py, which has no build for Python 3.15 yet")
    from snntorch.import_nir import import_from_nir

    X, X_test = (np.float32(part - 3.0) for part in digits[::2])
    model = SpikingClassifier(spikes="binary", epochs=10, random_state=0, **options)
    export(model.fit(X, digits[1] % classes), tmp_path / "m.nir")
    graph, x = nir.read(tmp_path / "m.nir"), torch.tensor(X_test)
    network, totals = import_from_nir(graph), [0]
    for frame in x.unbind(1) if options else [x.flatten(1)] * graph.metadata["steps"]:
        totals.append(graph.metadata["leak"] * totals[-1] + network(frame)[0])
    assert np.mean(sum(totals).argmax(1).numpy() == model.predict(X_test)) >= 0.99


@pytest.mark.parametrize(
    ("options", "out", "cause"),
    [
        ("digits --epochs 1", "m.nir", "--spikes binary"),
        ("digits --epochs 1 --spikes binary --leak 1", "m.nir", "--leak below 1"),
        ("digits --epochs 1 --spikes binary --architecture resnet --hidden 4", "m.nir", "maximum"),
        ("circles --epochs 1 --spikes binary", "m.nir", "columns"),
        ("circles --model trees", "m.onnx", "only networks"),
        ("digits --epochs 1", "m.pb", ".onnx or .nir"),
    ],
)
def test_what_a_format_cannot_express_is_refused(options, out, cause, ranvier, tmp_path):
    pytest.importorskip("nir" if out == "m.nir" else "onnx", reason="nir needs Python 3.14")
    ranvier("fit", *options.split(), "--out", "m.ranvier")
    ranvier("export", "m.ranvier", "--out", out).assert_refused(cause)
    assert not (tmp_path / out).exists()
