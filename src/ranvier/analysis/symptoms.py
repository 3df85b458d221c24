"""What a network's vitals say is wrong: at its start, and after its first updates."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ranvier.analysis.vitals import Vitals

_LARGEST_INPUT, _SMALLEST_INPUT, _UNEVEN_INPUT = 5, 0.02, 100
_EXPLODING, _VANISHING, _FAINTEST = 30, 0.02, 0.002
SILENT, _ALWAYS, _DEAD, _SATURATED, _STILL = 0.005, 0.95, 0.8, 0.5, 0.02
LEARNS, LEARNS_WELL, HIGH_RATE = 0.2, 0.5, 3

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


class Symptom(NamedTuple):
    layer: int
    cause: str
    evidence: str
    remedies: Sequence[Change]
    is_late: bool = False
    """True if only a whole run shows it."""


def at_the_start(
    vitals: Vitals, restarts: list[Change], *, spiking: bool, faintest: float = _FAINTEST
) -> Iterator[Symptom]:
    """A gradient vanishes below `faintest` times the output's."""
    names = vitals.names or [f"layer {n + 1}" for n in range(len(vitals.before))]
    layers, output, threshold = vitals.before, len(vitals.before) + 1, vitals.threshold
    thresholds: list[Change] = [{"spike_threshold": 1}, {"spike_threshold": 1, "init": "auto"}]
    if {"scale": True} in restarts and vitals.input_sizes.any():
        largest, usual = float(vitals.input_sizes.max()), float(np.median(vitals.input_sizes))
        if not _SMALLEST_INPUT < largest < min(_LARGEST_INPUT, _UNEVEN_INPUT * usual):
            evidence = (
                f"the largest feature's values are about {largest:.3g}, a usual one's {usual:.3g}"
            )
            yield Symptom(0, "unscaled input", evidence, [{"scale": True}])
    for number, layer in enumerate(layers, 1):
        if layer.is_symmetric:
            evidence = (
                f"all neurons of {names[number - 1]} start alike, so they can never come to differ"
            )
            yield Symptom(number, "symmetric weights", evidence, restarts)
            return
        size = f"{names[number - 1]}'s sums are about {layer.size:,.4g}"
        if not layer.size < _EXPLODING * max(1, threshold):
            yield Symptom(number, "exploding activations", size, restarts)
        elif layer.size < _VANISHING and not (spiking and layer.firing < SILENT):
            yield Symptom(number, "vanishing activations", size, restarts)
        firing = f"{layer.firing:.1%} of {names[number - 1]}'s neurons fire at a step"
        if spiking and layer.firing < SILENT:
            yield Symptom(number, "silent layer", firing, thresholds + restarts)
            return
        if spiking and layer.firing > _ALWAYS:
            yield Symptom(number, "always-firing layer", firing, thresholds + restarts)
        if not spiking and layer.dead >= _DEAD:
            evidence = f"{layer.dead:.0%} of {names[number - 1]}'s units are zero on every row"
            yield Symptom(number, "dead units", evidence, restarts)
            return
    for number, share in enumerate(vitals.error_shares, 1):
        if not faintest < share < _EXPLODING:
            evidence = f"{names[number - 1]}'s gradient is {share:,.3g} times the output's"
            cause = "vanishing gradients" if share < 1 else "exploding gradients"
            yield Symptom(number, cause, evidence, restarts)
    if not (vitals.sure_share < _SATURATED or vitals.recovers):
        evidence = (
            f"before any training it is all but certain of {vitals.sure_share:.0%} of the rows"
        )
        yield Symptom(output, "saturated output", evidence, restarts)


def slower_than(rate: float, usual: float) -> list[Change]:
    lower: list[Change] = [{"learning_rate": float(f"{rate / by:.2g}")} for by in (10, 100, 1e4)]
    return [{"learning_rate": None}, *lower] if rate > usual else lower


def after_updates(
    vitals: Vitals, restarts: list[Change], usual_rate: float, *, spiking: bool
) -> Iterator[Symptom]:
    rate, output = vitals.learning_rate, len(vitals.before) + 1
    usual: Change = {"learning_rate": None}
    slower = slower_than(rate, usual_rate)
    if vitals.divergence:
        evidence = f"at {rate:g}, {vitals.divergence}"
        yield Symptom(output, "diverging learning rate", evidence, slower)
        return
    slower += [{"weight_decay": None, "l2": 0.0}, *restarts]
    blame = f"a learning rate of {rate:g} is too high; " * (rate > HIGH_RATE * usual_rate)
    when = f"{blame}after {vitals.updates} updates"
    for number, layer in enumerate(vitals.after, 1):
        firing = f"{when}, {layer.firing:.1%} of layer {number}'s neurons fire at a step"
        if spiking and layer.firing < SILENT:
            yield Symptom(number, "silent layer", firing, slower)
        elif spiking and layer.firing > _ALWAYS:
            yield Symptom(number, "always-firing layer", firing, slower)
        elif not spiking and layer.dead >= _DEAD and not vitals.learnt > LEARNS_WELL:
            evidence = f"{when}, {layer.dead:.0%} of layer {number}'s units are zero on every row"
            yield Symptom(number, "dead units", evidence, slower)
    if vitals.projected_movement < _STILL:
        evidence = f"all of training would change no layer by {_STILL:.0%}"
        faster: list[Change] = [usual, {"epochs": None}, {"optimizer": "adamw", **usual}]
        yield Symptom(output, "too little training", evidence, [*faster, *restarts])
