"""Measuring a network at its start, and after a short trial of training."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ranvier.analysis.gradients import engine_gradient
from ranvier.arrays import Array, Floats
from ranvier.errors import DivergenceError
from ranvier.networks.backend import OptimizerState, Rows, steps_of, still_rows
from ranvier.networks.network import AnyNetwork, Network
from ranvier.networks.training import Start, score, train
from ranvier.readout import log_probabilities

_WATCHED_POTENTIALS, _MOST_WATCHED_ROWS = 2**21, 256
_TRIAL_UPDATES, _TRIAL_ROWS, _TRIAL_PRODUCTS = 120, 4_096, 2**35
# However small an update is, it takes about as long as this many products.
_LEAST_PRODUCTS = 2**20
SURE = 0.999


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
    learnt: float = 0.0
    """The share of a guess's log loss that the trial removes, with no penalty or dropout."""
    names: Sequence[str] = ()
    """What a user's module calls its hidden layers."""


def root_mean_square(values: Array) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=float))))


def feature_sizes(X: Array) -> Floats:
    rows = X.reshape(len(X), -1)
    squares, counts = np.square(rows).sum(axis=0), np.count_nonzero(rows, axis=0)
    sizes: Floats = np.sqrt(squares[counts > 0] / counts[counts > 0])
    return sizes


def _layers(start: Start, network: AnyNetwork, X: Rows) -> list[LayerVitals]:
    layers, recorded = [], start.backend.potentials(network, X)
    is_live = np.arange(recorded[0].shape[1]) < steps_of(network.dynamics.steps, X)[:, None]
    for weights, potentials in zip(start.network.matrices, recorded, strict=False):
        # A recording may begin in silence, so all its steps count.
        sums = potentials[is_live] if network.dynamics.temporal else potentials[:, 0]
        fired = (potentials[is_live] > network.dynamics.neuron.threshold).reshape(
            -1, weights.shape[1]
        )
        is_symmetric = weights.shape[1] > 1 and bool((weights == weights[:, :1]).all())
        size, dead = root_mean_square(sums), float(np.mean(~fired.any(axis=0)))
        layers.append(LayerVitals(is_symmetric, size, float(fired.mean()), dead))
    return layers


def _error_shares(start: Start) -> list[float]:
    """A bias's gradient on one row is the error that reaches its layer."""
    network, examples, recipe, _, backend, _ = start
    if backend.name != "numba" or not isinstance(network, Network) or network.heads:
        return []
    rows, sizes = examples.sample(8), np.zeros(len(network.layers))
    for row in range(len(rows.X)):
        slopes, _ = engine_gradient(network, rows.take(np.array([row])), recipe._replace(dropout=0))
        sizes += [root_mean_square(layer.bias) * len(layer.bias) ** 0.5 for layer in slopes.layers]
    return [float(size / sizes[-1]) for size in sizes[:-1] if sizes[-1]]


def _trial(start: Start, length: int) -> tuple[Start, int]:
    """Return a short run of training, at the fewest steps, and its number of updates."""
    network, examples, recipe, plan, *_ = start
    dynamics = network.dynamics._replace(steps=plan.early_steps or network.dynamics.steps)
    affordable = _TRIAL_PRODUCTS // int(network.size * steps_of(dynamics.steps, examples.X).mean())
    batch_size = min(recipe.batch_size, int(np.clip(affordable // _TRIAL_UPDATES, 32, 512)))
    usual = int(np.clip(affordable // batch_size, 20, _TRIAL_UPDATES))
    updates = min(_planned_updates(start), usual * (length if usual == _TRIAL_UPDATES else 1))
    rows = examples.sample(min(_TRIAL_ROWS, batch_size * max(1, updates // 3)))
    batches = math.ceil(len(rows.X) / batch_size)
    plan = plan._replace(epochs=math.ceil(updates / batches), patience=None, early_steps=None)
    recipe, network = recipe._replace(batch_size=batch_size), replace(network, dynamics=dynamics)
    return Start(network, rows, recipe, plan, start.backend), plan.epochs * batches


def _planned_updates(start: Start) -> int:
    return start.plan.epochs * math.ceil(len(start.examples.X) / start.recipe.batch_size)


def is_brief(start: Start) -> bool:
    """Whether the whole run costs no more than a large network's trial."""
    steps = steps_of(start.network.dynamics.steps, start.examples.X).mean()
    products = max(_LEAST_PRODUCTS, start.network.size * start.recipe.batch_size * steps)
    return start.backend.name == "numba" and products * _planned_updates(start) <= _TRIAL_PRODUCTS


@np.errstate(over="ignore", invalid="ignore")
def take_vitals(start: Start, length: int = 1) -> Vitals:
    """The trial is `length` times the usual one, if the network is small enough."""
    network, examples, _, plan, backend, _ = start
    places = math.prod(network.image[:2]) if network.image else 1
    row_size = steps_of(network.dynamics.steps, examples.X).max() * sum(network.widths[1:]) * places
    watched = examples.sample(int(np.clip(_WATCHED_POTENTIALS // row_size, 8, _MOST_WATCHED_ROWS)))
    X, shares = watched.X, np.unique_counts(watched.labels).counts / len(watched.labels)
    guess = float(shares @ np.log(shares)) or -1
    (trial, updates), chance = _trial(start, length), math.log(max(2, network.outputs))
    try:
        trained, _, history = train(trial, OptimizerState())
        trained, loss = replace(trained, dynamics=network.dynamics), history.loss[-1]
        divergence = (
            f"the loss rose to {loss:.3g}" if loss > 2 * max(history.loss[0], chance) else None
        )
    except DivergenceError as error:
        trained, loss, divergence = network, math.inf, error.symptom
    moves = [
        root_mean_square(new - old) / (root_mean_square(old) or 1)
        for old, new in zip(network.matrices, trained.matrices, strict=True)
    ]
    # Batch norm has no figures to go by until it has trained.
    after, first = _layers(start, trained, X), trained if network.image else network
    rows = still_rows(X, _MOST_WATCHED_ROWS)
    [logits] = backend.respond(first, X).logits
    return Vitals(
        input_sizes=feature_sizes(network.scaling.apply(rows.reshape(len(rows), -1))),
        threshold=network.dynamics.neuron.threshold,
        before=[] if network.image and divergence else _layers(start, first, X),
        error_shares=_error_shares(start),
        sure_share=float(np.mean(~(log_probabilities(logits).max(axis=1) < math.log(SURE)))),
        learning_rate=plan.learning_rate,
        updates=updates,
        divergence=divergence,
        recovers=loss < chance / 2,
        after=after,
        projected_movement=max(moves) * _planned_updates(start) / updates,
        learnt=1 - score(trained, watched, backend).log_likelihood / guess,
    )
