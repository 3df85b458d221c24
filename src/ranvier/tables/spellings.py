"""Blanks, numbers and dates as people write them. Each parser gives null where it cannot read."""

import polars as pl

from ranvier.data.headers import PADDING

_BLANKS = ["", "?", "na", "n/a", "#n/a", "nan", "null", "<na>", "nat"]

_CURRENCY_NAMES = (
    "AED ARS AUD BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR JPY KES KRW MXN "
    "MYR NGN NOK NZD PHP PKR PLN RMB RON RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR Ft Kč kr zł"
)
_CURRENCY = rf"\b(?:{_CURRENCY_NAMES.replace(' ', '|')})\b|[A-Z]{{0,3}}\p{{Sc}}"
_GROUP_GAP = r"(\d)[\s'’](\d{3})"  # noqa: RUF001
_GROUPED = r"^[+-]?[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}(?:\.\d*)?%?$"
_CLOCK = r"(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:\.\d+)?))?\s*(?<half>[ap]m)?"
_DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?<mark>[-/. 年]+)"
    r"(?<b>\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., 月]+(?<c>\d{1,4})日?"
    rf"(?:[t ,:]+{_CLOCK}\s*(?:z|[a-z]{{3,4}})?(?:[+-]\d\d:?(?:\d\d)?)?)?$"
)
_MONTH_NAMES = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTHS = {name: str(number) for number, name in enumerate(_MONTH_NAMES.split(), 1)}


YES, NO = ("true", "1", "yes", "y", "t"), ("false", "0", "no", "n", "f")


def tidy(text: pl.Series) -> pl.Series:
    """Strip spaces and quotes, and make every way of writing a blank null."""
    stripped = text.str.strip_chars(PADDING)
    return stripped.set(stripped.str.to_lowercase().is_in(_BLANKS).fill_null(False), None)


def level_keys(values: pl.Series) -> pl.Series:
    """Spell each value one way, so that "Yes" is "yes " and 1 is "1.0" or "01"."""
    text = values.cast(pl.String)
    distinct = text.unique()
    folded = tidy(distinct).str.normalize("NFC").str.to_lowercase()
    keys = folded.str.replace(r"^(?:\+|(-))?0*(\d+)(?:[.,]0{1,2})?$", "$1$2")
    return text.replace_strict(distinct, keys, default=None, return_dtype=pl.String)


def parse_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """Read numbers whose `decimal` mark is "point" or "comma". A time of day is its seconds."""
    if decimal == "comma":
        text = text.str.replace_many([",", "."], [".", ","])
    plain = text.cast(pl.Float64, strict=False)
    if plain.null_count() == text.null_count():
        return plain
    bare = text.str.replace_all(_CURRENCY, "")
    for _ in range(2):  # Matches cannot overlap, so one pass closes every other gap.
        bare = bare.str.replace_all(_GROUP_GAP, "$1$2")
    bare = bare.str.replace(r"^\s*\((.*)\)\s*$|^(.*)-$|^\s*[\u2212\u2013](.*)$", "-$1$2$3")
    bare = bare.str.replace_all(r"\s+([^\d\s]|$)|(^|[+-])\s+", "$1$2")
    bare = bare.str.replace_all(",", "").zip_with(
        bare.str.contains(_GROUPED).fill_null(False), bare
    )
    numbers = bare.str.replace(r"%$", "e-2").cast(pl.Float64, strict=False)
    clock = text.str.to_lowercase().str.extract_groups(f"^{_CLOCK}$").struct.unnest()
    return numbers.fill_null(clock.select(_seconds_of_day()).to_series())


def _number(field: str) -> pl.Expr:
    return pl.col(field).cast(pl.Float64)


def _seconds_of_day() -> pl.Expr:
    half = pl.col("half")
    hour = pl.when(half.is_null()).then(_number("hour"))
    hours = hour.otherwise(_number("hour") % 12 + 12 * (half == "pm"))
    return 3600 * hours + 60 * _number("minute") + _number("second").fill_null(0)


def parse_dates(text: pl.Series, order: str) -> pl.Series:
    """Read dates as seconds since 1970, by `order` where the spelling leaves it open.

    A time zone is passed over: it is the local hour that tells night from day.
    """
    a, b, c = (pl.col(part) for part in "abc")
    named = [part.str.contains("^[a-z]") for part in (a, b)]
    year_first = (a.str.len_bytes() == 4) & ~named[0]
    # Nobody puts the month first between points, or the year first beside a month's name.
    day_first = named[1] | (pl.col("mark") == ".")
    if order == "ymd":
        year_first |= ~(named[0] | day_first) & (c.str.len_bytes() <= 2)
    month_first = named[0] | (~day_first & (order == "mdy"))
    year = pl.when(year_first).then(a).otherwise(c)
    month = pl.when(month_first & ~year_first).then(a).otherwise(b)
    day = pl.when(year_first).then(c).when(month_first).then(b).otherwise(a)
    century = pl.when(year < "50").then(pl.lit("20")).otherwise(pl.lit("19"))
    digits = year.str.len_bytes()
    year = pl.when(digits == 4).then(year).when(digits == 2).then(century + year)
    date = pl.concat_str(year, month.str.head(3).replace(_MONTHS), day, separator="-")
    days = date.str.to_date("%Y-%m-%d", strict=False).dt.epoch("s")
    spelt = text.str.to_lowercase().str.replace(r"^(\d{4})-(\d\d)$", "$1-$2-01")
    spelt = spelt.str.replace(r"^(\d\d?)([a-z]{3})(\d\d)", "$1-$2-$3")
    parts = spelt.str.extract_groups(_DATE).struct.unnest()
    return parts.select(days + _seconds_of_day().fill_null(0)).to_series()
