"""Which back end runs what."""

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from ranvier.arrays import Floats
from ranvier.errors import InputError
from ranvier.networks import cpu
from ranvier.networks.backend import Response
from ranvier.networks.options import FORWARD_FORWARD

# For each architecture and rule, the back ends that can train it, the fastest first.
_ABLE = {
    ("dense", "local"): ("numba", "torch"),
    ("dense", "backprop"): ("numba", "torch"),
    ("dense", "backprop through time"): ("torch",),
    **{("dense", rule): ("torch",) for rule in FORWARD_FORWARD},
    **{("resnet", rule): ("torch",) for rule in ("local", "backprop", "backprop through time")},
}


class Backend(NamedTuple):
    """A back end's functions, with their threads and device settled."""

    trainer: Callable[..., Any]
    """(network, examples, recipe, state) -> an object with `learn`, `network` and `state`."""
    respond: Callable[..., Response]
    """(network, X, heads=False)"""
    potentials: Callable[..., list[Floats]]
    """(network, X)"""
    name: str


def is_distributed() -> bool:
    processes = sys.modules.get("torch.distributed")
    return bool(processes and processes.is_available() and processes.is_initialized())


def training_backend(options: Any, *, spiking: bool) -> str:
    """Return the name of the back end that trains with these settled options."""
    rule = "backprop through time" if spiking and options.rule == "backprop" else options.rule
    if not (able := _ABLE.get((options.architecture, rule))):
        raise InputError(f"`rule` {rule} does not go with `architecture` {options.architecture}.")
    if options.architecture == "dense" and (options.dropout_between or options.optimizer == "muon"):
        what = "`dropout_between`" if options.dropout_between else "`optimizer` muon"
        raise InputError(f"{what} applies to `architecture` resnet only.")
    if options.dropout and options.rule in FORWARD_FORWARD:
        raise InputError(f"`dropout` does not go with `rule` {rule}.")
    if options.feedback and options.rule != "local":
        raise InputError("`feedback` goes to the heads, which only `rule` local has.")
    if options.temporal and (options.architecture != "dense" or options.rule in FORWARD_FORWARD):
        raise InputError("time series need `architecture` dense, and `rule` local or backprop.")
    for name in ("trace", "recurrent"):
        if getattr(options, name) and not options.temporal:
            raise InputError(f"`{name}` applies to time series only; see `temporal`.")
    if options.trace and options.rule != "local":
        raise InputError("`trace` stands in for a gradient through time, so it needs `rule` local.")
    needs = {
        f"`architecture` {options.architecture} with `rule` {options.rule}": "numba" not in able,
        f"`device` {options.device}": options.device not in ("auto", "cpu"),
        "`flip`": options.flip,
        "training in several processes": is_distributed(),
    }
    reason = next((what for what, applies in needs.items() if applies), None)
    if reason and options.backend == "numba":
        raise InputError(f"{reason} needs `backend` torch.")
    return "torch" if reason or options.backend == "torch" else "numba"


def open_backend(name: str, device: str, threads: int) -> Backend:
    if name == "numba":
        trainer, respond = (
            functools.partial(f, threads=threads) for f in (cpu.Trainer, cpu.respond)
        )
        return Backend(trainer, respond, cpu.potentials, name)  # type: ignore[arg-type]
    from ranvier.networks.torch import devices, inference
    from ranvier.networks.torch.trainer import Trainer

    where: dict[str, Any] = {"threads": threads, "device": devices.find_device(device)}
    return Backend(
        functools.partial(Trainer, **where),
        functools.partial(inference.respond, **where),
        functools.partial(inference.potentials, **where),
        name,
    )
