"""Backpropagation for a network so narrow that a block's lanes would be mostly empty.

It uses the same parameters, chunks, loss and update. Only the tiles are transposed: a line is one
neuron and its lanes are the chunk's samples, so no lane is wasted and no mask is needed.
"""

from ranvier.arrays import Array, Floats
from ranvier.networks.cpu import judging
from ranvier.networks.cpu.events import BLOCK
from ranvier.networks.cpu.forward import draw_dropout
from ranvier.networks.cpu.heads import GROUP
from ranvier.networks.cpu.optimizer import update
from ranvier.networks.cpu.tables import LOSS, SQUARES, Chunk, Job, Source
from ranvier.networks.network import Network
from ranvier.networks.neuron import fire
from ranvier.simd.compiler import entry_point, kernel
from ranvier.simd.memory import item, load, part, put, store
from ranvier.simd.vectors import total, zeros

_MOST_WEIGHTS = 1_500
_GROUPS = BLOCK // GROUP


def is_narrow(network: Network) -> bool:
    widest = max(*network.widths, network.outputs)
    return not network.heads and widest <= BLOCK and network.size <= _MOST_WEIGHTS


@kernel
def _read(X: Array, scaling: Floats, source: Source, chunk: Chunk, tile: Floats) -> None:
    features = X.shape[1]
    for feature in range(features):
        offset, gain = item(scaling, feature), item(scaling, features + feature)
        store(tile, feature, zeros(tile, BLOCK))
        for sample in range(chunk.samples):
            value = item(X, item(source.rows, chunk.start + sample) * features + feature)
            put(tile, feature * BLOCK + sample, (value - offset) * gain)


@kernel
def _combine(lines: Floats, weights: Floats, strides: tuple[int, int], out: Floats) -> None:
    """Write to out[j] the sum of lines[i] * weights.flat[i * strides[0] + j * strides[1]]."""
    for j in range(len(out)):
        sums = zeros(out, BLOCK)
        for i in range(len(lines)):
            sums += item(weights, i * strides[0] + j * strides[1]) * load(lines, i, BLOCK)
        store(out, j, sums)


@kernel
def _correlate(left: Floats, right: Floats, gradient: Floats) -> None:
    """Add left[i] @ right[j] to gradient[i, j]."""
    for i in range(len(left)):
        for j in range(len(right)):
            sums = zeros(left, GROUP)
            for group in range(_GROUPS):
                own = load(left, i * _GROUPS + group, GROUP)
                sums += own * load(right, j * _GROUPS + group, GROUP)
            put(gradient, i * BLOCK + j, item(gradient, i * BLOCK + j) + total(sums))


@kernel
def _forward(job: Job, number: int, chunk: Chunk, below: Floats) -> None:
    shared, settings, kept = job.shared, job.settings, job.scratch.kept
    block = shared.blocks[number]
    own = part(shared.values, block.spikes, shared.stages[number].width)
    _combine(below, part(shared.parameters, block.weights, len(below)), (BLOCK, 1), own)
    for neuron in range(len(own)):
        bias = item(shared.parameters, block.biases * BLOCK + neuron)
        spike, _ = fire(load(own, neuron, BLOCK) + bias, settings.neuron)
        store(own, neuron, spike)
    if settings.dropout:
        counter = settings.dropout_counter + chunk.start
        draw_dropout(part(kept, 0, chunk.samples), settings.dropout, counter, number)
        for neuron in range(len(own)):
            for sample in range(chunk.samples):
                at = neuron * BLOCK + sample
                put(own, at, item(own, at) * item(kept, sample * BLOCK + neuron))


