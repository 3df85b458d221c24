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


def write_cifar_folder(folder):
    """Write noisy images whose brightest colour is their class, and return the test part."""
    rng, labels = np.random.default_rng(0), np.arange(30) % 3
    folder.mkdir(parents=True)
    for name in ("data_batch_1", "data_batch_2", "test_batch"):
        planes = rng.integers(0, 150, (30, 3, 1024)) + 100 * np.eye(3, dtype=int)[labels, :, None]
        np.column_stack([labels, planes.reshape(30, -1)]).astype("u1").tofile(
            folder / f"{name}.bin"
        )
    return planes.reshape(30, 3, 32, 32).transpose(0, 2, 3, 1), labels


def sweep_of_events(rising, random):
    """A bar that crosses the sensor one way or the other, so only the order tells which."""
    events = np.zeros(600, [("x", "i8"), ("y", "i8"), ("t", "i8"), ("p", "?")])
    events["t"] = np.sort(random.integers(300_000, size=600))
    events["x"] = events["t"] * 34 // 300_000 if rising else 33 - events["t"] * 34 // 300_000
    events["y"], events["p"] = random.integers(10, 14, 600), random.integers(2, size=600)
    return events


def event_bytes(events):
    return b"".join(
        struct.pack("BB", x, y) + (p << 23 | t).to_bytes(3) for x, y, t, p in events.tolist()
    )
