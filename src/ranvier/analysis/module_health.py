"""What would keep a user's PyTorch module from learning, as seen at its start."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ranvier.analysis.modules import logits_of, loss_of, own_copy, run, spelt, unregistered
from ranvier.analysis.symptoms import Finding, at_the_start
from ranvier.analysis.vitals import SURE, LayerVitals, Vitals, feature_sizes, root_mean_square
from ranvier.networks.torch.modules import LIF, LocalLayer

_WATCHED_ROWS, _WOKEN_SIZE = 256, 0.3
# The optimiser is unknown, and Adam makes up for a gradient far fainter than SGD can follow.
_FAINTEST = 1e-4
_SQUASHES = {"Softmax": "a softmax", "Relu": "a ReLU", "Sigmoid": "a sigmoid", "Tanh": "a tanh"}


class _Measures(NamedTuple):
    vitals: Vitals
    layers: list[Any]
    sigmoids: int
    output: Any


def module_findings(module: nn.Module, X: Any, y: Any) -> list[Finding]:
    if fault := unregistered(module):
        return [Finding(1, "unregistered layers", fault, "nn.ModuleList or nn.ModuleDict")]
    first: dict[str, Finding] = {}
    for finding in _findings(*own_copy(module, X, y, _WATCHED_ROWS)):
        first.setdefault(finding.cause, finding)
    return list(first.values())


def _findings(module: nn.Module, x: Tensor, y: Any) -> Iterator[Finding]:
    if not any(each.requires_grad for each in module.parameters()):
        evidence = "no parameter requires a gradient, so training would change nothing"
        yield Finding(1, "frozen parameters", evidence, "requires_grad_() on the layers to train")
    vitals, layers, _, output = measures = _measure(module, x, y)
    # One output through a sigmoid is what BCELoss expects.
    if not callable(y) and isinstance(output, Tensor) and output.grad_fn:
        last = output.grad_fn.name().partition("Backward")[0]
        if last in _SQUASHES and (last != "Sigmoid" or output[0].numel() > 1):
            evidence = f"the module ends in {_SQUASHES[last]}, but cross-entropy takes raw logits"
            yield Finding(len(layers), "squashed logits", evidence, "removing it")
    spiking = any(isinstance(part, LIF) for part in module.modules())
    found = list(at_the_start(vitals, [{"scale": True}], spiking=spiking, faintest=_FAINTEST))
    for layer, cause, evidence, *_ in found:
        note, option = "", _advice(cause, measures)
        if cause == "vanishing gradients" and not vitals.error_shares[layer - 1]:
            option = "removing any detach or no_grad after it, or zero weights above it"
        elif not found[0].layer and not cause.endswith("layer"):
            option = "scaling the input to about 1"
        elif cause == "vanishing gradients":
            note = ", which stalls SGD and may slow Adam"
        yield Finding(layer, cause, evidence + note, option)


def _advice(cause: str, measures: _Measures) -> str:
    depth = len(measures.layers)
    if cause.endswith("layer"):
        return "another threshold"
    if cause == "vanishing gradients" and measures.sigmoids > depth / 2:
        return f"ReLUs in place of its {measures.sigmoids} sigmoids, or fewer layers"
    # He's weights give each neuron a squared length of 2.
    lengths = [part.weight.detach().flatten(1).square().sum(1).mean() for part in measures.layers]
    if cause != "symmetric weights" and all(1 < length < 4 for length in lengths[:-1]):
        if cause == "dead units":
            return "zero biases, or a leaky ReLU"
        return f"normalisation between its {depth} layers, or fewer of them"
    return "He's weights (torch.nn.init.kaiming_normal_)"


def _wake(module: nn.Module, x: Tensor, y: Any) -> set[nn.Module]:
    """Fill the zero weights that one update would set apart, as in a residual branch.

    Return their layers. Until then they would hide all that lies before them.
    """
    zeros = [
        (part, weights)
        for part in module.modules()
        for name, weights in part.named_parameters(recurse=False)
        if "bias" not in name and not weights.any()
    ]
    if not zeros or not (loss := loss_of(run(module, x), y)).requires_grad:
        return set()
    slopes = torch.autograd.grad(loss, [weights for _, weights in zeros], materialize_grads=True)
    woken, random = set(), torch.Generator().manual_seed(0)
    for (part, weights), slope in zip(zeros, map(torch.atleast_1d, slopes), strict=True):
        if (slope != slope[:1]).any() if len(slope) > 1 else slope.any():
            nn.init.normal_(weights, std=_WOKEN_SIZE / slope[0].numel() ** 0.5, generator=random)
            woken.add(part)
    return woken


def _measure(module: nn.Module, x: Tensor, y: Any) -> _Measures:
    """A layer begins at each part that has a matrix of weights. Any ReLU or LIF after it counts."""
    calls: Counter[str] = Counter()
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
                size = 1 if part in woken else root_mean_square(output.detach().numpy())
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

    def note_call(name: str, result: Any) -> None:
        calls[name] += 1
        if name == "relu" and not thresholds:
            note_firing(result)

    trained = {part for part in module.modules() if any(p.requires_grad for p in part.parameters())}
    woken = _wake(module.requires_grad_(), x, y)
    for part in module.modules():
        part.register_forward_hook(record)
    output = run(module, x, note_call)
    loss, errors = loss_of(output, y), []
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
        else (logits_of(output, y).softmax(1).amax(1) > SURE).double().mean().item()
    )
    sizes = feature_sizes(x.numpy()) if x.is_floating_point() else np.empty(0)
    hidden = list(layers.values())[:-1]
    names = {part: spelt(name) for name, part in module.named_modules()}
    vitals = Vitals(sizes, max(thresholds, default=0), hidden, shares, sure, math.nan, 0)
    vitals = vitals._replace(names=[names[part] for part in layers])
    return _Measures(vitals, list(layers), calls["sigmoid"], output)
