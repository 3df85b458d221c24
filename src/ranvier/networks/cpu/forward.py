"""One block of a hidden layer, forward through one chunk."""

import numpy as np

from ranvier.arrays import Floats
from ranvier.networks.cpu.events import BLOCK, gather
from ranvier.networks.cpu.tables import Block, Chunk, Scratch, Settings, Shared, Stage, spike_row
from ranvier.networks.neuron import charge, fire
from ranvier.simd.compiler import kernel
from ranvier.simd.memory import item, load, part, put, store
from ranvier.simd.vectors import bits, count_bits, maximum, zeros

kernel(charge)
kernel(fire)


@kernel
def gather_stage(
    shared: Shared, below: Stage, first: int, weights_row: int, current: Floats
) -> None:
    """Add to `current` what the spikes of the stage below bring, from their row `first` on."""
    for source in range(below.blocks):
        at = shared.blocks[below.first_block + source].spikes + first
        inputs = min(BLOCK, below.width - source * BLOCK)
        weights = part(shared.parameters, weights_row + source * BLOCK, inputs)
        values = part(shared.values, at, len(current))
        gather(part(shared.by_row, at, len(current)), values, weights, current)


@kernel
def drive(
    shared: Shared, steady: Floats, below: Stage, block: Block, chunk: Chunk, turn: int
) -> None:
    """Compute W x + b: its steady part once into `steady`, and the whole into the activity."""
    first = spike_row(below, turn)
    bias = load(shared.parameters, block.biases, BLOCK)
    for sample in range(chunk.padded):
        store(steady, sample, bias)
    if below.steady_rows:
        gather_stage(shared, below, first, block.weights, part(steady, 0, chunk.padded))
    if below.varying_rows:
        current = part(shared.values, block.activity, chunk.padded * chunk.steps)
        for step in range(chunk.steps):
            for sample in range(chunk.padded):
                store(current, step * chunk.padded + sample, load(steady, sample, BLOCK))
        gather_stage(shared, below, first + below.steady_rows, block.weights, current)


@kernel
def draw_dropout(kept: Floats, share: float, counter: int, block: int) -> None:
    """Fill kept[samples, BLOCK] with 0 or 1 / (1 - share), by a hash of sample and neuron."""
    cutoff, gain = np.uint32(share * 2.0**32), 1 / (1 - share)
    for sample in range(len(kept)):
        key = (np.uint64(counter + sample) ^ np.uint64(block << 40)) * np.uint64(0x9E3779B97F4A7C15)
        key = (key ^ (key >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93) >> np.uint64(32)
        for lane in range(BLOCK):
            draw = np.uint32(key + np.uint64(lane * 0x9E3779B9))
            draw = np.uint32(np.uint32(draw ^ (draw >> np.uint32(16))) * np.uint32(0x85EBCA6B))
            draw = np.uint32(np.uint32(draw ^ (draw >> np.uint32(13))) * np.uint32(0xC2B2AE35))
            put(kept, sample * BLOCK + lane, gain if draw >= cutoff else 0.0)


@kernel
def integrate(
    shared: Shared,
    scratch: Scratch,
    settings: Settings,
    below: Stage,
    stage: Stage,
    block: Block,
    chunk: Chunk,
    turn: int,
) -> int:
    """Run the neurons through the chunk's steps, and return the number of spikes.

    Under a constant current, a neuron that fires from rest repeats that spike at every step. A
    stage with steady rows sends such spikes once, which spares the next layer most of its work.
    """
    neuron, values, by_row = settings.neuron, shared.values, shared.by_row
    samples, padded, steady, kept = chunk.samples, chunk.padded, scratch.steady, scratch.kept
    first, activity, state = block.spikes + spike_row(stage, turn), block.activity, block.carried
    sends_steady, current_varies = stage.steady_rows > 0, below.varying_rows > 0
    has_head, spikes = stage.classifies > 0, 0
    if sends_steady:
        for sample in range(padded):
            spike, _ = fire(load(steady, sample, BLOCK), neuron)
            mask = bits(spike != 0.0) * (sample < samples)
            store(values, first + sample, spike)
            put(by_row, first + sample, mask)
            spikes += count_bits(mask) * chunk.steps
        first, steady_first = first + stage.steady_rows, first
    else:
        steady_first = first
    for step in range(chunk.steps):
        time = chunk.first_step + step
        starts, ends = time == 0, time + 1 == settings.steps and not settings.temporal
        for sample in range(padded):
            row = step * padded + sample
            current = (
                load(values, activity + row, BLOCK)
                if current_varies
                else load(steady, sample, BLOCK)
            )
            carried = zeros(values, BLOCK) if starts else load(values, state + sample, BLOCK)
            potential = charge(carried, current, neuron.leak)
            spike, carried = fire(potential, neuron)
            if not ends:
                store(values, state + sample, carried)
            if has_head:
                store(values, activity + row, maximum(potential, 0.0) * load(kept, sample, BLOCK))
            elif settings.records_potentials:
                store(values, activity + row, potential)
            mask = bits(spike != 0.0) * (time < item(scratch.lengths, sample))
            if sends_steady:
                mask &= ~item(by_row, steady_first + sample)
            spikes += count_bits(mask)
            if settings.backpropagates:
                spike *= load(kept, sample, BLOCK)
                mask &= bits(spike != 0.0)
            store(values, first + row, spike)
            put(by_row, first + row, mask)
    return spikes


@kernel
def transpose_weights(shared: Shared, below: Stage, block: Block) -> None:
    """Copy the block's weights, each tile transposed, for the layer below to read its errors by."""
    for source in range(below.blocks):
        inputs = min(BLOCK, below.width - source * BLOCK)
        tile = part(shared.parameters, block.weights + source * BLOCK, inputs)
        transposed = part(shared.values, block.transposed + source * BLOCK, BLOCK)
        for neuron in range(BLOCK):
            for row in range(inputs):
                put(transposed, neuron * BLOCK + row, item(tile, row * BLOCK + neuron))
