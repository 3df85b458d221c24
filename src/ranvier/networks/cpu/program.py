"""What each worker runs: its own blocks, through every chunk, in step with the other workers."""

from ranvier.arrays import Floats
from ranvier.networks.cpu import backward, forward, judging
from ranvier.networks.cpu.events import BLOCK, index_by_neuron, whole_tiles
from ranvier.networks.cpu.heads import GROUP
from ranvier.networks.cpu.optimizer import update
from ranvier.networks.cpu.reading import note_lengths, read
from ranvier.networks.cpu.signals import announce, observe, wait_until
from ranvier.networks.cpu.tables import LOSS, SPIKES, SQUARES, Job, Shared, spike_row
from ranvier.simd.compiler import entry_point, inlined, kernel
from ranvier.simd.memory import part

# A stage's progress is _PHASES * turn + the last phase that it finished on that chunk.
_SENT, _ERRORS_KNOWN, _DONE = 1, 2, 3
_PHASES = 3


@kernel
def _wait(job: Job, number: int, turn: int, phase: int) -> None:
    wait_until(job.results.progress, number, _PHASES * turn + phase, job.results.stop)


@kernel
def _announce(job: Job, number: int, turn: int, phase: int) -> None:
    announce(part(job.results.progress, job.worker, 1), number, _PHASES * turn + phase)


@kernel
def _index_rows(shared: Shared, first: int, rows: int) -> None:
    by_neuron = part(shared.by_neuron, first, whole_tiles(rows))
    index_by_neuron(part(shared.by_row, first, rows), by_neuron)


@kernel
def _classified(shared: Shared, number: int, index: int, turn: int) -> int:
    """Find what block `index` classifies: its activity or, for the output, the last spikes."""
    first: int = shared.blocks[index].activity
    if number == len(shared.stages) - 1:
        below = shared.stages[number - 1]
        first = shared.blocks[index - below.blocks].spikes + spike_row(below, turn)
    return first


@inlined
def _send(job: Job, number: int, turn: int) -> None:
    """Run a stage forward, to its spikes and its part of the logits."""
    shared, scratch, settings, tally = job.shared, job.scratch, job.settings, job.results.tally
    stage, below, chunk = shared.stages[number], shared.stages[number - 1], job.chunks[turn]
    first, end = job.shares[number, 0], job.shares[number, 1]
    last, rows, slot = len(shared.stages) - 1, chunk.padded * chunk.steps, spike_row(stage, turn)
    loops = settings.recurrent and 0 < number < last
    note_lengths(job.source, settings.steps, chunk, scratch.lengths)
    if loops:
        _wait(job, number, turn - 1, _SENT)
    if number < last:
        _wait(job, number + 1, turn - stage.slots, _DONE)
    if number > 0:
        _wait(job, number - 1, turn, _SENT)
    else:
        poison = read(job.source, shared, chunk, slot, (first, end), scratch)
        tally[first, chunk.batch, LOSS] += poison
    for index in range(first, end):
        block = shared.blocks[index]
        if 0 < number < last:
            if settings.dropout:
                kept, counter = part(scratch.kept, 0, chunk.padded), settings.dropout_counter
                forward.draw_dropout(kept, settings.dropout, counter + chunk.start, index)
            forward.drive(shared, scratch.steady, below, block, chunk, turn)
            if loops and chunk.first_step:
                current = part(shared.values, block.activity, rows)
                forward.gather_stage(shared, stage, spike_row(stage, turn - 1), block.loop, current)
            spikes = forward.integrate(shared, scratch, settings, below, stage, block, chunk, turn)
            tally[index, chunk.batch, SPIKES] += spikes
            if settings.backpropagates and number > 1 and chunk.opens_batch:
                forward.transpose_weights(shared, below, block)
        if settings.learns and (number < last - 1 or loops):
            if stage.steady_rows:
                _index_rows(shared, block.spikes + slot, chunk.padded)
            if stage.varying_rows:
                _index_rows(shared, block.spikes + slot + stage.steady_rows, rows)
        if stage.classifies:
            activity = part(shared.values, _classified(shared, number, index, turn), rows)
            shares = 1.0
            if number == last and settings.pools_steps:
                pooled = part(scratch.steady, 0, chunk.padded)
                shares, activity = judging.pool_steps(activity, settings, chunk, pooled), pooled
            judging.classify_block(shared, stage, index, activity, settings.outputs, turn, shares)
    _announce(job, number, turn, _SENT)


