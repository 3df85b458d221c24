"""Sharing each batch among the processes of `torch.distributed`."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional

_MOMENTUM, _EPSILON = 0.2, 1e-5


def rank_and_count() -> tuple[int, int]:
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


@contextlib.contextmanager
def process_group() -> Iterator[None]:
    """Join the processes that torchrun started."""
    distributed.init_process_group(None if torch.cuda.is_available() else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def from_first[Result](work: Callable[[], Result]) -> Result:
    """Do work in the first process, and give all its result. Only that one may have the files."""
    results: list[Any] = [None if distributed.get_rank() else work()]
    distributed.broadcast_object_list(results)
    result: Result = results[0]
    return result


def add_up(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor by its sum over the processes, in one message."""
    joined = torch.cat([tensor.flatten() for tensor in tensors])
    distributed.all_reduce(joined)
    for tensor, total in zip(
        tensors, torch.split(joined, [t.numel() for t in tensors]), strict=True
    ):
        tensor.copy_(total.view(tensor.shape))


class _Sum(torch.autograd.Function):
    """A sum over the processes, whose gradient is one too."""

    @staticmethod
    def forward(_: Any, tensor: Tensor) -> Tensor:
        add_up([total := tensor.clone()])
        return total

    @staticmethod
    def backward(_: Any, *slopes: Tensor) -> Tensor:
        return _Sum.forward(_, slopes[0])


class SharedBatchNorm(nn.Module):
    """Batch norm over the rows of all processes. PyTorch's own does that on GPUs only."""

    mean: Tensor
    variance: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("variance", torch.ones(channels))

    def factors(self, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """Return the scale and the shift that it amounts to."""
        scale = self.gain * (variance + _EPSILON).rsqrt()
        return scale, self.bias - mean * scale

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or rank_and_count()[1] == 1:
            # One value has no spread, so a last batch of one row uses the running figures.
            learns = self.training and x.numel() > len(self.gain)
            own = (self.mean, self.variance, self.gain, self.bias)
            return functional.batch_norm(x, *own, learns, _MOMENTUM, _EPSILON)
        values = x.movedim(1, -1).to(self.gain.dtype)
        rows = values.flatten(0, -2)
        own_sums = [torch.full_like(self.mean, len(rows)), rows.sum(0), rows.square().sum(0)]
        count, sums, squares = _Sum.apply(torch.stack(own_sums))
        mean, variance = self.mean, self.variance
        if count[0] > 1:
            mean, variance = sums / count, (squares / count - (sums / count) ** 2).clamp(0)
            self.mean.lerp_(mean.detach(), _MOMENTUM)
            self.variance.lerp_((variance * count / (count - 1)).detach(), _MOMENTUM)
        scale, shift = self.factors(mean, variance)
        return (values * scale + shift).to(x.dtype).movedim(-1, 1)
