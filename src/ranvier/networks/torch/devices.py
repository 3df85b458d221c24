"""Where PyTorch runs, in what precision, and how rows get there."""

import contextlib
import os
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ranvier.arrays import Array, Integers
from ranvier.data.recordings import Recordings
from ranvier.errors import InputError
from ranvier.networks.backend import Rows
from ranvier.networks.network import AnyNetwork


def find_device(name: str) -> torch.device:
    """Under torchrun, each process takes a GPU of its own."""
    gpu = torch.accelerator.current_accelerator(check_available=True)
    kind, _, number = name.partition(":")
    if kind == "cpu" or (kind == "auto" and not gpu):
        return torch.device("cpu")
    index, count = (
        int(number or os.environ.get("LOCAL_RANK", "0")),
        torch.accelerator.device_count(),
    )
    if not gpu or kind not in ("auto", gpu.type) or index >= count:
        found = f"{count} of the kind {gpu.type}" if gpu else "no GPU"
        raise InputError(f"`device` {name} is not there: PyTorch finds {found}. Use cpu or auto.")
    return torch.device(gpu.type, index)


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    able = torch.cpu.get_capabilities()
    return device.type == "cpu" and any(able.get(name) for name in ("avx512_bf16", "amx_bf16"))


def working_type(network: AnyNetwork, device: torch.device) -> torch.dtype:
    """Return the type to train in. Only convolutions gain enough from bfloat16's fewer digits."""
    if network.dtype == "float64":
        return torch.float64
    return torch.bfloat16 if network.image and has_fast_bfloat16(device) else torch.float32


@contextlib.contextmanager
def using(device: torch.device, threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    # Having freed a block this large, glibc keeps smaller ones and spares their page faults.
    torch.empty(31 * 2**20, dtype=torch.uint8)
    torch.set_num_threads(threads)
    try:
        with torch.accelerator.device_index(device.index):
            yield
    finally:
        torch.set_num_threads(before)


def precision(dtype: torch.dtype, device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)


def send(array: Array, device: torch.device) -> Tensor:
    """Copy an array to the device. From pinned memory that waits for no work on the GPU."""
    tensor = torch.from_numpy(np.array(array))
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def as_input(
    network: AnyNetwork,
    X: Rows,
    device: torch.device,
    shifts: Integers | None = None,
    flips: Array | None = None,
) -> Tensor:
    """Scale rows, and move and mirror them if they are images. Convolutions get channels last."""
    if isinstance(X, Recordings):
        count, steps, features = X.shape
        return as_input(network, X.padded().reshape(-1, features), device).view(
            count, steps, features
        )
    exact = np.float64 if X.dtype == np.float64 or network.dtype == "float64" else np.float32
    offset, gain = send(np.array(network.scaling, exact), device)
    rows: Tensor = (send(X, device).flatten(1) - offset) * gain
    rows = rows.to(getattr(torch, network.dtype))
    shape = network.image or (*X.shape, 1, 1)[1:4]
    if shifts is not None or flips is not None:
        rows = _moved(rows.view(len(X), *shape), shifts, flips).flatten(1)
    return rows.view(len(X), *shape).permute(0, 3, 1, 2) if network.image else rows


def _moved(images: Tensor, shifts: Integers | None, flips: Array | None) -> Tensor:
    count, height, width, channels = images.shape
    shifts = np.zeros((count, 2), int) if shifts is None else shifts
    # Pixels from outside the picture come from a border of zeros.
    down = np.clip(np.arange(height) - shifts[:, :1], -1, height) + 1
    across = np.clip(np.arange(width) - shifts[:, 1:], -1, width) + 1
    if flips is not None:
        across = np.where(flips[:, None], across[:, ::-1], across)
    lines = np.arange(count)[:, None] * (height + 2) + down
    pixels = send(lines[:, :, None] * (width + 2), images.device) + send(
        across[:, None], images.device
    )
    padded = functional.pad(images, (0, 0, 1, 1, 1, 1)).view(-1, channels)
    return padded.index_select(0, pixels.flatten()).view(images.shape)
