"""`ranvier.nn`, and the checks on a user's own module."""

import copy

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

from ranvier import InputError, check_gradients, check_health
from ranvier.networks.neuron import Neuron, fire
from ranvier.nn import LIF, Head, LocalLayer, SpikingLayer


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("graded", [True, False])
def test_the_neuron_follows_the_equations(graded):
    neuron, carried, potentials = LIF(graded=graded), None, []
    for _ in range(5):
        spikes, potential, carried, _ = neuron(torch.tensor([0.6], requires_grad=True), carried)
        assert [spikes, carried] == list(fire(potential, Neuron(0.5, 1, graded)))
        potentials.append(potential.item())
    assert_allclose(potentials, [0.6, 0.9, 1.05, 0.6, 0.9], 1e-6)


@pytest.mark.parametrize("is_local", [True, False])
def test_no_gradient_crosses_a_local_layer_or_its_steps(is_local):
    layer = LocalLayer(nn.Linear(3, 9), Head(9, 2)) if is_local else SpikingLayer(nn.Linear(3, 9))
    x, carried = torch.randn(4, 3, requires_grad=True), torch.randn(4, 9, requires_grad=True)
    step = layer(x, carried)
    (step.logits if is_local else step.spikes).sum().backward()
    assert layer.synapses.weight.grad.any()
    crosses = [
        x.grad is not None,
        carried.grad is not None,
        step.spikes.requires_grad,
        step.carried.requires_grad,
    ]
    assert crosses == [not is_local] * 4


def test_modules_keep_no_state_and_follow_the_usual_calls():
    layer, x = LocalLayer(nn.Conv2d(1, 4, 3), Head(4, 3, grid=2, hidden=5)), torch.randn(6, 1, 8, 8)
    other = copy.deepcopy(layer)
    in_training = layer(x).logits
    first = layer.eval()(x).logits
    assert torch.equal(layer(x).logits, first)
    assert not torch.allclose(first, in_training)
    other.load_state_dict(layer.state_dict())
    assert torch.allclose(
        other.to(torch.float64).eval()(x.double()).logits, first.double(), atol=1e-5
    )
    assert check_gradients(layer, x, torch.arange(6) % 3, coordinates=5)


class WrongSquare(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(context, slope):
        return slope * context.saved_tensors[0]


def perceptron():
    hidden = [
        nn.Linear(64, 30),
        nn.ReLU(),
        nn.Dropout(0.3),
        nn.Linear(30, 30),
        nn.BatchNorm1d(30),
        nn.ReLU(),
    ]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(30, 10))


def test_any_module_has_its_gradient_checked(digits):
    module, X, y = perceptron(), digits[0] / 16, digits[1]
    before = copy.deepcopy(module.state_dict())
    assert check_gradients(module, X, y, coordinates=10)
    assert all(torch.equal(before[name], value) for name, value in module.state_dict().items())
    module[2].forward = WrongSquare.apply
    assert check_gradients(module, X[:9], lambda out: out.sin().sum(), coordinates=10).faulty == [
        "1.weight",
        "1.bias",
    ]
    with pytest.raises(InputError, match="from 0 to 9"):
        check_gradients(module, X, y + 10)


@pytest.mark.parametrize(
    ("spoil", "unit", "causes"),
    [
        (lambda module: None, 16, []),
        (lambda module: None, 0.1, [(0, "unscaled input")]),
        (lambda module: nn.init.constant_(module[4].weight, 0.1), 16, [(2, "symmetric weights")]),
        (lambda module: nn.init.constant_(module[1].bias, -9), 16, [(1, "dead units")]),
        (
            lambda module: nn.init.normal_(module[1].weight, std=50),
            16,
            [(1, "exploding activations")],
        ),
    ],
)
def test_any_module_has_its_health_checked(spoil, unit, causes, digits):
    spoil(module := perceptron())
    found = [
        finding[:2] for finding in check_health(module, digits[0] / np.float32(unit), digits[1])
    ]
    assert found[:1] == causes


