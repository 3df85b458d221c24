"""A stage's classifier as a whole: its blocks' logits are joined, read out and turned to errors."""

from ranvier.arrays import Floats
from ranvier.networks.cpu.events import BLOCK
from ranvier.networks.cpu.heads import GROUP, classify, head_backward, head_gradient, softmax_error
from ranvier.networks.cpu.tables import Block, Chunk, Scratch, Settings, Shared, Source, Stage
from ranvier.networks.neuron import charge
from ranvier.simd.compiler import kernel
from ranvier.simd.memory import item, load, part, put, store
from ranvier.simd.vectors import maximum, total, zeros


@kernel
def _logit_slot(block: int, turn: int) -> int:
    # Two each, as a worker may start the next chunk while another still reads this one.
    return 2 * block + turn % 2


@kernel
def classify_block(
    shared: Shared, stage: Stage, index: int, activity: Floats, outputs: int, turn: int, gain: float
) -> None:
    """Write the part of the logits that comes from block `index`. The first adds gain * bias."""
    block, logits = shared.blocks[index], part(shared.block_logits, _logit_slot(index, turn), 1)
    classify(activity, part(shared.parameters, block.head, outputs), logits)
    if index == stage.first_block:
        for first in range(0, len(activity) // GROUP * outputs, outputs):
            for output in range(outputs):
                bias = gain * item(shared.parameters, (block.biases + 1) * BLOCK + output)
                store(logits, first + output, load(logits, first + output, GROUP) + bias)


@kernel
def pool_steps(spikes: Floats, settings: Settings, chunk: Chunk, pooled: Floats) -> float:
    """Sum a still input's spikes over the chunk's steps, each by its share in the answer.

    The output is linear, so one product then serves all steps. Returns the sum of the shares.
    """
    leak, shares = settings.neuron.leak, 0.0
    for step in range(chunk.steps):
        # A current counts in every later potential, by what has not leaked.
        later = settings.steps - chunk.first_step - step
        share = (later if leak == 1 else (1 - leak**later) / (1 - leak)) / settings.steps
        if settings.read_last_step:
            share = leak ** (later - 1)
        for sample in range(chunk.padded):
            so_far = load(pooled, sample, BLOCK) if step else zeros(pooled, BLOCK)
            store(
                pooled, sample, so_far + share * load(spikes, step * chunk.padded + sample, BLOCK)
            )
        shares += share
    return shares


@kernel
def add_pooled(logits: Floats, out: Floats, first: int) -> None:
    for index in range(len(logits)):
        store(out, first + index, load(out, first + index, GROUP) + load(logits, index, GROUP))


@kernel
def join_logits(shared: Shared, stage: Stage, turn: int, logits: Floats) -> None:
    """Sum the blocks' parts, in an order that does not depend on who computed them."""
    for block in range(stage.first_block, stage.first_block + stage.blocks):
        own = part(shared.block_logits, _logit_slot(block, turn), 1)
        for index in range(len(logits)):
            so_far = zeros(own, GROUP) if block == stage.first_block else load(logits, index, GROUP)
            store(logits, index, so_far + load(own, index, GROUP))


@kernel
def leak_logits(logits: Floats, carried: Floats, chunk: Chunk, leak: float) -> None:
    """Turn the output layer's currents into its potentials."""
    size = len(logits) // chunk.steps
    for step in range(chunk.steps):
        for index in range(size):
            starts = chunk.first_step + step == 0
            before = zeros(logits, GROUP) if starts else load(carried, index, GROUP)
            potential = charge(before, load(logits, step * size + index, GROUP), leak)
            store(logits, step * size + index, potential)
            store(carried, index, potential)


@kernel
def read_out(
    logits: Floats, lengths: Floats, settings: Settings, chunk: Chunk, out: Floats
) -> None:
    """Add the chunk's share of each sample's mean over its steps, or of its last, to `out`."""
    outputs, groups = settings.outputs, chunk.padded // GROUP
    for step in range(chunk.steps):
        for group in range(groups):
            own, time = load(lengths, group, GROUP), chunk.first_step + step
            share = 1.0 / maximum(own, 1.0)
            if settings.read_last_step:
                share = (zeros(lengths, GROUP) + 1.0) * (own <= time + 1)
            for output in range(outputs):
                at = (chunk.start // GROUP + group) * outputs + output
                logit = load(logits, (step * groups + group) * outputs + output, GROUP)
                store(out, at, load(out, at, GROUP) + share * logit * (own > time))


@kernel
def turn_to_rows(out: Floats, outputs: int, chunk: Chunk, spare: Floats) -> None:
    """Rewrite the chunk's finished logits as [samples, outputs], while they are in the cache."""
    for first in range(0, chunk.samples, GROUP):
        group = (chunk.start + first) // GROUP * outputs
        for output in range(outputs):
            store(spare, output, load(out, group + output, GROUP))
        for sample in range(min(GROUP, chunk.samples - first)):
            row = (chunk.start + first + sample) * outputs
            for output in range(outputs):
                put(out, row + output, item(spare, output * GROUP + sample))


@kernel
def to_errors(
    source: Source, scratch: Scratch, settings: Settings, chunk: Chunk, is_output: bool
) -> float:
    """Replace the logits in `scratch.errors` by the batch loss's gradient; return their loss."""
    outputs, groups = settings.outputs, chunk.padded // GROUP
    for index in range(groups * outputs):
        store(scratch.targets, index, zeros(scratch.targets, GROUP))
    for sample in range(chunk.padded):
        put(scratch.weights, sample, 0.0)
    for sample in range(chunk.samples):
        row = item(source.rows, chunk.start + sample)
        put(scratch.weights, sample, item(source.weights, row))
        first = sample // GROUP * outputs * GROUP + sample % GROUP
        if len(source.targets):
            for output in range(outputs):
                target = item(source.targets, (2 * row + is_output) * outputs + output)
                put(scratch.targets, first + output * GROUP, target)
        elif outputs > 1 or item(source.labels, row):
            put(scratch.targets, first + (item(source.labels, row) - (outputs == 1)) * GROUP, 1.0)
    loss = 0.0
    for group in range(groups):
        own = load(scratch.lengths, group, GROUP)
        weight = load(scratch.weights, group, GROUP) / (maximum(own, 1.0) * chunk.batch_size)
        for step in range(chunk.steps):
            logits = part(scratch.errors, (step * groups + group) * outputs, outputs)
            target = part(scratch.targets, group * outputs, outputs)
            loss += softmax_error(logits, target, weight * (own > chunk.first_step + step))
    result: float = loss * chunk.batch_size
    return result


@kernel
def head_bias_gradient(errors: Floats, outputs: int, gradient: Floats) -> None:
    for output in range(outputs):
        sums = zeros(errors, GROUP)
        for index in range(output, len(errors), outputs):
            sums += load(errors, index, GROUP)
        put(gradient, output, item(gradient, output) + total(sums))


@kernel
def teach_head(
    shared: Shared, settings: Settings, block: Block, errors: Floats, activity: Floats, out: Floats
) -> None:
    """Add to the head's gradient and, unless `out` is empty, write its inputs' errors there."""
    outputs, gain = settings.outputs, 1 / (1 - settings.dropout)
    head = part(shared.parameters, block.head, outputs)
    gradient = part(shared.gradient, block.head, outputs)
    for row in range(0, len(activity), GROUP):
        group, own = part(activity, row, GROUP), part(errors, row // GROUP * outputs, outputs)
        head_gradient(group, own, gradient)
        if len(out):
            head_backward(group, own, head, gain, part(out, row, GROUP))
