"""The page about a network's spikes."""

from typing import Any

import numpy as np
from scipy.special import expit

from ranvier.analysis.law import SpikeLaw
from ranvier.analysis.spikes import SpikeStatistics
from ranvier.networks.estimators import SpikingClassifier
from ranvier.networks.scaling import sample_rows
from ranvier.report import plots
from ranvier.report.network import spikes_section
from ranvier.report.page import Page, Section, Shaded, Table

_RANKED_ROWS, _MOST_DENSITIES = 500, 12


def _layers_section(statistics: SpikeStatistics) -> Section:
    rows: list[list[str | Shaded]] = [
        [
            str(number),
            Shaded(f"{layer.firing_share:.1%}", layer.firing_share),
            "silent" if layer.size_variance is None else f"{layer.size_variance:.3g}",
            f"{layer.operations:,.0f}",
            f"{layer.plain_operations:,.0f}",
            layer.operation,
        ]
        for number, layer in enumerate(statistics.layers, 1)
    ]
    columns = ["layer", "firing", "variance of sizes", "operations", "plain network's", "kind"]
    text = (
        "Operations are those into each layer, for one sample over all its steps, where neither "
        "the input nor the weight is zero. A plain network does all of its own, once."
    )
    return Section("By layer", text, [Table(columns, rows, text_columns=1)])


def _time_section(model: SpikingClassifier, X: Any) -> Section:
    rows, threshold = sample_rows(X, _RANKED_ROWS), model.network_.dynamics.neuron.threshold
    sure, shares = model.predict_proba(rows).max(axis=1), {}
    for name, row in [("An easy", sure.argmax()), ("A hard", sure.argmin())]:
        fired = [each[0] > threshold for each in model.potentials(rows[row : row + 1])]
        by_layer = [each.reshape(len(each), -1).mean(axis=1) for each in fired]
        shares[f"{name} sample: it is {sure[row]:.0%} sure."] = np.array(by_layer)
    highest = max(each.max() for each in shares.values())
    pictures = [plots.by_step(caption, own, "layer", highest) for caption, own in shares.items()]
    last = fired[-1].reshape(len(fired[-1]), -1, fired[-1].shape[-1]).mean(axis=1).T
    label = "channel" if model.network_.image else "neuron"
    pictures.append(
        plots.by_step(f"Layer {len(fired)} on the hard sample.", last, label, last.max())
    )
    return Section("Over time", "The share of neurons that fire at each step.", pictures)


def _law_section(statistics: SpikeStatistics, law: SpikeLaw) -> Section:
    rows = [
        [
            f"{depth}" + " (outlier)" * fit.is_outlier,
            *(f"{error:.1%}" for error in fit.errors.values()),
        ]
        for depth, fit in law.layers.items()
    ]
    pictures = [
        plots.densities(
            f"Layer {depth}.",
            fit.held_out.edges,
            fit.held_out.shares[:-1],
            {name: fit.held_out.expected(*curve)[:-1] for name, curve in fit.curves.items()},
        )
        for depth, fit in [*law.layers.items()][:_MOST_DENSITIES]
    ]
    depth = max(law.layers)
    real = statistics.samples[depth - 1]
    drawn = law.sample(depth, len(real), statistics.layers[depth - 1].firing_share)
    pictures.append(
        plots.trains(f"Spikes of layer {depth}, and from the law.", {"real": real, "law": drawn})
    )
    (a, b), (c, d) = law.at(1), law.at(depth)
    text = (
        f"From layer 1 to layer {depth}, the Gaussian's weight in the blend goes from "
        f"{expit(a):.0%} to {expit(c):.0%}, and the scale from {np.exp(b):.3g} to {np.exp(d):.3g}. "
        "The Gaussian and the logistic alone are fitted to each layer. "
        "An error is the share of held-out spikes that a curve puts in the wrong bin."
    )
    table = Table(["layer", "Gaussian's error", "logistic's error", "blend's error"], rows)
    return Section("The spike law", text, [table, *pictures])


def page(model: SpikingClassifier, X: Any, statistics: SpikeStatistics) -> Page:
    layers = statistics.layers
    ours, plain = sum(x.operations for x in layers), sum(x.plain_operations for x in layers)
    shares = ", ".join(f"{x.firing_share:.0%}" for x in layers)
    verdict = [
        f"At a step, {shares} of each layer's neurons fire.",
        f"A sample takes the hidden layers {ours:,.0f} synaptic operations, {ours / plain:.2f} "
        "times a plain network's.",
        *statistics.notes,
    ]
    sections = [_layers_section(statistics), spikes_section(model, X), _time_section(model, X)]
    if statistics.law:
        sections.append(_law_section(statistics, statistics.law))
    return Page(f"Spikes on {len(X):,} rows", verdict, sections)


def summary(statistics: SpikeStatistics) -> dict[str, Any]:
    """Return what `--json` prints."""
    law = statistics.law
    return {
        "layers": [layer._asdict() for layer in statistics.layers],
        "notes": statistics.notes,
        "law": law and {
            "weight_logit": law.weight_logit,
            "log_scale": law.log_scale,
            "layers": [
                {"layer": depth, "outlier": fit.is_outlier, "errors": fit.errors}
                for depth, fit in law.layers.items()
            ],
        },
    }  # fmt: skip
