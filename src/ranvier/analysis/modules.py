"""The gradient check and the vitals of PyTorch modules: a user's own, or an estimator's."""

import copy
import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ranvier.analysis.differences import GradientReport, ParameterCheck, Probe
from ranvier.analysis.vitals import SURE, LayerVitals, Vitals, feature_sizes, root_mean_square
from ranvier.data.recordings import Recordings
from ranvier.errors import InputError
from ranvier.networks.backend import Batches, OptimizerState
from ranvier.networks.torch.modules import LIF, LocalLayer, Step
from ranvier.networks.torch.trainer import Trainer
from ranvier.networks.training import Start

_CHECKED_ROWS, _WATCHED_ROWS = 8, 256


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


def _own_copy(module: nn.Module, X: Any, y: Any, rows: int) -> tuple[nn.Module, Tensor, Any]:
    """Return the module in float64 on the CPU, and some rows. A loss function gets all of them."""
    x = X.detach().cpu() if isinstance(X, Tensor) else torch.tensor(np.asarray(X))
    x = x.double() if x.is_floating_point() or x.dtype == torch.uint8 else x
    if not callable(y):
        taken = torch.linspace(0, len(x) - 1, min(rows, len(x))).long()
        x, y = x[taken], _labels(y, len(x))[taken]
    return copy.deepcopy(module).cpu().double(), x, y


class _InFloat64(TorchFunctionMode):
    """Keeps a module's own casts from undoing float64, and shows `watch` each ReLU's output."""

    def __init__(self, watch: Callable[[Tensor], None] | None) -> None:
        super().__init__()
        self._watch = watch

    def __torch_function__(
        self, function: Any, _: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "")
        result = (Tensor.double if name == "float" else function)(*arguments, **options or {})
        if self._watch and name in ("relu", "relu_"):
            self._watch(result)
        is_single = isinstance(result, Tensor) and result.dtype == torch.float32
        return result.double() if is_single else result


def _run(module: nn.Module, x: Tensor, watch: Callable[[Tensor], None] | None = None) -> Any:
    """The same seed freezes dropout."""
    with torch.random.fork_rng(devices=[]), _InFloat64(watch):
        torch.default_generator.manual_seed(0)
        return module(x.clone())


def _logits(output: Any, labels: Tensor) -> Tensor:
    logits = output.logits if isinstance(output, Step) else output
    if not isinstance(logits, Tensor) or logits.ndim > 2 or len(logits) != len(labels):
        raise InputError("the module must return logits [rows, classes], unless y is a function.")
    logits = logits.view(len(labels), -1)
    logits = functional.pad(logits, (int(logits.shape[1] == 1), 0))
    if labels.min() < 0 or labels.max() >= logits.shape[1]:
        raise InputError(f"y must hold class numbers from 0 to {logits.shape[1] - 1}.")
    return logits


def _loss(output: Any, y: Any) -> Tensor:
    return y(output) if callable(y) else functional.cross_entropy(_logits(output, y), y)


def check_module(module: nn.Module, X: Any, y: Any, probe: Probe) -> GradientReport:
    module, x, y = _own_copy(module, X, y, _CHECKED_ROWS)
    trained = (
        (name, each) for name, each in _exact(module).named_parameters() if each.requires_grad
    )
    return GradientReport(
        [_check(name, each, lambda: _loss(_run(module, x), y), probe) for name, each in trained]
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


def module_vitals(module: nn.Module, X: Any, y: Any) -> tuple[Vitals, bool]:
    """Return the vitals at the start, and whether it spikes.

    A layer begins at each module that has a matrix of weights. Any ReLU or LIF after it counts.
    """
    module, x, y = _own_copy(module, X, y, _WATCHED_ROWS)
    layers: dict[nn.Module, LayerVitals] = {}
    sums: dict[nn.Module, Tensor] = {}
    current: list[nn.Module] = []
    thresholds = [part.constants.threshold for part in module.modules() if isinstance(part, LIF)]

    def record(part: Any, _: Any, output: Any) -> None:
        if getattr(getattr(part, "weight", None), "ndim", 0) > 1:
            current.append(part)
            if part not in layers:
                sums[part], weights = output, part.weight.flatten(1)
                is_symmetric = len(weights) > 1 and bool((weights == weights[:1]).all())
                size = root_mean_square(output.detach().numpy())
                layers[part] = LayerVitals(is_symmetric, size, firing=0.5, dead=0)
        elif isinstance(part, LIF):
            note_firing(output.spikes)

    def note_firing(sent: Tensor) -> None:
        fired = sent > 0
        alive = fired.movedim(1 if fired.ndim > 3 else -1, 0).flatten(1).any(1)
        if current:
            layers[current[-1]] = layers[current[-1]]._replace(
                firing=fired.double().mean().item(), dead=1 - alive.double().mean().item()
            )

    trained = {part for part in module.modules() if any(p.requires_grad for p in part.parameters())}
    for part in module.requires_grad_().modules():
        part.register_forward_hook(record)
    output = _run(module, x, None if thresholds else note_firing)
    loss, errors = _loss(output, y), []
    if sums and loss.requires_grad and all(each.requires_grad for each in sums.values()):
        slopes = torch.autograd.grad(loss, list(sums.values()), materialize_grads=True)
        errors = [float(slope.norm()) for slope in slopes]
    # No error is meant to reach a frozen layer, or one that learns from its own head.
    is_local = any(isinstance(part, LocalLayer) for part in module.modules())
    shares = [
        1.0 if is_local or part not in trained else error / errors[-1]
        for part, error in zip(sums, errors[:-1], strict=False)
        if errors[-1]
    ]
    sure = (
        0.0
        if callable(y)
        else (_logits(output, y).softmax(1).amax(1) > SURE).double().mean().item()
    )
    sizes = feature_sizes(x.numpy()) if x.is_floating_point() else np.empty(0)
    hidden = list(layers.values())[:-1]
    return Vitals(sizes, max(thresholds, default=0), hidden, shares, sure, math.nan, 0), bool(
        thresholds
    )
