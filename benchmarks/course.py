"""The course's 15,000 iterations on 2-10-5-1, beside a plain NumPy loop."""

import numpy as np
from harness import isolated, median_seconds, print_header, print_row

from ranvier.data.tables import circles
from ranvier.studies.course import as_rows
from ranvier.studies.initialization import network


def plain_numpy(X, y):
    random, inputs, losses = np.random.RandomState(3), X.T.copy(), []
    weights = [random.randn(b, a) * np.sqrt(2 / a) for a, b in [(2, 10), (10, 5), (5, 1)]]
    biases = [np.zeros((len(each), 1)) for each in weights]
    for _ in range(15_000):
        signals = [inputs]
        for matrix, bias in zip(weights[:-1], biases, strict=False):
            signals.append(np.maximum(matrix @ signals[-1] + bias, 0))
        chance = 1 / (1 + np.exp(-(weights[-1] @ signals[-1] + biases[-1])))
        losses.append(-np.mean(np.log(np.where(y, chance, 1 - chance))))
        error = (chance - y) / len(y)
        for layer in (2, 1, 0):
            slope, bias_slope = error @ signals[layer].T, error.sum(axis=1, keepdims=True)
            if layer:
                error = weights[layer].T @ error * (signals[layer] > 0)
            weights[layer] -= 0.01 * slope
            biases[layer] -= 0.01 * bias_slope
    return losses


def race():
    X, y = as_rows(circles().train, "circles")
    runs = [lambda: network("he").fit(X, y).loss_curve_, lambda: plain_numpy(X, y)]
    return [(run()[-1], median_seconds(run, 5)) for run in runs]


def table(data):
    print_header("2-10-5-1, 15,000 iterations", "time", "ours faster by", "last loss")
    results = isolated("course", "race", 2)
    for name, (loss, taken) in zip(["Ranvier", "NumPy"], results, strict=True):
        print_row(name, f"{taken:.3f} s", f"{taken / results[0][1]:.1f}x", f"{loss:.6f}")


TABLES = {"course": table}
