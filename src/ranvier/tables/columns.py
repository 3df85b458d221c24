"""What each column holds: numbers, dates or categories."""

import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import polars as pl

from ranvier.errors import InputError
from ranvier.tables.frames import quoted
from ranvier.tables.spellings import NO, YES, level_keys, parse_dates, parse_numbers, tidy
from ranvier.wording import counted

_PARSERS = {"number": parse_numbers, "date": parse_dates}
_CONVENTIONS = {"number": ("point", "comma"), "date": ("dmy", "mdy", "ymd")}
_OPTIONS = {"number": "decimal", "date": "dates"}
_SAMPLE, _REFUSED_SHARE = 300, 0.25
_STRAY_SHARE, _FEW_STRAYS, _MANY_VALUES = 0.05, 3, 10


class Column(NamedTuple):
    kind: str
    """"number", "date", "category" or "other"."""
    values: pl.Series
    """Float64, with dates as seconds since 1970, or a category's `level_keys`. Blanks are null."""
    strays: Sequence[str] = ()
    """Text among numbers or dates, which is read as blank."""


class _Readings(NamedTuple):
    """A column's values by each convention that fits it best."""

    kind: str
    text: pl.Series
    by_convention: dict[str, pl.Series]

    def unread(self) -> pl.Series:
        return self.text.filter(next(iter(self.by_convention.values())).is_null()).drop_nulls()


def _read_text(text: pl.Series, kind: str) -> _Readings:
    """Try the conventions on a sample first, which leaves most columns only one."""
    conventions: Sequence[str] = _CONVENTIONS[kind]
    for values in (_sample(text), text):
        parsed = {convention: _PARSERS[kind](values, convention) for convention in conventions}
        fewest = min(series.null_count() for series in parsed.values())
        conventions = [name for name, series in parsed.items() if series.null_count() == fewest]
        if kind == "number" and not text.str.contains("[.,]").any():
            return _Readings(kind, text, dict.fromkeys(conventions, parse_numbers(text, "point")))
    return _Readings(kind, text, {name: parsed[name] for name in conventions})


