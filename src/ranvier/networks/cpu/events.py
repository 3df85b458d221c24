"""Products that skip silent neurons.

Values lie in tiles of 64 rows by 64 neurons. Two sets of bit masks say which are not zero: one
mask for each row, and one for each neuron. Both products walk such masks against a 64 x 64 tile
that stays in the first-level cache, so their cost per spike does not depend on a layer's size.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ranvier.arrays import Array, Floats
from ranvier.simd.compiler import kernel
from ranvier.simd.memory import item, load, part, put, store

BLOCK = 64
"""Neurons in a block, lanes in a vector, bits in a mask and rows in a tile."""


@kernel
def whole_tiles(rows: int) -> int:
    return (rows + BLOCK - 1) // BLOCK * BLOCK


@kernel
def _accumulate(
    masks: Array, values: Floats, mask_stride: int, bit_stride: int, tile: Floats, sums: Floats
) -> None:
    """For each set bit j of mask i, add its value times tile[j] to sums[i]."""
    for index in range(len(masks)):
        mask = item(masks, index)
        if mask:
            running = load(sums, index, BLOCK)
            while mask:
                bit = np.intp(trailing_zeros(mask))
                mask &= mask - np.uint64(1)
                value = item(values, index * mask_stride + bit * bit_stride)
                running += value * load(tile, bit, BLOCK)
            store(sums, index, running)


@kernel
def gather(by_row: Array, values: Floats, weights: Floats, current: Floats) -> None:
    """Add values[rows, BLOCK] @ weights[neurons, BLOCK] to current[rows, BLOCK].

    Bit j of by_row[r] says that values[r, j] counts.
    """
    _accumulate(by_row, values, BLOCK, 1, weights, current)


@kernel
def scatter(by_neuron: Array, values: Floats, error: Floats, gradient: Floats) -> None:
    """Add values[rows, BLOCK].T @ error[rows, BLOCK] to gradient[neurons, BLOCK].

    In each tile, bit r of by_neuron[j] says that values[r, j] counts.
    """
    for row in range(0, len(error), BLOCK):
        masks = part(by_neuron, row, len(gradient))
        rows = min(BLOCK, len(error) - row)
        _accumulate(masks, part(values, row, rows), 1, BLOCK, part(error, row, rows), gradient)


@kernel
def index_by_neuron(by_row: Array, by_neuron: Array) -> None:
    """Transpose each tile's square of bits. `by_neuron` covers whole tiles."""
    for row in range(len(by_neuron)):
        put(by_neuron, row, item(by_row, row) if row < len(by_row) else np.uint64(0))
    for row in range(0, len(by_neuron), BLOCK):
        square = part(by_neuron, row, BLOCK)
        _swap_corners(square, 32, np.uint64(0x00000000FFFFFFFF))
        _swap_corners(square, 16, np.uint64(0x0000FFFF0000FFFF))
        _swap_corners(square, 8, np.uint64(0x00FF00FF00FF00FF))
        _swap_corners(square, 4, np.uint64(0x0F0F0F0F0F0F0F0F))
        _swap_corners(square, 2, np.uint64(0x3333333333333333))
        _swap_corners(square, 1, np.uint64(0x5555555555555555))


@kernel
def _swap_corners(square: Array, size: int, low_bits: np.uint64) -> None:
    for start in range(0, BLOCK, 2 * size):
        for index in range(start, start + size):
            upper, lower = item(square, index), item(square, index + size)
            differing = ((upper >> np.uint64(size)) ^ lower) & low_bits
            put(square, index, upper ^ (differing << np.uint64(size)))
            put(square, index + size, lower ^ differing)
