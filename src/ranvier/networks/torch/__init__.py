"""The PyTorch back end: convolutions, other rules, GPUs and several processes."""

from ranvier.errors import RanvierError

try:
    import torch  # noqa: F401
except ImportError:
    raise RanvierError(
        "this needs PyTorch. In Ranvier's folder, run: pip install '.[torch]' (the extra is "
        "ranvier[torch])."
    ) from None
