"""The published MNIST comparison, and its two claims about the spiking network."""

import itertools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ranvier import NeuralClassifier, SparseLogistic, SpikingClassifier
from ranvier.arrays import Floats
from ranvier.metrics import difference_margin
from ranvier.report import plots
from ranvier.report.page import Page, Section, Table
from ranvier.studies.images import Rows, labelled_parts

PUBLISHED = {"spiking": (0.97, 0.972), "plain": (0.96, 0.95), "logistic": (0.92, 0.91)}
EPOCHS = 20
_NETWORKS: dict[str, tuple[Any, dict[str, str]]] = {
    "spiking": (SpikingClassifier, {"readout": "last"}),
    "plain": (NeuralClassifier, {}),
}
_GRID = [
    {"learning_rate": rate, "dropout": dropout}
    for rate, dropout in itertools.product((5e-3, 1e-2, 2e-2), (0.1, 0.2))
]


class Runs(NamedTuple):
    """One kind of network over several seeds."""

    settings: dict[str, float]
    train: Floats
    test_curves: Floats
    losses: Floats
    epoch_seconds: float


def _run(name: str, train: Rows, test: Rows, seeds: int, tick: Callable[[], None]) -> Runs:
    """Choose the settings on a sixth of the training rows, then train on all of them."""
    kind, fixed = _NETWORKS[name]
    held = np.arange(len(train[0])) % 6 == 0
    kept_rows, held_rows = ([array[rows] for array in train] for rows in (~held, held))

    def held_out_accuracy(settings: dict[str, float]) -> float:
        tick()
        model = kind(epochs=EPOCHS, random_state=0, **fixed, **settings).fit(*kept_rows)
        return float(model.score(*held_rows))

    start = time.perf_counter()
    settings, models = max(_GRID, key=held_out_accuracy), []
    epoch_seconds = (time.perf_counter() - start) / (len(_GRID) * EPOCHS * np.mean(~held))
    for seed in range(seeds):
        tick()
        model = kind(epochs=EPOCHS, random_state=seed, **fixed, **settings)
        models.append(model.fit(*train, watch={"test": test}))
    return Runs(
        settings,
        np.array([model.score(*train) for model in models]),
        np.array([model.history_.accuracy["test"] for model in models]),
        np.array([model.loss_curve_ for model in models]),
        float(epoch_seconds),
    )


def epochs_to_reach(curve: Floats, target: float) -> float:
    """Return when a curve, measured after each epoch, first reaches `target`, interpolating."""
    first = int(np.argmax(curve >= target))
    if not first:
        return 1.0
    return first + float((target - curve[first - 1]) / (curve[first] - curve[first - 1]))


def judge_claim(ours: Floats, theirs: Floats) -> dict[str, Any]:
    """Test that `ours` is higher than `theirs`, by Welch's 95% interval over the seeds."""
    difference, margin = difference_margin(ours, theirs)
    outcome = (
        "holds" if difference > margin else "fails" if difference < -margin else "is not shown"
    )
    return {"outcome": outcome, "difference": difference, "margin": margin}


def _logistic(train: Rows, test: Rows) -> tuple[float, float]:
    peak = float(train[0].max())
    pixels = [(X.reshape(len(X), -1) / peak, y) for X, y in (train, test)]
    model = SparseLogistic(tol=1e-2).fit(*pixels[0])
    return float(model.score(*pixels[0])), float(model.score(*pixels[1]))


def run(
    data: str | None, seeds: int, progress: Callable[[float, float], None]
) -> tuple[Page, dict[str, Any]]:
    train, test = labelled_parts(data or "mnist")
    fits, done = 2 * (len(_GRID) + seeds) + 1, itertools.count()

    def tick() -> None:
        progress(next(done), fits)

    runs = {name: _run(name, train, test, seeds, tick) for name in _NETWORKS}
    final = {name: own.test_curves[:, -1] for name, own in runs.items()}
    ours = {name: (float(runs[name].train.mean()), float(final[name].mean())) for name in runs}
    tick()
    ours["logistic"] = _logistic(train, test)
    target = 0.99 * float(min(map(min, final.values())))
    needed = {
        name: np.array([epochs_to_reach(curve, target) for curve in own.test_curves])
        for name, own in runs.items()
    }
    accurate = judge_claim(final["spiking"], final["plain"])
    sooner = judge_claim(needed["plain"], needed["spiking"])
    verdict = [
        f"The claim that the spiking network is more accurate {accurate['outcome']}: it scores "
        f"{ours['spiking'][1]:.2%} and the plain network {ours['plain'][1]:.2%}, a difference of "
        f"{100 * accurate['difference']:+.2f} ± {100 * accurate['margin']:.2f} points.",
        f"The claim that it converges sooner {sooner['outcome']}: it reaches {target:.1%} in "
        f"{needed['spiking'].mean():.1f} epochs and the plain network in "
        f"{needed['plain'].mean():.1f}, a lead of {sooner['difference']:+.1f} ± "
        f"{sooner['margin']:.1f}. An epoch takes it {runs['spiking'].epoch_seconds:.2f} s and the "
        f"plain network {runs['plain'].epoch_seconds:.2f} s.",
        f"These are means over {seeds} seeds with 95% intervals. Each network's learning rate and "
        "dropout were chosen on held-out training rows, from the same choices.",
    ]
    summary = {
        "models": {
            name: {"published": dict(zip(("train", "test"), PUBLISHED[name], strict=True))}
            | {"train": ours[name][0], "test": ours[name][1]}
            | (runs[name].settings if name in runs else {})
            for name in PUBLISHED
        },
        "claims": {"more_accurate": accurate, "converges_sooner": sooner},
    }
    return Page("Local learning on MNIST", verdict, _sections(ours, runs)), summary


def _sections(ours: dict[str, tuple[float, float]], runs: dict[str, Runs]) -> list[Section]:
    rows = [
        [name, *(f"{share:.1%}" for share in PUBLISHED[name]), *(f"{share:.2%}" for share in own)]
        for name, own in ours.items()
    ]
    epochs = range(1, EPOCHS + 1)
    accuracy = {name: (epochs, own.test_curves) for name, own in runs.items()}
    loss = {name: (epochs, own.losses) for name, own in runs.items()}
    return [
        Section(
            "Accuracy",
            "Both networks have hidden layers of 128, 128 and 64. The spiking one runs 7 steps "
            "and is read at the last.",
            [Table(["model", "published train", "published test", "our train", "our test"], rows)],
        ),
        Section(
            "Learning curves",
            "Lines are means over the seeds, and bands their range.",
            [
                plots.curves("Accuracy on the test images.", accuracy, "accuracy"),
                plots.curves("Training loss, with dropout on.", loss, "loss"),
            ],
        ),
    ]