class Written(nn.Module):
    """Two layers, with what lies between them written as a function."""

    def __init__(self, between, first=None):
        super().__init__()
        self.first, self.between, self.last = first or nn.Linear(64, 32), between, nn.Linear(32, 10)

    def forward(self, x):
        return self.last(self.between(self.first(x.float().flatten(1))))


@pytest.mark.parametrize(
    ("build", "causes"),
    [
        (lambda: Written(lambda x: x.relu() + torch.zeros(32)), []),
        (lambda: Written(torch.relu, nn.Linear(64, 32).requires_grad_(False)), []),
        (lambda: Written(lambda x: torch.relu(x - 9)), ["dead units"]),
        (lambda: Written(lambda x: x.relu().detach()), ["vanishing gradients"]),
        (lambda: Written(lambda step: step.spikes, SpikingLayer(nn.Linear(64, 32))), []),
    ],
)
def test_modules_as_people_write_them(build, causes, digits):
    module, X, y = build(), digits[0] / 4, digits[1]
    assert [finding.cause for finding in check_health(module, X, y)] == causes
    assert check_gradients(module, X, y, coordinates=10).passed == (
        causes != ["vanishing gradients"]
    )


@pytest.mark.parametrize("y", [np.arange(9), np.arange(11), np.eye(10), list("abcdefghij")])
def test_labels_that_do_not_fit_are_refused(y, digits):
    with pytest.raises(InputError, match="a class number for each of 10 rows"):
        check_health(perceptron(), digits[0][:10], y)


def stack(depth, unit, *ending):
    hidden = [part for _ in range(depth) for part in (nn.Linear(64, 64), unit())]
    return nn.Sequential(*hidden, nn.Linear(64, 10), *ending)


def initialised(module, fill):
    for name, weights in module.named_parameters():
        (nn.init.zeros_ if "bias" in name else fill)(weights)
    return module


class Residual(nn.Module):
    """The branch ends in a part that starts at zero."""

    def __init__(self, last):
        super().__init__()
        self.branch = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), initialised(last, nn.init.zeros_))
        self.last = nn.Linear(64, 10)

    def forward(self, x):
        return self.last(x + self.branch(x))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: stack(1, nn.ReLU, nn.Softmax(1)), "ends in a softmax"),
        (lambda: stack(1, nn.ReLU, nn.ReLU()), "ends in a ReLU"),
        (lambda: stack(1, nn.ReLU).requires_grad_(False), "Frozen parameters"),
        (lambda: initialised(stack(10, nn.Sigmoid), nn.init.kaiming_normal_), "its 10 sigmoids"),
        (lambda: stack(20, nn.ReLU), "kaiming_normal_"),
        (lambda: initialised(stack(2, nn.Sigmoid), nn.init.zeros_), "neurons of module[0] start"),
        (lambda: stack(1, nn.ReLU, nn.LogSoftmax(1)), None),
        (lambda: stack(8, nn.ReLU), None),
        (lambda: stack(4, nn.Sigmoid), None),
        (lambda: Residual(nn.Linear(64, 64)), None),
        (lambda: Residual(nn.BatchNorm1d(64)), None),
    ],
)
def test_common_slips_are_named_and_sound_designs_are_not(build, words, digits):
    found = check_health(build(), digits[0].reshape(-1, 64) / 16, digits[1])
    assert [words in str(finding) for finding in found] == [True] if words else not found


def test_layers_in_a_plain_list_are_named(digits):
    module = Written(torch.relu)
    module.aliases = [module.first]
    assert check_health(module, digits[0] / 4, digits[1]) == []
    module.extra = [nn.Linear(32, 32)]
    [finding] = check_health(module, *digits[:2])
    assert "module.extra keeps layers in a plain list" in finding.evidence
    with pytest.raises(InputError, match=r"module\.extra .* nn\.ModuleList"):
        check_gradients(module, *digits[:2])


@pytest.mark.parametrize("check", [check_health, check_gradients])
def test_a_missing_value_is_refused_by_its_row(check):
    X = np.ones((1_000, 64))
    X[701, 5] = np.nan
    with pytest.raises(InputError, match=r"X\[701\] has a NaN"):
        check(perceptron(), X, np.arange(1_000) % 10)
