"""Text for the terminal. Results go to stdout, and all else to stderr."""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TextIO

from ranvier.options import with_flags

if TYPE_CHECKING:
    from ranvier.report.page import Table


def say(lines: Iterable[str], file: TextIO | None = None) -> None:
    """Print lines. Control characters in a user's labels or file names are shown, not obeyed."""
    for line in lines:
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in with_flags(line))
        print(text, file=file)


def print_json(summary: dict[str, Any]) -> None:
    print(json.dumps(summary, allow_nan=False))


def table_lines(table: Table) -> list[str]:
    rows = [list(map(str, row)) for row in [table.columns, *table.rows]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    numbers = range(1, len(widths) - table.text_columns)
    return [
        "  ".join(
            cell.rjust(widths[place]) if place in numbers else cell.ljust(widths[place])
            for place, cell in enumerate(row)
        ).rstrip()
        for row in rows
    ]


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[..., None]]:
    """Yield a function of the work done, the whole work and, if there is one, a note."""
    from rich import console, progress

    terminal = console.Console(stderr=True)
    columns = (
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}"),
    )
    with progress.Progress(
        *columns,
        console=terminal,
        transient=True,
        refresh_per_second=4,
        disable=not terminal.is_terminal,
    ) as bar:
        task = bar.add_task("preparing (a first run also compiles)", total=None)

        def update(done: float, whole: float, note: str = "") -> None:
            bar.update(task, completed=done, total=whole, description=note or f"{done / whole:.0%}")

        yield update
