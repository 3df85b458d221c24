"""NumPy's .npz archives."""

import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError

import numpy as np

from ranvier.arrays import Array
from ranvier.data.dataset import Dataset, Part, paired
from ranvier.errors import InputError
from ranvier.memory import check_fits

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, TokenError, NotImplementedError)


def read_npz(path: Path, *, scoring: bool) -> Dataset:
    """Read X and y, or x_train, y_train, x_test and y_test, in either case of letters."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            assert archive.zip
            check_fits(sum(member.file_size for member in archive.zip.infolist()), str(path))
            names = {name.lower(): name for name in archive.files}

            def array(key: str) -> Array:
                return np.asarray(archive[names[key]])

            def part(suffix: str) -> Part | None:
                X, y = f"x{suffix}", f"y{suffix}"
                if X not in names:
                    return None
                labels = array(y) if y in names else None
                return paired(array(X), labels, f"{names[X]} in {path}", names.get(y, y))

            test = part("_test")
            train = None if scoring and test else part("_train") or part("")
    except InputError:
        raise
    except _DAMAGE as error:
        if "allow_pickle" in str(error):
            raise InputError(
                f"{path} holds Python objects, which are not safe to read. Save the rows as "
                "numbers, and text labels with y.astype(str)."
            ) from None
        raise InputError(f"{path} is not an .npz file, or it is damaged ({error}).") from None
    if not (train or test):
        raise InputError(
            f"{path} holds {', '.join(names.values()) or 'nothing'}; it needs X and y, or "
            "x_train, y_train, x_test and y_test."
        )
    return Dataset(train, test)
