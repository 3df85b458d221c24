"""Networks in formats that other programs run."""

import importlib
import sys
from pathlib import Path
from typing import Any

from sklearn.utils.validation import check_is_fitted

from ranvier.errors import InputError, RanvierError
from ranvier.files import PathLike, replacing
from ranvier.networks.classifier import NetworkClassifier


def export(model: Any, path: PathLike) -> str:
    """Write a fitted network as ONNX or NIR, by the path's ending. Return how to run it."""
    if (kind := Path(path).suffix.lower()[1:]) not in ("onnx", "nir"):
        raise InputError(f"`out` must end in .onnx or .nir, and {path} does not.")
    check_is_fitted(model)
    detector = getattr(model, "detector_", None)
    network = detector.network if detector else model
    if not isinstance(network, NetworkClassifier):
        own = detector.model if detector else "logistic"
        raise InputError(f"only networks can be exported, and this is a {own} model.")
    try:
        importlib.import_module(kind)
    except ImportError:
        waits = kind == "nir" and sys.version_info >= (3, 15)
        raise RanvierError(
            f"this needs {kind}{', and so Python 3.14' * waits}. In Ranvier's folder, run: "
            "pip install '.[export]'"
        ) from None
    content, usage = importlib.import_module(f"{__name__}.as_{kind}").convert(network, detector)
    with replacing(path) as temporary:
        temporary.write_bytes(content)
    if network.preparation_:
        finish = "padded()" if network.network_.dynamics.temporal else f"astype('{network.dtype}')"
        usage += f" Files must first be made into rows, by check_rows(paths).{finish}."
    return str(usage)
