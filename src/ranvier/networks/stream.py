"""Classifying a recording while it is still arriving."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ranvier.arrays import Floats
from ranvier.errors import InputError
from ranvier.networks.cpu.streaming import Runner
from ranvier.networks.network import Network


class Stream:
    """One recording's state. The model holds none, so any number of streams can run at once."""

    def __init__(self, network: Network) -> None:
        self._runner, self._features = Runner(network), network.widths[0]
        self._is_mean, self._steps = network.dynamics.readout == "mean", 0
        self._total: Floats = np.zeros(network.outputs)
        classes = max(2, network.outputs)
        self.probabilities: Floats = np.full(classes, 1 / classes)
        """What `predict_proba` would give for the frames so far."""

    def push(self, frames: ArrayLike) -> Floats:
        """Take one frame or several [steps, ...], and return the probabilities."""
        rows = np.asarray(
            frames.toarray() if isinstance(frames, sparse.sparray | sparse.spmatrix) else frames
        )
        is_one = rows.size == self._features
        if not (is_one or rows.size == self._features * len(np.atleast_1d(rows))):
            raise InputError(f"a frame must have {self._features} values; this is {rows.shape}.")
        rows = rows.reshape(-1, self._features)
        if rows.dtype.kind not in "biuf" or not np.isfinite(rows).all():
            raise InputError("a frame has values that are NaN, infinite or not numbers.")
        # Until more comes, zeros at the end are padding and change no answer.
        heard = (
            int(np.count_nonzero(rows) > 0)
            if is_one
            else np.flatnonzero(np.append(True, rows.any(axis=1)))[-1]
        )
        heard = max(heard, min(len(rows), not self._steps))
        if heard:
            self._run(rows[:heard])
            logits = self._total / self._steps if self._is_mean else self._total
            logits = logits if len(logits) > 1 else np.append(0, logits)
            odds = np.exp(logits - logits.max())
            self.probabilities = odds / odds.sum()
        if heard < len(rows):
            self._run(rows[heard:])
        return self.probabilities

    __call__ = push

    def _run(self, rows: Floats) -> None:
        result = self._runner.run(rows)
        self._total, self._steps = (
            self._total + result if self._is_mean else result,
            self._steps + len(rows),
        )
