"""Opening a model file."""

from typing import Any

import ranvier
from ranvier import store
from ranvier.errors import InputError
from ranvier.files import PathLike

_STORED_MODELS = ("NeuralClassifier", "SparseLogistic", "SpikingClassifier", "TableClassifier")


def load(path: PathLike) -> Any:
    """Return the estimator that `save` or `ranvier fit` wrote. No code in the file is run."""
    record = store.read(path)
    try:
        if (name := record.header["model"]) not in _STORED_MODELS:
            raise ValueError(f"this release has no {name}")
        return getattr(ranvier, name).from_record(record)
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"{path} does not hold a model that can be used: {error}") from None
