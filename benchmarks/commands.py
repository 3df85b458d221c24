"""Whole commands, from start to exit: on usual inputs, and on ten times the rows."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from harness import print_header, print_row

import ranvier
from ranvier.data.tables import load_tables

SCALED = [
    "fit images{}.npz --epochs 5 --out images.ranvier --force",
    "predict images.ranvier images{}.npz --out p.csv --force",
    "evaluate images.ranvier images{}.npz",
    "spikes images.ranvier images{}.npz --force",
    "check images{}.npz",
    "compare images{}.npz --epochs 1 --vary leak=0.5,0.8 --force",
    "fit table{}.csv --target Class --out table.ranvier --force",
    "predict table.ranvier table{}.csv --out p.csv --force",
    "evaluate table.ranvier table{}.csv",
]
SMALL = [
    "--help",
    "predict images.ranvier row.npz",
    "predict table.ranvier row.csv",
    "export images.ranvier --out m.onnx --force",
    "fit digits --force",
]


def write_inputs(data, folder):
    """Copies of a row get noise, or a table's split would treat them as one."""
    (X, y), _ = ranvier.load_data(data("mnist"))
    cards = load_tables(data("creditcard.csv"), "Class", None).train.drop("Time").cast(float)
    np.savez(folder / "row", X=X[:1])
    cards.head(1).write_csv(folder / "row.csv")
    for times in (1, 10):
        np.savez(folder / f"images{times}", X=np.tile(X, (times, 1, 1)), y=np.tile(y, times))
        rows = pl.concat([cards] * times)
        noise = np.random.default_rng(0).normal(0, 0.3, (rows.height, 28))
        rows = rows.with_columns(pl.col(f"V{n + 1}") + noise[:, n] for n in range(28))
        rows.cast({"Class": int}).write_csv(folder / f"table{times}.csv", float_precision=6)


def measured(arguments, folder):
    """Return the seconds and the peak memory in MB."""
    command, began = [sys.executable, "-m", "ranvier", *arguments.split()], time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def table(data):
    def cell(arguments, repeats=1):
        return "{:.2f} s, {:,.0f} MB".format(
            *min(measured(arguments, folder) for _ in range(repeats))
        )

    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, as a child's peak memory starts from its parent's.
        if not (writer := os.fork()):
            write_inputs(data, Path(folder))
            os._exit(0)
        os.waitpid(writer, 0)
        for warm_up in ("fit digits", "fit circles"):
            measured(warm_up, folder)
        print_header("command", "usual", "ten times the rows")
        for line in SCALED:
            print_row(
                f"`{line.format('').split(' --')[0]}`", *(cell(line.format(n)) for n in (1, 10))
            )
        for line in SMALL:
            print_row(f"`{line.split(' --')[0]}`", cell(line, 5).split(",")[0], "")


TABLES = {"commands": table}
