"""Plots, as pictures for the page."""

import functools
import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Concatenate

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter, PercentFormatter
from numpy.typing import ArrayLike
from PIL import Image

from ranvier.arrays import Array, Floats
from ranvier.report.page import Picture

_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"]
_MOST_POINTS, _HIGHEST_LINEAR_LOSS, _GRID = 400, 10, 120
_TIE = 1e-9
_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": f"cycler(color={_COLOURS})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 10,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "ranvier",
    "text.parse_math": False,
}


def plot[**Data](
    draw: Callable[Concatenate[Axes, Data], None],
) -> Callable[Concatenate[str, Data], Picture]:
    """Turn a function that draws on axes into one that takes a caption and gives a picture."""

    @functools.wraps(draw)
    def picture(caption: str, /, *args: Data.args, **kwargs: Data.kwargs) -> Picture:
        with mpl.rc_context(_STYLE):
            figure = Figure(figsize=(5, 3.2))
            draw(figure.add_axes((0.17, 0.15, 0.8, 0.81)), *args, **kwargs)
            figure.savefig(svg := io.BytesIO(), format="svg", dpi=150, metadata={"Date": None})
        return Picture(svg.getvalue(), "image/svg+xml", caption)

    return picture


@plot
def curves(axes: Axes, series: Mapping[str, tuple[ArrayLike, ArrayLike]], measure: str) -> None:
    """Draw "loss" or "accuracy" by epoch. Values [runs, epochs] give their mean and range."""
    for name, (epochs, values) in series.items():
        runs = np.atleast_2d(np.asarray(values, float))
        shown = np.unique(np.linspace(0, runs.shape[1] - 1, _MOST_POINTS).round().astype(int))
        epochs, runs = np.asarray(epochs)[shown], runs[:, shown]
        [line] = axes.plot(epochs, runs.mean(axis=0), label=name, marker="." * (runs.shape[1] < 31))
        if len(runs) > 1:
            low, high = runs.min(axis=0), runs.max(axis=0)
            axes.fill_between(epochs, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    axes.set(xlabel="epoch", ylabel=measure)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    if measure == "accuracy":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    elif axes.dataLim.ymax > _HIGHEST_LINEAR_LOSS:
        axes.set_yscale("log")
        axes.set_ylim(max(1e-3, axes.dataLim.ymin / 2), 1.5 * axes.dataLim.ymax)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_ylim(0, 1.08 * axes.dataLim.ymax or 1)
    axes.legend()


@plot
def raster(axes: Axes, fired: Sequence[Array]) -> None:
    """Draw each layer's spikes, given as booleans [steps, width], with the first layer lowest."""
    edges = np.cumsum([0] + [layer.shape[1] for layer in fired])
    for first, layer in zip(edges, fired, strict=False):
        step, neuron = np.nonzero(layer)
        size = min(14, 200 / len(layer))
        axes.plot(
            step + 1, first + neuron, "_", markersize=size, mew=0.7, rasterized=len(step) > 5e3
        )
        axes.axhline(first - 0.5, color="#cccccc", linewidth=0.6)
    axes.set(xlabel="step", xlim=(0.5, len(fired[0]) + 0.5), ylim=(-0.5, edges[-1]))
    axes.set_yticks((edges[:-1] + edges[1:]) / 2, [f"layer {n + 1}" for n in range(len(fired))])
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))


@plot
def potential(axes: Axes, potentials: Floats, carried: Floats, threshold: float) -> None:
    """Draw one neuron: it charges up to each step, and drops at once if it fires there."""
    steps, fired = np.arange(1, len(potentials) + 1), potentials > threshold
    trace = np.column_stack([potentials, carried]).ravel()
    axes.plot([0, *steps.repeat(2)], [0, *trace], label="potential")
    axes.plot(steps[fired], potentials[fired], "o", label="spike")
    axes.axhline(threshold, color="#555555", linestyle="--", linewidth=1, label="threshold")
    axes.set(xlabel="step", ylabel="potential")
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    axes.margins(y=0.2)
    axes.legend(loc="upper center", ncols=3, borderaxespad=0)


@plot
def heat_map(axes: Axes, shares: Floats) -> None:
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1, aspect="auto")
    axes.set(xlabel="predicted class, in order", ylabel="true class, in order")


def thumbnail(caption: str, image: Array) -> Picture:
    """Draw a sample [height, width] or [height, width, 3], stretched to the full range."""
    levels = (image.astype(float) - image.min()) / (float(image.max()) - float(image.min()) or 1)
    small = Image.fromarray((255 * levels).astype(np.uint8))
    small.thumbnail((128, 128))
    small.save(png := io.BytesIO(), "png")
    return Picture(png.getvalue(), "image/png", caption)