@inlined
def _judge(job: Job, number: int, turn: int, logits: Floats) -> None:
    """Join a stage's logits, and either record them or replace them by their errors."""
    shared, settings, results = job.shared, job.settings, job.results
    stage, chunk, from_last = shared.stages[number], job.chunks[turn], len(shared.stages) - number
    note_lengths(job.source, settings.steps, chunk, job.scratch.lengths)
    _wait(job, number, turn, _SENT)
    is_pooled = from_last == 1 and settings.pools_steps
    logits = part(logits, 0, len(logits) // (chunk.steps if is_pooled else 1))
    judging.join_logits(shared, stage, turn, logits)
    if from_last == 1 and not is_pooled:
        judging.leak_logits(logits, job.scratch.potentials, chunk, settings.neuron.leak)
    if settings.learns:
        loss = judging.to_errors(job.source, job.scratch, settings, chunk, from_last == 1)
        if job.shares[number, 0] == stage.first_block:
            results.tally[stage.first_block, chunk.batch, LOSS] += loss
            at, outputs = shared.blocks[stage.first_block].biases + 1, settings.outputs
            gradient = part(shared.gradient, at, whole_tiles(outputs) // BLOCK)
            judging.head_bias_gradient(logits, outputs, gradient)
    else:
        out = part(results.logits, len(results.logits) - from_last, 1)
        if is_pooled:
            judging.add_pooled(logits, out, chunk.start // GROUP * settings.outputs)
        else:
            judging.read_out(logits, job.scratch.lengths, settings, chunk, out)
        if turn + 1 == len(job.chunks) or job.chunks[turn + 1].first_step == 0:
            judging.turn_to_rows(out, settings.outputs, chunk, job.scratch.targets)


@inlined
def _find_error(job: Job, number: int, turn: int, index: int, errors: Floats) -> None:
    """Give block `index` its neurons' errors: from its head, or from the stage above."""
    shared, settings, chunk = job.shared, job.settings, job.chunks[turn]
    stage, last, rows = shared.stages[number], len(shared.stages) - 1, chunk.padded * chunk.steps
    if stage.classifies:
        out = activity = part(shared.values, _classified(shared, number, index, turn), rows)
        if number == last:
            taught = shared.blocks[index - stage.blocks]
            out = part(shared.values, taught.activity, rows * settings.backpropagates)
        judging.teach_head(shared, settings, shared.blocks[index], errors, activity, out)
    elif number < last - 1:  # The output layer has written the last hidden layer's.
        above, gain = shared.stages[number + 1], 1 / (1 - settings.dropout)
        backward.backpropagate(shared, stage, above, index - stage.first_block, rows, gain, turn)


@inlined
def _adjust(job: Job, number: int, turn: int, index: int) -> None:
    """Add the chunk to block `index`'s gradient, and update the block if a batch ends."""
    shared, settings, chunk = job.shared, job.settings, job.chunks[turn]
    block, is_output, squares = shared.blocks[index], number == len(shared.stages) - 1, 0.0
    if not is_output:
        below = shared.stages[number - 1]
        squares = backward.learn(shared, job.scratch, settings, below, block, chunk, turn)
        if settings.recurrent:
            squares += backward.learn_loop(
                shared, settings, shared.stages[number], block, chunk, turn
            )
    if chunk.closes_batch:
        biases = part(shared.gradient, block.biases, 1 + whole_tiles(settings.outputs) // BLOCK)
        update(shared, settings, chunk, block.biases, biases, False)
        if shared.stages[number].classifies:
            head = part(shared.gradient, block.head, settings.outputs)
            squares += is_output * update(shared, settings, chunk, block.head, head, True)
    job.results.tally[index, chunk.batch, SQUARES] += squares


@inlined
def _finish(job: Job, number: int, turn: int) -> None:
    """Read a stage's answer, or learn from it."""
    settings, chunk = job.settings, job.chunks[turn]
    errors = part(job.scratch.errors, 0, chunk.padded * chunk.steps // GROUP * settings.outputs)
    learns = settings.learns and number > 0
    if job.shared.stages[number].classifies:
        _judge(job, number, turn, errors)
    elif learns:
        _wait(job, number + 1, turn, _ERRORS_KNOWN)
    first, end = job.shares[number, 0], job.shares[number, 1]
    # A block learns while its errors are in the cache, unless the stage below waits for them.
    run = end - first if settings.backpropagates else 1
    for start in range(first, end if learns else first, run):
        for index in range(start, start + run):
            _find_error(job, number, turn, index, errors)
        _announce(job, number, turn, _ERRORS_KNOWN)
        for index in range(start, start + run):
            _adjust(job, number, turn, index)
    _announce(job, number, turn, _DONE)


@entry_point
def work(job: Job) -> None:
    """Take this worker's blocks through its chunks."""
    stages = job.shared.stages
    for tick in range(len(job.chunks) + stages[-1].lag):
        for move in range(2 * len(stages)):
            # A stage learns at once under the local rule, and on the way back otherwise.
            number, goes_forward = move // 2, move % 2 == 0
            if job.settings.backpropagates:
                goes_forward = move < len(stages)
                number = move if goes_forward else 2 * len(stages) - 1 - move
            turn = tick - stages[number].lag
            if observe(job.results.stop, 0):
                return
            if 0 <= turn < len(job.chunks) and job.shares[number, 0] < job.shares[number, 1]:
                if goes_forward:
                    _send(job, number, turn)
                else:
                    _finish(job, number, turn)
