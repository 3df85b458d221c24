"""A fitted table model: everything that scoring needs, and its form in a model file."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from scipy.special import bdtrc

from ranvier import store
from ranvier.arrays import Array, Floats, Integers
from ranvier.data.headers import column_names
from ranvier.errors import InputError
from ranvier.readout import answer_columns, log_probabilities
from ranvier.tables.columns import Reader, check_strays
from ranvier.tables.encoding import Field, code_counts, encode, sources
from ranvier.tables.frames import as_written, match_column, quoted
from ranvier.tables.learners import Learner, Net
from ranvier.tables.reasons import main_reasons
from ranvier.tables.selection import LEARNERS, Calibration
from ranvier.tables.spellings import tidy

_ROWS_TO_JUDGE = 20
# Levels come and go, so a few more new ones than expected are no cause for alarm.
_NEW_FACTOR, _NEW_SHARE, _BY_CHANCE = 1.5, 0.01, 1e-3


class Detector(NamedTuple):
    model: str
    fields: Sequence[Field]
    ids: Sequence[str]
    conventions: dict[str, str]
    classes: Array
    positive: int | None
    learner: Learner
    calibration: Calibration
    threshold: float
    typical: Floats
    strengths: dict[str, float]
    clock: Field | None
    """The column that other dates are measured from."""

    @property
    def inputs(self) -> list[Field]:
        """The fields, and then the clock."""
        return [*self.fields, self.clock] if self.clock else list(self.fields)

    @property
    def network(self) -> Any:
        """Its network, or None if it is another kind of model."""
        return self.learner.network if isinstance(self.learner, Net) else None

    def _columns(self, frame: pl.DataFrame) -> list[pl.Series]:
        own = dict(zip(frame.columns, frame, strict=True))
        found = {
            f.name: f.name if f.name in own else match_column(f.name, frame.columns)
            for f in self.inputs
        }
        if missing := [name for name, match in found.items() if match is None]:
            raise InputError(f"the table lacks {quoted(missing)}, which the model reads.")
        return [own[match] for field in self.inputs if (match := found[field.name])]

    def matrix(self, frame: pl.DataFrame, reader: Reader) -> Floats:
        raw = self._columns(frame)
        columns = reader.read(raw, [field.kind for field in self.inputs])
        for series, column, field in zip(raw, columns, self.inputs, strict=True):
            check_strays(series, column, field.strays)
            if frame.height >= _ROWS_TO_JUDGE and (change := _change(field, series, column.values)):
                warnings.warn(f"{change}; the scores may be wrong.", stacklevel=4)
        clock = columns.pop().values.alias(self.clock.name) if self.clock else None
        return encode(self.fields, columns, clock)

    def logits(self, matrix: Floats, threads: int) -> Floats:
        if not len(matrix):
            return np.empty((0, len(self.calibration.offset)))
        [logits] = self.learner.answer([self.learner], matrix, threads)
        return self.calibration.apply(logits)

    def probabilities(self, matrix: Floats, threads: int) -> Floats:
        return np.exp(log_probabilities(self.logits(matrix, threads)))

    def choose(self, probability: Floats) -> Integers:
        if self.positive is None:
            return np.argmax(probability, axis=1)
        return np.where(
            probability[:, self.positive] >= self.threshold, self.positive, 1 - self.positive
        )

    def explain(self, frame: pl.DataFrame, reader: Reader, threads: int) -> pl.DataFrame:
        matrix = self.matrix(frame, reader)
        probability = self.probabilities(matrix, threads)
        chosen = self.choose(probability)
        answers = answer_columns(self.classes.tolist(), self.positive, probability, chosen)
        if self.positive is not None:
            alerts = np.flatnonzero(chosen == self.positive)
            reasons = pl.Series("reasons", dtype=pl.String).extend_constant(None, len(chosen))
            answers.append(
                reasons.scatter(alerts, self._reasons(frame[alerts], matrix[alerts], threads))
            )
        ids = [frame[match] for name in self.ids if (match := match_column(name, frame.columns))]
        names = column_names([column.name for column in answers + ids])[len(answers) :]
        return pl.DataFrame([*map(pl.Series.alias, ids, names, strict=True), *answers])

    def _reasons(self, frame: pl.DataFrame, matrix: Floats, threads: int) -> pl.Series:
        names, sign = [field.name for field in self.fields], 1 if self.positive else -1
        columns, raw = list(map(names.index, self.strengths)), self._columns(frame)
        values = {
            place: tidy(as_written(raw[place])).fill_null("blank").to_list() for place in columns
        }

        def score(rows: Floats) -> Floats:
            return sign * self.logits(rows, threads)[:, 0]

        found = main_reasons(score, matrix, self.typical, sources(self.fields), columns)
        texts = [
            "; ".join(f"{names[place]} is {values[place][row]}" for place in places)
            for row, places in enumerate(found)
        ]
        return pl.Series([text or "no single column stands out" for text in texts], dtype=pl.String)

    def to_record(self) -> store.Record:
        header, arrays = self.learner.to_record()
        description = {name: getattr(self, name) for name in _PLAIN} | {
            "fields": [field._asdict() for field in self.fields],
            "clock": self.clock._asdict() if self.clock else None,
            "classes": store.pack_labels(self.classes),
            "slope": self.calibration.slope,
            "learner": header,
        }
        own = {"offset": self.calibration.offset, "typical": self.typical}
        return store.Record(description, arrays | own)

    @classmethod
    def from_record(cls, record: store.Record) -> Self:
        header = record.header
        fields, classes = (
            [Field(**field) for field in header["fields"]],
            store.unpack_labels(header["classes"]),
        )
        codes, outputs = code_counts(fields), len(classes) if len(classes) > 2 else 1
        typical = record.arrays["typical"].reshape(codes.shape)
        if (
            header["positive"] not in ((0, 1) if outputs == 1 else (None,))
            or typical[codes > 0].any()
        ):
            raise ValueError("its parts do not agree")
        own = store.Record(header["learner"], record.arrays)
        return cls(
            fields=fields,
            classes=classes,
            learner=LEARNERS[header["model"]].from_record(own, codes, outputs),
            calibration=Calibration(float(header["slope"]), record.take("offset", (outputs,))),
            typical=typical,
            clock=Field(**header["clock"]) if header.get("clock") else None,
            **{name: header[name] for name in _PLAIN},
        )


def _change(field: Field, raw: pl.Series, values: pl.Series) -> str | None:
    """Say how a column is unlike that in training, if it is."""
    if field.share_unknown(values) > field.unknown_share + 0.5:
        return (
            f'most values in column "{field.name}" are blank, new or far from those in '
            "training. Check its spelling and its units"
        )
    if field.kind != "category":
        return None
    # Format 1 has only the larger share, which takes in blanks.
    expected = field.unknown_share if field.new_share is None else field.new_share
    new, allowed = field.is_new(values), min(1, _NEW_FACTOR * expected + _NEW_SHARE)
    if not new.any() or bdtrc(new.sum() - 1, len(new), allowed) > _BY_CHANCE:
        return None
    counts = as_written(raw.filter(new)).alias("level").value_counts()
    commonest = counts.sort("count", "level", descending=True)["level"].to_list()
    return (
        f'{new.mean():.0%} of the rows have a value in column "{field.name}" that the model does '
        f"not know: {quoted(commonest, 3)}. Spell any that were renamed as in training, or fit "
        "again"
    )


_PLAIN = ("model", "ids", "conventions", "positive", "threshold", "strengths")
