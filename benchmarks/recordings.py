"""Time series and unlabelled rows: accuracy, memory and the delay of a stream."""

import statistics
import tracemalloc

import numpy as np
from dense_contenders import events
from harness import median_seconds, print_header, print_row, seconds

import ranvier

SEEDS = range(3)


def _print_scores(name, fit, test):
    scores, times = [], []
    for seed in SEEDS:
        model = ranvier.SpikingClassifier(random_state=seed)
        times.append(seconds(lambda model=model: fit(model)))
        scores.append(model.score(*test))
    each = ", ".join(f"{score:.1%}" for score in scores)
    print_row(name, f"{statistics.mean(scores):.2%}", each, f"{min(times):.1f} s")


def accuracy(data):
    print_header("data", "mean accuracy", "seeds", "fit")
    for name in ("fsdd", "nmnist-small"):
        train, test = ranvier.load_data(data(name))
        _print_scores(name, lambda model, train=train: model.fit(*train), test)


def unlabelled(data):
    print_header("MNIST, 1,000 labels", "mean accuracy", "seeds", "fit")
    (X, y), test = ranvier.load_data(data("mnist"))
    for name, rest in [("alone", None), ("with the rest unlabelled", X[1000:])]:
        _print_scores(name, lambda m, rest=rest: m.fit(X[:1000], y[:1000], X_unlabelled=rest), test)


def streams(_):
    X, y, *_ = events(128)
    model = ranvier.SpikingClassifier(temporal=True, epochs=3, random_state=0).fit(X, y)
    stream, frames = model.stream(), list(X[:10].reshape(-1, 700))
    delay = median_seconds(lambda: list(map(stream.push, frames)), 21) / len(frames)
    print_header("what", "figure")
    print_row("one streamed frame", f"{delay * 1e6:.0f} µs")
    for steps in (100, 10_000):
        longer = np.tile(X.astype(np.uint8), (1, steps // 100, 1))
        tracemalloc.start()  # NumPy reports to it, and the kernels allocate nothing.
        model.fit(longer, y)
        print_row(
            f"training memory, {steps:,} steps",
            f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB",
        )
        tracemalloc.stop()


TABLES = {"recordings": accuracy, "unlabelled": unlabelled, "streams": streams}
