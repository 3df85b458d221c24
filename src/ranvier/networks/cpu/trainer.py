"""Training on the CPU: a team of workers that share one network's blocks."""

import numpy as np

from ranvier.arrays import Floats
from ranvier.networks.backend import Batches, Examples, OptimizerState, Recipe, Tally, still_rows
from ranvier.networks.cpu import launch
from ranvier.networks.cpu.events import BLOCK
from ranvier.networks.cpu.forward import draw_dropout
from ranvier.networks.cpu.layout import Layout, aligned_zeros
from ranvier.networks.cpu.narrow import is_narrow, work_narrow
from ranvier.networks.cpu.optimizer import MEAN_DECAY, SQUARE_DECAY
from ranvier.networks.cpu.sharing import share_out
from ranvier.networks.cpu.signals import FINISHED
from ranvier.networks.cpu.tables import LOSS, SQUARES, Job, Results, Source
from ranvier.networks.network import Network
from ranvier.simd.compiler import entry_point

_COUNTERS_A_LINE = 16
_ROWS_FOR_DENSITY = 32


@entry_point
def _draw_dropout(kept: Floats, share: float, counter: int, block: int) -> None:
    draw_dropout(kept, share, counter, block)


class Trainer:
    """Holds a network in the kernels' layout and updates it. Threads never change the result."""

    def __init__(
        self,
        network: Network,
        examples: Examples,
        recipe: Recipe,
        state: OptimizerState,
        threads: int,
    ) -> None:
        shape = launch.chunk_shape(network, recipe.batch_size)
        self._layout = Layout(network, shape, heads=bool(network.heads))
        first_rows = still_rows(examples.X, _ROWS_FOR_DENSITY)[:_ROWS_FOR_DENSITY]
        density = float(np.mean(first_rows.reshape(len(first_rows), -1) != network.scaling.offset))
        self._shares = share_out(self._layout, threads, recipe.batch_size, density)
        self._shared = self._layout.shared(self._layout.pack(), learns=True)
        self._scratch = [self._layout.scratch() for _ in self._shares]
        self._source = self._describe(examples)
        self._settings = launch.settings_for(network)._replace(
            learns=True,
            backpropagates=not network.heads,
            adam=bool(recipe.adam),
            weight_decay=float(recipe.weight_decay),
            l2=float(recipe.l2),
            dropout=float(recipe.dropout),
        )
        self._seed, self._updates, self._rows_seen = recipe.seed, state.updates, state.rows_seen
        if "tiles" in state.moments:
            self._shared.moments[:] = state.moments["tiles"]

    def _describe(self, examples: Examples) -> Source:
        network = self._layout.network
        source = launch.source_for(network, examples.X)._replace(
            labels=np.array(examples.labels, np.int64), weights=np.array(examples.weights, float)
        )
        if examples.targets is None:
            return source
        return source._replace(
            targets=np.array(examples.targets[..., -network.outputs :], float, order="C")
        )

    @property
    def network(self) -> Network:
        """A copy of the network as it stands."""
        return self._layout.unpack(self._shared.parameters)

    @property
    def state(self) -> OptimizerState:
        return OptimizerState({"tiles": self._shared.moments}, self._updates, self._rows_seen)

    def dropout_masks(self, rows: int) -> list[Floats]:
        """Return each hidden layer's factors [rows, width] for the next rows that it learns."""
        masks = []
        for stage in self._layout.stages[1:-1]:
            tiles = np.empty((stage["blocks"], rows, BLOCK))
            for index, tile in enumerate(tiles, int(stage["first_block"])):
                _draw_dropout(tile, self._settings.dropout, self._dropout_counter, index)
            masks.append(np.hstack(list(tiles))[:, : stage["width"]])
        return masks

    @property
    def _dropout_counter(self) -> int:
        return (self._seed << 30) + self._rows_seen

    def learn(self, batches: Batches) -> Tally:
        layout, steps = self._layout, batches.steps or self._settings.steps
        source = self._describe(batches.examples) if batches.examples else self._source
        source = source._replace(rows=batches.rows, shifts=batches.shifts)
        lengths = source.lengths[batches.rows] if len(source.lengths) else steps
        chunks = launch.cut_into_chunks(batches.sizes, lengths, layout.chunk)
        updates = self._updates + 1 + chunks["batch"]
        chunks["rate"] = batches.rates[chunks["batch"]]
        chunks["adam_root"] = np.sqrt(1 - SQUARE_DECAY**updates)
        chunks["adam_gain"] = chunks["adam_root"] / (1 - MEAN_DECAY**updates)
        settings = self._settings._replace(steps=steps, dropout_counter=self._dropout_counter)
        results = self._blank_results(len(batches.sizes))
        workers = enumerate(zip(self._shares, self._scratch, strict=True))
        jobs = [
            Job(worker, shares, chunks, source, self._shared, scratch, settings, results)
            for worker, (shares, scratch) in workers
        ]
        if is_narrow(layout.network) and not len(batches.shifts):
            launch.run_workers(jobs[:1], work_narrow)
        else:
            launch.run_workers(jobs)
        self._updates += len(batches.sizes)
        self._rows_seen += len(batches.rows)
        by_stage = np.add.reduceat(results.tally, layout.stages["first_block"])
        return Tally(
            loss=(by_stage[1:, :, LOSS] + by_stage[0, :, LOSS]).T,
            squares=by_stage[:, :, SQUARES].sum(axis=0),
        )

    def _blank_results(self, batches: int) -> Results:
        idle = self._shares[..., 0] == self._shares[..., 1]
        return Results(
            tally=np.zeros((len(self._layout.blocks), batches, 3)),
            logits=np.zeros((0, 0, 0), self._layout.dtype),
            # Padding keeps each worker's counters off the others' cache lines.
            progress=np.pad(idle * FINISHED, [(0, 0), (0, _COUNTERS_A_LINE)]),
            stop=aligned_zeros((_COUNTERS_A_LINE,), np.int64),
        )
