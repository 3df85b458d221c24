"""Running a network forward on PyTorch."""

import contextlib
from collections.abc import Iterator

import numpy as np
import torch

from ranvier.arrays import Array, Floats
from ranvier.networks.backend import Response
from ranvier.networks.network import AnyNetwork
from ranvier.networks.torch import devices
from ranvier.networks.torch.models import to_model
from ranvier.networks.torch.stacks import Moment

# On a CPU a batch should stay in the cache; a GPU needs far more to be kept busy.
_VALUES_A_BATCH = {"cpu": 2**17, "other": 2**22}


@contextlib.contextmanager
def _running(
    network: AnyNetwork, X: Array, device: torch.device, threads: int, *, heads: bool
) -> Iterator[Iterator[Iterator[Moment]]]:
    """Yield each batch's steps."""
    model, dtype = to_model(network, device).eval(), devices.working_type(network, device)
    size = (
        _VALUES_A_BATCH["cpu" if device.type == "cpu" else "other"]
        // max(X[0].size, *network.widths)
        + 1
    )
    batches = (
        devices.as_input(network, X[at : at + size], device) for at in range(0, len(X), size)
    )
    with devices.using_threads(threads), torch.no_grad(), devices.precision(dtype, device):
        yield (model.run(x, network.dynamics.steps, heads=heads) for x in batches)


def respond(
    network: AnyNetwork, X: Array, *, threads: int, device: torch.device, heads: bool = False
) -> Response:
    """The firing shares are counted only if `heads`."""
    (_, steps, readout), logits = network.dynamics, []
    firing = np.zeros(len(network.widths) - 1)
    with _running(network, X, device, threads, heads=heads) as batches:
        for batch in batches:
            total = None
            for layers, output in batch:
                read = [layer.logits for layer in layers if heads] + [output]
                now = torch.stack(
                    [each.to(getattr(torch, network.dtype)) for each in read if each is not None]
                )
                total = now if total is None or readout == "last" else total + now
                if heads:
                    firing += [int(x.spikes.count_nonzero()) / x.spikes[0].numel() for x in layers]
            assert total is not None
            logits.append(total.numpy(force=True) / (1 if readout == "last" else steps))
    poison = 0 if np.isfinite(X).all() else np.nan
    return Response(np.concatenate(logits, axis=1) + poison, firing / (len(X) * steps))


def potentials(
    network: AnyNetwork, X: Array, *, threads: int, device: torch.device
) -> list[Floats]:
    """Return each layer's as [n, steps, width] or [n, steps, height, width, channels]."""
    dtype, recorded = getattr(torch, network.dtype), []
    with _running(network, X, device, threads, heads=False) as batches:
        for batch in batches:
            by_step = ([x.potential.movedim(1, -1) for x in moment.layers] for moment in batch)
            recorded.append([torch.stack(own, 1).to(dtype) for own in zip(*by_step, strict=True)])
    return [torch.cat(own).numpy(force=True) for own in zip(*recorded, strict=True)]
