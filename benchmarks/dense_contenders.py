"""Dense networks in each library, set up as that library runs fastest.

Each peer computes a still image's first current once, has its data converted beforehand, and is
timed on steady epochs, so its compilation is free. JAX peers run an epoch in one compiled call.
All train with AdamW on one schedule; the spiking peers by backpropagation through time.
"""

import itertools
import statistics
import warnings

import numpy as np
from harness import median_seconds, seconds

import ranvier

STEPS = 7


def mnist(data, rows):
    train, test = ranvier.load_data(data)
    X, X_test = (part.X.reshape(len(part.X), -1) / np.float32(255) for part in (train, test))
    return X[:rows], train.y[:rows].astype(np.int64), X_test, test.y


def events(rows, steps=100):
    """700 inputs that fire at 5% of steps on average, each at a rate that depends on the class."""
    random = np.random.default_rng(0)
    rates, y = random.uniform(0.04, 0.06, (20, 700)), random.integers(20, size=rows + 500)
    X = np.empty((len(y), steps, 700), np.float32)
    for recording, label in zip(X, y, strict=True):
        recording[:] = random.random(recording.shape, np.float32) < rates[label]
    return X[:rows], y[:rows], X[rows:], y[rows:]


def clusters(rows, features, classes, density):
    """Gaussian clusters; if `density` is below 1, with only that share of values, all positive."""
    random = np.random.default_rng(0)
    centres = random.standard_normal((classes, features), np.float32) * 4 / features**0.5
    y = random.integers(classes, size=rows + 5_000)
    X = centres[y] + random.standard_normal((len(y), features), np.float32)
    if density < 1:
        X *= np.quantile(X[:100], 1 - density) < X
    return X[:rows], y[:rows], X[rows:], y[rows:]


def load(data, rows):
    if isinstance(data, dict):
        return clusters(rows, **data)
    return events(rows) if data == "events" else mnist(data, rows)


def measure(name, data, hidden, batch_size, epochs, rows, dtype="float32"):
    """Return the seconds for an epoch and for a prediction of the test rows, and the accuracy."""
    X, y, X_test, y_test = load(data, rows)
    X, X_test = X.astype(dtype, copy=False), X_test.astype(dtype, copy=False)
    if name in ("spiking", "neural"):
        model = ranvier.SpikingClassifier(temporal=X.ndim == 3)
        model = model if name == "spiking" else ranvier.NeuralClassifier()
        model.set_params(epochs=1, dtype=dtype).fit(X[:500], y[:500])
        model.set_params(hidden=hidden, batch_size=batch_size, epochs=epochs, random_state=0)
        epoch = median_seconds(lambda: model.fit(X, y), 3) / epochs

        def predict():
            return model.predict(X_test)
    else:
        batches = rows // batch_size
        done = (np.arange(epochs * batches) + 0.5) / (epochs * batches)
        peak = 1e-2 * min(1, (128 / max(hidden)) ** 0.5)
        rates = peak * np.minimum(done / 0.1, (1 - done) / 0.9)
        learn, predict = PEERS[name](X, y, X_test, (X.shape[-1], *hidden, int(y.max()) + 1), rates)
        rng, times = np.random.default_rng(0), []
        for _ in range(epochs):
            order = rng.permutation(rows)[: batches * batch_size].reshape(batches, batch_size)
            times.append(seconds(lambda order=order: learn(order)))
        epoch = statistics.median(times[1:])
    accuracy = float(np.mean(predict() == y_test))
    return {"epoch": epoch, "predict": median_seconds(predict, 9), "accuracy": accuracy}


def on_torch(make_neuron):
    def build(X, y, X_test, widths, rates):
        import torch

        torch.manual_seed(0)
        torch.set_default_dtype(getattr(torch, X.dtype.name))
        torch.set_flush_denormal(True)
        X, y, X_test = map(torch.from_numpy, (X, y, X_test))
        first, *later = layers = torch.nn.ModuleList(
            itertools.starmap(torch.nn.Linear, itertools.pairwise(widths))
        )
        neuron, steps = make_neuron()
        optimizer = torch.optim.AdamW(layers.parameters(), weight_decay=0.1, fused=True)
        remaining = iter(rates.tolist())

        def logits(images):
            signal = first(images)
            if steps:
                signal = signal.expand(steps, -1, -1) if X.ndim == 2 else signal.transpose(0, 1)
            for layer in later:
                signal = layer(neuron(signal))
            return signal.mean(0) if steps else signal

        def learn(order):
            for batch in torch.from_numpy(order):
                optimizer.param_groups[0]["lr"] = next(remaining)
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(logits(X[batch]), y[batch]).backward()
                optimizer.step()

        @torch.inference_mode()
        def predict():
            return torch.cat([logits(part).argmax(1) for part in X_test.split(500)]).numpy()

        return learn, predict

    return build


