"""The kinds of model that a table can be given to.

Each learns several candidates at the cost of one, and gives logits as `ranvier.readout` reads them.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from ranvier.arrays import Floats, Integers
from ranvier.memory import check_fits
from ranvier.store import Record
from ranvier.tables.encoding import Design
from ranvier.tables.resampling import Sample

type Settings = Mapping[str, Any]

_LOGISTIC_TOLERANCE = 1e-4


class Learner(Protocol):
    @classmethod
    def learn(
        cls, sample: Sample, candidates: Sequence[Settings], seed: int, threads: int
    ) -> list[Self]: ...

    @classmethod
    def answer(cls, learners: Sequence[Self], matrix: Floats, threads: int) -> list[Floats]:
        """Return the logits of each of the learners from one `learn`."""

    def reliance(self) -> Floats:
        """Return a quick, rough measure of how much it uses each feature."""

    def to_record(self) -> Record: ...

    @classmethod
    def from_record(cls, record: Record, codes: Integers, outputs: int) -> Self: ...


class Linear(NamedTuple):
    design: Design
    coef: Floats
    intercept: Floats

    @classmethod
    def learn(
        cls, sample: Sample, candidates: Sequence[Settings], seed: int, threads: int
    ) -> list[Self]:
        from ranvier.tables.logistic.estimator import class_paths

        design, Cs = Design.fit(sample.matrix, sample.codes), [each["C"] for each in candidates]
        X = design.apply(sample.matrix)
        path = class_paths(X, sample.labels, sample.weights, Cs, _LOGISTIC_TOLERANCE, threads)
        return [cls(design, coef, intercept) for coef, intercept in zip(*path, strict=True)]

    @classmethod
    def answer(cls, learners: Sequence[Self], matrix: Floats, threads: int) -> list[Floats]:
        X = learners[0].design.apply(matrix)
        scores = [X @ each.coef.T + each.intercept for each in learners]
        # Each class was fitted against the rest.
        return [each if each.shape[1] == 1 else -np.logaddexp(0, -each) for each in scores]

    def reliance(self) -> Floats:
        return np.bincount(self.design.origins, np.abs(self.coef).sum(axis=0))

    def to_record(self) -> Record:
        return Record(
            {}, self.design.to_arrays() | {"coef": self.coef, "intercept": self.intercept}
        )

    @classmethod
    def from_record(cls, record: Record, codes: Integers, outputs: int) -> Self:
        design = Design.from_record(record, codes)
        coef = record.take("coef", (outputs, len(design.origins)))
        return cls(design, coef, record.take("intercept", (outputs,)))


def _network_class(kind: str) -> Any:
    from ranvier.networks.estimators import NETWORKS

    return NETWORKS[kind]


class Net(NamedTuple):
    kind: str
    design: Design
    network: Any

    @classmethod
    def learn(
        cls, sample: Sample, candidates: Sequence[Settings], seed: int, threads: int
    ) -> list[Self]:
        [candidate] = candidates
        net, X = cls.unfitted(sample, candidate, seed, threads)
        net.network.fit(X, sample.labels, sample.weights)
        return [net]

    @classmethod
    def unfitted(
        cls, sample: Sample, settings: Settings, seed: int, threads: int
    ) -> tuple[Self, Floats]:
        """Also return the rows as the network reads them."""
        design = Design.fit(sample.matrix, sample.codes)
        size = 16 * len(sample.matrix) * len(design.origins)
        check_fits(size, "a network on this table", "Use trees.")
        kind, given = settings["network"], {k: v for k, v in settings.items() if k != "network"}
        network = _network_class(kind)(**{"random_state": seed, "n_jobs": threads} | given)
        X = design.apply(sample.matrix, dense=True, scale=network.scale)
        return cls(kind, design, network), X

    @classmethod
    def answer(cls, learners: Sequence[Self], matrix: Floats, threads: int) -> list[Floats]:
        [(_, design, network)] = learners
        X = design.apply(matrix, dense=True, scale=network.scale)
        logs = network.set_params(n_jobs=threads).predict_log_proba(X)
        return [np.diff(logs) if logs.shape[1] == 2 else logs]

    def reliance(self) -> Floats:
        squares = np.square(self.network.coefs_[0]).sum(axis=1)
        return np.bincount(self.design.origins, squares[: len(self.design.origins)])

    def to_record(self) -> Record:
        header, arrays = self.network.to_record()
        return Record({"kind": self.kind, "network": header}, arrays | self.design.to_arrays())

    @classmethod
    def from_record(cls, record: Record, codes: Integers, outputs: int) -> Self:
        kind, own = record.header["kind"], Record(record.header["network"], record.arrays)
        network, design = _network_class(kind).from_record(own), Design.from_record(record, codes)
        if (network.n_features_in_, network.network_.outputs) != (len(design.origins), outputs):
            raise ValueError("its network does not fit its columns and classes")
        return cls(kind, design, network)
