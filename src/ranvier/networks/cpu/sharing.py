"""Which worker runs which blocks. The choice changes the speed and never the result."""

import numpy as np

from ranvier.arrays import Floats, Integers
from ranvier.networks.cpu.layout import SLOTS, Layout

# Rough nanoseconds for one block; only their ratios matter.
_READ, _EVENT, _MASK, _NEURONS, _CLASS, _UPDATE = 12.0, 1.6, 10.0, 10.0, 3.0, 18.0
_FRAME, _FIRING_SHARE = 18.0, 0.27
# Below this much work a chunk, a worker would spend its time on messages.
_LEAST_WORK = 8_000.0
_SPLIT_PENALTY = 1.15


def _block_costs(layout: Layout, batch_size: int, input_density: float) -> Floats:
    """Estimate each stage's time for one block and one sample."""
    network, stages = layout.network, layout.stages
    steps, temporal = (
        layout.chunk.steps if network.dynamics.temporal else network.dynamics.steps,
        network.dynamics.temporal,
    )
    costs = [_FRAME * steps if temporal else _READ]
    for number, below in enumerate(stages[:-2]):
        rows, density = (
            (steps, _FIRING_SHARE) if number else (steps if temporal else 1, input_density)
        )
        if number and below["steady_rows"]:
            density /= 2
        products = rows * (below["width"] * density * _EVENT + below["blocks"] * _MASK)
        head = bool(network.heads) * network.outputs * _CLASS
        costs.append(products + steps * (_NEURONS + head) + below["width"] * _UPDATE / batch_size)
    return np.array([*costs, steps * network.outputs * _CLASS])


def _pipeline(costs: Floats, blocks: Integers, workers: int) -> Integers:
    """Cut the run of all blocks into parts of equal cost, between stages if that costs little."""
    # The output's blocks go with those that they read, whose spikes are then in the cache.
    joined = np.append(costs[:-2], costs[-2:].sum())
    reached = np.concatenate([[0], np.repeat(joined, blocks[:-1]).cumsum()])
    edges = np.concatenate([[0], blocks[:-1].cumsum()])
    fair = np.linspace(0, reached[-1], workers + 1)[:, None]
    anywhere = np.abs(reached - fair).argmin(axis=1)
    between = edges[np.abs(reached[edges] - fair).argmin(axis=1)]
    split_pays = np.diff(reached[anywhere]).max() * _SPLIT_PENALTY < np.diff(reached[between]).max()
    bounds = np.unique(anywhere if split_pays else between)[:, None].clip(edges[:-1], edges[1:])
    return np.column_stack([bounds, bounds[:, -1] + blocks[-1]])


def _side_by_side(blocks: Integers, workers: int) -> Integers:
    """Give each worker a part of every stage."""
    workers = min(workers, int(blocks[1:].max()))
    bounds: Integers = blocks.cumsum() + np.arange(workers, -1, -1)[:, None] * blocks // -workers
    return bounds


def share_out(layout: Layout, threads: int, batch_size: int, input_density: float) -> Integers:
    """Return [workers, stages, 2]: where each worker's blocks start and end in each stage.

    Under the local rule no layer waits for a later one, so the layers form a pipeline; this sets
    the stages' lags and slots for it. Backpropagation has to split each layer instead.
    """
    stages, local = layout.stages, bool(layout.network.heads)
    costs, blocks = _block_costs(layout, batch_size, input_density), stages["blocks"]
    workers = int(np.clip(costs @ blocks * layout.chunk.samples // _LEAST_WORK, 1, threads))
    bounds = _pipeline(costs, blocks, workers) if local else _side_by_side(blocks, workers)
    takes_part = bounds[:-1] < bounds[1:]
    if local:
        hands_over = (takes_part[:, :-1] | takes_part[:, 1:]).sum(axis=0) > 1
        hands_over[-1] = False
        stages["slots"][:-1][hands_over] = SLOTS
        stages["lag"][1:] = hands_over.cumsum()
    return np.stack([bounds[:-1], bounds[1:]], axis=-1)[takes_part.any(axis=1)]
