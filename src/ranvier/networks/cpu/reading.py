"""The input stage: the caller's rows, scaled and shifted, become steady events."""

from ranvier.arrays import Array, Floats
from ranvier.networks.cpu.events import BLOCK
from ranvier.networks.cpu.tables import Chunk, Shared, Source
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
def read(
    source: Source,
    shared: Shared,
    chunk: Chunk,
    slot_row: int,
    share: tuple[int, int],
    scratch: Floats,
) -> float:
    """Write a chunk's rows to a share of the input's blocks.

    Returns 0, or NaN if a value is not finite.
    """
    blocks, (first, end) = shared.stages[0].blocks, share
    span = (0, blocks * BLOCK) if len(source.shifts) else (first * BLOCK, end * BLOCK)
    plain, shifted = part(scratch, 0, blocks * BLOCK), part(scratch, blocks * BLOCK, blocks * BLOCK)
    poison = zeros(scratch, BLOCK)
    for sample in range(chunk.padded):
        # Padding repeats the last sample and is never marked active.
        position = chunk.start + min(sample, chunk.samples - 1)
        row = item(source.rows, position)
        next_row = item(source.rows, min(position + 4, len(source.rows) - 1))
        _scale(source.as_bytes, row, next_row, span, source.scaling, plain)
        _scale(source.as_singles, row, next_row, span, source.scaling, plain)
        _scale(source.as_doubles, row, next_row, span, source.exact_scaling, plain)
        features = plain
        if len(source.shifts):
            down, right = item(source.shifts, 2 * position), item(source.shifts, 2 * position + 1)
            _shift(plain, source.image, down, right, shifted)
            features = shifted
        for block in range(first, end):
            at = shared.blocks[block].spikes + slot_row + sample
            values = load(features, block, BLOCK)
            poison += values * 0.0
            store(shared.values, at, values)
            put(shared.by_row, at, bits(values != 0.0) * (sample < chunk.samples))
    result: float = total(poison)
    return result