@kernel
def _judge(job: Job, chunk: Chunk, below: Floats, errors: Floats) -> None:
    """Write the output layer's errors[outputs, BLOCK], and add to its gradient."""
    shared, scratch, outputs = job.shared, job.scratch, job.settings.outputs
    last, groups = len(shared.stages) - 1, chunk.padded // GROUP
    block = shared.blocks[last]
    _combine(below, part(shared.parameters, block.head, outputs), (1, BLOCK), errors)
    for output in range(outputs):
        bias = item(shared.parameters, (block.biases + 1) * BLOCK + output)
        for group in range(groups):
            logits = load(errors, output * _GROUPS + group, GROUP) + bias
            store(scratch.errors, group * outputs + output, logits)
    loss = judging.to_errors(job.source, scratch, job.settings, chunk, True)
    job.results.tally[last, chunk.batch, LOSS] += loss
    for output in range(outputs):
        store(errors, output, zeros(errors, BLOCK))
        for group in range(groups):
            own = load(scratch.errors, group * outputs + output, GROUP)
            store(errors, output * _GROUPS + group, own)
    grouped = part(scratch.errors, 0, groups * outputs)
    judging.head_bias_gradient(grouped, outputs, part(shared.gradient, block.biases + 1, 1))
    _correlate(errors, below, part(shared.gradient, block.head, outputs))


@kernel
def _backward(job: Job, number: int, below: Floats, errors: Floats, above: Floats) -> None:
    """Write a hidden layer's errors, given those `above`, and add to its gradient."""
    shared = job.shared
    block, upper = shared.blocks[number], shared.blocks[number + 1]
    own = part(shared.values, block.spikes, len(errors))
    if number == len(shared.stages) - 2:
        _combine(above, part(shared.parameters, upper.head, len(above)), (BLOCK, 1), errors)
    else:
        _combine(above, part(shared.parameters, upper.weights, len(own)), (1, BLOCK), errors)
    gain = 1 / (1 - job.settings.dropout)
    for neuron in range(len(own)):
        error = load(errors, neuron, BLOCK) * gain * (load(own, neuron, BLOCK) > 0.0)
        store(errors, neuron, error)
        at = block.biases * BLOCK + neuron
        put(shared.gradient, at, item(shared.gradient, at) + total(error))
    _correlate(below, errors, part(shared.gradient, block.weights, len(below)))


@kernel
def _update(job: Job, number: int, chunk: Chunk) -> None:
    shared, settings, block = job.shared, job.settings, job.shared.blocks[number]
    first, rows, biases = block.weights, shared.stages[number - 1].width, block.biases
    if number == len(shared.stages) - 1:
        first, rows, biases = block.head, settings.outputs, biases + 1
    update(shared, settings, chunk, biases, part(shared.gradient, biases, 1), False)
    squares = update(shared, settings, chunk, first, part(shared.gradient, first, rows), True)
    job.results.tally[number, chunk.batch, SQUARES] += squares


@entry_point
def work_narrow(job: Job) -> None:
    """Learn from the chunks, alone. Each stage is one block, so a stage's number is its block's."""
    source, values, blocks, stages = (
        job.source,
        job.shared.values,
        job.shared.blocks,
        job.shared.stages,
    )
    last, inputs = len(stages) - 1, part(values, blocks[0].spikes, stages[0].width)
    job.scratch.lengths[:] = 1
    for turn in range(len(job.chunks)):
        chunk = job.chunks[turn]
        _read(source.as_bytes, source.scaling, source, chunk, inputs)
        _read(source.as_singles, source.scaling, source, chunk, inputs)
        _read(source.as_doubles, source.exact_scaling, source, chunk, inputs)
        below, above = inputs, part(job.scratch.tile, 0, job.settings.outputs)
        for number in range(1, last):
            _forward(job, number, chunk, below)
            below = part(values, blocks[number].spikes, stages[number].width)
        _judge(job, chunk, below, above)
        for number in range(last - 1, 0, -1):
            below = part(values, blocks[number - 1].spikes, stages[number - 1].width)
            errors = part(values, blocks[number].activity, stages[number].width)
            _backward(job, number, below, errors, above)
            above = errors
        for number in range(1, last + 1 if chunk.closes_batch else 1):
            _update(job, number, chunk)
