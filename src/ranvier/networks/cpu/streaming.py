"""One recording, run as its frames arrive."""

import numpy as np

from ranvier.arrays import Array, Floats
from ranvier.data.recordings import Recordings
from ranvier.networks.cpu import inference
from ranvier.networks.cpu.program import work
from ranvier.networks.network import Network

_MOST_FRAMES = 16


class Runner:
    """Holds a job whose buffers carry the potentials from one call to the next."""

    def __init__(self, network: Network) -> None:
        self._frames = np.zeros((_MOST_FRAMES, network.widths[0]))
        recording = Recordings(self._frames, np.zeros(1, int), np.full(1, _MOST_FRAMES))
        self._layout, job = inference.prepare(network, recording, heads=False)
        self._job, self._room = job._replace(chunks=job.chunks[:1].copy()), self._layout.chunk.steps
        self._group, self._is_new, self._shape = job.results.logits.ravel(), True, (-1, -1)
        self._logits = self._group[: network.outputs]
        self._is_summed = network.dynamics.readout == "mean"
        work(self._job._replace(chunks=job.chunks[:0]))
        # Numba would otherwise work out the type of the whole job at each call.
        self._work = work.get_overload((work.typeof_pyval(self._job),))  # type: ignore[attr-defined]

    def run(self, frames: Array) -> Floats:
        """Return the sum of the output's potentials over these frames, or its last one."""
        total, job = np.zeros(len(self._logits)), self._job
        for start in range(0, len(frames), self._room):
            part = frames[start : start + self._room]
            first, steps = int(not self._is_new), len(part)
            if (first, steps) != self._shape:
                job.chunks["first_step"], job.chunks["steps"] = self._shape = first, steps
                job.source.starts[0], job.source.lengths[0] = -first, first + steps
            self._frames[:steps], self._group[:], self._is_new = part, 0, False
            self._work(job)
            self._layout.carry_spikes(job.shared)
            total = (
                total + self._logits * (first + steps)
                if self._is_summed
                else self._logits.astype(float)
            )
        return total