def relu():
    import torch

    return torch.relu_, None


def spikingjelly_neuron():
    from spikingjelly.activation_based import neuron, surrogate

    node = neuron.LIFNode(
        tau=2.0, decay_input=False, surrogate_function=surrogate.ATan(), step_mode="m"
    )

    def run(currents):
        node.reset()
        return node(currents)

    return run, STEPS


def snntorch_neuron():
    import snntorch
    import torch

    node = snntorch.Leaky(beta=0.5)

    def run(currents):
        node.reset_mem()
        return torch.stack([node(current)[0] for current in currents])

    return run, STEPS


def on_jax(make_network):
    def build(X, y, X_test, widths, rates):
        import jax
        import jax.numpy as jnp
        import optax

        def over_time(x):
            return jnp.broadcast_to(x, (STEPS, *x.shape)) if x.ndim == 2 else x.swapaxes(0, 1)

        parameters, run = make_network(widths, over_time)
        X, y, rates = jnp.asarray(X), jnp.asarray(y), jnp.asarray(rates)
        parts = jnp.asarray(X_test).reshape(-1, 250, *X.shape[1:])
        optimizer = optax.adamw(lambda update: rates[update], weight_decay=0.1)
        state = [parameters, optimizer.init(parameters)]

        def loss(parameters, images, labels):
            logits = run(parameters, images).mean(0)
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

        @jax.jit
        def epoch(state, order, X, y):
            def update(state, batch):
                slopes = jax.grad(loss)(state[0], X[batch], y[batch])
                changes, moments = optimizer.update(slopes, state[1], state[0])
                return [optax.apply_updates(state[0], changes), moments], None

            return jax.lax.scan(update, state, order)[0]

        @jax.jit
        def classify(parameters, parts):
            return jax.lax.map(lambda part: run(parameters, part).mean(0).argmax(1), parts).ravel()

        def learn(order):
            state[:] = jax.block_until_ready(epoch(state, order, X, y))

        return learn, lambda: np.asarray(classify(state[0], parts))

    return build


def jaxpike_network(widths, over_time):
    import equinox
    import jax
    import jaxpike

    encoder, *layers = (
        jaxpike.Dense(*shape, key=jax.random.key(number))
        for number, shape in enumerate(itertools.pairwise(widths))
    )
    modules = []
    for layer in layers:
        modules += [jaxpike.LIF(tau=1.44, surrogate=jaxpike.ATan()), layer]
    network = (encoder, jaxpike.Sequential(*modules))
    parameters, fixed = equinox.partition(network, equinox.is_inexact_array)

    def run(parameters, images):
        encoder, body = equinox.combine(parameters, fixed)
        return jaxpike.unroll(body, over_time(encoder(None, images)[1]))[0]

    return parameters, run


def spyx_network(widths, over_time):
    import spyx.nn
    from flax import nnx

    rngs = nnx.Rngs(0)
    encoder, *layers = (nnx.Linear(*shape, rngs=rngs) for shape in itertools.pairwise(widths))
    modules = []
    for layer in layers:
        modules += [spyx.nn.LIF((layer.in_features,), 0.5, rngs=rngs), layer]
    graph, parameters = nnx.split((encoder, spyx.nn.Sequential(*modules)))

    def run(parameters, images):
        encoder, body = nnx.merge(graph, parameters)
        return spyx.nn.run(body, over_time(encoder(images)))[0]

    return parameters, run


def scikit_learn(X, y, X_test, widths, rates):
    from sklearn.neural_network import MLPClassifier

    warnings.simplefilter("ignore")  # It has not converged after one epoch.
    model = MLPClassifier(widths[1:-1], max_iter=1, warm_start=True, random_state=0)
    return (
        lambda order: model.set_params(batch_size=order.shape[1]).fit(X, y),
        lambda: model.predict(X_test),
    )


PEERS = {
    "jaxpike": on_jax(jaxpike_network),
    "Spyx": on_jax(spyx_network),
    "snnTorch": on_torch(snntorch_neuron),
    "SpikingJelly": on_torch(spikingjelly_neuron),
    "PyTorch": on_torch(relu),
    "MLPClassifier": scikit_learn,
}
