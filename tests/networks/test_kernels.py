"""The kernels against the NumPy reference, on random networks."""

import copy
import itertools
from dataclasses import replace

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal

from ranvier.networks import cpu
from ranvier.networks.backend import Batches, Examples, OptimizerState, Recipe
from ranvier.networks.cpu.narrow import is_narrow
from ranvier.networks.network import Dense, Dynamics, Network
from ranvier.networks.neuron import Neuron
from ranvier.networks.scaling import Scaling

NO_SHIFTS = np.empty((0, 2), np.int64)


def random_case(
    seed, dtype="float64", rule=None, sizes=(1, 2, 17, 37, 64, 65, 130, 200), classes=(1, 3, 10, 70)
):
    """Return a network, examples, a recipe, and three batches of which the last is short."""
    rng = np.random.default_rng(seed)

    def pick(*values):
        return values[rng.integers(len(values))]

    def dense(inputs, outputs):
        weights = rng.normal(0, 1.7 / np.sqrt(inputs), (inputs, outputs))
        return Dense(weights.astype(dtype), rng.normal(0, 0.3, outputs).astype(dtype))

    local = (rule or pick("local", "local", "backprop")) == "local"
    widths = [pick(*sizes) for _ in range(pick(2, 3, 4, 5))]
    outputs, batch_size = pick(*classes), pick(1, 7, 16, 50, 128, 150, 300)
    neuron = Neuron(pick(0, 0.5, 1), pick(0, 0.3, 1), pick(True, False))
    network = Network(
        Scaling(rng.normal(size=widths[0]) * pick(0, 0.1), rng.uniform(0.1, 0.5, widths[0])),
        tuple(itertools.starmap(dense, itertools.pairwise([*widths, outputs]))),
        tuple(dense(width, outputs) for width in widths[1:] if local),
        Dynamics(neuron, pick(1, 2, 7, 19), pick("mean", "last")) if local else Dynamics(),
    )
    sizes = np.array([batch_size, batch_size, batch_size // 3 + 1])
    rows = sizes.sum()
    X = rng.uniform(0, 6, (rows, widths[0])) * (rng.random((rows, widths[0])) < pick(0.2, 1))
    examples = Examples(
        X.astype(pick("u1", "f4", "f8")),
        rng.integers(max(2, outputs), size=rows),
        rng.uniform(0.5, 1.5, rows),
    )
    recipe = Recipe(pick(True, False), pick(0, 0.1), pick(0, 0.01), pick(0, 0.3), batch_size, 0)
    batches = Batches(rng.permutation(rows), NO_SHIFTS, sizes, np.array([0.01, 0.02, 0.005]))
    return network, examples, recipe, batches


def learn(network, examples, recipe, batches, threads=1):
    trainer = cpu.Trainer(network, examples, recipe, OptimizerState(), threads)
    tally = trainer.learn(batches)
    return trainer.network, tally


def arrays(network):
    return [array for layer in network.layers + network.heads for array in layer]


def assert_learns_as_reference(network, examples, recipe, batches, tolerance):
    trained, tally = learn(network, examples, recipe, batches, threads=2)
    expected, optimizer, start = copy.deepcopy(network), reference.Optimizer(recipe), 0
    for batch, (size, rate) in enumerate(zip(batches.sizes, batches.rates, strict=True)):
        state = OptimizerState(rows_seen=start)
        masks = cpu.Trainer(network, examples, recipe, state, 1).dropout_masks(size)
        own = examples.take(batches.rows[start : start + size])
        losses, slopes = reference.gradients(expected, *own[:3], masks)
        assert_allclose(tally.loss[batch, -len(losses) :] / size, losses, tolerance, tolerance)
        squares = sum(np.sum(layer.weights**2) for layer in expected.layers)
        assert tally.squares[batch] == pytest.approx(squares, tolerance)
        optimizer.step(expected, slopes, rate)
        start += size
    for got, wanted in zip(arrays(trained), arrays(expected), strict=True):
        assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("seed", range(60))
def test_training_matches_the_reference_in_float64(seed):
    assert_learns_as_reference(*random_case(seed), tolerance=1e-8)


@pytest.mark.parametrize("seed", range(100, 130))
def test_training_matches_the_reference_in_float32(seed):
    # One step of descent: Adam, or a later step, magnifies a rounding that flips a spike.
    network, examples, recipe, batches = random_case(seed, "float32")
    first = Batches(batches.rows[: recipe.batch_size], NO_SHIFTS, batches.sizes[:1], np.ones(1))
    assert_learns_as_reference(network, examples, recipe._replace(adam=False), first, 3e-4)


@pytest.mark.parametrize("seed", range(200, 230))
def test_answers_potentials_and_firing_match_the_reference(seed):
    network, (X, *_), _, _ = random_case(seed)
    *hidden, (_, output, _) = reference.run(network, X)
    heads = [
        np.maximum(u, 0) @ head.weights + head.bias
        for (_, u, _), head in zip(hidden, network.heads, strict=False)
    ]
    logits, firing = cpu.respond(network, X, threads=3, heads=True)
    expected = [reference.read_out(network, each) for each in [*heads, output]]
    assert_allclose(logits, expected, atol=1e-9)
    assert_allclose(firing, [np.mean(spikes != 0) for _, _, spikes in hidden])
    assert_array_equal(cpu.respond(network, X, threads=1).logits, logits[-1:])
    for got, (_, u, _) in zip(cpu.potentials(network, X), hidden, strict=True):
        assert_allclose(got, u.swapaxes(0, 1), atol=1e-9)


@pytest.mark.parametrize("seed", range(300, 330))
def test_threads_do_not_change_the_result(seed):
    case = random_case(seed, "float32")
    alone, _ = learn(*case)
    for threads in (2, 3, 8):
        together, _ = learn(*case, threads=threads)
        for got, wanted in zip(arrays(together), arrays(alone), strict=True):
            assert_array_equal(got, wanted)


@pytest.mark.parametrize("seed", range(400, 410))
@pytest.mark.parametrize("rule", ["local", "backprop"])
def test_a_later_layer_reaches_an_earlier_one_only_by_backpropagation(seed, rule):
    network, examples, recipe, batches = random_case(seed, "float32", rule)
    first, *later = network.layers
    other = replace(network, layers=(first, *(Dense(-w, b + 1) for w, b in later)))
    ours, theirs = (learn(each, examples, recipe, batches, 2)[0] for each in (network, other))
    assert not np.array_equal(ours.layers[0].weights, first.weights)
    assert np.array_equal(np.vstack(ours.layers[0]), np.vstack(theirs.layers[0])) == (
        rule == "local"
    )


@pytest.mark.parametrize("shape", [(9, 11), (12, 5, 3)])
@pytest.mark.parametrize("threads", [1, 2])
def test_a_shift_moves_the_image_and_fills_with_zeros(shape, threads):
    rng = np.random.default_rng(0)
    images, shifts = rng.random((128, *shape)), rng.integers(-3, 4, (128, 2))
    padded = np.pad(images, [(0, 0), (3, 3), (3, 3), (0, 0)][: images.ndim])
    moved = np.stack([
        image[3 - down :][: shape[0], 3 - right :][:, : shape[1]]
        for image, (down, right) in zip(padded, shifts, strict=True)
    ])  # fmt: skip
    pixels = images[0].size
    layers = [Dense(rng.normal(size=s), np.zeros(s[1])) for s in [(pixels, 200), (200, 3)]]
    network = Network(Scaling.uniform(pixels, 0.1), tuple(layers), (), Dynamics())
    examples = Examples(images, rng.integers(3, size=128), np.ones(128))
    batches = Batches(np.arange(128), NO_SHIFTS, np.array([128]), np.array([0.1]))
    recipe = Recipe(False, 0, 0, 0, 128, 0)
    got, _ = learn(network, examples, recipe, batches._replace(shifts=shifts), threads)
    wanted, _ = learn(network, examples._replace(X=moved), recipe, batches)
    assert_array_equal(got.layers[0].weights, wanted.layers[0].weights)


def test_dropout_drops_its_share_independently():
    network, examples, recipe, _ = random_case(0, sizes=[128])
    recipe = recipe._replace(dropout=0.3, seed=5)
    factors = cpu.Trainer(network, examples, recipe, OptimizerState(), 1).dropout_masks(20_000)[0]
    assert set(np.unique(factors)) == {0, 1 / 0.7}
    dropped = factors == 0
    assert_allclose(dropped.mean(axis=0), 0.3, atol=0.015)
    with_next_row = np.corrcoef(np.hstack([dropped[1:], dropped[:-1]]).T)
    assert np.abs(with_next_row - np.eye(256)).max() < 0.04


@pytest.mark.parametrize("seed", range(200, 230))
def test_narrow_networks_match_the_reference(seed):
    case = random_case(seed, rule="backprop", sizes=(1, 2, 5, 10, 17), classes=(1, 3, 10))
    assert is_narrow(case[0])
    assert_learns_as_reference(*case, tolerance=1e-8)
