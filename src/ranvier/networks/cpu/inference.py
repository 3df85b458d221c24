"""Running a network forward: each worker takes its own rows through every layer."""

import numpy as np

from ranvier.arrays import Array, Floats
from ranvier.errors import InputError
from ranvier.networks.backend import Response
from ranvier.networks.cpu import launch
from ranvier.networks.cpu.events import BLOCK
from ranvier.networks.cpu.heads import GROUP
from ranvier.networks.cpu.layout import Layout
from ranvier.networks.cpu.tables import LOSS, SPIKES, Results
from ranvier.networks.network import Network


def _blank_results(layout: Layout, logits: Floats, stop: Array) -> Results:
    tally = np.zeros((len(layout.blocks), 1, 3))
    return Results(tally, logits, np.zeros((1, len(layout.stages)), np.int64), stop)


def _blank_logits(layout: Layout, rows: int) -> Floats:
    vectors = launch.whole_groups(rows) // GROUP * layout.network.outputs
    return np.zeros((layout.stages["classifies"].sum(), vectors, GROUP), layout.dtype)


def respond(network: Network, X: Array, *, threads: int, heads: bool = False) -> Response:
    """Return the logits for X[n, ...], and the heads' too if `heads`.

    They are all NaN if a scaled value is not finite.
    """
    rows, steps = len(X), network.dynamics.steps
    layout = Layout(network, launch.chunk_shape(network, rows), heads=heads and bool(network.heads))
    parameters, logits = layout.pack(), _blank_logits(layout, rows)
    source, settings = launch.source_for(network, X), launch.settings_for(network)
    chunks = launch.cut_into_chunks(np.array([rows]), steps, layout.chunk)
    runs = chunks.reshape(-(-rows // layout.chunk.samples), -1)
    stop = np.zeros(1, np.int64)
    jobs = [
        (0, own.ravel(), source, layout.shared(parameters), layout.scratch(), settings, _blank_results(layout, logits, stop))
        for own in np.array_split(runs, min(threads, len(runs)))
    ]
    launch.run_workers(jobs, stop)
    tally = np.add.reduceat(np.sum([job[-1].tally[:, 0] for job in jobs], axis=0), layout.stages["first_block"])
    by_row = logits.reshape(len(logits), -1, network.outputs, GROUP).swapaxes(2, 3)
    return Response(
        logits=by_row.reshape(len(logits), -1, network.outputs)[:, :rows] + layout.dtype.type(tally[0, LOSS]),
        firing_share=tally[1:-1, SPIKES] / (np.array(network.widths[1:]) * rows * steps),
    )


def potentials(network: Network, X: Array) -> list[Floats]:
    """Return each hidden layer's potentials before reset, as [n, steps, width]."""
    rows, steps = len(X), network.dynamics.steps
    layout = Layout(network, launch.chunk_shape(network, rows), heads=False)
    shared, scratch = layout.shared(layout.pack()), layout.scratch()
    source = launch.source_for(network, X)
    settings = launch.settings_for(network)._replace(records_potentials=True)
    logits, stop = _blank_logits(layout, rows), np.zeros(1, np.int64)
    recorded = [np.empty((rows, steps, width), layout.dtype) for width in network.widths[1:]]
    for one in launch.cut_into_chunks(np.array([rows]), steps, layout.chunk)[:, None]:
        results = _blank_results(layout, logits, stop)
        launch.run_workers([(0, one, source, shared, scratch, settings, results)], stop)
        start, samples, padded, first_step, count = one[["start", "samples", "padded", "first_step", "steps"]].item()
        for stage, record in zip(layout.stages[1:-1], recorded, strict=True):
            firsts = layout.blocks["activity"][stage["first_block"] :][: stage["blocks"]]
            values = np.hstack([shared.values[first : first + count * padded] for first in firsts])
            by_step = values.reshape(count, padded, -1)[:, :samples, : stage["width"]]
            record[start : start + samples, first_step : first_step + count] = by_step.swapaxes(0, 1)
    return recorded
