"""How often a network's neurons fire, how large their spikes are, and what work they cause."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ranvier.analysis.law import FEWEST_LAYERS, FEWEST_SPIKES, POOR_FIT, SpikeLaw, fit_law
from ranvier.arrays import Array, Floats
from ranvier.errors import InputError
from ranvier.networks.backend import Rows, steps_of
from ranvier.networks.estimators import SpikingClassifier
from ranvier.networks.network import AnyNetwork, Network, pools
from ranvier.networks.neuron import fire
from ranvier.networks.options import FORWARD_FORWARD

_POTENTIALS_A_BATCH, _KEPT_SIZES = 2**23, 200_000


class LayerSpikes(NamedTuple):
    """Operations are those of the synapses into the layer, for one sample over all its steps."""

    firing_share: float
    size_mean: float | None
    size_variance: float | None
    """Over the spikes fired; None if there are none."""
    operations: float
    """Pairs of an input and a weight that are both not zero, as NeuroBench counts them."""
    operation: str
    """"accumulate" if its inputs are binary, and otherwise "multiply-accumulate"."""
    plain_operations: float
    """The multiply-accumulates of a plain network of this shape: once for an image or a frame."""


class SpikeStatistics(NamedTuple):
    layers: Sequence[LayerSpikes]
    law: SpikeLaw | None
    notes: Sequence[str]
    """Silent layers, why there is no law, or where it fits badly."""
    samples: Sequence[Floats]
    """Each layer's outputs, zeros included, for a few hundred random neurons and steps."""


def _reach(size: int) -> Array:
    """Return [positions, 3]: whether each tap of a kernel has an output inside the image."""
    outputs = np.arange(size)[:, None] + 1 - np.arange(3)
    return (outputs >= 0) & (outputs < size)


def _operations(network: AnyNetwork, number: int, active: Array) -> tuple[float, int]:
    """Count the work that inputs active[steps, ...] cause, and one plain pass's."""
    weights = network.matrices[number] != 0
    if not network.image:
        return float(active.sum(axis=0) @ weights.sum(axis=1)[: active.shape[1]]), weights.size
    if pools(network.widths[1:])[number]:
        count, height, width, channels = active.shape
        squares = active[:, : height // 2 * 2, : width // 2 * 2]
        active = squares.reshape(count, height // 2, 2, width // 2, 2, channels).any(axis=(2, 4))
    down, across = _reach(active.shape[1]), _reach(active.shape[2])
    fan_out = weights.sum(axis=1).reshape(3, 3, -1)
    work = np.einsum("yxc,yi,xj,ijc->", active.sum(axis=0), 1 * down, 1 * across, fan_out)
    return float(work), int(down.sum() * across.sum()) * weights.size // 9


def _scaled_input(network: AnyNetwork, X: Any) -> Floats:
    rows = X.dense_frames(X.frame_numbers()) if network.dynamics.temporal else X.reshape(len(X), -1)
    scaled = network.scaling.apply(rows)
    return scaled.reshape(-1, *network.image) if network.image else scaled


def spike_statistics(model: SpikingClassifier, X: Any) -> SpikeStatistics:
    """Run a fitted spiking model on X. The law is fitted on half the rows, and judged on half."""
    if not isinstance(model, SpikingClassifier):
        raise InputError(f"only a spiking network has spikes; this is a {type(model).__name__}.")
    rows: Rows = model.check_rows(X)
    network, random = model.network_, np.random.default_rng(0)
    (neuron, still, _, temporal, _), depth = network.dynamics, len(network.widths) - 1
    lengths, order = steps_of(still, rows), random.permutation(len(rows))
    row_size = (
        lengths.max() * sum(network.widths) * (math.prod(network.image[:2]) if network.image else 1)
    )
    batches = np.array_split(
        order, min(len(rows), 2 * (len(rows) * row_size // _POTENTIALS_A_BATCH + 1))
    )
    # Chances to fire, spikes, their sum and sum of squares, operations, and a plain network's.
    sums, is_binary = np.zeros((depth, 6)), [True, *[not neuron.graded] * depth]
    sizes: list[list[Floats]] = [[] for _ in range(depth)]
    samples = []
    for batch in batches:
        x, is_live = (
            _scaled_input(network, rows[batch]),
            np.arange(lengths[batch].max()) < lengths[batch, None],
        )
        active, repeats = x != 0, 1 if temporal else still
        is_binary[0] &= bool(np.all(np.abs(x[active]) == 1))
        for number, potentials in enumerate(model.potentials(rows[batch])):
            live = potentials[is_live]
            work, plain = _operations(network, number, active)
            active = live > neuron.threshold
            fired = fire(live[active], neuron)[0].astype(float)
            if isinstance(network, Network) and network.loops:
                heard = (potentials[:, :-1] > neuron.threshold)[is_live[:, 1:]].sum(axis=0)
                work += heard @ np.count_nonzero(network.loops[number].weights, axis=1)
            sums[number] += (
                live.size,
                len(fired),
                fired.sum(),
                fired @ fired,
                work * repeats,
                plain * len(x),
            )
            sizes[number].append(
                random.choice(fired, min(len(fired), _KEPT_SIZES // len(batches) + 1), False)
            )
            if batch is batches[0]:
                samples.append(fire(random.choice(live.ravel(), 300), neuron)[0])
            repeats = 1
    if network.rule in FORWARD_FORWARD:  # Its layers pass on normalised means.
        is_binary = [False] * depth
    layers = [
        LayerSpikes(
            firing_share=count / chances,
            size_mean=total / count if count else None,
            size_variance=max(0, squares / count - (total / count) ** 2) if count else None,
            operations=work / len(rows),
            operation="accumulate" if binary else "multiply-accumulate",
            plain_operations=plain / len(rows),
        )
        for (chances, count, total, squares, work, plain), binary in zip(
            sums.tolist(), is_binary, strict=False
        )
    ]
    notes = [
        f"Layer {n} is silent on these rows." for n, x in enumerate(layers, 1) if not x.firing_share
    ]
    law, note = _law(sizes, neuron.threshold) if neuron.graded else (None, _BINARY)
    return SpikeStatistics(layers, law, [*notes, note], samples)


_BINARY = "Binary spikes all have size 1, so there is no law of their sizes."


def _law(by_batch: Sequence[Sequence[Floats]], threshold: float) -> tuple[SpikeLaw | None, str]:
    halves = {
        depth: (np.concatenate(own[::2]), np.concatenate([*own[1::2], own[0][:0]]))
        for depth, own in enumerate(by_batch, 1)
    }
    usable = {depth: own for depth, own in halves.items() if min(map(len, own)) >= FEWEST_SPIKES}
    if len(usable) < FEWEST_LAYERS:
        is_shallow = len(halves) < FEWEST_LAYERS
        advice = f" Fit a network with {FEWEST_LAYERS} or more layers in `hidden`." * is_shallow
        return None, (
            f"There are too few {'layers' if is_shallow else 'rows or spikes'} "
            f"for the spike law: it needs {FEWEST_LAYERS} layers with {FEWEST_SPIKES} spikes in "
            f"each half of the rows, and has {len(usable)}.{advice}"
        )
    law = fit_law(usable, threshold)
    errors = {depth: fit.errors["blend"] for depth, fit in law.layers.items()}
    if poor := [
        f"layer {depth} ({error:.0%})" for depth, error in errors.items() if error > POOR_FIT
    ]:
        return (
            law,
            f"The spike law fits badly, by the share of spikes misplaced: {', '.join(poor)}.",
        )
    return (
        law,
        f"The spike law misplaces at most {max(errors.values()):.1%} of a layer's held-out spikes.",
    )
