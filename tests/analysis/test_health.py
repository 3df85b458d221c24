from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import make_moons

from ranvier import NeuralClassifier, SpikingClassifier, check_health
from ranvier.analysis.health import check_fitted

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
        (f"circles {COURSE} --init he --seed 0", 3, "too little training"),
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
        f"circles {COURSE} --init he --learning-rate 0.1",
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


MOONS = make_moons(320, noise=0.25, random_state=0)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"learning_rate": 2, "hidden": None}, "diverging learning rate"),
        ({"learning_rate": 3}, "too high"),
        ({"learning_rate": 10}, "too high"),
        ({"learning_rate": 1e-5}, "too little training"),
        ({"epochs": 1}, "too little training"),
    ],
)
def test_a_run_that_ends_as_a_guess_is_foreseen_and_explained(options, words):
    model = NeuralClassifier(**{"hidden": (16, 8), "random_state": 0} | options)
    findings = check_health(model, *MOONS)
    assert words in str(findings[0]).lower()
    assert findings[0].tried
    assert model.fit(*MOONS).score(*MOONS) < 0.62
    assert check_fitted(model, *MOONS) == findings
    assert model.set_params(**findings[0].change).fit(*MOONS).score(*MOONS) > 0.9


def test_an_output_behind_its_heads_is_named_and_no_cure_is_claimed_untried(digits):
    model = SpikingClassifier(epochs=10, random_state=0).fit(*digits[:2])
    assert check_fitted(model, *digits[:2]) == []
    model.coefs_[-1][:] = np.roll(model.coefs_[-1], 1, axis=1)
    [finding] = check_fitted(model, *digits[:2])
    assert "head scores" in finding.evidence
    assert (finding.layer, finding.option, finding.tried) == (4, "--epochs auto", False)


def test_a_rare_class_raises_no_alarm():
    random = np.random.default_rng(0)
    y = np.arange(5_000) < 25
    X = random.normal(size=(5_000, 4)) + 0.7 * y[:, None]
    assert check_health(NeuralClassifier(hidden=(8,), random_state=0), X, y) == []


def test_features_that_say_nothing_are_suspected():
    X, y = np.repeat(np.arange(100.0), 2)[:, None], np.arange(200) % 2
    [finding] = check_health(NeuralClassifier(hidden=(16,), random_state=0), X, y)
    assert (finding.cause, finding.tried) == ("nothing learnt", False)
    assert "a guess's is 0.693" in finding.evidence


def test_the_cause_follows_the_headline(ranvier):
    lines = ranvier("fit", "digits", "--model", "neural", "--init", "zeros", "--epochs", 1).out
    assert lines.index("Symmetric weights") < lines.index("It classifies")


def test_a_fall_from_the_best_is_dated():
    model = NeuralClassifier(hidden=(16, 8), random_state=0).fit(*MOONS)
    model.coefs_[-1][:], model.history_.loss = 0, [0.7, 0.4, 0.2, 0.69]
    [finding] = check_fitted(model, *MOONS)
    assert finding.cause == "too high a learning rate"
    assert "fell to 0.2 by epoch 3, and rose again to 0.69" in finding.evidence
