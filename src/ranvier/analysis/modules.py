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

from ranvier.analysis.differences import GradientReport, ParameterCheck, Probe
from ranvier.analysis.vitals import SURE, LayerVitals, Vitals, feature_sizes, root_mean_square
from ranvier.data.recordings import Recordings
from ranvier.errors import InputError
from ranvier.networks.backend import Batches, OptimizerState
from ranvier.networks.torch.modules import LIF, Step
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


def _own_copy(module: nn.Module, X: Any, y: Any, rows: int) -> tuple[nn.Module, Tensor, Any]:
    """Return the module in float64 on the CPU, and some rows. A loss function gets all of them."""
    x = torch.as_tensor(X).detach().cpu()
    x = x.double() if x.is_floating_point() or x.dtype == torch.uint8 else x
    if not callable(y):
        taken = torch.linspace(0, len(x) - 1, min(rows, len(x))).long()
        x, y = x[taken], torch.as_tensor(y).cpu()[taken].flatten().long()
    return copy.deepcopy(module).cpu().double(), x, y


def _run(module: nn.Module, x: Tensor) -> Any:
    """The same seed freezes dropout."""
    with torch.random.fork_rng(devices=[]):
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
    trained = ((name, each) for name, each in module.named_parameters() if each.requires_grad)
    return GradientReport(
        [_check(name, each, lambda: _loss(_run(module, x), y), probe) for name, each in trained]
    )


def check_estimator(start: Start, probe: Probe) -> GradientReport:
    """Check each layer's loss at one step. Surrogate gradients are not meant to match."""
    network, examples = start.network.in_float64(), start.examples
    if isinstance(examples.X, Recordings):
        examples = examples._replace(X=replace(examples.X, lengths=np.ones(len(examples.X), int)))
    trainer = Trainer(network, examples, start.recipe, OptimizerState(), 1, torch.device("cpu"))

    def loss(place: int) -> Tensor:
        lesson = trainer.lesson(Batches.single(len(examples.X), steps=1))
        return torch.stack(list(trainer.model.losses(lesson))).sum(0)[place]

    def checks() -> Iterator[ParameterCheck]:
        _, threshold, graded = network.dynamics.neuron
        for name, parameter in trainer.model.named_parameters():
            is_hidden, is_shared = name.startswith(("layers", "loops")), network.rule == "backprop"
            if not (is_hidden and is_shared and (threshold or not graded)):
                place = int(name.split(".")[1]) if is_hidden and not is_shared else -1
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

    def record(part: Any, _: Any, output: Any) -> None:
        if getattr(getattr(part, "weight", None), "ndim", 0) > 1:
            current.append(part)
            if part not in layers:
                sums[part], weights = output, part.weight.flatten(1)
                is_symmetric = len(weights) > 1 and bool((weights == weights[:1]).all())
                size = root_mean_square(output.detach().numpy())
                layers[part] = LayerVitals(is_symmetric, size, firing=0.5, dead=0)
        elif current and isinstance(part, nn.ReLU | LIF):
            fired = (output.spikes if isinstance(part, LIF) else output) > 0
            alive = fired.movedim(1 if fired.ndim > 3 else -1, 0).flatten(1).any(1)
            shares = {
                "firing": fired.double().mean().item(),
                "dead": 1 - alive.double().mean().item(),
            }
            layers[current[-1]] = layers[current[-1]]._replace(**shares)

    for part in module.modules():
        part.register_forward_hook(record)
    output = _run(module, x)
    slopes = (
        torch.autograd.grad(_loss(output, y), list(sums.values()), allow_unused=True)
        if sums
        else ()
    )
    errors = [None if slope is None else float(slope.norm()) for slope in slopes]
    shares = [1.0 if error is None else error / errors[-1] for error in errors[:-1] if errors[-1]]
    sure = (
        0.0
        if callable(y)
        else (_logits(output, y).softmax(1).amax(1) > SURE).double().mean().item()
    )
    sizes = feature_sizes(x.numpy()) if x.is_floating_point() else np.empty(0)
    thresholds = [part.constants.threshold for part in module.modules() if isinstance(part, LIF)]
    hidden = list(layers.values())[:-1]
    return Vitals(sizes, max(thresholds, default=0), hidden, shares, sure, math.nan, 0), bool(
        thresholds
    )
