"""Where a network's parameters and buffers lie in memory."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ranvier.arrays import Array, Floats
from ranvier.networks.cpu.events import BLOCK, whole_tiles
from ranvier.networks.cpu.heads import GROUP
from ranvier.networks.cpu.tables import BLOCK_ROWS, STAGE, Scratch, Shared
from ranvier.networks.network import Network

SLOTS = 3
"""Chunks of spikes that a stage keeps where one is not enough."""
_CACHE_LINE = 64


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    return raw[-raw.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)


def count_blocks(width: int) -> int:
    return whole_tiles(width) // BLOCK


class ChunkShape(NamedTuple):
    samples: int
    steps: int


class Layout:
    """The stage and block tables for one network, and the buffers that they index."""

    def __init__(self, network: Network, chunk: ChunkShape, *, heads: bool) -> None:
        self.network, self.chunk = network, chunk
        self.dtype = network.layers[0].weights.dtype
        widths = [*network.widths, network.widths[-1]]
        stages = self.stages = np.zeros(len(widths), STAGE)
        stages["width"] = widths
        stages["blocks"] = [count_blocks(width) for width in widths]
        stages["first_block"] = np.cumsum(stages["blocks"]) - stages["blocks"]
        stages["classifies"][1:-1], stages["classifies"][-1] = heads, True
        stages["varying_rows"][1:-1] = whole_tiles(chunk.samples * chunk.steps)
        if network.dynamics.temporal:
            stages["varying_rows"][0] = stages["varying_rows"][1]
        else:
            stages["steady_rows"][0] = whole_tiles(chunk.samples)
        # The output layer reads whole rows, so steady spikes help only a second hidden layer.
        if not network.dynamics.temporal and network.dynamics.steps > 1 and len(network.layers) > 2:
            stages["steady_rows"][1] = whole_tiles(chunk.samples)
        stages["slots"] = 1
        # A recurrent layer reads its last step's spikes while its slowest worker still learns.
        stages["slots"][1:-1] = SLOTS if network.loops else 1
        self.blocks = np.zeros(stages["blocks"].sum(), BLOCK_ROWS)
        inputs = self._each_block([0, *widths[:-2], 0])
        outputs = self._each_block(stages["classifies"] * network.outputs)
        biases = self._each_block([0] + [1 + count_blocks(network.outputs)] * len(widths[1:]))
        loops = self._each_block([0, *widths[1:-1], 0]) * bool(network.loops)
        self.parameter_rows = self._allot(weights=inputs, head=outputs, biases=biases, loop=loops)

    def _each_block(self, by_stage: Array | list[int]) -> Array:
        return np.repeat(by_stage, self.stages["blocks"])

    def _allot(self, **rows: Array) -> int:
        """Give each block its rows for each field, one block after another; return the total."""
        sizes = np.column_stack(list(rows.values()))
        starts = sizes.cumsum().reshape(sizes.shape) - sizes
        for column, field in enumerate(rows):
            self.blocks[field] = starts[:, column]
        return int(sizes.sum())

    def _windows(self, network: Network, parameters: Floats) -> Iterator[tuple[Floats, Floats]]:
        """Pair each piece of the network's arrays with its place in `parameters`."""
        hidden, classifiers = network.layers[:-1], (*network.heads, network.layers[-1])
        for number, stage in enumerate(self.stages[1:]):
            blocks = self.blocks[stage["first_block"] :][: stage["blocks"]]
            head = classifiers[number - len(network.layers)] if stage["classifies"] else None
            for index, block in enumerate(blocks):
                neurons = slice(index * BLOCK, (index + 1) * BLOCK)
                pieces = {}
                if number < len(hidden):
                    pieces["weights"] = hidden[number].weights[:, neurons]
                    pieces["biases"] = hidden[number].bias[None, neurons]
                if number < len(network.loops):
                    pieces["loop"] = network.loops[number].weights[:, neurons]
                if head:
                    pieces["head"] = head.weights[neurons].T
                for field, piece in pieces.items():
                    yield piece, parameters[block[field] :][: len(piece), : piece.shape[1]]
            if head:
                yield head.bias, parameters[blocks[0]["biases"] + 1 :].ravel()[: len(head.bias)]

    def pack(self) -> Floats:
        parameters = aligned_zeros((self.parameter_rows, BLOCK), self.dtype)
        for piece, place in self._windows(self.network, parameters):
            place[...] = piece
        return parameters

    def unpack(self, parameters: Floats) -> Network:
        network = self.network.map(np.empty_like)
        for piece, place in self._windows(network, parameters):
            piece[...] = place
        return network

    def shared(self, parameters: Floats, *, learns: bool = False) -> Shared:
        """Allocate the buffers of one team of workers."""
        stages, outputs = self.stages, self.network.outputs
        is_hidden = np.isin(np.arange(len(stages)), range(1, len(stages) - 1))
        traced = np.roll(stages["blocks"], 1) * is_hidden * (learns and self.network.dynamics.trace)
        transposed = np.zeros(len(stages), int)
        if learns and not self.network.heads:
            transposed[2:-1] = stages["blocks"][1:-2] * BLOCK
        rows = self._allot(
            spikes=self._each_block(
                stages["slots"] * (stages["steady_rows"] + stages["varying_rows"])
            ),
            activity=self._each_block(stages["varying_rows"] * is_hidden),
            carried=self._each_block(is_hidden * whole_tiles(self.chunk.samples)),
            transposed=self._each_block(transposed),
            traces=self._each_block(traced * self.chunk.samples),
        )
        groups = self.chunk.samples * self.chunk.steps // GROUP
        return Shared(
            stages=stages,
            blocks=self.blocks,
            parameters=parameters,
            gradient=aligned_zeros((learns * len(parameters), BLOCK), self.dtype),
            moments=aligned_zeros((learns * 2 * len(parameters), BLOCK), self.dtype),
            values=aligned_zeros((rows, BLOCK), self.dtype),
            by_row=aligned_zeros((rows,), np.uint64),
            by_neuron=aligned_zeros((rows,), np.uint64),
            block_logits=aligned_zeros((2 * len(self.blocks), groups * outputs, GROUP), self.dtype),
        )

    def carry_spikes(self, shared: Shared) -> None:
        """After a job of one chunk, put its spikes where the next job looks for the step before."""
        for stage in self.stages[1:-1] if self.network.loops else ():
            rows, gap = self.chunk.samples, (SLOTS - 1) * stage["varying_rows"]
            for first in self.blocks["spikes"][stage["first_block"] :][: stage["blocks"]]:
                for array in (shared.values, shared.by_row):
                    array[first + gap : first + gap + rows] = array[first : first + rows]

    def scratch(self) -> Scratch:
        samples, steps = self.chunk
        logit_rows = samples // GROUP * self.network.outputs
        traced = whole_tiles(samples * steps) * self.network.dynamics.trace
        scratch = Scratch(
            features=aligned_zeros((2 * whole_tiles(self.network.widths[0]),), self.dtype),
            steady=aligned_zeros((samples, BLOCK), self.dtype),
            kept=aligned_zeros((samples, BLOCK), self.dtype),
            tile=aligned_zeros((BLOCK, BLOCK), self.dtype),
            errors=aligned_zeros((steps * logit_rows, GROUP), self.dtype),
            targets=aligned_zeros((logit_rows, GROUP), self.dtype),
            potentials=aligned_zeros((logit_rows, GROUP), self.dtype),
            weights=aligned_zeros((samples,), self.dtype),
            lengths=aligned_zeros((samples,), self.dtype),
            filtered=aligned_zeros((traced, BLOCK), self.dtype),
            filtered_masks=np.zeros(2 * traced, np.uint64),
        )
        scratch.kept[:] = 1
        return scratch
