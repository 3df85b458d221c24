"""CSV and its relatives, read as text. What the text means is decided later, by column."""

import collections
import csv
import io
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import charset_normalizer
import polars as pl
import pyarrow as pa
import pyarrow.csv

from ranvier.data.headers import PADDING, column_names, find_header
from ranvier.errors import InputError

_DELIMITERS = "\t;,|"
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252", "gb18030"]
_PACKINGS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_TELLING_DELIMITERS = 12
_HEAD_LINES, _BLOCK, _BLOCKS_TO_JUDGE = 200, 2**22, 2**8


def _too_long(path: Path) -> InputError:
    return InputError(f"{path} has a header or a row that is longer than the limit of 4 MB.")


def _open(path: Path) -> Any:
    return pa.input_stream(path, _PACKINGS.get(path.suffix.lower()))


def _encoding(path: Path) -> str:
    """Judge by the first part that is not plain ASCII."""
    with io.BufferedReader(_open(path)) as file:
        for _ in range(_BLOCKS_TO_JUDGE):
            block = file.read(_BLOCK)
            if len(block) == _BLOCK and b"\n" not in block and b"\r" not in block:
                raise _too_long(path)
            if not block or not block.isascii() or b"\0" in block:
                break
        if block.isascii() and b"\0" not in block:
            return "utf8"
        if b"\0" not in block:
            lines = (block + file.readline(_BLOCK)).splitlines(keepends=True)
            block = b"".join(line for line in lines if not line.isascii())
    if not (
        best := charset_normalizer.from_bytes(block, cp_isolation=_ENCODINGS, threshold=1).best()
    ):
        raise InputError(f"{path} is not text in UTF-8, UTF-16, Windows-1252 or GB18030.")
    return best.encoding


def _head(lines: list[str], delimiter: str) -> list[tuple[list[str], int]]:
    """Return each row with the number of lines up to its end."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return [(row, reader.line_num) for row in reader]


def _usual_width(rows: list[list[str]]) -> tuple[int, int]:
    """Return the commonest number of cells in a row, and how many rows have it."""
    counts = collections.Counter(len(row) for row in rows if "".join(row).strip())
    return max(counts.items(), key=lambda item: item[::-1], default=(0, 0))


def _layout(path: Path, encoding: str, expected: Collection[str]) -> tuple[str, int, list[str]]:
    """Return the delimiter, the lines before the data, and the columns' names."""
    with io.TextIOWrapper(_open(path), encoding, newline="") as file:
        lines = [file.readline(_BLOCK).lstrip("\ufeff") for _ in range(_HEAD_LINES)]
    if max(map(len, lines)) == _BLOCK:
        raise _too_long(path)
    lines = list(filter(None, lines))
    if lines and lines[0].strip(PADDING).lower().startswith("sep="):
        lines[0] = "\n"

    def evenness(delimiter: str) -> tuple[bool, int]:
        width, rows = _usual_width([row for row, _ in _head(lines, delimiter)])
        return width > 1, rows

    delimiter = max(_DELIMITERS, key=evenness)
    head = _head(lines, delimiter)
    rows = [row for row, _ in head]
    if (found := find_header(rows, expected)) is None:
        raise InputError(f"{path} is empty.")
    header, (width, _) = rows[found], _usual_width(rows[found + 1 :])
    # Some programs end every row, or only the header, with a delimiter.
    shorter = min(width, len(header))
    if width and not any("".join(row[shorter:]).strip() for row in rows[found:]):
        header = (header + [""] * width)[:width]
    return delimiter, head[found][1], column_names(header)


def _check_quote(path: Path, cell: str, delimiter: str, width: int, evidence: int) -> None:
    """Refuse a value whose further lines are whole rows, with `evidence` delimiters in all."""
    first, *lines = cell.rstrip().split("\n")
    counts = [line.count(delimiter) for line in lines if line.strip()]
    whole = counts if counts[-1:] == [width - 1] else counts[:-1]
    if set(whole) == {width - 1} and sum(whole) >= evidence:
        raise InputError(
            f"the quote before {first.strip()[:40]!r} in {path} is not closed, and swallows the "
            f"next {len(counts):,} rows. Close or remove it."
        )


def delimited_batches(path: Path, expected: Collection[str]) -> Iterator[Any]:
    """Yield Arrow batches of text; the first is empty and gives the columns."""
    uneven = []

    def skip_if_empty(row: Any) -> str:
        if not row.text.strip(PADDING + _DELIMITERS):
            return "skip"
        uneven.append(row)
        return "error"

    try:
        encoding = _encoding(path)
        delimiter, skipped, names = _layout(path, encoding, expected)
        schema = pa.schema(dict.fromkeys(names, pa.string()))
        yield pa.Table.from_batches([], schema)  # empty_table would import pandas.
        with pyarrow.csv.open_csv(
            _open(path),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=_BLOCK,
                skip_rows=skipped,
                column_names=names,
                encoding=encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, invalid_row_handler=skip_if_empty
            ),
            pyarrow.csv.ConvertOptions(
                column_types=schema, null_values=[""], strings_can_be_null=True
            ),
        ) as reader:
            last = None
            for batch in filter(len, reader):
                for column in batch.columns:
                    if b"\n" in bytes(column.buffers()[2] or b""):
                        cells = pl.Series(column)
                        for cell in cells.filter(cells.str.contains(r"\n.*\n")):
                            _check_quote(path, cell, delimiter, len(names), _TELLING_DELIMITERS)
                last = batch.columns[-1][-1].as_py()
                yield batch
            _check_quote(path, last or "", delimiter, len(names), 1)
    except (pa.ArrowInvalid, UnicodeError, csv.Error, OSError) as error:
        if uneven:
            row = uneven[0]
            raise InputError(
                f"row {row.number} of {path} has {row.actual_columns} values where the header has "
                f"{row.expected_columns}: {row.text[:80]!r}. Mend or remove it."
            ) from None
        if "Could not skip initial" not in str(error) and "Empty CSV" not in str(error):
            raise InputError(f"cannot read {path} as a table: {error}") from None
