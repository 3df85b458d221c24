"""Input past each limit is refused with a message, in 2 GB of memory."""

import gzip
import os
import resource
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

ZEROS = gzip.compress(bytes(2**24))


def wide_table():
    Path("t.csv").write_text(("y" + ",0" * 50_000 + "\n") * 3)
    return "fit t.csv --target y", "columns; the limit"


def many_classes():
    np.savez("a", X=np.ones((60_000, 2)), y=np.arange(60_000) // 5)
    return "fit a.npz", "classes; the limit"


def endless_header():
    Path("t.csv.gz").write_bytes(gzip.compress(b"a" * 2**24) * 500)
    return "fit t.csv.gz --target y", "longer than the limit"


def endless_table():
    Path("t.csv.gz").write_bytes(gzip.compress(b"a,y\n") + gzip.compress(b"1,0\n" * 2**22) * 2_000)
    return "fit t.csv.gz --target y", "GB of memory"


def endless_images():
    header = gzip.compress(struct.pack(">HBB3I", 0, 8, 3, 2**23, 32, 32))
    Path("train-images-idx3-ubyte.gz").write_bytes(header + ZEROS * 512)
    return "fit .", "GB of memory"


def array_that_claims_to_be_huge():
    with zipfile.ZipFile("a.npz", "w") as archive, archive.open("X.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10**3)}
        np.lib.format.write_array_header_1_0(member, header)
    return "fit a.npz", "memory"


def model_with_a_huge_header():
    Path("m").write_bytes(struct.pack("<Q", 2**40) + b"{" * 1_000)
    return "predict m digits", "not a Ranvier model"


def wide_network():
    return "fit digits --hidden 20000,20000", "Make --hidden narrower"


def large_batch():
    return "fit digits --rule backprop --steps 100000", "Lower --batch-size"


@pytest.mark.slow
@pytest.mark.parametrize(
    "write",
    [
        wide_table,
        many_classes,
        endless_header,
        endless_table,
        endless_images,
        array_that_claims_to_be_huge,
        model_with_a_huge_header,
        wide_network,
        large_batch,
    ],
)
def test_it_is_refused(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments, cause = write()
    finished = subprocess.run(
        [sys.executable, "-m", "ranvier", *arguments.split()],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2),
        env=os.environ | {"OMP_NUM_THREADS": "2", "POLARS_MAX_THREADS": "2"},
        capture_output=True,
        text=True,
    )
    assert (finished.returncode, cause in finished.stderr) == (2, True), finished.stderr
