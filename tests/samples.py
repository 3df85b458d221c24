"""Data for tests to read."""

import gzip
import struct

import numpy as np
import polars as pl


def idx_bytes(array):
    return (
        struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
        + array.astype("u1").tobytes()
    )


def write_idx_folder(folder, digits, suffix=".gz"):
    folder.mkdir(parents=True, exist_ok=True)
    names = ["train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1"]
    for name, array in zip(names, digits, strict=True):
        content = gzip.compress(idx_bytes(array), mtime=0) if suffix else idx_bytes(array)
        (folder / f"{name}-ubyte{suffix}").write_bytes(content)
    return folder


def payments(rows=1_500, seed=0):
    """A table in which large night payments and one shop are risky, and `age` means nothing."""
    rng = np.random.default_rng(seed)
    amount, hour = rng.lognormal(4, 1, rows).round(2), rng.integers(0, 24, rows)
    shop = rng.choice(["books", "food", "fuel", "games"], rows)
    risk = 1.5 * np.log(amount) + 2 * (hour < 5) + 2 * (shop == "games") - 10.5
    return pl.DataFrame({
        "amount": amount,
        "hour": hour,
        "shop": shop,
        "age": pl.Series(rng.integers(18, 80, rows)).scatter(np.arange(0, rows, 9), None),
        "fraud": (risk > rng.logistic(size=rows)).astype(int),
    })  # fmt: skip
