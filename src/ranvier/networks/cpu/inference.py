"""Running a network forward: each worker takes its own rows through every layer."""

import numpy as np

from ranvier.arrays import Floats
from ranvier.networks.backend import Response, Rows, steps_of
from ranvier.networks.cpu import launch
from ranvier.networks.cpu.heads import GROUP
from ranvier.networks.cpu.layout import Layout
from ranvier.networks.cpu.tables import LOSS, SPIKES, Job, Results
from ranvier.networks.network import Network


def prepare(network: Network, X: Rows, *, heads: bool) -> tuple[Layout, Job]:
    """Return the job of one worker that runs all of X."""
    each_step = heads or network.dynamics.temporal
    layout = Layout(network, launch.chunk_shape(network, len(X), each_step=each_step), heads=heads)
    stages, vectors = layout.stages, launch.whole_groups(len(X)) // GROUP * network.outputs
    return layout, Job(
        worker=0,
        shares=np.column_stack([stages["first_block"], stages["first_block"] + stages["blocks"]]),
        chunks=launch.cut_into_chunks(
            np.array([len(X)]), steps_of(network.dynamics.steps, X), layout.chunk
        ),
        source=launch.source_for(network, X),
        shared=layout.shared(layout.pack()),
        scratch=layout.scratch(),
        settings=launch.settings_for(network)._replace(pools_steps=not network.dynamics.temporal),
        results=Results(
            tally=np.zeros((len(layout.blocks), 1, 3)),
            logits=np.zeros((stages["classifies"].sum(), vectors, GROUP), layout.dtype),
            progress=np.zeros((1, len(stages)), np.int64),
            stop=np.zeros(1, np.int64),
        ),
    )


def _with_own_buffers(job: Job, layout: Layout) -> Job:
    tally, progress = np.zeros_like(job.results.tally), np.zeros_like(job.results.progress)
    return job._replace(
        shared=layout.shared(job.shared.parameters),
        scratch=layout.scratch(),
        results=job.results._replace(tally=tally, progress=progress),
    )


def respond(network: Network, X: Rows, *, threads: int, heads: bool = False) -> Response:
    """Return the logits for X[n, ...], and the heads' too if `heads`.

    They are all NaN if a scaled value is not finite.
    """
    layout, whole = prepare(network, X, heads=heads and bool(network.heads))
    firsts = np.flatnonzero(whole.chunks["first_step"] == 0)
    cuts = [own[0] for own in np.array_split(firsts, min(threads, len(firsts)))[1:]]
    jobs = [
        (_with_own_buffers(whole, layout) if index else whole)._replace(chunks=own)
        for index, own in enumerate(np.split(whole.chunks, cuts))
    ]
    launch.run_workers(jobs)
    by_block = np.sum([job.results.tally[:, 0] for job in jobs], axis=0)
    tally = np.add.reduceat(by_block, layout.stages["first_block"])
    readers, outputs = len(whole.results.logits), network.outputs
    chances = np.array(network.widths[1:]) * steps_of(network.dynamics.steps, X).sum()
    logits = whole.results.logits.reshape(readers, -1, outputs)[:, : len(X)]
    if tally[0, LOSS]:
        logits.fill(np.nan)
    return Response(logits, firing_share=tally[1:-1, SPIKES] / chances)


def potentials(network: Network, X: Rows) -> list[Floats]:
    """Return each hidden layer's potentials before reset, as [n, steps, width]; 0 past an end."""
    layout, job = prepare(network, X, heads=False)
    job = job._replace(settings=job.settings._replace(records_potentials=True))
    lengths = steps_of(network.dynamics.steps, X)
    shapes = [(len(X), lengths.max(), width) for width in network.widths[1:]]
    recorded = [np.zeros(shape, layout.dtype) for shape in shapes]
    for chunks in job.chunks[:, None]:
        launch.run_workers([job._replace(chunks=chunks)])
        layout.carry_spikes(job.shared)
        fields = ["start", "samples", "padded", "first_step", "steps"]
        start, samples, padded, first_step, steps = chunks[fields].item()
        for (first, end), record in zip(job.shares[1:-1], recorded, strict=True):
            rows = layout.blocks["activity"][first:end] + np.arange(steps * padded)[:, None]
            by_step = job.shared.values[rows].reshape(steps, padded, -1)
            window = record[start : start + samples, first_step : first_step + steps]
            window[...] = by_step[:, :samples, : record.shape[2]].swapaxes(0, 1)
    for record in recorded:
        record[np.arange(lengths.max()) >= lengths[:, None]] = 0
    return recorded
