"""Table files as Polars frames, whole or in batches."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa

from ranvier.data.catalogue import fetch
from ranvier.data.delimited import delimited_batches
from ranvier.data.headers import column_names
from ranvier.errors import InputError
from ranvier.memory import check_fits

_CELLS_A_BATCH = 2**21
_BYTES_A_CELL, _COPIES = 16, 4


def _parquet_batches(path: Path) -> Iterator[Any]:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            names = column_names(file.schema_arrow.names)
            yield pa.Table.from_batches([], file.schema_arrow).rename_columns(names)
            for batch in file.iter_batches(_CELLS_A_BATCH // len(names) + 1):
                yield batch.rename_columns(names)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a Parquet file, or it is damaged ({error}).") from None


def table_batches(
    path: Path, expected: Collection[str] = (), sheet: str | None = None
) -> Iterator[pl.DataFrame]:
    """Yield the rows in order, in at least one frame, leaving out those with no value at all.

    `expected` names of columns help to find the header and the sheet.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        from ranvier.data.workbooks import read_workbook

        parts = iter([read_workbook(path, expected, sheet)])
    elif sheet is not None:
        raise InputError(f"`sheet` applies to workbooks, and {path} is not one.")
    elif path.suffix.lower() in (".parquet", ".pq"):
        parts = map(pl.DataFrame, _parquet_batches(path))
    else:
        parts = map(pl.DataFrame, delimited_batches(path, expected))
    frame = next(parts)
    for part in parts:
        if frame.height * frame.width >= _CELLS_A_BATCH:
            yield _without_empty_rows(frame)
            frame = frame.clear()
        frame = frame.vstack(part)
    yield _without_empty_rows(frame)


def _without_empty_rows(frame: pl.DataFrame) -> pl.DataFrame:
    if any(column.null_count() == 0 for column in frame):
        return frame
    return frame.filter(pl.any_horizontal(pl.all().is_not_null()))


def read_table(
    path: Path, expected: Collection[str] = (), sheet: str | None = None
) -> pl.DataFrame:
    parts, size = [], 0.0
    for part in table_batches(path, expected, sheet):
        parts.append(part)
        size += part.estimated_size() + _BYTES_A_CELL * part.height * part.width
        check_fits(_COPIES * size, f"{path}, unpacked,", "Train on a sample of its rows.")
    return pl.concat(parts)


class Tables(NamedTuple):
    """A source's own split, and its target if it has a known one."""

    train: pl.DataFrame
    test: pl.DataFrame | None = None
    target: str | None = None


def circles() -> Tables:
    """The two rings of the course Improving Deep Neural Networks."""
    from sklearn.datasets import make_circles

    def rings(rows: int, seed: int) -> pl.DataFrame:
        X, y = make_circles(rows, noise=0.05, random_state=seed)
        return pl.DataFrame({"x1": X[:, 0], "x2": X[:, 1], "y": y})

    return Tables(rings(300, 1), rings(100, 2), "y")


def _locate(source: str) -> Path:
    return fetch(source) / "creditcard.csv" if source == "creditcard" else Path(source).expanduser()


def load_tables(source: str, target: str | None, sheet: str | None) -> Tables:
    if source == "circles":
        return circles()._replace(target=target or "y")
    target = target or ("Class" if source == "creditcard" else None)
    return Tables(read_table(_locate(source), [target] if target else [], sheet), None, target)


def scoring_batches(
    source: str, expected: Collection[str], sheet: str | None
) -> Iterator[pl.DataFrame]:
    """Yield the test part where the source has one, and otherwise all of it."""
    if source == "circles" and (test := circles().test) is not None:
        return iter([test])
    return table_batches(_locate(source), expected, sheet)
