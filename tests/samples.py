"""Files for tests to read."""

import gzip
import struct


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
