"""`check_gradients`, and the losses that a network's kernels must be the gradient of."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ranvier.analysis.differences import GradientReport, Probe, check_function
from ranvier.arrays import Floats
from ranvier.data.recordings import Recordings
from ranvier.errors import InputError
from ranvier.networks import cpu
from ranvier.networks.backend import Batches, Examples, OptimizerState, Recipe, steps_of
from ranvier.networks.classifier import NetworkClassifier
from ranvier.networks.network import Dense, Network
from ranvier.networks.neuron import fire
from ranvier.options import POSITIVE, Option, whole
from ranvier.readout import log_probabilities

_ROWS, _FRAMES = 16, 12
# A step this long leaves the gradient's digits in the change of the weights.
_RATE = 2.0**30


def check_gradients(
    subject: Any,
    first: Any,
    second: Any,
    /,
    *,
    epsilon: float = 1e-5,
    tolerance: float = 1e-6,
    coordinates: int = 100,
    random_state: int | None = 0,
) -> GradientReport:
    """Compare a gradient with central differences in float64, parameter by parameter.

    `check_gradients(model, X, y)` checks a network, fitted or not, on a few of the rows. The
    model may be any `torch.nn.Module`: it returns logits, or y maps its output to a loss.

    `check_gradients(function, gradient, parameters)` checks your own. `parameters` is an array,
    or a list or dictionary of arrays; `function(parameters)` returns a number; `gradient` has the
    form of `parameters`, or is a function that returns that. NumPy's global generator is reset
    before each call, which freezes dropout that draws from it.

    A parameter with more than `coordinates` values is sampled. The `tolerance` is widened by the
    loss's own rounding, so a tiny gradient may pass with a larger relative error.
    """
    Option(POSITIVE, "").check("epsilon", epsilon)
    Option(POSITIVE, "").check("tolerance", tolerance)
    Option(whole(1, 10**12), "").check("coordinates", coordinates)
    probe = Probe(epsilon, tolerance, coordinates, np.random.default_rng(random_state))
    if isinstance(subject, NetworkClassifier):
        start = subject.start(first, second, fitted=True)
        if start.backend.name == "numba" and isinstance(start.network, Network):
            return check_network(start.network, _few(start.examples, _ROWS), start.recipe, probe)
        from ranvier.analysis.modules import check_estimator

        return check_estimator(start._replace(examples=_few(start.examples, _ROWS // 4)), probe)
    if hasattr(subject, "named_parameters"):
        from ranvier.analysis.modules import check_module

        return check_module(subject, first, second, probe)
    if not callable(subject):
        raise InputError(f"check_gradients takes a network or a function, not {subject!r}.")
    return check_function(subject, first, second, probe)


def _few(examples: Examples, rows: int) -> Examples:
    """Recordings are cut short too."""
    few = examples.sample(rows)
    if isinstance(few.X, Recordings):
        return few._replace(X=replace(few.X, lengths=np.minimum(few.X.lengths, _FRAMES)))
    return few


def engine_gradient(
    network: Network, examples: Examples, recipe: Recipe
) -> tuple[Network, list[Floats]]:
    """Return what the kernels descend by on one batch, as a network, and its dropout masks."""
    rows = len(examples.X)
    recipe = recipe._replace(adam=False, batch_size=rows)
    trainer = cpu.Trainer(network, examples, recipe, OptimizerState(), threads=1)
    masks, no_shifts = trainer.dropout_masks(rows), np.empty((0, 2), np.int64)
    trainer.learn(Batches(np.arange(rows), no_shifts, np.array([rows]), np.array([_RATE])))
    with np.errstate(invalid="ignore"):
        return network.map(lambda old, new: (old - new) / _RATE, trainer.network), masks


def check_network(
    network: Network, examples: Examples, recipe: Recipe, probe: Probe
) -> GradientReport:
    network = network.in_float64()
    slopes, masks = engine_gradient(network, examples, recipe)
    losses = (_local_losses if network.heads else _whole_losses)(network, examples, masks)
    checks = []
    for kind in ("layer", "head", "loop"):
        pairs = zip(getattr(network, f"{kind}s"), getattr(slopes, f"{kind}s"), losses, strict=False)
        for number, (layer, slope, loss) in enumerate(pairs, 1):
            name = "output" if number == len(losses) else f"{kind} {number}"
            penalised = functools.partial(_penalised, loss, layer.weights, recipe.l2)
            checks.append(probe.check(f"{name} weights", penalised, layer.weights, slope.weights))
            if layer.bias.size:
                checks.append(probe.check(f"{name} bias", loss, layer.bias, slope.bias))
    return GradientReport(checks)


def _penalised(loss: Callable[[], float], weights: Floats, l2: float) -> float:
    return loss() + (l2 and l2 / 2 * float(np.square(weights).sum()))


def _cross_entropy(logits: Floats, examples: Examples) -> float:
    """Average over the rows of logits[rows, steps, outputs], and over each one's own steps."""
    own = log_probabilities(logits)[np.arange(len(logits)), :, examples.labels]
    lengths = steps_of(logits.shape[1], examples.X)[:, None]
    shares = (np.arange(logits.shape[1]) < lengths) / lengths * examples.weights[:, None]
    return -float(np.sum(own * shares)) / len(own)


