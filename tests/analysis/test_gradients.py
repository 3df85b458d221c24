import numpy as np
import pytest
from scipy.special import expit

from ranvier import InputError, NeuralClassifier, SpikingClassifier, check_gradients
from ranvier.analysis import gradients


@pytest.mark.parametrize("seed", range(200))
def test_a_correct_network_raises_no_alarm(seed):
    rng = np.random.default_rng(seed)

    def pick(*values):
        return values[rng.integers(len(values))]

    options = {
        "hidden": [pick(1, 3, 10, 70) for _ in range(pick(1, 2, 3, 6))],
        "init": pick("he", "auto", "lecun", "random"),
        "dropout": pick(0, 0.2, 0.6),
        "l2": pick(0, 0.7, 50),
        "random_state": seed,
    }
    model = NeuralClassifier(rule=pick("backprop", "backprop", "local"), **options)
    if seed % 2:
        dynamics = {"steps": pick(1, 3, 7), "leak": pick(0, 0.5, 1), "spike_threshold": pick(0, 1)}
        model = SpikingClassifier(spikes=pick("graded", "binary"), **dynamics, **options)
    X = rng.normal(size=(30, pick(1, 5, 70))) * pick(1, 100)
    y = np.arange(30) % pick(2, 3, 7)
    if seed % 5 == 0 and options["init"] != "random":
        model.set_params(epochs=5).fit(X, y)
    report = check_gradients(model, X, y, coordinates=10)
    assert report.passed, str(report)


@pytest.mark.parametrize("kind", [NeuralClassifier, SpikingClassifier])
def test_a_fault_in_the_kernels_would_be_named(kind, digits, monkeypatch):
    engine_gradient = gradients.engine_gradient

    def slightly_wrong(*arguments):
        slopes, masks = engine_gradient(*arguments)
        slopes.layers[1].weights[:] *= 1.001
        return slopes, masks

    monkeypatch.setattr(gradients, "engine_gradient", slightly_wrong)
    assert check_gradients(kind(), *digits[:2], coordinates=10).faulty == ["layer 2 weights"]


def hand_written(seed, fault=None):
    """A network with L2 and dropout from NumPy's global generator, as students write it."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(12, 4)), rng.integers(2, size=12)

    def forward(p):
        mask = (np.random.rand(12, 6) > 0.3) / 0.7  # noqa: NPY002
        first = np.maximum(X @ p["W1"] + p["b1"], 0) * mask
        second = np.maximum(first @ p["W2"] + p["b2"], 0)
        return mask, first, second, second @ p["W3"]

    def loss(p):
        return np.logaddexp(0, (1 - 2 * y) * forward(p)[-1]).mean() + 0.05 * np.sum(p["W2"] ** 2)

    def gradient(p):
        mask, first, second, logits = forward(p)
        top = (expit(logits) - y) / 12
        middle = np.outer(top, p["W3"]) * (second > 0)
        bottom = middle @ (p["W2"].T if fault != "transpose" else p["W2"]) * (first > 0)
        bottom *= 1 if fault == "mask" else mask
        return {
            "W1": X.T @ bottom,
            "b1": bottom.sum(0) * (-1 if fault == "sign" else 1),
            "W2": first.T @ middle + (0 if fault == "l2" else 0.1 * p["W2"]),
            "b2": middle.sum(0),
            "W3": top @ second * (1.01 if fault == "factor" else 1),
        }

    shapes = {"W1": (4, 6), "W2": (6, 6), "W3": 6}
    weights = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    return loss, gradient, weights | {"b1": np.zeros(6), "b2": np.zeros(6)}


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("fault", "where"),
    [
        (None, []),
        ("factor", ["W3"]),
        ("sign", ["b1"]),
        ("l2", ["W2"]),
        ("transpose", ["W1", "b1"]),
        ("mask", ["W1", "b1"]),
    ],
)
def test_planted_faults_are_found_in_the_right_parameter(fault, where, seed):
    assert check_gradients(*hand_written(seed, fault)).faulty == where


def test_kinks_and_jumps_are_set_aside_and_counted():
    x = np.array([0, 1e-6, 1e-5 / 3, -8e-6, 0.5, 2])
    report = check_gradients(lambda x: np.maximum(x, 0).sum() + (x[5] > 2), x > 0, x)
    assert report.parameters[0][1::3] == (True, 5)
    assert not check_gradients(lambda x: np.abs(x).sum(), [1.0], [0.0]).passed  # Nothing is shown.


def test_a_large_parameter_is_sampled_and_a_list_is_named_by_place():
    arrays = [np.ones((300, 300)), np.ones(2)]
    report = check_gradients(
        lambda p: np.sum(p[0] ** 2) + p[1].sum(), lambda p: [2 * p[0], 2 * p[1]], arrays
    )
    assert report.faulty == ["parameters[1]"]
    assert 90 < report.parameters[0].checked <= 100


@pytest.mark.parametrize(
    ("function", "gradient", "cause"),
    [
        (lambda p: np.nan, {"w": [1, 1]}, "returned NaN"),
        (lambda p: p["w"], {"w": [1, 1]}, r"array of shape \(2,\)"),
        (lambda p: None, {"w": [1, 1]}, "returned None"),
        (lambda p: np.float32(1), {"w": [1, 1]}, "float32"),
        (lambda p: np.random.default_rng().random(), {"w": [1, 1]}, "two values"),
        (lambda p: 0.0, {"w": [[1, 1]]}, r"gradient of w has the shape \(1, 2\)"),
        (lambda p: 0.0, {"w": [1, np.nan]}, "gradient of w has NaN"),
        (lambda p: 0.0, {"dw": [1, 1]}, "has no w"),
    ],
)
def test_bad_input(function, gradient, cause):
    with pytest.raises(InputError, match=cause):
        check_gradients(function, gradient, {"w": [1, 2]})
