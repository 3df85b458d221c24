"""The PyTorch back end against the Numba one, and the rules that only it has."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from samples import write_cifar_folder

from ranvier import (
    InputError,
    NeuralClassifier,
    SpikingClassifier,
    check_gradients,
    load,
    load_data,
)
from ranvier.networks.backend import Batches, OptimizerState
from ranvier.networks.torch import devices
from ranvier.networks.torch.lessons import Dice

RESNET = {
    "architecture": "resnet",
    "hidden": (8, 16, 16),
    "epochs": 4,
    "batch_size": 50,
    "random_state": 0,
}


@pytest.mark.parametrize(
    "model",
    [
        SpikingClassifier(dropout=0, l2=3, shift=1),
        SpikingClassifier(dropout=0, spikes="binary", readout="last", early_steps=2),
        SpikingClassifier(dropout=0, optimizer="sgd", leak=0.9, steps=3),
        NeuralClassifier(l2=3),
        NeuralClassifier(rule="local"),
    ],
    ids=repr,
)
@pytest.mark.parametrize("classes", [2, 10])
def test_the_back_ends_train_the_same_model(model, classes, digits, tmp_path):
    X, y, weights = digits[0][:300], digits[1][:300] % classes, np.linspace(0.5, 2, 300)
    model.set_params(hidden=(70, 20), epochs=2, dtype="float64", random_state=0)
    ours = model.set_params(backend="numba").fit(X, y, weights)
    expected, losses, layers = ours.predict_proba(X), ours.loss_curve_, ours.score_layers(X, y)
    model.set_params(backend="torch").fit(X, y, weights).save(tmp_path / "m")
    assert_allclose(model.loss_curve_, losses, 1e-7)
    assert_allclose(model.predict_proba(X), expected, atol=1e-7)
    assert_allclose(load(tmp_path / "m").predict_proba(X), expected, atol=1e-7)
    assert [tuple(each) for each in model.score_layers(X, y)] == [
        pytest.approx(tuple(each)) for each in layers
    ]


@pytest.mark.parametrize(
    "model",
    [
        SpikingClassifier(**RESNET),
        SpikingClassifier(**RESNET, early_steps=5, dropout=0.05, dropout_between=True),
        SpikingClassifier(**RESNET, spikes="binary", optimizer="adamw"),
        SpikingClassifier(**RESNET, rule="backprop", steps=3),
        NeuralClassifier(**RESNET),
        SpikingClassifier(rule="backprop", spikes="binary", epochs=15, hidden=(64, 64)),
        SpikingClassifier(rule="forward-forward", epochs=15, hidden=(100, 100), steps=2),
        NeuralClassifier(rule="forward-forward", epochs=15, hidden=(100, 100)),
        NeuralClassifier(rule="forward-forward-unsupervised", epochs=15, hidden=(200, 100)),
    ],
    ids=range(9),
)
def test_it_learns_is_saved_and_has_right_gradients(model, digits, tmp_path):
    X, y, X_test, y_test = digits
    model.set_params(random_state=0).fit(X, y).save(tmp_path / "m")
    assert model.score(X_test, y_test) > 0.9
    loaded = load(tmp_path / "m")
    assert_array_equal(loaded.predict_proba(X_test), model.predict_proba(X_test))
    assert loaded.partial_fit(X[:51], y[:51]).partial_fit(X[:1], y[:1]).n_iter_ == model.n_iter_ + 2
    report = check_gradients(model, X, y, coordinates=2)
    assert report.passed, str(report)


def trainer_and_lesson(model, X, y):
    network, examples, recipe, _, backend, _ = model.start(X, y)
    trainer = backend.trainer(network, examples, recipe, OptimizerState())
    return trainer, trainer.lesson(Batches.single(len(X)))


@pytest.mark.parametrize("options", [RESNET, {"backend": "torch", "hidden": (8, 8, 8)}])
def test_a_heads_loss_reaches_its_own_layer_alone(options, digits):
    trainer, lesson = trainer_and_lesson(
        SpikingClassifier(**options, dtype="float64"), digits[0][:20], digits[1][:20]
    )
    sum(trainer.model.losses(lesson))[1].backward()
    reached = {
        name[:8]
        for name, p in trainer.model.named_parameters()
        if p.grad is not None and p.grad.any()
    }
    assert reached == {"layers.1"}


def test_an_image_learns_from_the_potentials_that_its_step_would_have(digits):
    model = SpikingClassifier(**RESNET, dtype="float64")
    trainer, lesson = trainer_and_lesson(model, digits[0][:30], digits[1][:30])
    before, carried = lesson.steps_before, trainer.model._carried_to_random_steps(lesson, [])
    steps = list(trainer.model.eval().run(lesson.x, 5, heads=False))
    assert set(before) == set(range(5))
    for row, count in enumerate(before):
        expected = steps[count - 1].layers[2].carried[row] * int(count > 0)
        assert torch.allclose(carried[2][row], expected)


@pytest.mark.parametrize("rows", [1, 3, 128])
def test_every_step_is_as_likely_in_a_batch_of_any_size(rows):
    dice = Dice(np.random.default_rng(0), rows, slice(None), torch.device("cpu"))
    deals = np.array([dice.steps_before(5) for _ in range(5_000)])
    assert_allclose(np.bincount(deals.ravel()) / deals.size, 0.2, atol=0.02)


@pytest.mark.parametrize(
    "model", [SpikingClassifier(), SpikingClassifier(rule="backprop"), NeuralClassifier()], ids=repr
)
def test_bfloat16_learns_as_float32_does_on_any_processor(model, digits, monkeypatch):
    def losses(is_fast):
        monkeypatch.setattr(devices, "has_fast_bfloat16", lambda _: is_fast)
        model.set_params(**RESNET | {"epochs": 2}).fit(digits[0][:100], digits[1][:100])
        return list(model.loss_curve_)

    rounded, exact = losses(True), losses(False)
    assert rounded != exact
    assert_allclose(rounded, exact, 0.05)


@pytest.mark.parametrize("shape", [(9, 13), (12, 10, 3), (8, 8, 1)])
def test_images_of_any_size_and_one_seed_gives_one_model(shape):
    X, y = np.random.default_rng(0).random((51, *shape)), np.arange(51) % 2
    first, second = (SpikingClassifier(**RESNET, shift=1).fit(X, y) for _ in range(2))
    assert_array_equal(first.predict_proba(X), second.predict_proba(X))
    assert first.potentials(X[:2])[1].shape == (2, 5, shape[0] // 2, shape[1] // 2, 16)


@pytest.mark.parametrize(
    ("shape", "options", "cause"),
    [
        ((6, 6), {"architecture": "resnet"}, "too small for the pooling"),
        ((3, 32, 32), {"architecture": "resnet"}, "channels first"),
        ((64,), {"architecture": "resnet"}, "needs images"),
        ((8, 8), {"device": "cuda:99"}, "cuda:99 is not there"),
        ((8, 8), {"architecture": "resnet", "rule": "forward-forward"}, "does not go with"),
        ((8, 8), {"rule": "backprop", "backend": "numba"}, "needs `backend` torch"),
        ((8, 8), {"optimizer": "muon"}, "resnet only"),
    ],
)
def test_bad_input(shape, options, cause):
    with pytest.raises(InputError, match=cause):
        SpikingClassifier(**options).fit(np.ones((4, *shape)), [0, 1, 0, 1])


def test_without_the_extra_the_message_says_how_to_install_it(tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError")
    command = [sys.executable, "-m", "ranvier", "fit", "digits", "--architecture", "resnet"]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (finished.returncode, "pip install '.[torch]'" in finished.stderr) == (2, True)


def test_the_command_ends_quietly(tmp_path):
    command = [sys.executable, "-m", "ranvier", "check", "circles", "--backend", "torch"]
    command += ["--hidden", "4", "--epochs", "1"]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ("The gradient check passes" in finished.stdout, finished.stderr) == (True, "")


def test_a_cifar_folder_through_the_command(ranvier, tmp_path):
    images, labels = write_cifar_folder(tmp_path / "cifar" / "cifar-10-batches-bin")
    assert_array_equal(load_data("cifar").test.X, images)
    options = ["cifar", "--architecture", "resnet", "--hidden", "8,16", "--epochs", 25, "--json"]
    fitted = ranvier("fit", *options).json
    assert fitted["test"] == ranvier("evaluate", "cifar.ranvier", "cifar", "--json").json["test"]
    assert (fitted["test"]["rows"], fitted["test"]["accuracy"]) == (len(labels), 1)
    assert ranvier("check", *options).json["findings"] == []
    assert ranvier("check", *options, "--init", "zeros").json["findings"][0]["layer"] == 1
    Path("cifar/cifar-10-batches-bin/test_batch.bin").write_bytes(bytes(5_000))
    ranvier("evaluate", "cifar.ranvier", "cifar").assert_refused("test_batch.bin is cut short")


def test_the_cifar_study(ranvier, tmp_path, monkeypatch):
    from ranvier.studies import cifar10

    monkeypatch.setattr(cifar10, "SHARED", cifar10.SHARED | {"hidden": (8, 16), "epochs": 25})
    write_cifar_folder(tmp_path / "cifar")
    result = ranvier("reproduce", "cifar10", "--data", "cifar", "--json").json
    assert all(model["test"] > 0.9 for model in result["models"].values())
    assert len(result["layers"]) == 2


@pytest.mark.slow
def test_two_processes_give_the_model_of_one(ranvier, digits):
    np.savez(
        "a", x_train=digits[0][:101], y_train=digits[1][:101], x_test=digits[2], y_test=digits[3]
    )
    options = (
        "a.npz --architecture resnet --hidden 8,16,16 --epochs 2 --batch-size 50 --dropout 0.1"
    )
    options = ["fit", *options.split(), "--shift", "1", "--flip", "--dtype", "float64", "--json"]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr",
        "127.0.0.1",
    ]
    finished = subprocess.run(
        [*torchrun, "--nproc-per-node", "2", "-m", "ranvier", *options], capture_output=True
    )
    assert finished.returncode == 0, finished.stderr.decode()
    alone = ranvier(*options, "--out", "one").json["test"]
    assert json.loads(finished.stdout)["test"]["confusion"] == alone["confusion"]
    assert_allclose(
        load("a.ranvier").predict_proba(digits[2]), load("one").predict_proba(digits[2]), atol=1e-6
    )


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize(
    "options",
    [
        RESNET,
        RESNET | {"dropout": 0.1, "flip": True, "shift": 1, "early_steps": 5, "batch_size": 64},
        RESNET | {"rule": "backprop", "l2": 1.0, "optimizer": "sgd", "steps": 2},
        {"feedback": 0.2},
        {"temporal": True, "recurrent": True, "trace": True},
        {"rule": "forward-forward"},
    ],
    ids=range(6),
)
def test_a_gpu_gives_the_same_model(options, digits, tmp_path):
    X, y, X_test, _ = digits
    same = {"backend": "torch", "dtype": "float64", "epochs": 2, "random_state": 0}
    cpu, gpu = (SpikingClassifier(**options | same, device=name) for name in ("cpu", "cuda"))
    for model in (cpu, gpu):
        model.fit(X[:400], y[:400]).partial_fit(X[400:800], y[400:800])
    assert_allclose(gpu.loss_curve_, cpu.loss_curve_, 1e-4)
    assert_allclose(gpu.predict_proba(X_test), cpu.predict_proba(X_test), atol=1e-4)
    gpu.save(tmp_path / "m")
    moved = load(tmp_path / "m").set_params(device="cpu")
    assert_allclose(moved.predict_proba(X_test), gpu.predict_proba(X_test), atol=1e-8)