def _sample(text: pl.Series) -> pl.Series:
    present = text.drop_nulls()
    return present[list(range(0, len(present), len(present) // _SAMPLE + 1))].unique()


def _read(column: pl.Series, kind: str | None) -> Column | _Readings:
    """Read a column as `kind` or, for None, as what it seems to be."""
    dtype = column.dtype
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary):
        if kind:
            raise InputError(f'column "{column.name}" holds {dtype}, not a {kind}.')
        return Column("other", column)
    if isinstance(dtype, pl.Duration | pl.Time):
        spans = column.cast(pl.Duration("ns")) if dtype == pl.Time else column
        column = spans.dt.total_microseconds() / 1e6
    if kind in (None, "date") and dtype in (pl.Date, pl.Datetime):
        column = column.cast(pl.Datetime) if dtype == pl.Date else column.dt.replace_time_zone(None)
        return Column("date", column.dt.epoch("us") / 1e6)
    if kind == "number" and dtype == pl.Boolean:
        column = column.cast(pl.UInt8)
    if kind in (None, "number") and column.dtype.is_numeric():
        return Column("number", column.cast(pl.Float64).fill_nan(None))
    if kind == "category" or (kind is None and dtype != pl.String):
        return Column("category", level_keys(column))
    text = column.cast(pl.String)
    if (plain := text.cast(pl.Float64, strict=False)).null_count() > text.null_count():
        text = tidy(text)
    elif kind != "date" and text.head(_SAMPLE).str.contains(r"\d\.(\d\d?|\d{4,})$").any():
        return _Readings("number", text, {"point": plain})  # Such a point groups no thousands.
    if kind == "number" and text.str.contains("^[tTfFyYnN]").any():
        truths = dict.fromkeys(YES, "1") | dict.fromkeys(NO, "0")
        if (keys := level_keys(text)).drop_nulls().is_in(list(truths)).all():
            text = keys.replace(truths)
    if kind:
        return _read_text(text, kind)
    sample = _sample(text)
    for guess, parse in _PARSERS.items():
        if any(2 * parse(sample, name).null_count() <= len(sample) for name in _CONVENTIONS[guess]):
            readings = _read_text(text, guess)
            if _mostly_read(readings):
                return readings
    return Column("category", level_keys(text))


def _mostly_read(readings: _Readings) -> bool:
    """A few values with a word among them, like 0, 1 and "2+", lose nothing as categories."""
    if not len(unread := readings.unread()):
        return True
    words = unread.n_unique()
    values = readings.text.n_unique() - words
    few = words <= min(_MANY_VALUES, max(_FEW_STRAYS, values / _MANY_VALUES))
    return (few or len(unread) <= _STRAY_SHARE * readings.text.count()) and values > _MANY_VALUES


class Reader:
    """Reads the columns of one file, perhaps in batches, by the conventions that the file shows.

    `given` and `usual` map "number" and "date" to a convention. Where a column has two readings,
    the given one counts, then one that another column proves, then the usual one.
    """

    def __init__(
        self, given: Mapping[str, str | None], usual: Mapping[str, str], threads: int
    ) -> None:
        self._given, self._usual, self._threads = given, usual, threads
        self._proven: dict[str, set[str]] = {kind: set() for kind in _PARSERS}
        self._chosen: dict[str, str] = {}

    @property
    def conventions(self) -> dict[str, str]:
        """What was given or proven."""
        proven = {kind: min(names) for kind, names in self._proven.items() if len(names) == 1}
        return proven | {kind: name for kind, name in self._given.items() if name}

    def read(self, columns: Sequence[pl.Series], kinds: Sequence[str | None]) -> list[Column]:
        with ThreadPoolExecutor(self._threads) as pool:
            found = list(pool.map(_read, columns, kinds))
        for each in found:
            if isinstance(each, _Readings) and len(each.by_convention) == 1:
                self._proven[each.kind] |= each.by_convention.keys()
        return [self._settle(each) if isinstance(each, _Readings) else each for each in found]

    def _settle(self, readings: _Readings) -> Column:
        kind, text, options = readings
        first, *others = options.values()
        values = first
        if any(not first.equals(other) for other in others):
            preferred = [
                self._chosen.get(text.name),
                self.conventions.get(kind),
                self._usual.get(kind),
            ]
            if kind == "number" and _plainly_decimal(text):
                preferred.append("point")
            if not (convention := next((name for name in preferred if name in options), None)):
                example = text.filter(pl.Series(first != others[0]) | (first != others[-1]))[0]
                raise _ambiguous(
                    readings, f'could be read in two ways throughout, as "{example}" can'
                )
            self._chosen[text.name], values = convention, options[convention]
        elif text.name in self._chosen and self._chosen[text.name] not in options:
            raise _ambiguous(readings, "is spelt in a way that its first rows did not show")
        strays = readings.unread().value_counts(name="\0").sort("\0", text.name, descending=True)
        return Column(kind, values.fill_nan(None).alias(text.name), strays[text.name].to_list())


def _plainly_decimal(text: pl.Series) -> bool:
    """1.234 is a decimal, unless it stands beside 999 and 1.200: no program writes both."""
    grouped = text.str.contains(r"^[^.]+$").any() and text.str.contains(r"\.\d\d0$").any()
    return not (grouped or text.str.contains(",", literal=True).any())


def _ambiguous(readings: _Readings, why: str) -> InputError:
    choices = " or ".join(_CONVENTIONS[readings.kind])
    return InputError(
        f'column "{readings.text.name}" {why}. Pass `{_OPTIONS[readings.kind]}` {choices}.'
    )


def check_strays(raw: pl.Series, column: Column, known: Sequence[str]) -> None:
    """Warn of a little unknown text among numbers or dates, and refuse more than a little."""
    if not (new := [stray for stray in column.strays if stray not in known]):
        return
    count = int(tidy(raw.cast(pl.String)).is_in(new).sum())
    message = (
        f'column "{raw.name}" held {column.kind}s in training, but here it has {quoted(new, 3)}'
    )
    if count > _REFUSED_SHARE * len(raw):
        raise InputError(f"{message}. Mend those values, or leave them blank.")
    warnings.warn(f"{message}; read as blank in {counted(count, 'row')}.", stacklevel=2)