def _inputs(network: Network, examples: Examples) -> Floats:
    X = examples.X
    return network.scaling.apply(
        X.padded() if isinstance(X, Recordings) else X.reshape(len(X), 1, -1)
    )


def _leaked(values: Floats, leak: float) -> Floats:
    """Add to each step of values[rows, steps, width] what is left of those before."""
    summed = values.copy()
    for step in range(1, values.shape[1]):
        summed[:, step] += leak * summed[:, step - 1]
    return summed


def _apply(layer: Dense, x: Floats) -> Floats:
    sums: Floats = (x.reshape(-1, x.shape[2]) @ layer.weights).reshape(*x.shape[:2], -1)
    return sums + layer.bias


def _whole_losses(
    network: Network, examples: Examples, masks: Sequence[Floats]
) -> list[Callable[[], float]]:
    """Under backpropagation all layers share one loss; each starts from its own input."""

    def forward(number: int, x: Floats) -> Floats:
        return np.maximum(_apply(network.layers[number], x), 0) * masks[number][:, None]

    def loss(first: int) -> float:
        x = functools.reduce(lambda x, n: forward(n, x), range(first, len(masks)), inputs[first])
        return _cross_entropy(_apply(network.layers[-1], x), examples)

    inputs = [_inputs(network, examples)]
    for number in range(len(masks)):
        inputs.append(forward(number, inputs[-1]))
    return [functools.partial(loss, first) for first in range(len(inputs))]


def _local_losses(
    network: Network, examples: Examples, masks: Sequence[Floats]
) -> list[Callable[[], float]]:
    """Each layer's loss. Spikes and carried potentials are held constant."""
    neuron, potentials = network.dynamics.neuron, cpu.potentials(network, examples.X)
    inputs = [_inputs(network, examples), *(fire(u, neuron)[0] for u in potentials)]
    output = _leaked(_apply(network.layers[-1], inputs[-1]), neuron.leak)
    echoes = [np.pad(spikes, [(0, 0), (1, 0), (0, 0)])[:, :-1] for spikes in inputs[1:]]
    if network.dynamics.trace:
        inputs[:-1] = [_leaked(x, neuron.leak) for x in inputs[:-1]]

    def current(number: int) -> Floats:
        own = _apply(network.layers[number], inputs[number])
        return (
            own + echoes[number] @ network.loops[number].weights
            if number < len(network.loops)
            else own
        )

    carried = [u - current(number) for number, u in enumerate([*potentials, output])]

    def loss(number: int) -> float:
        u = carried[number] + current(number)
        if number < len(masks):
            u = _apply(network.heads[number], np.maximum(u, 0) * masks[number][:, None])
        return _cross_entropy(u, examples)

    return [functools.partial(loss, number) for number in range(len(inputs))]
