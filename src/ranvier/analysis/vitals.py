"""Measuring a network at its start, and after a short trial of training."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ranvier.analysis.gradients import engine_gradient
from ranvier.arrays import Array, Floats
from ranvier.errors import DivergenceError
from ranvier.networks import cpu
from ranvier.networks.backend import OptimizerState
from ranvier.networks.network import Network
from ranvier.networks.training import Start, train
from ranvier.readout import log_probabilities

_WATCHED_POTENTIALS, _MOST_WATCHED_ROWS = 2**21, 256
_TRIAL_UPDATES, _LARGEST_BATCH, _TRIAL_ROWS = 120, 512, 4_096
_SURE = 0.999


class LayerVitals(NamedTuple):
    is_symmetric: bool
    size: float
    """The root mean square of its potentials at the first step."""
    firing: float
    dead: float
    """The share of its neurons that never fire."""


class Vitals(NamedTuple):
    input_sizes: Floats
    """The root mean square of each scaled feature's values that are not zero."""
    threshold: float
    before: Sequence[LayerVitals]
    error_shares: Sequence[float]
    """Under backpropagation, the size of each hidden layer's error beside the output's."""
    sure_share: float
    learning_rate: float
    updates: int
    divergence: str | None = None
    recovers: bool = False
    """Whether the trial ends with half the loss of a guess, or less."""
    after: Sequence[LayerVitals] = ()
    projected_movement: float = math.inf
    """The trial's largest relative change in a layer, times the trials in a whole run."""


def _size(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=float))))


def _layers(network: Network, X: Array) -> list[LayerVitals]:
    layers = []
    for (weights, _), potentials in zip(network.layers, cpu.potentials(network, X), strict=False):
        fired = potentials > network.dynamics.neuron.threshold
        is_symmetric = weights.shape[1] > 1 and bool((weights == weights[:, :1]).all())
        dead = float(np.mean(~fired.any(axis=(0, 1))))
        layers.append(LayerVitals(is_symmetric, _size(potentials[:, 0]), float(fired.mean()), dead))
    return layers


def _error_shares(start: Start) -> list[float]:
    """A bias's gradient on one row is the error that reaches its layer."""
    network, examples, recipe, _ = start
    if network.heads:
        return []
    rows, sizes = examples.sample(8), np.zeros(len(network.layers))
    for row in range(len(rows.X)):
        slopes, _ = engine_gradient(network, rows.take(np.array([row])), recipe._replace(dropout=0))
        sizes += [_size(layer.bias) * len(layer.bias) ** 0.5 for layer in slopes.layers]
    return [float(size / sizes[-1]) for size in sizes[:-1] if sizes[-1]]


@np.errstate(over="ignore", invalid="ignore")
def take_vitals(start: Start) -> Vitals:
    network, examples, recipe, plan = start
    row_size = network.dynamics.steps * sum(network.widths[1:])
    X = examples.sample(int(np.clip(_WATCHED_POTENTIALS // row_size, 4, _MOST_WATCHED_ROWS))).X
    scaled = (X.reshape(len(X), -1) - network.scaling.offset) * network.scaling.gain
    squares, counts = np.square(scaled).sum(axis=0), np.count_nonzero(scaled, axis=0)
    [logits] = cpu.respond(network, X, threads=1).logits
    rows, batch_size = examples.sample(_TRIAL_ROWS), min(recipe.batch_size, _LARGEST_BATCH)
    rows = rows.sample(batch_size * _TRIAL_UPDATES)
    batches = math.ceil(len(rows.X) / batch_size)
    planned = plan.epochs * math.ceil(len(examples.X) / recipe.batch_size)
    epochs = math.ceil(min(planned, _TRIAL_UPDATES) / batches)
    vitals = Vitals(
        input_sizes=np.sqrt(squares[counts > 0] / counts[counts > 0]),
        threshold=network.dynamics.neuron.threshold,
        before=_layers(network, X),
        error_shares=_error_shares(start),
        sure_share=float(np.mean(~(log_probabilities(logits).max(axis=1) < math.log(_SURE)))),
        learning_rate=plan.learning_rate,
        updates=epochs * batches,
    )
    trial = Start(
        network,
        rows,
        recipe._replace(batch_size=batch_size),
        plan._replace(epochs=epochs, patience=None),
    )
    try:
        trained, _, history = train(trial, OptimizerState(), threads=1)
    except DivergenceError as error:
        return vitals._replace(divergence=error.symptom)
    chance = math.log(max(2, network.outputs))
    if history.loss[-1] > 2 * max(history.loss[0], chance):
        return vitals._replace(divergence=f"the loss rose to {history.loss[-1]:.3g}")
    moves = [
        _size(new.weights - old.weights) / (_size(old.weights) or 1)
        for old, new in zip(network.layers, trained.layers, strict=True)
    ]
    movement = max(moves) * planned / vitals.updates
    return vitals._replace(
        recovers=history.loss[-1] < chance / 2,
        after=_layers(trained, X),
        projected_movement=movement,
    )
