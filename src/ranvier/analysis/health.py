"""Why a network will not train: what is wrong at its start and over its first updates."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from ranvier.analysis.vitals import Vitals, take_vitals
from ranvier.errors import InputError
from ranvier.networks.classifier import LayerScore, NetworkClassifier
from ranvier.networks.estimators import SpikingClassifier
from ranvier.options import as_arguments
from ranvier.splits import as_seed

_LARGEST_INPUT, _SMALLEST_INPUT, _UNEVEN_INPUT = 5, 0.02, 100
_EXPLODING, _VANISHING = 30, 0.02
_SILENT, _ALWAYS, _DEAD, _SATURATED, _STILL = 0.005, 0.95, 0.8, 0.5, 0.02
_LEARNS, _LEARNS_WELL, _HELD_BACK, _LONG_TRIAL = 0.2, 0.5, 1 / 3, 10

type Change = Mapping[str, Any]


class Finding(NamedTuple):
    layer: int
    """0 is the input, 1 the first hidden layer, and the highest the output."""
    cause: str
    evidence: str
    option: str
    """What to change: as it is typed on the command line or, for a PyTorch module, in words."""
    change: Change | None = None
    """The same as parameters, for `set_params`."""
    tried: bool = False
    """True if the change was tried, and removed the cause."""

    def as_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("layer", "cause", "evidence", "option")}

    def __str__(self) -> str:
        advice = f"{self.option} removes this" if self.tried else f"Try {self.option}"
        return f"{self.cause.capitalize()}: {self.evidence}. {advice}."


class _Symptom(NamedTuple):
    layer: int
    cause: str
    evidence: str
    remedies: Sequence[Change]


def check_health(model: Any, X: ArrayLike, y: ArrayLike) -> list[Finding]:
    """Return what would keep `model` from learning these rows. The model is not changed.

    Each finding's change is tried: it is the first that leaves the fewest findings. Any
    `torch.nn.Module` that returns logits is checked too, at its start only.
    """
    if not isinstance(model, NetworkClassifier):
        return _check_module(model, X, y)
    model = clone(model).set_params(random_state=as_seed(model.random_state))
    outcomes: dict[str, set[str]] = {}

    def causes_after(change: Change) -> set[str]:
        if (key := repr(change)) not in outcomes:
            outcomes[key] = {s.cause for s in _symptoms(clone(model).set_params(**change), X, y)}
        return outcomes[key]

    findings, now = [], model.get_params()
    for layer, cause, evidence, remedies in _symptoms(model, X, y):
        changes = ({k: v for k, v in each.items() if v != now[k]} for each in remedies)
        remedies = [change for change in changes if change]
        change = next((each for each in remedies if not causes_after(each)), None) or min(
            remedies, key=lambda each: (cause in causes_after(each), len(causes_after(each)))
        )
        cured = cause not in causes_after(change)
        findings.append(Finding(layer, cause, evidence, as_arguments(change), change, cured))
    return findings


def _check_module(module: Any, X: ArrayLike, y: ArrayLike) -> list[Finding]:
    if not hasattr(module, "named_parameters"):
        raise InputError(f"check_health takes a network or a PyTorch module, not {module!r}.")
    from ranvier.analysis.modules import module_vitals

    vitals, spiking = module_vitals(module, X, y)
    found = list(_at_the_start(vitals, [{"scale": True}], spiking=spiking))
    advice = "He's weights (torch.nn.init.kaiming_normal_)"
    if found and not found[0].layer:
        advice = "scaling the input to about 1"
    first: dict[str, Finding] = {}
    for layer, cause, evidence, _ in found:
        option = "another threshold" if cause.endswith("layer") else advice
        if cause == "vanishing gradients" and not vitals.error_shares[layer - 1]:
            option = "removing any detach or no_grad after it, or zero weights above it"
        first.setdefault(cause, Finding(layer, cause, evidence, option))
    return list(first.values())


def fallen_silent(layers: Sequence[LayerScore]) -> list[Finding]:
    """Return the first layer of a trained network that passes next to nothing on."""
    return [
        Finding(
            number,
            "silent layer",
            f"after training, {layer.firing_share:.1%} of layer {number}'s neurons fire",
            "a lower --learning-rate or --weight-decay",
        )
        for number, layer in enumerate(layers, 1)
        if layer.firing_share < _SILENT
    ][:1]


def _symptoms(model: NetworkClassifier, X: ArrayLike, y: ArrayLike) -> list[_Symptom]:
    """Give each cause once, at the first layer that shows it. A bad start hides what follows."""
    vitals = take_vitals(model.start(X, y))
    spiking = isinstance(model, SpikingClassifier)
    seed = (as_seed(model.random_state) + 1) % 2**32
    restarts: list[Change] = [{"init": "auto" if spiking else "he"}, {"init": "auto"}]
    restarts = [*[{"scale": True}] * (not model.scale), *restarts, {"random_state": seed}]
    found = list(_at_the_start(vitals, restarts, spiking=spiking))
    usual, now = type(model)().get_params(), model.get_params()
    freed = {name: usual[name] for name in ("l2", "weight_decay", "dropout") if now[name]}
    if freed and not found and not vitals.learnt > _LEARNS_WELL:
        vitals = take_vitals(model.start(X, y), _LONG_TRIAL)  # Regularised networks start slowly.
        found = list(_held_back(model, X, y, vitals, freed))
    first: dict[str, _Symptom] = {}
    for symptom in found or _after_updates(vitals, restarts, spiking=spiking):
        first.setdefault(symptom.cause, symptom)
    return list(first.values())


def _held_back(
    model: NetworkClassifier, X: ArrayLike, y: ArrayLike, vitals: Vitals, freed: Change
) -> Iterator[_Symptom]:
    """A lower rate would only put this off, so it is looked for before what the rate can cause."""
    if not vitals.learnt > _HELD_BACK:
        could = take_vitals(clone(model).set_params(**freed).start(X, y), _LONG_TRIAL).learnt
        if could > _LEARNS and not vitals.learnt > _HELD_BACK * could:
            evidence = (
                f"{vitals.updates:,} updates remove {max(0, vitals.learnt):.0%} of a guess's loss, "
                f"and with the usual amount {could:.0%}"
            )
            remedies = [*({name: value} for name, value in freed.items()), freed]
            yield _Symptom(1, "too much regularisation", evidence, remedies)


def _at_the_start(vitals: Vitals, restarts: list[Change], *, spiking: bool) -> Iterator[_Symptom]:
    layers, output, threshold = vitals.before, len(vitals.before) + 1, vitals.threshold
    thresholds: list[Change] = [{"spike_threshold": 1}, {"spike_threshold": 1, "init": "auto"}]
    if {"scale": True} in restarts and vitals.input_sizes.any():
        largest, usual = float(vitals.input_sizes.max()), float(np.median(vitals.input_sizes))
        if not _SMALLEST_INPUT < largest < min(_LARGEST_INPUT, _UNEVEN_INPUT * usual):
            evidence = (
                f"the largest feature's values are about {largest:.3g}, a usual one's {usual:.3g}"
            )
            yield _Symptom(0, "unscaled input", evidence, [{"scale": True}])
    for number, layer in enumerate(layers, 1):
        if layer.is_symmetric:
            evidence = (
                f"all neurons of layer {number} start alike, so they can never come to differ"
            )
            yield _Symptom(number, "symmetric weights", evidence, restarts)
            return
        size = f"layer {number}'s sums are about {layer.size:,.4g}"
        if not layer.size < _EXPLODING * max(1, threshold):
            yield _Symptom(number, "exploding activations", size, restarts)
        elif layer.size < _VANISHING and not (spiking and layer.firing < _SILENT):
            yield _Symptom(number, "vanishing activations", size, restarts)
        firing = f"{layer.firing:.1%} of layer {number}'s neurons fire at a step"
        if spiking and layer.firing < _SILENT:
            yield _Symptom(number, "silent layer", firing, thresholds + restarts)
            return
        if spiking and layer.firing > _ALWAYS:
            yield _Symptom(number, "always-firing layer", firing, thresholds + restarts)
        if not spiking and layer.dead >= _DEAD:
            evidence = f"{layer.dead:.0%} of layer {number}'s units are zero on every row"
            yield _Symptom(number, "dead units", evidence, restarts)
            return
    for number, share in enumerate(vitals.error_shares, 1):
        if not _VANISHING / 10 < share < _EXPLODING:
            evidence = f"layer {number}'s gradient is {share:,.3g} times the output's"
            cause = "vanishing gradients" if share < 1 else "exploding gradients"
            yield _Symptom(number, cause, evidence, restarts)
    if not (vitals.sure_share < _SATURATED or vitals.recovers):
        evidence = (
            f"before any training it is all but certain of {vitals.sure_share:.0%} of the rows"
        )
        yield _Symptom(output, "saturated output", evidence, restarts)


def _after_updates(vitals: Vitals, restarts: list[Change], *, spiking: bool) -> Iterator[_Symptom]:
    rate, output = vitals.learning_rate, len(vitals.before) + 1
    usual: Change = {"learning_rate": None}
    slower = [usual, *({"learning_rate": float(f"{rate / by:.2g}")} for by in (10, 100, 1e4))]
    if vitals.divergence:
        evidence = f"at {rate:g}, {vitals.divergence}"
        yield _Symptom(output, "diverging learning rate", evidence, slower)
        return
    slower += [{"weight_decay": None, "l2": 0.0}, *restarts]
    for number, layer in enumerate(vitals.after, 1):
        when = f"after {vitals.updates} updates"
        firing = f"{when}, {layer.firing:.1%} of layer {number}'s neurons fire at a step"
        if spiking and layer.firing < _SILENT:
            yield _Symptom(number, "silent layer", firing, slower)
        elif spiking and layer.firing > _ALWAYS:
            yield _Symptom(number, "always-firing layer", firing, slower)
        elif not spiking and layer.dead >= _DEAD and not vitals.learnt > _LEARNS_WELL:
            evidence = f"{when}, {layer.dead:.0%} of layer {number}'s units are zero on every row"
            yield _Symptom(number, "dead units", evidence, slower)
    if vitals.projected_movement < _STILL:
        evidence = f"all of training would change no layer by {_STILL:.0%}"
        faster: list[Change] = [usual, {"epochs": None}, {"optimizer": "adamw", **usual}]
        yield _Symptom(output, "too little training", evidence, [*faster, *restarts])
