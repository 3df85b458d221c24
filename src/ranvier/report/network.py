"""The sections of a fitted network's report."""

import math
from collections.abc import Sequence

import numpy as np

from ranvier.analysis.symptoms import Finding
from ranvier.arrays import Array
from ranvier.metrics import Predictions
from ranvier.networks.classifier import LayerScore, NetworkClassifier
from ranvier.networks.neuron import fire
from ranvier.report import plots
from ranvier.report.page import Gallery, Picture, Section, Shaded, Table

_MISTAKES_SHOWN = 16
_SMALLEST_SIDE, _NEURONS_SHOWN, _STEPS_SHOWN = 5, 200, 300


def loss_plot(losses: Sequence[float]) -> Picture:
    loss = {"training": (range(1, len(losses) + 1), losses)}
    return plots.curves("The output layer's mean loss in each epoch.", loss, "loss")


def learning_section(model: NetworkClassifier) -> Section:
    history = model.history_
    accuracy = {name: (history.watched_epochs, curve) for name, curve in history.accuracy.items()}
    return Section(
        "Learning curves",
        "Test rows are only watched: they take no part in training or in any choice.",
        [
            loss_plot(history.loss),
            plots.curves(
                "Accuracy after each epoch; large sets are sampled.", accuracy, "accuracy"
            ),
        ],
    )


def layers_section(layers: Sequence[LayerScore], accuracy: float, *, spiking: bool) -> Section:
    def bar(share: float | None) -> Shaded | str:
        return "" if share is None else Shaded(f"{share:.1%}", share)

    rows = [
        [f"hidden {number}", f"{layer.width:,}", bar(layer.firing_share), bar(layer.accuracy)]
        for number, layer in enumerate(layers, 1)
    ]
    text = (
        f"{'Firing' if spiking else 'Active'} is the share of a layer's neurons that send a "
        f"value{' at a step' * spiking}."
    )
    columns = ["layer", "neurons", "firing" if spiking else "active"]
    if all(layer.accuracy is None for layer in layers):
        return Section("Layers", text, [Table(columns, [row[:-1] for row in rows])])
    text += (
        " Under the local rule each hidden layer has its own head, whose accuracy shows what that "
        "layer has learnt."
    )
    table = Table([*columns, "accuracy"], [*rows, ["output", "", "", bar(accuracy)]])
    return Section("Layers", text, [table])


def health_section(findings: Sequence[Finding]) -> Section:
    if not findings:
        return Section("Health", "Nothing was found amiss at its start or in its training.", [])
    rows = [[str(each.layer), each.cause, each.evidence, each.option] for each in findings]
    table = Table(["layer", "cause", "evidence", "what to try"], rows, text_columns=3)
    return Section("Health", "What was amiss at its start or in its training.", [table])


def _as_image(sample: Array, *, pixels: bool) -> Array | None:
    """Return a row as [height, width] or [height, width, 3], if it is a picture."""
    image, side = sample.squeeze(), math.isqrt(sample.size)
    if image.ndim == 1 and pixels and side * side == sample.size:
        image = image.reshape(side, side)
    if image.ndim == 3:
        image = np.moveaxis(image, int(np.argmin(image.shape)), -1)
        image = image if image.shape[-1] == 3 else image.mean(axis=-1)
    return image if image.ndim in (2, 3) and min(image.shape[:2]) >= _SMALLEST_SIDE else None


def mistakes_section(
    model: NetworkClassifier, X: Array, predictions: Predictions, files: Sequence[str]
) -> Section:
    """`files` names the rows, if they came from files."""
    names, truth, predicted = predictions.classes, predictions.truth, predictions.predicted
    confidence, wrong = predictions.probability.max(axis=1), np.flatnonzero(truth != predicted)
    worst = wrong[np.argsort(-confidence[wrong], kind="stable")[:_MISTAKES_SHOWN]]
    title = "Most confident mistakes"
    if not len(worst):
        return Section(title, "It made no mistake on these rows.", [])
    rows = [
        (
            files[row] if files else f"row {row}",
            f"{names[truth[row]]}",
            f"{names[predicted[row]]}",
            f"{confidence[row]:.1%}",
        )
        for row in worst
    ]
    pixels = np.ptp(model.network_.scaling.gain) == 0
    is_still = not model.network_.dynamics.temporal
    images = [_as_image(X[row], pixels=pixels) if is_still else None for row in worst]
    pictures = [
        plots.thumbnail(f"{source}: {true}, taken for {taken} ({sure})", image)
        for (source, true, taken, sure), image in zip(rows, images, strict=True)
        if image is not None
    ]
    block = Gallery(pictures) if pictures else Table(["sample", "true", "predicted", "sure"], rows)
    return Section(title, "Where it was surest and wrong. Wrong labels turn up here too.", [block])


def spikes_section(model: NetworkClassifier, X: Array) -> Section:
    neuron = model.network_.dynamics.neuron
    recorded = (each[0].reshape(each.shape[1], -1) for each in model.potentials(X[:1]))
    # An odd stride, so that a ResNet's sample meets every channel.
    layers = [each[:_STEPS_SHOWN, :: each.shape[1] // _NEURONS_SHOWN | 1] for each in recorded]
    fired = [potentials > neuron.threshold for potentials in layers]
    # A neuron that fires at about every third step shows both the charging and the reset.
    misfits = [np.abs(spikes.mean(axis=0) - 0.35) for spikes in fired]
    layer = int(np.argmin([misfit.min() for misfit in misfits]))
    index = int(misfits[layer].argmin())
    trace = layers[layer][:, index]
    caption = f"One neuron of layer {layer + 1}, on the same row."
    return Section(
        "Spikes",
        "The network at work on the first of the rows.",
        [
            plots.raster("Each dash is one neuron's spike; wide layers are sampled.", fired),
            plots.potential(caption, trace, fire(trace, neuron)[1], neuron.threshold),
        ],
    )
