"""The method in plain NumPy and float64, written from docs/methods.md and not from the kernels."""

import numpy as np
from scipy.special import log_softmax


def run(network, X, masks=None):
    """Return each hidden layer's inputs, potentials and spikes, and the output's potentials.

    All are [steps, n, width]. `masks` are dropout's factors between layers.
    """
    (leak, threshold, graded), steps, *_ = network.dynamics
    scaled = (X.reshape(len(X), -1) - network.scaling.offset) * network.scaling.gain
    x, trace = np.stack([scaled] * steps), []
    for number, (weights, bias) in enumerate(network.layers):
        is_hidden = number < len(network.layers) - 1
        u, v = np.zeros((steps, len(X), len(bias))), 0
        for step in range(steps):
            u[step] = leak * v + x[step] @ weights + bias
            v = np.where(is_hidden & (u[step] > threshold), 0, u[step])
        spikes = np.where(u > threshold, u if graded else 1, 0)
        trace.append((x, u, spikes))
        x = spikes * masks[number] if masks and is_hidden else spikes
    return trace


def read_out(network, logits):
    return logits[-1] if network.dynamics.readout == "last" else logits.mean(axis=0)


def cross_entropy(logits, labels, weights):
    """Return the loss, averaged over steps and rows, and its gradient."""
    one_logit = logits.shape[-1] == 1
    log_p = log_softmax(np.dstack([0 * logits, logits]) if one_logit else logits, axis=-1)
    target = np.eye(log_p.shape[-1])[labels]
    share = weights[:, None] / (len(logits) * len(labels))
    return -np.sum(target * log_p * share), ((np.exp(log_p) - target) * share)[..., one_logit:]


def gradients(network, X, labels, weights, masks):
    """Return the losses (heads', then the output's) and a gradient for each layer and head."""

    def dense(x, error):
        return np.einsum("tni,tnj->ij", x, error, optimize=True), error.sum(axis=(0, 1))

    *hidden, (x, logits, _) = run(network, X, None if network.heads else masks)
    loss, error = cross_entropy(logits, labels, weights)
    layers, heads, losses = [dense(x, error)], [], [loss]
    for number, (x, u, _) in reversed(list(enumerate(hidden))):
        reader = network.heads[number] if network.heads else network.layers[number + 1]
        if network.heads:
            activity = np.maximum(u, 0) * masks[number]
            loss, error = cross_entropy(activity @ reader.weights + reader.bias, labels, weights)
            heads.insert(0, dense(activity, error))
            losses.insert(0, loss)
        error = error @ reader.weights.T * masks[number] * (u > 0)
        layers.insert(0, dense(x, error))
    return losses, layers + heads


class Optimizer:
    """AdamW or gradient descent, in place on a network's arrays."""

    def __init__(self, recipe):
        self.recipe, self.moments, self.updates = recipe, {}, 0

    def step(self, network, slopes, rate):
        self.updates += 1
        for layer, layer_slopes in zip(network.layers + network.heads, slopes, strict=True):
            for array, slope, penalised in zip(layer, layer_slopes, (1, 0), strict=True):
                step = slope + penalised * self.recipe.l2 * array
                if self.recipe.adam:
                    mean, square = self.moments.get(id(array), (0, 0))
                    mean, square = 0.9 * mean + 0.1 * step, 0.999 * square + 0.001 * step**2
                    self.moments[id(array)] = mean, square
                    root = np.sqrt(square / (1 - 0.999**self.updates))
                    step = mean / (1 - 0.9**self.updates) / (root + 1e-8)
                    step += penalised * self.recipe.weight_decay * array
                array -= rate * step
