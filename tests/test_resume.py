"""Interrupted training goes on to the model of an unbroken run, and failed writes lose nothing."""

import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from ranvier import InputError, NeuralClassifier, SpikingClassifier, load
from ranvier.networks import checkpoints, training


@pytest.fixture(autouse=True)
def eager_checkpoints(monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", 0)
    monkeypatch.setattr(checkpoints, "_MOST_TIME_SHARE", np.inf)


def stop_after(epochs):
    def progress(now):
        if now.epochs_done > epochs:
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize(
    "model",
    [
        SpikingClassifier(shift=1, early_steps=2),
        SpikingClassifier(feedback=0.2, dtype="float64"),
        SpikingClassifier(temporal=True, recurrent=True),
        SpikingClassifier(early_stopping=True, patience=5, learning_rate=0.1, schedule="constant"),
        NeuralClassifier(hidden=5, optimizer="sgd", dropout=0.1),
        SpikingClassifier(
            architecture="resnet", hidden=(4, 8), flip=True, dropout=0.1, device="cpu"
        ),
        NeuralClassifier(rule="forward-forward", hidden=20, device="cpu"),
    ],
    ids=range(7),
)
def test_a_resumed_run_is_the_unbroken_one(model, digits, tmp_path):
    rows, watch = (digits[0][:300], digits[1][:300]), {"test": (digits[2][:50], digits[3][:50])}
    model.set_params(epochs=12, random_state=0).fit(*rows, watch=watch).save(tmp_path / "whole")
    for epochs in (2, 5):
        with pytest.raises(KeyboardInterrupt):
            model.fit(*rows, watch=watch, checkpoint=tmp_path / "c", progress=stop_after(epochs))
    seen = []
    model.fit(*rows, watch=watch, checkpoint=tmp_path / "c", progress=seen.append)
    model.save(tmp_path / "resumed")
    assert seen[0].epochs_done == 6
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()


def test_another_runs_checkpoint_is_refused(digits, tmp_path):
    X, y, path = digits[0].copy(), digits[1], tmp_path / "c"
    model = SpikingClassifier(epochs=2, random_state=0).fit(X, y, checkpoint=path)
    with pytest.raises(InputError, match="other rows or options"):
        SpikingClassifier(epochs=2, random_state=0, l2=1).fit(X, y, checkpoint=path)
    X[700, 3, 3] ^= 1
    with pytest.raises(InputError, match="other rows or options"):
        model.fit(X, y, checkpoint=path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="is damaged"):
        model.fit(X, y, checkpoint=path)


def test_the_commands_rules(ranvier, monkeypatch):
    fit = ["fit", "digits", "--epochs", 6]
    assert ranvier(*fit, "--resume").status == 0
    whole = Path("digits.ranvier").read_bytes()
    ranvier(*fit, "--resume").assert_refused("no checkpoint")
    with monkeypatch.context() as patch:
        patch.setattr(training, "Progress", lambda done, *_: 1 / 0 if done > 3 else patch)
        patch.epochs_done = patch.epochs = patch.loss = 1
        with pytest.raises(ZeroDivisionError):
            ranvier(*fit, "--force")
    ranvier(*fit, "--resume", "--l2", 1).assert_refused("other rows or options")
    assert "before it was resumed" in ranvier(*fit, "--resume").out
    assert Path("digits.ranvier").read_bytes() == whole
    assert sorted(map(str, Path().iterdir())) == ["digits.html", "digits.ranvier"]


@pytest.mark.slow
def test_kills_at_random_moments(ranvier):
    fit = ["fit", "digits", "--epochs", "150"]
    ranvier(*fit, "--out", "whole.ranvier")
    code = (
        "from ranvier.networks import checkpoints as c; c.SECONDS_BETWEEN = 0; "
        "c._MOST_TIME_SHARE = 9; from ranvier.cli import main; main()"
    )
    checkpoint = Path("digits.checkpoint")

    def written():
        return checkpoint.exists() and checkpoint.stat().st_mtime_ns

    for delay in np.random.default_rng(0).uniform(0, 0.1, 3):
        before, process = (
            written(),
            subprocess.Popen([sys.executable, "-c", code, *fit, "--resume"]),
        )
        while written() == before and process.poll() is None:
            time.sleep(0.005)
        time.sleep(delay)
        process.kill()
        assert process.wait() == -signal.SIGKILL
    assert "resumed" in ranvier(*fit, "--resume").out
    assert Path("digits.ranvier").read_bytes() == Path("whole.ranvier").read_bytes()


@pytest.mark.parametrize("room", [1_000, 60_000])
def test_a_full_disk_leaves_the_earlier_files(room, ranvier, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN", np.inf)
    fit = ["fit", "digits", "--epochs", 1, "--hidden", 8, "--force"]
    ranvier(*fit)
    earlier = {path: path.read_bytes() for path in Path().iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        finished = ranvier(*fit, "--seed", 1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    finished.assert_refused("digits.", "too large")
    assert {path: path.read_bytes() for path in Path().iterdir()} == earlier
    assert load("digits.ranvier").random_state == 0
