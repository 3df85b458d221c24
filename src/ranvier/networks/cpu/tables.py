"""The tables and buffers that Python prepares and the kernels read.

A network runs as stages: the input, each hidden layer, the output. A stage has blocks of 64
neurons (the output's blocks are those it reads), and each block belongs to one worker. Data passes
through in chunks of samples and steps; row `step * chunk.padded + sample` of a buffer holds one
sample at one step.
"""

from typing import Any, NamedTuple

import numpy as np

from ranvier.arrays import Array, Floats, Integers
from ranvier.networks.neuron import Neuron
from ranvier.simd.compiler import kernel

type Stage = Any
type Block = Any
type Chunk = Any

STAGE = np.dtype([
    ("first_block", "i8"),
    ("blocks", "i8"),
    ("width", "i8"),
    ("classifies", "i8"),  # It has a head in use, or is the output.
    ("steady_rows", "i8"),  # Room for spikes that are the same at every step; may be 0.
    ("varying_rows", "i8"),  # Room for all others, after those; may be 0.
    ("slots", "i8"),  # Chunks of spikes that can wait for the next stage.
    ("lag", "i8"),  # Chunks by which the stage runs behind the input.
], align=True)  # fmt: skip

BLOCK_ROWS = np.dtype([
    # First rows in `parameters`. Biases: the neurons' in one row, then the head's.
    ("weights", "i8"),
    ("head", "i8"),
    ("biases", "i8"),
    ("loop", "i8"),  # The weights from the block's own stage, one step before.
    # First rows in `values`.
    ("spikes", "i8"),
    ("activity", "i8"),  # In turn: the current, what the head reads, the error.
    ("carried", "i8"),  # Potentials between steps.
    ("transposed", "i8"),  # The weights' tiles, for backpropagation.
    ("traces", "i8"),  # For each block below, its spikes' eligibility trace.
], align=True)  # fmt: skip

CHUNK = np.dtype([
    ("start", "i8"),  # In `Source.rows`.
    ("samples", "i8"),
    ("padded", "i8"),  # Samples, rounded up to whole groups.
    ("first_step", "i8"),
    ("steps", "i8"),
    ("batch", "i8"),
    ("batch_size", "i8"),
    ("opens_batch", "i8"),
    ("closes_batch", "i8"),
    ("rate", "f8"),
    ("adam_gain", "f8"),  # Adam's two corrections for moments that start at zero.
    ("adam_root", "f8"),
], align=True)  # fmt: skip

LOSS, SPIKES, SQUARES = range(3)
"""The columns of a tally. The input's loss is 0, or NaN if it met a value that is not finite."""


class Settings(NamedTuple):
    neuron: Neuron
    steps: int
    outputs: int
    read_last_step: bool
    temporal: bool
    traces: bool
    recurrent: bool
    learns: bool = False
    backpropagates: bool = False
    records_potentials: bool = False
    pools_steps: bool = False
    adam: bool = False
    weight_decay: float = 0.0
    l2: float = 0.0
    dropout: float = 0.0
    dropout_counter: int = 0


class Source(NamedTuple):
    """The caller's rows, read in place. Only one of the four forms is not empty."""

    as_bytes: Array
    as_singles: Floats
    as_doubles: Floats
    as_sparse: tuple[Integers, Integers, Floats]
    """A CSR array's starts, columns and values."""
    scaling: Floats
    """[2, features] in the network's dtype: offsets, then gains."""
    exact_scaling: Floats
    """The same in float64, so that doubles are centred before they lose digits."""
    image: tuple[int, int, int]
    """Height, width and channels; read only to shift."""
    rows: Integers
    shifts: Integers
    labels: Integers
    weights: Floats
    targets: Floats
    """[rows, 2, outputs]: the heads' and the output's. If it is empty, the labels count."""
    starts: Integers
    """Each recording's first frame. It and `lengths` are empty for still input."""
    lengths: Integers


class Shared(NamedTuple):
    """What the workers on one network have in common."""

    stages: Array
    blocks: Array
    parameters: Floats
    """[rows, BLOCK]; `gradient` has the same rows."""
    gradient: Floats
    moments: Floats
    """Adam's mean and mean square, interleaved in groups."""
    values: Floats
    """[rows, BLOCK]; the masks `by_row` and `by_neuron` have the same rows."""
    by_row: Array
    by_neuron: Array
    block_logits: Floats
    """[2 * blocks, groups * outputs, GROUP]: each block's part of its stage's logits."""


class Scratch(NamedTuple):
    """One worker's own."""

    features: Floats
    """[2 * padded features]: a sample, and the same shifted."""
    steady: Floats
    """[samples, BLOCK]: the current that is the same at every step; later, its error."""
    kept: Floats
    """[samples, BLOCK]: dropout's factors."""
    tile: Floats
    """[BLOCK, BLOCK]: the gradient of a batch that fits in one chunk."""
    errors: Floats
    """[groups * outputs, GROUP]"""
    targets: Floats
    """[sample groups * outputs, GROUP]; `potentials`, the output layer's, has the same shape."""
    potentials: Floats
    weights: Floats
    """[samples]"""
    lengths: Floats
    """[samples]: the steps of each, and 0 for padding."""
    filtered: Floats
    """[rows, BLOCK]: eligibility traces, with their two sets of masks."""
    filtered_masks: Array


class Results(NamedTuple):
    tally: Floats
    """[blocks, batches, 3]"""
    logits: Floats
    """[stages that classify, sample groups * outputs, GROUP]; written only when not learning.

    After their last step, a stage's lie as [samples, outputs].
    """
    progress: Integers
    """[workers, stages or more]"""
    stop: Integers


class Job(NamedTuple):
    """All that one worker is given."""

    worker: int
    shares: Integers
    """[stages, 2]: where its blocks start and end in each stage."""
    chunks: Array
    source: Source
    shared: Shared
    scratch: Scratch
    settings: Settings
    results: Results


@kernel
def spike_row(stage: Stage, turn: int) -> int:
    """Return where the spikes of the `turn`-th chunk start, counted from a block's first row."""
    row: int = turn % stage.slots * (stage.steady_rows + stage.varying_rows)
    return row
