import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax

from ranvier import InputError, SpikingClassifier, check_gradients, load

KINDS = [
    {},
    {"trace": True},
    {"recurrent": True},
    {"recurrent": True, "trace": True, "readout": "last"},
]


def series(count=150, features=70, seed=0):
    """Sparse recordings of unequal lengths, with a busier input for each of three classes."""
    rng = np.random.default_rng(seed)
    y = np.arange(count) % 3
    rates = 0.1 + 0.4 * (np.arange(features) % 3 == y[:, None])
    return [(rng.random((rng.integers(1, 30), features)) < rate).astype("f4") for rate in rates], y


def small(**options):
    usual = {"hidden": (70, 20), "epochs": 3, "dtype": "float64", "random_state": 0}
    return SpikingClassifier(temporal=True, **usual | options)


def by_hand(model, frames):
    (leak, threshold, _), network = model.network_.dynamics.neuron, model.network_
    carried, sent, outputs = [0, 0, 0], [np.zeros(70), np.zeros(20)], []
    for x in (frames - network.scaling.offset) * network.scaling.gain:
        for n, (weights, bias) in enumerate(network.layers[:-1]):
            u = leak * carried[n] + x @ weights + bias
            u += sent[n] @ network.loops[n].weights if network.loops else 0
            sent[n] = x = u * (u > threshold)
            carried[n] = u - x
        carried[2] = leak * carried[2] + x @ network.layers[2].weights + network.layers[2].bias
        outputs.append(carried[2])
    return softmax(outputs[-1] if model.readout == "last" else np.mean(outputs, axis=0))


@pytest.mark.parametrize("options", KINDS)
def test_against_the_equations_and_differences(options, tmp_path):
    X, y = series()
    small(l2=1, **options).fit(X, y).save(tmp_path / "m")
    model = load(tmp_path / "m")
    assert_allclose(model.predict_proba(X), [by_hand(model, each) for each in X], atol=1e-9)
    assert (report := check_gradients(model, X, y, coordinates=20)), str(report)


@pytest.mark.parametrize("options", KINDS)
def test_the_back_ends_and_any_threads_agree(options):
    (X, y), more = (
        series(),
        {"dropout": 0, "l2": 1, "feedback": 0.3, "hidden": (200, 130)} | options,
    )
    soft = np.eye(3)[y] + 0.2
    ours, alone, torch = (
        small(**more, **own).fit(X, y, soft_labels=soft)
        for own in ({}, {"n_jobs": 1}, {"backend": "torch"})
    )
    assert_array_equal(alone.predict_proba(X), ours.predict_proba(X))
    assert_allclose(torch.loss_curve_, ours.loss_curve_, 1e-6)
    assert_allclose(torch.predict_proba(X), ours.predict_proba(X), atol=1e-6)
    assert_allclose(torch.potentials(X)[1], ours.potentials(X)[1], atol=1e-5)


def test_padding_and_sparse_forms_change_nothing():
    X, y = series()
    padded = np.stack([np.pad(each, [(0, 40 - len(each)), (0, 0)]) for each in X])
    model = small().fit(X, y)
    for form in (padded, sparse.coo_array(padded), [sparse.csr_matrix(each) for each in X]):
        assert_allclose(small().fit(form, y).predict_proba(form), model.predict_proba(X), atol=1e-9)
    assert_allclose(model.predict_proba(X[7:8])[0], model.predict_proba(X)[7], atol=1e-12)


@pytest.mark.parametrize("options", KINDS[::3] + KINDS[2:3])
@pytest.mark.parametrize("classes", [2, 3])
def test_streams_equal_the_whole_recording_and_do_not_disturb_each_other(options, classes):
    (X, y), rng = series(), np.random.default_rng(0)
    model = small(**options).fit(X, y % classes)
    first, second = (np.concatenate([X[n], np.zeros((5, 70)), *X[n:9]]) for n in (0, 1))
    streams, done = (model.stream(), model.stream()), 0
    while done < len(second):
        size = min(rng.choice([1, 1, 3, 20]), len(second) - done)
        for stream, frames in zip(streams, (first, second), strict=True):
            now = stream.push(frames[done] if size == 1 else frames[done : done + size])
            assert_allclose(now, model.predict_proba([frames[: done + size]])[0], atol=1e-9)
        done += size


def in_order(count, seed, gap):
    """One of two inputs fires and then the other; only the order tells the classes apart."""
    rng, y = np.random.default_rng(seed), np.arange(count) % 2
    X, when = np.zeros((count, 40, 2), "f4"), rng.integers(0, 8, count)
    X[np.arange(count), when, y] = X[np.arange(count), when + gap, 1 - y] = 1
    return X, y


@pytest.mark.parametrize("options", [{}, {"recurrent": True}, {"rule": "backprop"}])
def test_the_order_of_events_is_learnt_though_silence_follows(options):
    model = SpikingClassifier(temporal=True, hidden=(32, 32), epochs=30, random_state=0, **options)
    assert model.fit(*in_order(400, 0, gap=3)).score(*in_order(100, 1, gap=3)) == 1


def test_memory_does_not_grow_with_the_steps():
    def peak(steps):
        X = np.ones((32, steps, 200), np.uint8)
        tracemalloc.start()
        SpikingClassifier(temporal=True, epochs=1, trace=False).fit(X, np.arange(32) % 2)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(2)
    assert peak(10_000) < 1.2 * peak(200)


@pytest.mark.parametrize(
    ("X", "options", "cause"),
    [
        ([np.ones((3, 2)), np.ones((0, 2))], {}, "recording 1 has no frames"),
        ([np.ones((3, 2)), np.ones((3, 5))], {}, "recording 1 have the shape"),
        ([np.ones((3, 2)), np.full((3, 2), np.nan)], {}, "NaN in recording 1"),
        ([sparse.eye_array(2), sparse.eye_array(2) * np.inf], {}, "infinite value in recording 1"),
        (np.ones((2, 3, 2)), {"shift": 1}, "still images"),
        (np.ones((2, 3, 2)), {"temporal": False, "recurrent": True}, "time series only"),
    ],
)
def test_bad_input(X, options, cause):
    with pytest.raises(InputError, match=cause):
        SpikingClassifier(**{"temporal": True} | options).fit(X, [0, 1])


def test_a_stream_refuses_a_bad_frame_and_goes_on():
    X, y = series()
    stream = (model := small().fit(X, y)).stream()
    for frame, cause in [(np.ones(69), "70 values"), (np.full(70, np.nan), "NaN")]:
        with pytest.raises(InputError, match=cause):
            stream.push(frame)
    assert_allclose(stream.push(X[0]), model.predict_proba(X[:1])[0])


def test_the_usual_slips_are_named():
    X, y = [np.ones((3, 2)), np.ones((4, 2))], [0, 1]
    with pytest.raises(InputError, match="set `temporal`"):
        SpikingClassifier().fit(X, y)
    model = SpikingClassifier(temporal=True, epochs=1).fit(X, y)
    with pytest.raises(InputError, match="For one recording"):
        model.predict(X[0])
    with pytest.raises(InputError, match="has changed"):
        model.set_params(hidden=3).partial_fit(X, y)
