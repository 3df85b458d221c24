"""Finding a table's header among the first rows of a file, and naming its columns."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from ranvier.errors import InputError

PADDING = " \t\r\n\u00a0\u200b\ufeff\"'"
"""What people and programs leave around a value."""
MOST_COLUMNS = 50_000


def find_header(rows: Sequence[Sequence[str | None]], expected: Collection[str]) -> int | None:
    """Return the first full row, which passes over titles; best, one with an `expected` name."""
    cells = [[text for cell in row if (text := (cell or "").strip(PADDING))] for row in rows]
    widest = max(map(len, cells), default=0)
    full = [index for index, row in enumerate(cells) if 2 * len(row) > widest]
    named = (index for index in full if holds_name(cells[index], expected))
    return next(named, full[0] if full else None)


def holds_name(names: Iterable[str], expected: Collection[str]) -> bool:
    return not {name.casefold() for name in names}.isdisjoint(map(str.casefold, expected))


def column_names(header: Sequence[Any]) -> list[str]:
    """Return tidy names that differ from each other: "a", "a (2)", "unnamed"."""
    if len(header) > MOST_COLUMNS:
        raise InputError(f"the table has {len(header):,} columns; the limit is {MOST_COLUMNS:,}.")
    names: dict[str, int] = {}
    for cell in header:
        name = stem = (
            " ".join(str("" if cell is None else cell).strip(PADDING).split()) or "unnamed"
        )
        if name == "*" or (name[0], name[-1]) == ("^", "$"):  # Polars would read it as a pattern.
            name = stem = f"({name})"
        while name in names:
            names[stem] += 1
            name = f"{stem} ({names[stem]})"
        names[name] = 1
    return list(names)
