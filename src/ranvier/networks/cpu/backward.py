"""One block of a hidden layer: from its neurons' errors to its new weights."""

from ranvier.arrays import Floats
from ranvier.networks.cpu.events import BLOCK, gather, index_by_neuron, scatter, whole_tiles
from ranvier.networks.cpu.optimizer import update
from ranvier.networks.cpu.tables import Block, Chunk, Scratch, Settings, Shared, Stage, spike_row
from ranvier.networks.neuron import charge
from ranvier.simd.compiler import kernel
from ranvier.simd.memory import item, load, part, put, store
from ranvier.simd.vectors import bits, zeros

_NEGLIGIBLE_SQUARE = 1e-24


@kernel
def backpropagate(
    shared: Shared, stage: Stage, above: Stage, index: int, rows: int, gain: float, turn: int
) -> None:
    """Write the error of the stage's block `index`, from the errors of the hidden layer above."""
    block = shared.blocks[stage.first_block + index]
    error = part(shared.values, block.activity, rows)
    for row in range(rows):
        store(error, row, zeros(error, BLOCK))
    for target in range(above.first_block, above.first_block + above.blocks):
        upper = shared.blocks[target]
        # Only neurons that fired have an error.
        fired = part(shared.by_row, upper.spikes + spike_row(above, turn), rows)
        weights = part(shared.values, upper.transposed + index * BLOCK, BLOCK)
        gather(fired, part(shared.values, upper.activity, rows), weights, error)
    spikes = part(shared.values, block.spikes + spike_row(stage, turn), rows)
    for row in range(rows):
        store(error, row, load(error, row, BLOCK) * gain * (load(spikes, row, BLOCK) > 0.0))


@kernel
def _sum_over_steps(error: Floats, sums: Floats, bias_gradient: Floats) -> None:
    overall = load(bias_gradient, 0, BLOCK)
    for sample in range(len(sums)):
        running = load(error, sample, BLOCK)
        for row in range(sample + len(sums), len(error), len(sums)):
            running += load(error, row, BLOCK)
        store(sums, sample, running)
        overall += running
    store(bias_gradient, 0, overall)


@kernel
def _scatter_rows(shared: Shared, first: int, error: Floats, gradient: Floats) -> None:
    by_neuron = part(shared.by_neuron, first, whole_tiles(len(error)))
    scatter(by_neuron, part(shared.values, first, len(error)), error, gradient)


@kernel
def _scatter_traces(
    shared: Shared,
    scratch: Scratch,
    first: int,
    trace: Floats,
    leak: float,
    chunk: Chunk,
    error: Floats,
    gradient: Floats,
) -> None:
    """Credit each input with what is left in the potential of its earlier spikes."""
    filtered, rows = scratch.filtered, len(error)
    by_row, by_neuron = (
        part(scratch.filtered_masks, 0, rows),
        part(scratch.filtered_masks, len(filtered), whole_tiles(rows)),
    )
    for step in range(chunk.steps):
        for sample in range(chunk.padded):
            row = step * chunk.padded + sample
            left = load(trace, sample, BLOCK) if chunk.first_step + step else zeros(trace, BLOCK)
            sent = (
                load(shared.values, first + row, BLOCK)
                if item(shared.by_row, first + row)
                else zeros(trace, BLOCK)
            )
            left = charge(left, sent, leak)
            left *= left * left > _NEGLIGIBLE_SQUARE
            store(trace, sample, left)
            store(filtered, row, left)
            put(by_row, row, bits(left != 0.0))
    index_by_neuron(by_row, by_neuron)
    scatter(by_neuron, part(filtered, 0, rows), error, gradient)


@kernel
def learn_loop(
    shared: Shared, settings: Settings, stage: Stage, block: Block, chunk: Chunk, turn: int
) -> float:
    """Like `learn`, for the weights from the layer's own spikes. A chunk is then one step."""
    error, squares = part(shared.values, block.activity, chunk.padded), 0.0
    for source in range(stage.blocks):
        first = block.loop + source * BLOCK
        gradient = part(shared.gradient, first, min(BLOCK, stage.width - source * BLOCK))
        if chunk.first_step:
            spikes = shared.blocks[stage.first_block + source].spikes + spike_row(stage, turn - 1)
            _scatter_rows(shared, spikes, error, gradient)
        if chunk.closes_batch:
            squares += update(shared, settings, chunk, first, gradient, True)
    return squares


@kernel
def learn(
    shared: Shared,
    scratch: Scratch,
    settings: Settings,
    below: Stage,
    block: Block,
    chunk: Chunk,
    turn: int,
) -> float:
    """Add the chunk to the weights' gradient, and apply it at the end of a batch.

    Returns the sum of squared weights if it updated them.
    """
    error = part(shared.values, block.activity, chunk.padded * chunk.steps)
    steady_error = part(scratch.steady, 0, chunk.padded)
    _sum_over_steps(error, steady_error, part(shared.gradient, block.biases, 1))
    squares = 0.0
    for source in range(below.blocks):
        spikes = shared.blocks[below.first_block + source].spikes + spike_row(below, turn)
        first, inputs = block.weights + source * BLOCK, min(BLOCK, below.width - source * BLOCK)
        if chunk.opens_batch and chunk.closes_batch:
            gradient = part(scratch.tile, 0, inputs)  # It need never leave the cache.
        else:
            gradient = part(shared.gradient, first, inputs)
        if below.steady_rows:
            _scatter_rows(shared, spikes, steady_error, gradient)
        if settings.traces:
            trace = part(shared.values, block.traces + source * len(scratch.steady), chunk.padded)
            _scatter_traces(
                shared, scratch, spikes, trace, settings.neuron.leak, chunk, error, gradient
            )
        elif below.varying_rows:
            _scatter_rows(shared, spikes + below.steady_rows, error, gradient)
        if chunk.closes_batch:
            squares += update(shared, settings, chunk, first, gradient, True)
    return squares
