"""The published CIFAR-10 comparison: a spiking ResNet that learns locally, and a plain one."""

from collections.abc import Callable, Sequence
from typing import Any

from ranvier import NeuralClassifier, SpikingClassifier, spike_statistics
from ranvier.analysis.spikes import LayerSpikes
from ranvier.metrics import share_interval
from ranvier.networks.scaling import sample_rows
from ranvier.report import plots
from ranvier.report.network import layers_section
from ranvier.report.page import Page, Section, Table
from ranvier.studies.images import labelled_parts

PUBLISHED = {"spiking": (0.82, 0.78), "plain": (0.84, 0.81)}
PUBLISHED_SPIKES = [
    (0.18, 4.11),
    (0.13, 7.6),
    (0.09, 8.24),
    (0.15, 8.37),
    (0.21, 14.1),
    (0.09, 20.86),
]
SHARED: dict[str, Any] = {"architecture": "resnet", "dropout": 0.05, "random_state": 0}
_WATCHED_ROWS, _TRAINING_ROWS = 1_000, 5_000


def _spikes_section(layers: Sequence[LayerSpikes]) -> Section:
    rows = [
        [
            f"{number}",
            f"{share:.0%}",
            f"{own.firing_share:.0%}",
            f"{variance}",
            f"{own.size_variance or 0:.2f}",
        ]
        for number, (own, (share, variance)) in enumerate(
            zip(layers, PUBLISHED_SPIKES, strict=False), 1
        )
    ]
    columns = ["layer", "published firing", "our firing", "published variance", "our variance"]
    text = "The variance is of the sizes of the spikes fired, so it depends on a network's scale."
    return Section("Spikes", text, [Table(columns, rows)])


def run(data: str | None, seeds: int, progress: Callable[..., None]) -> tuple[Page, dict[str, Any]]:
    train, test = labelled_parts(data or "cifar10")
    models = {
        "spiking": SpikingClassifier(steps=5, readout="last", dropout_between=True, **SHARED),
        "plain": NeuralClassifier(**SHARED),
    }
    watch = {"test": (sample_rows(test[0], _WATCHED_ROWS), sample_rows(test[1], _WATCHED_ROWS))}
    seen, ours = [sample_rows(array, _TRAINING_ROWS) for array in train], {}
    for done, (name, model) in enumerate(models.items()):
        model.fit(
            *train,
            watch=watch,
            progress=lambda now, done=done: progress(done + now.epochs_done / now.epochs, 2),  # type: ignore[misc]
        )
        ours[name] = (model.score(*seen), model.score(*test))
    images, layers = len(test[1]), models["spiking"].score_layers(*test)
    low, high = share_interval(ours["spiking"][1] * images, images)
    verdict = [
        f"On {images:,} test images the spiking ResNet scores {ours['spiking'][1]:.1%} (95% "
        f"interval {low:.1%} to {high:.1%}), and the plain one {ours['plain'][1]:.1%}.",
        "The published figures are 78% and 81%. Each network here is trained once, with the same "
        "channels, dropout, optimiser and epochs; the spiking one is read at the last of 5 steps.",
    ]
    rows = [
        [name, *(f"{share:.0%}" for share in PUBLISHED[name]), *(f"{share:.1%}" for share in own)]
        for name, own in ours.items()
    ]
    histories = {name: model.history_ for name, model in models.items()}
    accuracy = {name: (h.watched_epochs, h.accuracy["test"]) for name, h in histories.items()}
    loss = {name: (range(1, len(h.loss) + 1), h.loss) for name, h in histories.items()}
    sections = [
        Section(
            "Accuracy",
            f"Our training figures are on {len(seen[1]):,} of the images.",
            [Table(["model", "published train", "published test", "our train", "our test"], rows)],
        ),
        Section(
            "Learning curves",
            "The spiking network runs one step until its last epoch.",
            [
                plots.curves("Test accuracy.", accuracy, "accuracy"),
                plots.curves("Training loss.", loss, "loss"),
            ],
        ),
        layers_section(layers, ours["spiking"][1], spiking=True),
        _spikes_section(spike_statistics(models["spiking"], test[0]).layers),
    ]
    results = {
        name: {"train": own[0], "test": own[1]}
        | {"published": dict(zip(("train", "test"), PUBLISHED[name], strict=True))}
        for name, own in ours.items()
    }
    summary = {"models": results, "test_rows": images, "layers": [x._asdict() for x in layers]}
    return Page("A spiking ResNet on CIFAR-10", verdict, sections), summary