def _legend_above_shares(axes: Axes) -> None:
    """Points may lie anywhere from 0 to 1, so the legend gets a strip of its own."""
    axes.set(ylim=(-0.03, 1.18), yticks=np.linspace(0, 1, 6))
    axes.legend(loc="upper center", ncols=3, borderaxespad=0, columnspacing=1, handletextpad=0.4)


@plot
def precision_recall(
    axes: Axes, hits: Array, alerts: Array, chosen: tuple[float, float] | None
) -> None:
    """Draw the counts down a ranking, and the `chosen` recall and precision."""
    turns = np.flatnonzero(np.diff(hits, prepend=0))
    turns = turns[np.linspace(0, len(turns) - 1, min(500, len(turns))).astype(int)]
    recall, precision = hits[turns] / hits[-1], hits[turns] / alerts[turns]
    axes.step([0, *recall], [precision[0], *precision], label="the model")
    axes.axhline(
        hits[-1] / alerts[-1], color="#555555", linestyle="--", linewidth=1, label="chance"
    )
    if chosen:
        axes.plot(*chosen, "o", label="its threshold")
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02))
    _legend_above_shares(axes)


@plot
def calibration(axes: Axes, stated: Floats, seen: Floats, bounds: tuple[Floats, Floats]) -> None:
    axes.plot([0, 1], [0, 1], color="#555555", linestyle="--", linewidth=1, label="perfect")
    errors = np.abs(np.array(bounds) - seen)
    axes.errorbar(stated, seen, errors, fmt="o", label="test rows, with 95% intervals")
    axes.set(xlabel="stated probability", ylabel="share that is positive")
    _legend_above_shares(axes)


@plot
def boundary(
    axes: Axes,
    points: Floats,
    labels: Array,
    names: Sequence[str],
    chances: Callable[[Floats], Floats],
) -> None:
    """Draw points[n, 2] by class index, over the regions that `chances` of points gives."""
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = np.where(high > low, high - low, 1) / 10
    grid = np.stack(np.meshgrid(*np.linspace(low - margin, high + margin, _GRID).T), axis=-1)
    probability = chances(grid.reshape(-1, 2)).reshape(_GRID, _GRID, -1)
    colours = np.resize(_COLOURS, max(probability.shape[2], labels.max() + 1))
    for place, colour in enumerate(colours[: probability.shape[2]]):
        lead = probability[..., place] - np.delete(probability, place, axis=2).max(axis=2)
        axes.contourf(grid[..., 0], grid[..., 1], lead, [_TIE, 2], colors=[colour], alpha=0.22)
    if np.ptp(probability) < _TIE:
        axes.set_title("a tie everywhere: no class is likelier", y=0.95, fontsize="medium")
    axes.scatter(points[:, 0], points[:, 1], c=colours[labels], s=9, linewidths=0)
    axes.set(xlabel=names[0], ylabel=names[1])


@plot
def by_step(axes: Axes, shares: Floats, label: str, highest: float) -> None:
    """Draw firing shares [layers or channels, steps]."""
    extent = (0.5, shares.shape[1] + 0.5, 0.5, len(shares) + 0.5)
    image = axes.imshow(
        shares,
        cmap="Blues",
        vmin=0,
        vmax=highest or 1,
        aspect="auto",
        origin="lower",
        extent=extent,
    )
    ticks, percent = (
        MaxNLocator(6, steps=[1, 2, 5, 10]),
        FuncFormatter(lambda x, _: f"{100 * x:g}%"),
    )
    axes.figure.colorbar(image, ax=axes, ticks=ticks, format=percent, fraction=0.18, aspect=25)
    axes.set(xlabel="step", ylabel=label)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))


@plot
def densities(axes: Axes, edges: Floats, measured: Floats, fitted: Mapping[str, Floats]) -> None:
    """Draw each bin's share of the spikes as a density."""
    widths = np.diff(edges)
    axes.stairs(measured / widths, edges, fill=True, color="#cccccc", label="held-out spikes")
    for name, shares in fitted.items():
        axes.plot(edges[:-1] + widths / 2, shares / widths, label=name, linewidth=1.3)
    axes.set(xlabel="spike size", ylabel="density")
    axes.legend()


@plot
def trains(axes: Axes, series: Mapping[str, Floats]) -> None:
    """Draw runs of spike sizes one above another."""
    gap = 1.15 * max(float(sizes.max()) for sizes in series.values()) or 1
    for place, sizes in enumerate(series.values()):
        axes.vlines(
            np.arange(len(sizes)), gap * place, gap * place + sizes, _COLOURS[place], linewidth=1
        )
    axes.set_yticks(gap * (np.arange(len(series)) + 0.4), list(series))
    axes.set(xlabel="neurons at random steps")
