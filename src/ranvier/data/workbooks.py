"""Excel workbooks."""

import zipfile
from collections.abc import Collection
from pathlib import Path

import fastexcel
import polars as pl

from ranvier.data.headers import column_names, find_header, holds_name
from ranvier.errors import InputError
from ranvier.memory import check_fits

_HEAD_ROWS = 200
_EXACT = 1e15


def read_workbook(path: Path, expected: Collection[str], sheet: str | None) -> pl.DataFrame:
    """Read the named sheet or, by default, the one that has the most `expected` columns."""
    try:
        with zipfile.ZipFile(path) as archive:
            check_fits(4 * sum(member.file_size for member in archive.infolist()), str(path))
        book = fastexcel.read_excel(path)
        if sheet is not None and sheet not in book.sheet_names:
            raise InputError(
                f"{path} has no sheet {sheet!r}; it has {', '.join(book.sheet_names)}."
            )
        headers = {}
        for name in [sheet] if sheet else book.sheet_names:
            head = book.load_sheet(
                name, header_row=None, skip_rows=0, n_rows=_HEAD_ROWS, dtypes="string"
            )
            rows = head.to_polars().rows()
            if (found := find_header(rows, expected)) is not None:
                headers[name] = found, column_names(rows[found])
        name = _choose(path, {name: names for name, (_, names) in headers.items()}, expected)
        found, names = headers[name]
        # With a `header_row`, columns that only a title reaches would be left out.
        body = book.load_sheet(
            name, header_row=None, skip_rows=found + 1, schema_sample_rows=None
        ).to_polars()
    except (zipfile.BadZipFile, fastexcel.FastExcelError) as error:
        raise InputError(f"{path} is not an Excel workbook, or it is damaged ({error}).") from None
    return pl.DataFrame(dict(zip(names, map(_as_typed, body), strict=True)))


def _as_typed(column: pl.Series) -> pl.Series:
    """Excel keeps every number as a float, which would make the ID 113 into 113.0."""
    if column.dtype.is_float() and ((column % 1 == 0) & (column.abs() < _EXACT)).all():
        return column.cast(pl.Int64)
    return column


def _choose(path: Path, headers: dict[str, list[str]], expected: Collection[str]) -> str:
    if not headers:
        raise InputError(f"{path} is empty.")
    matches = {
        sheet: sum(holds_name([name], expected) for name in names)
        for sheet, names in headers.items()
    }
    best = [sheet for sheet, count in matches.items() if count == max(matches.values())]
    if len(best) > 1 and any(matches.values()):
        raise InputError(
            f"the sheets {' and '.join(best)} of {path} all fit. Name one with `sheet`."
        )
    return best[0]
