"""The gradient check of PyTorch modules: a user's own, or an estimator's."""

import copy
import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ranvier.analysis.differences import GradientReport, ParameterCheck, Probe
from ranvier.data.recordings import Recordings
from ranvier.errors import InputError
from ranvier.networks.backend import Batches, OptimizerState
from ranvier.networks.torch.modules import LIF, Step
from ranvier.networks.torch.trainer import Trainer
from ranvier.networks.training import Start

_CHECKED_ROWS = 8


def _check(
    name: str, parameter: Tensor, loss: Callable[[], Tensor], probe: Probe
) -> ParameterCheck:
    value = loss()
    if value.numel() != 1 or not value.isfinite():
        raise InputError(f"the loss must be one finite number, but it is {value.detach()}.")
    slope = torch.zeros_like(parameter)
    if value.requires_grad:
        [slope] = torch.autograd.grad(value, parameter, materialize_grads=True)
    with torch.no_grad():
        return probe.check(name, lambda: float(loss()), parameter.detach().numpy(), slope.numpy())


def _labels(y: Any, rows: int) -> Tensor:
    labels = y.detach().cpu().numpy() if isinstance(y, Tensor) else np.asarray(y)
    if labels.size != rows or labels.dtype.kind not in "biuf":
        raise InputError(
            f"y must hold a class number for each of {rows:,} rows, or be a function; it has the "
            f"shape {labels.shape} and the type {labels.dtype}."
        )
    return torch.tensor(labels.ravel()).long()


def _exact(module: nn.Module) -> nn.Module:
    """A surrogate gradient is not meant to match differences, so the true one is checked."""
    for part in module.modules():
        if isinstance(part, LIF):
            part.surrogate = False
    return module


def spelt(name: str) -> str:
    """Write a part's dotted name as Python reaches it, such as module.blocks[0]."""
    return re.sub(r"\.(\d+)\b", r"[\1]", f"module.{name}".rstrip("."))


def unregistered(module: nn.Module) -> str | None:
    """Say where layers lie in a plain container, out of sight of `parameters()`."""
    known = set(module.parameters())

    def hides(value: Any) -> bool:
        if isinstance(value, dict | list | tuple | set):
            return any(map(hides, value.values() if isinstance(value, dict) else value))
        return isinstance(value, nn.Module) and not known.issuperset(value.parameters())

    for name, part in module.named_modules():
        for attribute, value in vars(part).items():
            if hides(value):
                return (
                    f"{spelt(name)}.{attribute} keeps layers in a plain {type(value).__name__}, "
                    "so no optimiser sees their weights"
                )
    return None


def own_copy(module: nn.Module, X: Any, y: Any, rows: int) -> tuple[nn.Module, Tensor, Any]:
    """Return the module in float64 on the CPU, and some rows. A loss function gets all of them."""
    x = X.detach().cpu() if isinstance(X, Tensor) else torch.tensor(np.asarray(X))
    x = x.double() if x.is_floating_point() or x.dtype == torch.uint8 else x
    if not (is_finite := x.isfinite()).all():
        row = int((~is_finite).nonzero()[0, 0])
        raise InputError(f"X[{row}] has a NaN or infinite value. Fill it in, or drop the row.")
    if not callable(y):
        taken = torch.linspace(0, len(x) - 1, min(rows, len(x))).long()
        x, y = x[taken], _labels(y, len(x))[taken]
    return copy.deepcopy(module).cpu().double(), x, y


class _InFloat64(TorchFunctionMode):
    """Keeps a module's own casts from undoing float64, and shows `watch` each call's result."""

    def __init__(self, watch: Callable[[str, Any], None] | None) -> None:
        super().__init__()
        self._watch = watch

    def __torch_function__(
        self, function: Any, _: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        result = (Tensor.double if name == "float" else function)(*arguments, **options or {})
        if self._watch:
            self._watch(name.rstrip("_"), result)
        is_single = isinstance(result, Tensor) and result.dtype == torch.float32
        return result.double() if is_single else result


def run(module: nn.Module, x: Tensor, watch: Callable[[str, Any], None] | None = None) -> Any:
    """The same seed freezes dropout."""
    with torch.random.fork_rng(devices=[]), _InFloat64(watch):
        torch.default_generator.manual_seed(0)
        return module(x.clone())


def logits_of(output: Any, labels: Tensor) -> Tensor:
    logits = output.logits if isinstance(output, Step) else output
    if not isinstance(logits, Tensor) or logits.ndim > 2 or len(logits) != len(labels):
        raise InputError("the module must return logits [rows, classes], unless y is a function.")
    logits = logits.view(len(labels), -1)
    logits = functional.pad(logits, (int(logits.shape[1] == 1), 0))
    if labels.min() < 0 or labels.max() >= logits.shape[1]:
        raise InputError(f"y must hold class numbers from 0 to {logits.shape[1] - 1}.")
    return logits


def loss_of(output: Any, y: Any) -> Tensor:
    return y(output) if callable(y) else functional.cross_entropy(logits_of(output, y), y)


def check_module(module: nn.Module, X: Any, y: Any, probe: Probe) -> GradientReport:
    if fault := unregistered(module):
        raise InputError(f"{fault}. Use nn.ModuleList or nn.ModuleDict.")
    module, x, y = own_copy(module, X, y, _CHECKED_ROWS)
    trained = (
        (name, each) for name, each in _exact(module).named_parameters() if each.requires_grad
    )
    return GradientReport(
        [_check(name, each, lambda: loss_of(run(module, x), y), probe) for name, each in trained]
    )


def check_estimator(start: Start, probe: Probe) -> GradientReport:
    """Check each layer's loss at one step."""
    network, examples = start.network.in_float64(), start.examples
    if isinstance(examples.X, Recordings):
        examples = examples._replace(X=replace(examples.X, lengths=np.ones(len(examples.X), int)))
    trainer = Trainer(network, examples, start.recipe, OptimizerState(), 1, torch.device("cpu"))

    def loss(place: int) -> Tensor:
        lesson = trainer.lesson(Batches.single(len(examples.X), steps=1))
        return torch.stack(list(trainer.model.losses(lesson))).sum(0)[place]

    def checks() -> Iterator[ParameterCheck]:
        for name, parameter in _exact(trainer.model).named_parameters():
            has_own_loss = name.startswith(("layers", "loops")) and network.rule != "backprop"
            place = int(name.split(".")[1]) if has_own_loss else -1
            yield _check(name, parameter, functools.partial(loss, place), probe)

    return GradientReport(list(checks()))
