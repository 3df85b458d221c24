"""Writing files so that a failure loses nothing."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

from ranvier.errors import InputError

type PathLike = str | os.PathLike[str]


def check_writable(*paths: Path, force: bool) -> None:
    """Refuse now what would fail, or destroy a file, once the work is done."""
    for path in paths:
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give `out` the name of a file.")
        if path.exists() and not force:
            raise InputError(f"{path} exists. Pass `force` to replace it, or another `out`.")
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise InputError(f"cannot write {path}: {folder} is not a folder that can be written.")


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` only if the block ends well."""
    final = Path(path).resolve()
    temporary = final.with_name(f".ranvier-{secrets.token_hex(6)}.part")
    final.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(final)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)
