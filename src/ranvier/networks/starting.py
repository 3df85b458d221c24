"""From settled options to a first network, and to the plan for training it."""

import math
from typing import Any

import numpy as np

from ranvier.data.recordings import Recordings
from ranvier.errors import InputError
from ranvier.memory import check_fits
from ranvier.networks import initialisers
from ranvier.networks.backend import Recipe, Rows, steps_of, still_rows
from ranvier.networks.network import AnyNetwork, Dense, Dynamics, Network, TorchNetwork, pools
from ranvier.networks.options import FORWARD_FORWARD, LEARNING_RATES, WEIGHT_DECAY
from ranvier.networks.rows import check_finite, column_extremes
from ranvier.networks.scaling import Scaling, channel_scaling, fit_scaling
from ranvier.networks.schedule import Plan
from ranvier.networks.teaching import UNLABELLED_RATIO
from ranvier.options import listed

MOST_WEIGHTS = 10**9
_COPIES_OF_WEIGHTS = 6  # The first, the present and the last, the gradient and two moments.
_USUAL_PATIENCE = 10
_MOST_USUAL_CHANNELS, _SAMPLED_FRAMES = 4, 4_096


def check_images(options: Any, shape: tuple[int, ...]) -> None:
    uses = {
        "`architecture` resnet": options.architecture == "resnet",
        f"`shift` {options.shift}": options.shift,
        "`flip`": options.flip,
    }
    if not (what := next((name for name, used in uses.items() if used), None)):
        return
    if options.temporal:
        raise InputError(f"{what} needs still images, not time series.")
    if len(shape) not in (3, 4):
        raise InputError(
            f"{what} needs images, as X[n, height, width] or X[n, height, width, channels]; X has "
            f"the shape {shape}."
        )
    if len(shape) == 4 and shape[1] <= _MOST_USUAL_CHANNELS < shape[3]:
        raise InputError(
            f"X has the shape {shape}, with the channels first. They go last: pass "
            "X.transpose(0, 2, 3, 1)."
        )
    if options.shift >= min(shape[1:3]):
        raise InputError(f"`shift` {options.shift} needs images larger than that; X is {shape}.")
    halvings = sum(pools(listed(options.hidden))) * (options.architecture == "resnet")
    if min(shape[1:3]) < 2**halvings:
        raise InputError(
            f"images of {shape[1]} x {shape[2]} are too small for the pooling, which halves them "
            f"{halvings} times. Give `hidden` fewer layers that widen."
        )


def _check_memory(options: Any, rows: Rows, dynamics: Dynamics, weights: int) -> None:
    """The estimates err low: only what cannot fit is refused."""
    hidden, size = listed(options.hidden), np.dtype(options.dtype).itemsize
    check_fits(_COPIES_OF_WEIGHTS * weights * size, "training", "Make `hidden` narrower.")
    through_time = options.rule == "backprop" and (dynamics.temporal or dynamics.steps > 1)
    if options.architecture == "resnet" or through_time:
        places = math.prod(rows.shape[1:3]) if options.architecture == "resnet" else 1
        neurons = np.maximum(1, places // 4 ** np.cumsum(pools(hidden))) * np.array(hidden, float)
        steps = int(steps_of(dynamics.steps, rows).max()) if through_time else 1
        batch = min(options.batch_size or len(rows), len(rows))
        check_fits(2 * size * batch * steps * neurons.sum(), "a batch", "Lower `batch_size`.")


def first_network(
    options: Any,
    dynamics: Dynamics,
    rows: Rows,
    threads: int,
    outputs: int,
    seed: int,
) -> AnyNetwork:
    if isinstance(rows, Recordings):
        check_finite(rows, threads)
        is_dense = np.mean(rows.sample_frames(_SAMPLED_FRAMES // 8) != 0) > 0.5
        trace = is_dense and options.rule == "local" if options.trace is None else options.trace
        dynamics = dynamics._replace(trace=bool(trace))
    X = still_rows(rows, _SAMPLED_FRAMES)
    extremes = column_extremes(X, threads)
    hidden, is_resnet = tuple(map(int, listed(options.hidden))), options.architecture == "resnet"
    shapes = initialisers.layer_shapes(
        ((*X.shape, 1)[3] if is_resnet else X[0].size, *hidden, outputs)
    )
    weights = sum(map(math.prod, shapes)) * (9 if is_resnet else 1)
    weights += sum(hidden) * outputs * (options.rule == "local")
    if (weights := weights + sum(width**2 for width in hidden) * options.recurrent) > MOST_WEIGHTS:
        raise InputError(
            f"the network would have {weights:,} weights; the limit is {MOST_WEIGHTS:,}. "
            "Make `hidden` narrower."
        )
    _check_memory(options, rows, dynamics, weights)
    scaling = Scaling.uniform(X[0].size)
    if options.scale:
        scaling = channel_scaling(X) if is_resnet else fit_scaling(X, *extremes)
    if is_resnet or options.rule in FORWARD_FORWARD:
        from ranvier.networks.torch.models import with_first_weights

        kind = (options.architecture, options.rule, X.shape[1:], hidden, outputs, options.dtype)
        return with_first_weights(TorchNetwork(scaling, dynamics, *kind, {}), options.init, seed)
    random = np.random.RandomState(seed)
    head_shapes = [(width, outputs) for width in hidden if options.rule == "local"]
    network = Network(
        scaling,
        initialisers.draw_layers(options.init, shapes, options.dtype, random),
        initialisers.draw_layers(options.init, head_shapes, options.dtype, random),
        dynamics,
        # Loops start at zero, so they can only add to what the layers learn without them.
        tuple(
            Dense(np.zeros((width, width), options.dtype), np.zeros(0, options.dtype))
            for width in hidden * options.recurrent
        ),
    )
    return initialisers.calibrate(network, X) if options.init == "auto" else network


def settle(
    options: Any, network: AnyNetwork, rows: int, unlabelled: int, seed: int
) -> tuple[Recipe, Plan]:
    rate = LEARNING_RATES[options.optimizer]
    if options.optimizer == "adamw":
        # Adam moves each weight by about the rate, so a wide layer's sums move further.
        rate *= min(1, math.sqrt(128 / max(network.widths[1:])))
    # A high threshold needs large weights, and the usual decay would silence the layers.
    usual_decay = WEIGHT_DECAY / max(1, network.dynamics.neuron.threshold)
    recipe = Recipe(
        adam=options.optimizer != "sgd",
        weight_decay=usual_decay if options.weight_decay is None else options.weight_decay,
        l2=options.l2 / rows,
        dropout=options.dropout,
        batch_size=int(min(options.batch_size or rows, rows)),
        seed=seed,
        muon=options.optimizer == "muon",
        flip=bool(options.flip),
        dropout_between=bool(options.dropout_between),
    )
    enough = math.ceil(options.fewest_updates / math.ceil(rows / recipe.batch_size))
    # Ten epochs of few rows would be over before the rate has warmed up.
    patience = options.patience or max(_USUAL_PATIENCE, enough // 5)
    enough = max(enough, options.fewest_epochs * unlabelled // (UNLABELLED_RATIO * rows))
    early_steps = options.early_steps or network.dynamics.steps
    plan = Plan(
        epochs=int(options.epochs or max(options.fewest_epochs, enough)),
        learning_rate=float(options.learning_rate or rate),
        schedule=options.schedule,
        shift=int(options.shift),
        patience=patience if options.early_stopping else None,
        early_steps=int(early_steps) if early_steps < network.dynamics.steps else None,
    )
    return recipe, plan
