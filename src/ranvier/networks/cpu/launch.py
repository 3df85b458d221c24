"""From Python's arrays to running workers."""

import threading
from collections.abc import Callable, Sequence

import numpy as np

from ranvier.arrays import Array, Integers
from ranvier.data.recordings import Recordings
from ranvier.networks.backend import Rows
from ranvier.networks.cpu import program
from ranvier.networks.cpu.events import BLOCK
from ranvier.networks.cpu.heads import GROUP
from ranvier.networks.cpu.layout import ChunkShape
from ranvier.networks.cpu.tables import CHUNK, Job, Settings, Source
from ranvier.networks.network import Network
from ranvier.networks.neuron import Neuron

_ROWS_A_CHUNK = 1024
_CACHED_WEIGHTS, _CACHED_INPUTS, _MOST_FRAMES_A_CHUNK = 2**18, 2**17, 8
_LOGITS_A_CHUNK = 2**16


def whole_groups[Count: (int, Array)](samples: Count) -> Count:
    padded: Count = (samples + GROUP - 1) // GROUP * GROUP
    return padded


def chunk_shape(network: Network, samples: int, *, each_step: bool = True) -> ChunkShape:
    """Choose how much to work on at once. Memory then grows with neither batch size nor steps.

    `each_step` says that every step gets logits of its own.
    """
    # Fewer samples keep the spikes in the cache; more make each pass over the weights go further.
    most = BLOCK if network.size <= _CACHED_WEIGHTS else 2 * BLOCK
    rows = max(most, min(_ROWS_A_CHUNK, _LOGITS_A_CHUNK // (network.outputs if each_step else 1)))
    samples, steps = whole_groups(min(samples, most)), network.dynamics.steps
    if network.dynamics.temporal:
        cached = _CACHED_INPUTS // (samples * network.widths[0])
        steps = 1 if network.loops else int(np.clip(cached, 2, _MOST_FRAMES_A_CHUNK))
    # Steps are pooled by chunk, and a row's rounding must not depend on the number of rows.
    return ChunkShape(samples, min(steps, rows // most))


def cut_into_chunks(batch_sizes: Integers, steps: int | Integers, shape: ChunkShape) -> Array:
    """Return the chunks of consecutive batches: each run of samples, through each run of steps.

    `steps` is one number, or one for each row.
    """
    counts = -(-batch_sizes // shape.samples)
    batch, place = _numbered(counts)
    runs = np.zeros(len(batch), CHUNK)
    runs["batch"], runs["batch_size"] = batch, batch_sizes[batch]
    runs["start"] = (batch_sizes.cumsum() - batch_sizes)[batch] + place * shape.samples
    runs["samples"] = np.minimum(shape.samples, batch_sizes[batch] - place * shape.samples)
    runs["padded"] = whole_groups(runs["samples"])
    runs["steps"] = np.maximum.reduceat(steps, runs["start"]) if np.ndim(steps) else steps
    runs["opens_batch"], runs["closes_batch"] = place == 0, place == counts[batch] - 1
    if runs["steps"].max() <= shape.steps:
        return runs
    run, place = _numbered(-(-runs["steps"] // shape.steps))
    chunks: Array = runs[run]
    left = chunks["steps"] - place * shape.steps
    chunks["first_step"], chunks["steps"] = place * shape.steps, np.minimum(left, shape.steps)
    chunks["opens_batch"] &= place == 0
    chunks["closes_batch"] &= left <= shape.steps
    return chunks


def _numbered(counts: Integers) -> tuple[Integers, Integers]:
    """For groups of these sizes, return each member's group and its place in that."""
    group = np.repeat(np.arange(len(counts)), counts)
    return group, np.arange(len(group)) - (counts.cumsum() - counts)[group]


def settings_for(network: Network) -> Settings:
    (leak, threshold, graded), steps, readout, temporal, trace = network.dynamics
    neuron = Neuron(float(leak), float(threshold), bool(graded))
    flags = map(bool, (readout == "last", temporal, trace, network.loops))
    return Settings(neuron, int(steps), network.outputs, *flags)


def source_for(network: Network, X: Rows) -> Source:
    """Describe rows or frames of uint8, float32 or float64, with no copy if they are contiguous."""
    rows = X.frames if isinstance(X, Recordings) else X.reshape(len(X), -1)
    if rows.shape[1] != network.widths[0] or isinstance(X, Recordings) != network.dynamics.temporal:
        raise ValueError(f"the network cannot read rows of the shape {X.shape}")
    none = np.empty(0, np.int64)
    starts, columns, values = none, np.empty(0, np.int32), np.empty(0, np.float32)
    if not isinstance(rows, np.ndarray):
        starts, columns = rows.indptr.astype(np.int64), rows.indices.astype(np.int32, copy=False)
        values, rows = rows.data.astype(np.float32, copy=False), np.empty((0, 0), np.uint8)
    if rows.dtype not in (np.uint8, np.float32, np.float64):
        raise ValueError(f"the network cannot read {rows.dtype} values")
    rows = np.require(rows, requirements=["C", "A"])
    as_type = [
        rows.view() if rows.dtype == dtype else np.empty((0, 0), dtype)
        for dtype in (np.uint8, np.float32, np.float64)
    ]
    for array in as_type:
        array.flags.writeable = False  # One compiled version then serves read-only input too.
    scaling = np.array(network.scaling, np.float64)
    with np.errstate(over="ignore"):
        rounded = scaling.astype(network.dtype)
    height, width = (*X.shape, 1)[1:3]
    return Source(
        as_bytes=as_type[0],
        as_singles=as_type[1],
        as_doubles=as_type[2],
        as_sparse=(starts, columns, values),
        scaling=rounded,
        exact_scaling=scaling,
        image=(height, width, network.widths[0] // (height * width)),
        rows=np.arange(len(X), dtype=np.int64),
        shifts=np.empty((0, 2), np.int64),
        labels=none,
        weights=np.empty(0),
        targets=np.empty((0, 0, 0)),
        starts=X.starts.astype(np.int64) if isinstance(X, Recordings) else none,
        lengths=X.lengths.astype(np.int64) if isinstance(X, Recordings) else none,
    )


def run_workers(jobs: Sequence[Job], work: Callable[[Job], None] = program.work) -> None:
    """Run jobs that share a stop flag, each on a thread of its own.

    The calling thread only waits, so it answers Ctrl-C at once, even while Numba compiles.
    """
    stop = jobs[0].results.stop
    failures: list[BaseException] = []

    def run(job: Job) -> None:
        try:
            work(job)
        except BaseException as failure:
            failures.append(failure)
            stop[0] = 1

    threads = [threading.Thread(target=run, args=[job], daemon=True) for job in jobs]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    except BaseException:
        stop[0] = 1
        raise
    if failures:
        raise failures[0]
