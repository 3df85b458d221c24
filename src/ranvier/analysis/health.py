"""Why a network will not train, and which change of its options helps."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import clone

from ranvier.analysis.ending import at_the_end, diverged
from ranvier.analysis.symptoms import (
    LEARNS,
    LEARNS_WELL,
    Change,
    Finding,
    Symptom,
    after_updates,
    at_the_start,
)
from ranvier.analysis.vitals import Vitals, is_brief, take_vitals
from ranvier.errors import DivergenceError, InputError
from ranvier.networks.classifier import NetworkClassifier
from ranvier.networks.estimators import SpikingClassifier
from ranvier.options import as_arguments
from ranvier.splits import as_seed

_HELD_BACK, _LONG_TRIAL = 1 / 3, 10


def check_health(model: Any, X: ArrayLike, y: ArrayLike) -> list[Finding]:
    """Return what would keep `model` from learning these rows. The model is not changed.

    A brief run is rehearsed to its end. Each finding's change is tried: it is the first that
    leaves the fewest findings. Any `torch.nn.Module` that returns logits is checked too, at its
    start only.
    """
    if isinstance(model, NetworkClassifier):
        return _findings(model, X, y, None)
    if not hasattr(model, "named_parameters"):
        raise InputError(f"check_health takes a network or a PyTorch module, not {model!r}.")
    from ranvier.analysis.module_health import module_findings

    return module_findings(model, X, y)


def check_fitted(model: NetworkClassifier, X: ArrayLike, y: ArrayLike) -> list[Finding]:
    """As `check_health`, of a model just fitted on these rows: its own run is the one judged."""
    return _findings(model, X, y, model)


def _findings(
    model: NetworkClassifier, X: ArrayLike, y: ArrayLike, fitted: NetworkClassifier | None
) -> list[Finding]:
    model = clone(model).set_params(random_state=as_seed(model.random_state))
    outcomes: dict[str, set[str]] = {}

    def causes_after(change: Change) -> set[str]:
        if (key := repr(change)) not in outcomes:
            outcomes[key] = {s.cause for s in _symptoms(clone(model).set_params(**change), X, y)}
        return outcomes[key]

    findings, now = [], model.get_params()
    for layer, cause, evidence, remedies, is_late in _symptoms(model, X, y, fitted):
        changes = ({k: v for k, v in each.items() if v != now[k]} for each in remedies)
        remedies = [change for change in changes if change]
        change = next((each for each in remedies if not causes_after(each)), None) or min(
            remedies, key=lambda each: (cause in causes_after(each), len(causes_after(each)))
        )
        cured = cause not in causes_after(change)
        if is_late:
            is_rehearsed = is_brief(clone(model).set_params(**change).start(X, y))
            cured = is_rehearsed and not causes_after(change)
        findings.append(Finding(layer, cause, evidence, as_arguments(change), change, cured))
    return findings


def _symptoms(
    model: NetworkClassifier, X: ArrayLike, y: ArrayLike, fitted: NetworkClassifier | None = None
) -> list[Symptom]:
    """Give each cause once, at the first layer that shows it. A bad start hides what follows."""
    vitals = take_vitals(start := model.start(X, y))
    spiking = isinstance(model, SpikingClassifier)
    seed = (as_seed(model.random_state) + 1) % 2**32
    restarts: list[Change] = [{"init": "auto" if spiking else "he"}, {"init": "auto"}]
    restarts = [*[{"scale": True}] * (not model.scale), *restarts, {"random_state": seed}]
    found = list(at_the_start(vitals, restarts, spiking=spiking))
    usual, now = type(model)().get_params(), model.get_params()
    freed = {name: usual[name] for name in ("l2", "weight_decay", "dropout") if now[name]}
    if freed and not found and not vitals.learnt > LEARNS_WELL:
        vitals = take_vitals(model.start(X, y), _LONG_TRIAL)  # Regularised networks start slowly.
        found = list(_held_back(model, X, y, vitals, freed))
    plan = start.plan
    if model.learning_rate or model.epochs:
        plan = clone(model).set_params(learning_rate=None, epochs=None).start(X, y).plan
    found = found or list(after_updates(vitals, restarts, plan.learning_rate, spiking=spiking))
    if not found and (fitted or is_brief(start)):
        try:
            found = list(at_the_end(fitted or clone(model).fit(X, y), start, plan, freed))
        except DivergenceError as error:
            found = [diverged(start, plan, error)]
    first: dict[str, Symptom] = {}
    for symptom in found:
        first.setdefault(symptom.cause, symptom)
    return list(first.values())


def _held_back(
    model: NetworkClassifier, X: ArrayLike, y: ArrayLike, vitals: Vitals, freed: Change
) -> Iterator[Symptom]:
    """A lower rate would only put this off, so it is looked for before what the rate can cause."""
    if not vitals.learnt > _HELD_BACK:
        could = take_vitals(clone(model).set_params(**freed).start(X, y), _LONG_TRIAL).learnt
        if could > LEARNS and not vitals.learnt > _HELD_BACK * could:
            evidence = (
                f"{vitals.updates:,} updates remove {max(0, vitals.learnt):.0%} of a guess's loss, "
                f"and with the usual amount {could:.0%}"
            )
            remedies = [*({name: value} for name, value in freed.items()), freed]
            yield Symptom(1, "too much regularisation", evidence, remedies)
