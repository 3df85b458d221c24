"""What each worker runs: its own blocks, through every chunk, in step with the other workers."""

from typing import NamedTuple

import numpy as np

from ranvier.arrays import Array, Floats
from ranvier.networks.cpu import backward, forward, judging
from ranvier.networks.cpu.compiler import entry_point, kernel
from ranvier.networks.cpu.events import BLOCK, index_by_neuron, whole_tiles
from ranvier.networks.cpu.heads import GROUP
from ranvier.networks.cpu.memory import part
from ranvier.networks.cpu.optimizer import update
from ranvier.networks.cpu.reading import read
from ranvier.networks.cpu.signals import FINISHED, announce, observe, wait_until
from ranvier.networks.cpu.tables import (
    LOSS, SPIKES, SQUARES, Chunk, Results, Scratch, Settings, Shared, Source, Stage, spike_row,
)

# A stage's progress is PHASES * turn + the last phase that it finished on that chunk.
_SENT, _ERRORS_KNOWN, _DONE = 1, 2, 3
_PHASES = 3


@kernel
def _index_rows(shared: Shared, first: int, rows: int) -> None:
    index_by_neuron(part(shared.by_row, first, rows), part(shared.by_neuron, first, whole_tiles(rows)))


@kernel
def _classified_rows(shared: Shared, number: int, index: int, turn: int) -> int:
    """Return what block `index` classifies: its activity or, for the output, the last spikes."""
    first = shared.blocks[index].activity
    if number == len(shared.stages) - 1:
        below = shared.stages[number - 1]
        first = shared.blocks[index - below.blocks].spikes + spike_row(below, turn)
    return first


@entry_point
def work(
    worker: int,
    chunks: Array,
    source: Source,
    shared: Shared,
    scratch: Scratch,
    settings: Settings,
    results: Results,
) -> None:
    """Take this worker's blocks through `chunks`."""
    stages, last = shared.stages, len(shared.stages) - 1
    progress, stop, tally = results.progress, results.stop, results.tally
    own_progress = part(progress, worker, 1)
    outputs = settings.outputs
    for tick in range(len(chunks) + stages[last].lag):
        for move in range(2 * len(stages)):
            # A stage learns at once under the local rule, and on the way back otherwise.
            number, goes_forward = move // 2, move % 2 == 0
            if settings.backpropagates:
                goes_forward = move <= last
                number = move if goes_forward else 2 * last + 1 - move
            stage = stages[number]
            turn = tick - stage.lag
            if not 0 <= turn < len(chunks) or observe(own_progress, number) == FINISHED:
                continue
            if observe(stop, 0):
                return
            chunk, before = chunks[turn], _PHASES * turn
            rows = chunk.padded * chunk.steps
            below = stages[max(number - 1, 0)]
            first, end = stage.first_block, stage.first_block + stage.blocks
            if goes_forward:
                if number > 0:
                    wait_until(progress, number - 1, before + _SENT, stop)
                if number < last:
                    wait_until(progress, number + 1, before - _PHASES * stage.slots + _DONE, stop)
                if number == 0:
                    tally[0, chunk.batch, LOSS] += read(source, shared, chunk, spike_row(stage, turn), scratch.features)
                for index in range(first, end):
                    block = shared.blocks[index]
                    if block.worker != worker:
                        continue
                    if 0 < number < last:
                        if settings.dropout:
                            counter = settings.dropout_counter + chunk.start
                            forward.draw_dropout(part(scratch.kept, 0, chunk.padded), settings.dropout, counter, index)
                        forward.drive(shared, scratch.steady, below, block, chunk, turn)
                        tally[index, chunk.batch, SPIKES] += forward.integrate(shared, scratch, settings, below, stage, block, chunk, turn)
                        if settings.backpropagates and number > 1 and chunk.opens_batch:
                            forward.transpose_weights(shared, below, block)
                    if settings.learns and number < last - 1:
                        spikes = block.spikes + spike_row(stage, turn)
                        if stage.steady_rows:
                            _index_rows(shared, spikes, chunk.padded)
                        if stage.varying_rows:
                            _index_rows(shared, spikes + stage.steady_rows, rows)
                    if stage.classifies:
                        activity = part(shared.values, _classified_rows(shared, number, index, turn), rows)
                        judging.classify_block(shared, stage, index, activity, outputs, turn)
                announce(own_progress, number, before + _SENT)
                continue
            errors = part(scratch.errors, 0, rows // GROUP * outputs)
            if stage.classifies:
                wait_until(progress, number, before + _SENT, stop)
                judging.join_logits(shared, stage, turn, errors)
                if number == last:
                    judging.leak_logits(errors, scratch.potentials, chunk, settings.neuron.leak)
                if not settings.learns:
                    reader = number - last - 1 + len(results.logits)
                    judging.read_out(errors, settings, chunk, part(results.logits, reader, 1))
                else:
                    loss = judging.to_errors(source, scratch, settings, chunk)
                    if shared.blocks[first].worker == worker:
                        tally[first, chunk.batch, LOSS] += loss
                        at = shared.blocks[first].biases + 1
                        judging.head_bias_gradient(errors, outputs, part(shared.gradient, at, whole_tiles(outputs) // BLOCK))
            elif settings.learns and number > 0:
                wait_until(progress, number + 1, before + _ERRORS_KNOWN, stop)
            if settings.learns and number > 0:
                for index in range(first, end):
                    block = shared.blocks[index]
                    if block.worker != worker:
                        continue
                    if stage.classifies:
                        activity = part(shared.values, _classified_rows(shared, number, index, turn), rows)
                        out = activity
                        if number == last:
                            out = part(shared.values, shared.blocks[index - stage.blocks].activity, rows * settings.backpropagates)
                        judging.teach_head(shared, settings, block, errors, activity, out)
                    elif number < last - 1:
                        backward.backpropagate(shared, stage, stages[number + 1], index - first, rows, 1 / (1 - settings.dropout), turn)
                    if not settings.backpropagates and number < last:
                        tally[index, chunk.batch, SQUARES] += backward.learn(shared, scratch, settings, below, block, chunk, turn)
                announce(own_progress, number, before + _ERRORS_KNOWN)
                for index in range(first, end):
                    block = shared.blocks[index]
                    if block.worker != worker:
                        continue
                    if settings.backpropagates and number < last:
                        tally[index, chunk.batch, SQUARES] += backward.learn(shared, scratch, settings, below, block, chunk, turn)
                    if chunk.closes_batch:
                        biases = part(shared.gradient, block.biases, 1 + whole_tiles(outputs) // BLOCK)
                        update(shared, settings, chunk, block.biases, biases, False)
                        if stage.classifies:
                            head = part(shared.gradient, block.head, outputs)
                            squares = update(shared, settings, chunk, block.head, head, True)
                            tally[index, chunk.batch, SQUARES] += squares * (number == last)
            announce(own_progress, number, before + _DONE)
