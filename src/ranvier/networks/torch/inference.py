"""Running a network forward on PyTorch, in full precision so that machines agree."""

import contextlib
import math
from collections.abc import Iterator

import numpy as np
import torch

from ranvier.arrays import Floats, Integers
from ranvier.networks.backend import Response, Rows, steps_of
from ranvier.networks.network import AnyNetwork
from ranvier.networks.rows import check_finite
from ranvier.networks.torch import devices
from ranvier.networks.torch.models import to_model
from ranvier.networks.torch.stacks import Moment

# On a CPU a batch should stay in the cache; a GPU needs far more to be kept busy.
_VALUES_A_BATCH = {"cpu": 2**17, "other": 2**22}


@contextlib.contextmanager
def _running(
    network: AnyNetwork, X: Rows, device: torch.device, threads: int, *, heads: bool
) -> Iterator[Iterator[tuple[Integers, Iterator[Moment]]]]:
    """Yield each batch's lengths and steps."""
    model = to_model(network, device).eval()
    values = _VALUES_A_BATCH["cpu" if device.type == "cpu" else "other"]
    size = (
        values
        // max(math.prod(X.shape[1:]) // (16 if network.dynamics.temporal else 1), *network.widths)
        + 1
    )

    def run(rows: Rows) -> tuple[Integers, Iterator[Moment]]:
        lengths, x = steps_of(network.dynamics.steps, rows), devices.as_input(network, rows, device)
        return lengths, model.run(x, int(lengths.max()), heads=heads)

    with devices.using(device, threads), torch.no_grad():
        yield (run(X[at : at + size]) for at in range(0, len(X), size))


def respond(
    network: AnyNetwork, X: Rows, *, threads: int, device: torch.device, heads: bool = False
) -> Response:
    """The firing shares are counted only if `heads`."""
    check_finite(X, threads)
    firing, logits, dtype = np.zeros(len(network.widths) - 1), [], getattr(torch, network.dtype)
    with _running(network, X, device, threads, heads=heads) as batches:
        for lengths, batch in batches:
            total, ends = torch.zeros((), device=device), devices.send(lengths, device)
            for step, (layers, output) in enumerate(batch):
                read = [layer.logits for layer in layers if heads] + [output]
                now = torch.stack([each.to(dtype) for each in read if each is not None])
                is_live = ends > step
                share = (
                    ends.eq(step + 1)
                    if network.dynamics.readout == "last"
                    else is_live.to(dtype) / ends
                )
                total = total + now * share[:, None]
                if heads:
                    firing += [
                        int(x.spikes[is_live].count_nonzero()) / x.spikes[0].numel() for x in layers
                    ]
            logits.append(total.numpy(force=True))
    return Response(
        np.concatenate(logits, axis=1), firing / steps_of(network.dynamics.steps, X).sum()
    )


def potentials(network: AnyNetwork, X: Rows, *, threads: int, device: torch.device) -> list[Floats]:
    """Return each layer's as [n, steps, width] or [n, steps, height, width, channels]."""
    dtype, longest = getattr(torch, network.dtype), steps_of(network.dynamics.steps, X).max()
    recorded: dict[int, Floats] = {}
    with _running(network, X, device, threads, heads=False) as batches:
        first = 0
        for lengths, batch in batches:
            for step, moment in enumerate(batch):
                for number, layer in enumerate(moment.layers):
                    own = layer.potential.movedim(1, -1).to(dtype).numpy(force=True)
                    if number not in recorded:
                        recorded[number] = np.zeros((len(X), longest, *own.shape[1:]), own.dtype)
                    live = np.flatnonzero(step < lengths)
                    recorded[number][first + live, step] = own[live]
            first += len(lengths)
    return list(recorded.values())
