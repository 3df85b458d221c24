"""IDX files, the format of MNIST and its relatives, gzipped or not."""

import gzip
import math
import re
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from ranvier.arrays import Array
from ranvier.data.dataset import Dataset, Part, paired
from ranvier.errors import InputError
from ranvier.memory import check_fits

_DTYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_GZIP_MAGIC = b"\x1f\x8b"
_NAME = re.compile(r"(?!\.)(.*?)[-_.]?(images|labels)[-_.]idx\d[-_.]\w+(?:\.gz)?", re.IGNORECASE)
_TEST_PREFIX = re.compile(r"(t10k|test)$", re.IGNORECASE)


def is_idx_file(path: Path) -> bool:
    return bool(_NAME.fullmatch(path.name)) and path.is_file()


def read_idx(path: Path) -> Array:
    with path.open("rb") as raw:
        # Browsers unpack a download and leave its name, so the name does not tell.
        stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP_MAGIC) else raw
        try:
            zeros, code, axes = struct.unpack(">HBB", stream.read(4))
            if zeros or code not in _DTYPES or not 1 <= axes <= 8:
                raise InputError(f"{path} is not an IDX file: its first bytes are wrong.")
            shape, dtype = (
                struct.unpack(f">{axes}I", stream.read(4 * axes)),
                np.dtype(_DTYPES[code]),
            )
            size = math.prod(shape) * dtype.itemsize
            check_fits(math.prod(filter(None, shape)) * dtype.itemsize, f"{path}, by its header,")
            content = stream.read(size + 1)
        except struct.error, EOFError, gzip.BadGzipFile, zlib.error:
            raise InputError(f"{path} is truncated or damaged. Download it again.") from None
    if len(content) != size:
        fault = "truncated" if len(content) < size else "longer than its header says"
        raise InputError(f"{path} is {fault}: it should hold {size:,} bytes of data.")
    return np.frombuffer(content, dtype).reshape(shape)


def find_idx_files(folder: Path) -> list[Path]:
    """Look below the folder too, as torchvision keeps the files in `raw`."""
    for depth in range(3):
        if files := sorted(filter(is_idx_file, folder.glob("*/" * depth + "*idx*"))):
            return files
    return []


def read_idx_files(files: list[Path], *, scoring: bool) -> Dataset:
    """Pair images with labels by name. For `scoring`, a test part is all that is read."""
    found: dict[tuple[bool, str], Path] = {}
    for file in files:
        prefix, content = _NAME.findall(file.name)[0]
        earlier = found.setdefault((bool(_TEST_PREFIX.search(prefix)), content.lower()), file)
        if _NAME.findall(earlier.name)[0][0] != prefix or earlier.parent != file.parent:
            raise InputError(f"{earlier} and {file} are different data sets. Keep one to a folder.")

    def part(is_test: bool) -> Part | None:
        images, labels = found.get((is_test, "images")), found.get((is_test, "labels"))
        if images is None:
            if labels:
                raise InputError(f"{labels} has no file of images beside it.")
            return None
        y = read_idx(labels) if labels else None
        return paired(read_idx(images), y, str(images), str(labels))

    if scoring and (test := part(is_test=True)):
        return Dataset(None, test)
    with ThreadPoolExecutor(2) as pool:
        return Dataset(*pool.map(part, (False, True)))


def with_labels(images: Path) -> list[Path]:
    """Return one IDX file and its partners in the same folder."""
    prefix = _NAME.findall(images.name)[0][0]
    neighbours = find_idx_files(images.parent)
    return [images, *(file for file in neighbours if _NAME.findall(file.name)[0][0] == prefix)]
