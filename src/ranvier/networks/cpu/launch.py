"""From Python's arrays to running workers."""

import threading
from collections.abc import Callable, Sequence

import numpy as np

from ranvier.arrays import Array, Integers
from ranvier.networks.cpu import program
from ranvier.networks.cpu.events import BLOCK
from ranvier.networks.cpu.heads import GROUP
from ranvier.networks.cpu.layout import ChunkShape
from ranvier.networks.cpu.tables import CHUNK, Job, Settings, Source
from ranvier.networks.network import Network
from ranvier.networks.neuron import Neuron

_ROWS_A_CHUNK = 1024
_CACHED_WEIGHTS = 2**18
_LOGITS_A_CHUNK = 2**16


def whole_groups[Count: (int, Array)](samples: Count) -> Count:
    padded: Count = (samples + GROUP - 1) // GROUP * GROUP
    return padded


def chunk_shape(network: Network, samples: int) -> ChunkShape:
    """Choose how much to work on at once. Memory then grows with neither batch size nor steps."""
    # Fewer samples keep the spikes in the cache; more make each pass over the weights go further.
    most = BLOCK if network.size <= _CACHED_WEIGHTS else 2 * BLOCK
    rows = max(most, min(_ROWS_A_CHUNK, _LOGITS_A_CHUNK // network.outputs))
    samples = whole_groups(min(samples, most))
    return ChunkShape(samples, min(network.dynamics.steps, rows // samples))


def cut_into_chunks(batch_sizes: Integers, steps: int, shape: ChunkShape) -> Array:
    """Return the chunks of consecutive batches: each run of samples, through each run of steps."""
    step_runs = -(-steps // shape.steps)
    counts = -(-batch_sizes // shape.samples) * step_runs
    batch = np.repeat(np.arange(len(counts)), counts)
    within = np.arange(len(batch)) - (counts.cumsum() - counts)[batch]
    skipped = within // step_runs * shape.samples
    chunks = np.zeros(len(batch), CHUNK)
    chunks["batch"], chunks["batch_size"] = batch, batch_sizes[batch]
    chunks["start"] = (batch_sizes.cumsum() - batch_sizes)[batch] + skipped
    chunks["samples"] = np.minimum(shape.samples, batch_sizes[batch] - skipped)
    chunks["padded"] = whole_groups(chunks["samples"])
    chunks["first_step"] = within % step_runs * shape.steps
    chunks["steps"] = np.minimum(shape.steps, steps - chunks["first_step"])
    chunks["opens_batch"], chunks["closes_batch"] = within == 0, within == counts[batch] - 1
    return chunks


def settings_for(network: Network) -> Settings:
    (leak, threshold, graded), steps, readout = network.dynamics
    neuron = Neuron(float(leak), float(threshold), bool(graded))
    return Settings(neuron, int(steps), network.outputs, read_last_step=readout == "last")


def source_for(network: Network, X: Array) -> Source:
    """Describe rows of uint8, float32 or float64, with no copy if they are contiguous."""
    rows = np.require(X, requirements=["C", "A"]).reshape(len(X), -1)
    if rows.shape[1] != network.widths[0] or rows.dtype not in (np.uint8, np.float32, np.float64):
        raise ValueError(f"the network cannot read rows of {rows.shape[1]} {rows.dtype} values")
    as_type = [
        rows.view() if rows.dtype == dtype else np.empty((0, 0), dtype)
        for dtype in (np.uint8, np.float32, np.float64)
    ]
    for array in as_type:
        array.flags.writeable = False  # One compiled version then serves read-only input too.
    scaling = np.array(network.scaling, np.float64)
    with np.errstate(over="ignore"):
        rounded = scaling.astype(network.layers[0].weights.dtype)
    height, width = (*X.shape, 1)[1:3]
    return Source(
        as_bytes=as_type[0],
        as_singles=as_type[1],
        as_doubles=as_type[2],
        scaling=rounded,
        exact_scaling=scaling,
        image=(height, width, rows.shape[1] // (height * width)),
        rows=np.arange(len(X), dtype=np.int64),
        shifts=np.empty((0, 2), np.int64),
        labels=np.empty(0, np.int64),
        weights=np.empty(0),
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
