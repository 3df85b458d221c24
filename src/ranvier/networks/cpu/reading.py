"""The input stage: the caller's rows, scaled and shifted, become events."""

from ranvier.arrays import Array, Floats
from ranvier.networks.cpu.events import BLOCK
from ranvier.networks.cpu.tables import Chunk, Scratch, Shared, Source
from ranvier.simd.compiler import kernel
from ranvier.simd.memory import item, load, part, prefetch, put, store
from ranvier.simd.vectors import bits, total, zeros


@kernel
def _scale(
    X: Array, row: int, next_row: int, span: tuple[int, int], scaling: Floats, features: Floats
) -> None:
    count = X.shape[1]
    start, stop = span[0], min(span[1], count)
    # Shuffled rows come from main memory, and the processor cannot guess the next.
    for index in range(start, stop, 64 // X.itemsize):
        prefetch(X, next_row * count + index)
    for index in range(start, stop):
        centred = item(X, row * count + index) - item(scaling, index)
        put(features, index, centred * item(scaling, count + index))


@kernel
def _shift(image: Floats, shape: tuple[int, int, int], down: int, right: int, out: Floats) -> None:
    height, width, channels = shape
    line, moved = width * channels, right * channels
    for index in range(len(out) // BLOCK):
        store(out, index, zeros(out, BLOCK))
    for y in range(max(0, down), min(height, height + down)):
        for x in range(max(0, moved), min(line, line + moved)):
            put(out, y * line + x, item(image, (y - down) * line + x - moved))


@kernel
def _scale_sparse(source: Source, row: int, features: Floats) -> None:
    (starts, columns, values), scaling = source.as_sparse, source.scaling
    count = scaling.shape[1]
    for index in range(count):
        put(features, index, -item(scaling, index) * item(scaling, count + index))
    for at in range(item(starts, row), item(starts, row + 1)):
        index = item(columns, at)
        put(
            features, index, item(features, index) + item(values, at) * item(scaling, count + index)
        )


@kernel
def note_lengths(source: Source, steps: int, chunk: Chunk, lengths: Floats) -> None:
    for sample in range(chunk.padded):
        put(lengths, sample, steps * (sample < chunk.samples))
    for sample in range(chunk.samples if len(source.lengths) else 0):
        put(lengths, sample, item(source.lengths, item(source.rows, chunk.start + sample)))


@kernel
def read(
    source: Source,
    shared: Shared,
    chunk: Chunk,
    slot_row: int,
    share: tuple[int, int],
    scratch: Scratch,
) -> float:
    """Write a chunk's rows or frames to a share of the input's blocks.

    Returns 0, or NaN if a value is not finite.
    """
    blocks, (first, end), temporal = shared.stages[0].blocks, share, len(source.starts) > 0
    span = (0, blocks * BLOCK) if len(source.shifts) else (first * BLOCK, end * BLOCK)
    plain = part(scratch.features, 0, blocks * BLOCK)
    shifted, poison = part(scratch.features, blocks * BLOCK, blocks * BLOCK), zeros(plain, BLOCK)
    for sample in range(chunk.padded):
        position = chunk.start + min(sample, chunk.samples - 1)
        own = item(source.rows, position)
        ahead = item(source.rows, min(position + (1 if temporal else 4), len(source.rows) - 1))
        for step in range(chunk.steps if temporal else 1):
            at, time = slot_row + step * chunk.padded + sample, chunk.first_step + step
            if time >= item(scratch.lengths, sample):
                for block in range(first, end):
                    put(shared.by_row, shared.blocks[block].spikes + at, 0)
                continue
            row, next_row = own, ahead
            if temporal:
                row = item(source.starts, own) + time
                next_row = item(source.starts, ahead) + min(time, item(source.lengths, ahead) - 1)
            _scale(source.as_bytes, row, next_row, span, source.scaling, plain)
            _scale(source.as_singles, row, next_row, span, source.scaling, plain)
            _scale(source.as_doubles, row, next_row, span, source.exact_scaling, plain)
            if len(source.as_sparse[0]):
                _scale_sparse(source, row, plain)
            features = plain
            if len(source.shifts):
                down, right = (
                    item(source.shifts, 2 * position),
                    item(source.shifts, 2 * position + 1),
                )
                _shift(plain, source.image, down, right, shifted)
                features = shifted
            for block in range(first, end):
                values = load(features, block, BLOCK)
                poison += values * 0.0
                store(shared.values, shared.blocks[block].spikes + at, values)
                put(shared.by_row, shared.blocks[block].spikes + at, bits(values != 0.0))
    result: float = total(poison)
    return result
