"""Public data sets that are downloaded by name, once, and checked."""

import os
from pathlib import Path
from typing import NamedTuple

from ranvier.errors import InputError


class Download(NamedTuple):
    address: str
    checksums: dict[str, str]


def _idx_checksums(*md5s: str) -> dict[str, str]:
    files = ["train-images-idx3", "train-labels-idx1", "t10k-images-idx3", "t10k-labels-idx1"]
    return {f"{file}-ubyte.gz": f"md5:{md5}" for file, md5 in zip(files, md5s, strict=True)}


DOWNLOADS = {
    "mnist": Download(
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        _idx_checksums(
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "d53e105ee54ea40749a09fcbcd1e9432",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ),
    ),
    "fashion-mnist": Download(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        _idx_checksums(
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
    ),
    "cifar10": Download(
        "https://www.cs.toronto.edu/~kriz/",
        {
            "cifar-10-binary.tar.gz": (
                "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
            )
        },
    ),
    "creditcard": Download(
        "https://storage.googleapis.com/download.tensorflow.org/data/",
        {"creditcard.csv": "76274b691b16a6c49d3f159c883398e03ccd6d1ee12d9d8ee38f4b4b98551a89"},
    ),
}


def fetch(name: str) -> Path:
    """Return the folder that holds a data set's files, after downloading any that it lacks."""
    import pooch

    address, checksums = DOWNLOADS[name]
    folder = Path(os.environ.get("RANVIER_DATA") or pooch.os_cache("ranvier")).expanduser() / name
    shelf = pooch.create(folder, address, registry=checksums, retry_if_failed=2)
    for file in checksums:
        try:
            shelf.fetch(file, pooch.Untar(extract_dir="unpacked") if ".tar" in file else None)
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if type(error) is ValueError else type(error).__name__
            raise InputError(
                f"could not download {address}{file} ({cause}). Put that file in {folder}, or "
                "give the path of your own copy of the data."
            ) from None
    return folder / "unpacked" if (folder / "unpacked").is_dir() else folder
