from pathlib import Path

import numpy as np
import pytest

DEEP = "--hidden " + ",".join(["32"] * 20)
COURSE = (
    "--hidden 10,5 --optimizer sgd --learning-rate 0.01 --epochs 15000 --batch-size full --no-scale"
)


@pytest.mark.parametrize(
    ("arguments", "layer", "cause"),
    [
        ("circles --init zeros", 1, "symmetric weights"),
        ("circles --init random", 2, "exploding activations"),
        (f"circles {COURSE} --init random --seed 3", 3, "saturated output"),
        (f"circles {COURSE} --init random --seed 3", 1, "exploding gradients"),
        ("digits --init he --spike-threshold 50", 1, "silent layer"),
        ("digits --init he --spike-threshold 3", 1, "silent layer"),
        ("digits --no-scale", 0, "unscaled input"),
        (f"digits --model neural --init lecun {DEEP}", 1, "vanishing gradients"),
        (f"digits --model neural --init lecun {DEEP}", 9, "vanishing activations"),
        ("digits --optimizer sgd --learning-rate 100", 4, "diverging learning rate"),
        ("digits --learning-rate 1e-9", 4, "too little training"),
        ("digits --l2 1000", 1, "too much regularisation"),
        ("digits --l2 1000 --learning-rate 0.001", 1, "too much regularisation"),
        ("digits --dropout 0.99 --l2 0.01", 1, "too much regularisation"),
        ("digits --model neural --weight-decay 100", 1, "too much regularisation"),
    ],
)
def test_a_fault_is_diagnosed_and_its_option_cures_it(arguments, layer, cause, ranvier):
    checked = ranvier("check", *arguments.split(), "--json")
    [finding] = [each for each in checked.json["findings"] if each["cause"] == cause]
    assert (checked.status, finding["layer"]) == (1, layer)
    cured = [*arguments.split(), *finding["option"].split()]
    assert ranvier("check", *cured).status == 0
    if DEEP not in arguments:
        assert ranvier("fit", *cured, "--json").json["test"]["accuracy"] > 0.85


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--spike-threshold 0 --seed 0", "always-firing layer"),
        ("--model neural --seed 2", "dead units"),
    ],
)
def test_one_neuron_on_positive_input_fires_always_or_never(options, cause, ranvier):
    np.savez("a", X=np.random.default_rng(0).uniform(1, 2, (200, 1)), y=np.arange(200) % 2)
    checked = ranvier("check", "a.npz", "--hidden", 1, "--no-scale", *options.split(), "--json")
    assert [finding["cause"] for finding in checked.json["findings"]] == [cause]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "arguments",
    [
        "circles",
        f"circles {COURSE} --init he",
        "circles --model spiking",
        "digits",
        "digits --spikes binary",
        "digits --dropout 0.5 --l2 0.7",
        "circles --dropout 0.3 --l2 0.1",
    ],
)
def test_a_sound_network_has_no_finding(arguments, seed, ranvier):
    checked = ranvier("check", *arguments.split(), "--seed", seed, "--json")
    assert (checked.status, checked.json["findings"]) == (0, [])
    assert sum(each["checked"] for each in checked.json["gradients"]) > 40


@pytest.mark.parametrize("model", ["spiking", "neural"])
def test_mnist_has_no_finding(model, ranvier, real_data):
    assert ranvier("check", real_data / "mnist", "--model", model).status == 0


@pytest.mark.parametrize("data", ["circles", "digits"])
def test_fit_reports_the_same_findings(data, ranvier):
    options = [data, "--init", "zeros", "--epochs", 2, "--json"]
    assert ranvier("fit", *options).json["findings"] == ranvier("check", *options).json["findings"]
    assert "Symmetric weights" in Path(f"{data}.html").read_text()


def test_fit_says_when_it_overfits(ranvier):
    np.savez("noise", X=np.random.default_rng(0).normal(size=(300, 20)), y=np.arange(300) % 3)
    assert "It overfits" in ranvier("fit", "noise.npz", "--model", "neural").out
    assert "It overfits" not in ranvier("fit", "digits", "--epochs", 3).out


def test_only_a_network_can_be_checked(ranvier):
    ranvier("check", "circles", "--model", "trees").assert_refused("only neural and spiking")
