"""Columns as a matrix: as trees read it, and as linear models and networks read that."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from scipy import sparse

from ranvier.arrays import Array, Floats, Integers
from ranvier.networks.scaling import sample_rows
from ranvier.store import Record
from ranvier.tables.columns import Column
from ranvier.tables.spellings import NO, YES

_MOST_LEVELS, _FEWEST_ROWS_A_LEVEL, _FEW_LEVELS = 1_000, 5, 20
_BLANK = ""
_LARGEST = 1e150
_SAMPLED_ROWS = 50_000
_MOST_DENSE_INDICATORS = 150
_DAY = 86_400


class Field(NamedTuple):
    """What a model keeps about a column that it reads."""

    name: str
    kind: str
    levels: Sequence[str]
    """A category's values that were common enough to learn about. All others share a last code."""
    strays: Sequence[str]
    span: Sequence[float] = (-_LARGEST, _LARGEST)
    """A number's range in training, widened."""
    unknown_share: float = 1.0
    """The share of training rows that were blank or of no listed level."""
    new_share: float | None = None
    """The share of later rows that can be expected to be of no listed level, blanks aside."""

    @classmethod
    def of(cls, name: str, column: Column) -> Self:
        levels = []
        if column.kind == "category":
            counts = column.values.fill_null(_BLANK).alias("level").value_counts()
            if len(counts) > _FEW_LEVELS:
                counts = counts.filter(pl.col("count") >= _FEWEST_ROWS_A_LEVEL)
            ranked = counts.sort("count", "level", descending=True)
            levels = ranked["level"].head(_MOST_LEVELS).to_list()
        field = cls(name, column.kind, levels, column.strays[:_MOST_LEVELS])
        if column.kind == "number" and column.values.count():
            numbers = column.values.drop_nulls().to_numpy().clip(-_LARGEST, _LARGEST)
            low, high = float(numbers.min()), float(numbers.max())
            field = field._replace(span=(2 * low - high, 2 * high - low))
        if column.kind == "category":
            # Levels that were seen once show how often another will turn up.
            rare = field.is_new(column.values) | column.values.is_unique().to_numpy()
            field = field._replace(new_share=float(rare.mean()))
        return field._replace(unknown_share=field.share_unknown(column.values))

    def _codes(self, keys: pl.Series) -> Array:
        """Each way of writing yes and no stands for the one that training saw."""
        codes = {level: code for code, level in enumerate(self.levels)}
        yes, no = ([codes[word] for word in words if word in codes] for words in (YES, NO))
        if len(yes) == len(no) == 1 and len(codes.keys() - {_BLANK}) == 2:
            codes |= dict.fromkeys(YES, yes[0]) | dict.fromkeys(NO, no[0])
        other = len(self.levels)
        return (
            keys.fill_null(_BLANK)
            .replace_strict(codes, default=other, return_dtype=pl.Int64)
            .to_numpy()
        )

    def is_new(self, keys: pl.Series) -> Array:
        """Mark a category's values that are neither blank nor of a listed level."""
        new: Array = (self._codes(keys) == len(self.levels)) & keys.is_not_null().to_numpy()
        return new

    def share_unknown(self, values: pl.Series) -> float:
        """Return the share of values that are blank, new, or far outside the training range."""
        if self.kind == "category":
            return float(np.mean(self.is_new(values) | values.is_null().to_numpy()))
        return 1 - int(
            values.clip(-_LARGEST, _LARGEST).is_between(self.span[0], self.span[1]).sum()
        ) / len(values)

    @property
    def width(self) -> int:
        return 4 if self.kind == "date" else 1

    def features(self, values: pl.Series, clock: pl.Series | None) -> list[Array]:
        if self.kind == "category":
            return [self._codes(values)]
        numbers = values.to_numpy().clip(-_LARGEST, _LARGEST)
        if self.kind == "number":
            return [numbers]
        month = pl.from_epoch(values.cast(pl.Int64), "s").dt.month().to_numpy()
        days = measured(self.name, values, clock).to_numpy().clip(-_LARGEST, _LARGEST) / _DAY
        return [days, month, (numbers // _DAY + 3) % 7, numbers % _DAY / 3600]


def measured(name: str, dates: pl.Series, clock: pl.Series | None) -> pl.Series:
    """Count from each row's own time: later rows repeat such gaps, but not the dates."""
    return dates if clock is None or clock.name == name else dates - clock


def encode(fields: Sequence[Field], columns: Sequence[Column], clock: pl.Series | None) -> Floats:
    """Return [rows, features], with NaN for a blank number and a code for each category."""
    parts = [
        part
        for field, column in zip(fields, columns, strict=True)
        for part in field.features(column.values, clock)
    ]
    return pl.DataFrame([part.astype(float, copy=False) for part in parts], orient="col").to_numpy(
        order="c", writable=True
    )


def sources(fields: Sequence[Field]) -> Integers:
    """Return the place of each feature's field."""
    return np.repeat(np.arange(len(fields)), [field.width for field in fields])


def code_counts(fields: Sequence[Field]) -> Integers:
    """Return each feature's number of codes, which is 0 for a number."""
    counts = [len(field.levels) + 1 if field.kind == "category" else 0 for field in fields]
    return np.array(counts)[sources(fields)]


class Design(NamedTuple):
    """Standardises numbers with their tails drawn in, and gives blanks and codes indicators."""

    codes: Integers
    centre: Floats
    spread: Floats
    low: Floats
    high: Floats
    has_blanks: Array

    @classmethod
    def fit(cls, matrix: Floats, codes: Integers) -> Self:
        numbers = np.sort(sample_rows(matrix, _SAMPLED_ROWS)[:, codes == 0], axis=0)
        numbers[np.abs(numbers) == _LARGEST] = np.nan
        numbers.sort(axis=0)
        present = np.isfinite(numbers).sum(axis=0)
        ranks = (np.array([[0], [0.01], [0.5], [0.99], [1]]) * (present - 1).clip(0)).astype(int)
        low, inner_low, centre, inner_high, high = np.nan_to_num(
            np.take_along_axis(numbers, ranks, 0)
        )
        # A few wild values must not flatten the rest, unless the rest are all one value.
        flat = inner_low == inner_high
        inner = numbers.clip(np.where(flat, low, inner_low), np.where(flat, high, inner_high))
        spread = np.where(np.isnan(inner), 0, inner - centre).std(axis=0)
        spread = np.where(flat, high - low, spread)
        spread[spread == 0] = 1
        has_blanks = np.isnan(matrix).any(axis=0)[codes == 0]
        return cls(codes, centre, spread, low - spread, high + spread, has_blanks)

    @property
    def origins(self) -> Integers:
        """The feature that each column of the result comes from."""
        numbers = np.flatnonzero(self.codes == 0)
        indicators = np.repeat(np.arange(len(self.codes)), self.codes)
        return np.concatenate([numbers, numbers[self.has_blanks], indicators])

    def apply(self, matrix: Floats, *, dense: bool = False, scale: bool = True) -> Any:
        numbers = matrix.compress(self.codes == 0, axis=1)
        blank = np.isnan(numbers)
        if scale:
            numbers.clip(self.low, self.high, out=numbers)
            numbers -= self.centre
            numbers /= 3 * self.spread
            np.arcsinh(numbers, out=numbers)
            numbers *= 3
        numbers[blank] = 0
        if not (self.codes.any() or self.has_blanks.any()):
            return numbers
        counts = self.codes[self.codes > 0]
        places = matrix[:, self.codes > 0].astype(np.int32) + (counts.cumsum() - counts)
        starts, shape = np.arange(len(matrix) + 1) * len(counts), (len(matrix), counts.sum())
        indicators = sparse.csr_array((np.ones(places.size), places.ravel(), starts), shape)
        parts = [numbers, blank[:, self.has_blanks]]
        if dense or counts.sum() <= _MOST_DENSE_INDICATORS:
            return np.hstack([*parts, indicators.toarray()])
        return sparse.hstack([*map(sparse.csr_array, parts), indicators], "csc", float)

    def to_arrays(self) -> dict[str, Array]:
        return {
            f"design.{name}": array for name, array in self._asdict().items() if name != "codes"
        }

    @classmethod
    def from_record(cls, record: Record, codes: Integers) -> Self:
        shape = (int(np.sum(codes == 0)),)
        centre, spread, low, high = (
            record.take(f"design.{name}", shape) for name in cls._fields[1:5]
        )
        return cls(
            codes, centre, spread, low, high, record.take("design.has_blanks", shape, "bool")
        )
