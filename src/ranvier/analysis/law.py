"""The spike law: sizes follow a blend of a Gaussian and a logistic, cut off at the threshold."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from ranvier.arrays import Floats

FEWEST_LAYERS, FEWEST_SPIKES = 3, 200
POOR_FIT = 0.1
_BINS, _INLIER = 30, 0.03
_LOGISTIC_SCALE = np.sqrt(3) / np.pi  # For a variance of 1.


def _tails(sizes: Floats, threshold: float, scale: float) -> tuple[Floats, Floats]:
    """Return the Gaussian's and the logistic's share of spikes that exceed each size."""
    z, cut = sizes / scale, threshold / scale
    gaussian = special.log_ndtr(-z) - special.log_ndtr(-cut)
    logistic = special.log_expit(-z / _LOGISTIC_SCALE) - special.log_expit(-cut / _LOGISTIC_SCALE)
    return np.exp(gaussian), np.exp(logistic)


class Histogram(NamedTuple):
    """Each bin's share of the spikes. The first edge is the threshold; a last bin has the rest."""

    edges: Floats
    shares: Floats

    @classmethod
    def of(cls, sizes: Floats, edges: Floats) -> Histogram:
        return cls(edges, np.histogram(sizes, np.append(edges, np.inf))[0] / len(sizes))

    def expected(self, logit: float, log_scale: float) -> Floats:
        gaussian, logistic = _tails(self.edges, self.edges[0], np.exp(np.clip(log_scale, -20, 20)))
        tail = logistic + special.expit(logit) * (gaussian - logistic)
        return -np.diff(tail, append=0)

    def error(self, logit: float, log_scale: float) -> float:
        """The share of spikes that would have to change bins: the total variation."""
        return float(np.abs(self.expected(logit, log_scale) - self.shares).sum() / 2)


class LayerFit(NamedTuple):
    held_out: Histogram
    curves: dict[str, tuple[float, float]]
    """The logit and log scale of "blend", and of "gaussian" and "logistic" fitted here alone."""
    is_outlier: bool

    @property
    def errors(self) -> dict[str, float]:
        return {name: self.held_out.error(*curve) for name, curve in self.curves.items()}


class SpikeLaw(NamedTuple):
    """Each pair is a value at depth 0 and its rise for each layer. The first layer has depth 1."""

    threshold: float
    weight_logit: tuple[float, float]
    log_scale: tuple[float, float]
    layers: dict[int, LayerFit] = {}  # noqa: RUF012

    def at(self, depth: int) -> tuple[float, float]:
        logit, log_scale = (start + rise * depth for start, rise in self[1:3])
        return logit, log_scale

    def sample(self, depth: int, count: int, firing_share: float = 1, seed: int = 0) -> Floats:
        """Draw `count` neurons' outputs: 0, or with that chance the size of a spike."""
        fires, which, tail = 1 - np.random.default_rng(seed).random((3, count))
        logit, log_scale = self.at(depth)
        cut = self.threshold / np.exp(log_scale)
        gaussian = -special.ndtri_exp(np.log(tail) + special.log_ndtr(-cut))
        log_share = np.log(tail) + special.log_expit(-cut / _LOGISTIC_SCALE)
        logistic = _LOGISTIC_SCALE * (np.log1p(-np.exp(log_share)) - log_share)
        sizes: Floats = np.where(which <= special.expit(logit), gaussian, logistic) * np.exp(
            log_scale
        )
        return np.where(fires <= firing_share, sizes, 0)


def _least_squares(misses: Callable[[Floats], Floats], start: Sequence[float] | Floats) -> Floats:
    return np.asarray(optimize.least_squares(misses, np.array(start), max_nfev=60).x)


def _alone(histogram: Histogram, logit: float | None) -> tuple[float, float]:
    """Fit one layer, with the Gaussian's weight fixed or, for None, free but kept finite."""

    def curve(values: Floats) -> tuple[float, float]:
        return float(5 * np.tanh(values[0] / 5) if logit is None else logit), float(values[1])

    start = [0.0, float(np.log(np.ptp(histogram.edges) / 2))]
    return curve(_least_squares(lambda v: histogram.expected(*curve(v)) - histogram.shares, start))


def fit_law(sizes: dict[int, tuple[Floats, Floats]], threshold: float) -> SpikeLaw:
    """Fit each depth's first sizes, and judge by its second. RANSAC tries every pair of layers."""
    seen = {
        depth: Histogram.of(own, np.linspace(threshold, np.quantile(own, 0.995), _BINS + 1))
        for depth, (own, _) in sizes.items()
    }
    alone = {depth: _alone(histogram, None) for depth, histogram in seen.items()}

    def as_law(line: Floats) -> SpikeLaw:
        return SpikeLaw(
            threshold, (float(line[0]), float(line[1])), (float(line[2]), float(line[3]))
        )

    def excess(line: Floats) -> Floats:
        law = as_law(line)
        return np.array([own.error(*law.at(d)) - own.error(*alone[d]) for d, own in seen.items()])

    lines = [
        np.polyfit(pair, [alone[depth] for depth in pair], 1)[::-1].T.ravel()
        for pair in itertools.combinations(seen, 2)
    ]
    best = min(lines, key=lambda line: np.minimum(excess(line), _INLIER).sum())
    inliers = [depth for depth, over in zip(seen, excess(best), strict=True) if over < _INLIER]
    # Any line passes through two layers, so two alone make none an outlier.
    inliers = inliers if len(inliers) >= FEWEST_LAYERS else list(seen)

    def misses(line: Floats) -> Floats:
        return np.concatenate(
            [seen[d].expected(*as_law(line).at(d)) - seen[d].shares for d in inliers]
        )

    law = as_law(_least_squares(misses, best))
    layers = {
        depth: LayerFit(
            Histogram.of(sizes[depth][1], own.edges),
            {
                "gaussian": _alone(own, np.inf),
                "logistic": _alone(own, -np.inf),
                "blend": law.at(depth),
            },
            depth not in inliers,
        )
        for depth, own in seen.items()
    }
    return law._replace(layers=layers)
