import gc
import pickle
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from ranvier import DivergenceError, InputError, NeuralClassifier, SpikingClassifier
from ranvier.networks.schedule import rate_shares
from ranvier.options import options_of
from ranvier.splits import hold_out

BOTH = pytest.mark.parametrize("kind", [SpikingClassifier, NeuralClassifier])
EXACT = {"dtype": "float64", "dropout": 0, "scale": False, "init": "he", "batch_size": None}


def weights(model):
    return np.concatenate([array.ravel() for array in model.coefs_ + model.intercepts_])


@parametrize_with_checks(
    [kind(hidden=(32, 16), epochs=60) for kind in (SpikingClassifier, NeuralClassifier)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "repeated rows get other dropout masks "
        "and scaling; test_a_weight_counts_as_repeats holds those fixed"
    },
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learn_contract(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


@pytest.mark.parametrize(
    "model",
    [
        SpikingClassifier(),
        SpikingClassifier(spikes="binary"),
        SpikingClassifier(spike_threshold=20, readout="last"),
        SpikingClassifier(optimizer="sgd", dtype="float64", epochs=100),
        NeuralClassifier(),
        NeuralClassifier(rule="local", hidden=50),
    ],
    ids=repr,
)
def test_it_learns_digits(model, digits):
    X, y, X_test, y_test = digits
    assert model.set_params(random_state=0).fit(X, y).score(X_test, y_test) > 0.95


def test_pipeline_and_grid_search(digits):
    pipeline = make_pipeline(PCA(20), SpikingClassifier(hidden=32, random_state=0))
    search = GridSearchCV(pipeline, {"spikingclassifier__init": ["zeros", "auto"]}, cv=2)
    search.fit(digits[0].reshape(-1, 64), digits[1])
    assert search.best_params_ == {"spikingclassifier__init": "auto"}
    assert search.best_score_ > 0.85


def test_a_graded_step_with_threshold_zero_is_the_plain_network(digits):
    shared = {"rule": "local", "init": "he", "dropout": 0.1, "epochs": 2, "random_state": 1}
    spiking = SpikingClassifier(steps=1, spike_threshold=0, **shared).fit(*digits[:2])
    assert_array_equal(weights(spiking), weights(NeuralClassifier(**shared).fit(*digits[:2])))


@BOTH
def test_one_seed_gives_one_model_whatever_runs_beside_it(kind, digits):
    model = kind(epochs=3, shift=1, dropout=0.2, random_state=7)
    first = weights(model.fit(*digits[:2]))
    watched = clone(model).fit(*digits[:2], watch={"test": digits[2:]})
    assert watched.history_.accuracy["test"][-1] == watched.score(*digits[2:])
    with ThreadPoolExecutor(3) as pool:
        others = pool.map(lambda n: clone(model).set_params(n_jobs=n).fit(*digits[:2]), [1, 2, -1])
    for again in [model.fit(*digits[:2]), watched, *others, pickle.loads(pickle.dumps(model))]:
        assert_array_equal(weights(again), first)


CHANGES = {
    "hidden": (128, 128, 63), "init": "lecun", "epochs": 3, "batch_size": 100, "optimizer": "sgd",
    "learning_rate": 0.02, "schedule": "cosine", "weight_decay": 1, "l2": 50, "dropout": 0.3,
    "shift": 1, "early_stopping": True, "scale": False, "dtype": "float64", "random_state": 1,
    "early_steps": 1, "feedback": 0.5,
    "steps": 3, "spikes": "binary", "leak": 0.9, "spike_threshold": 0.5, "readout": "last",
}  # fmt: skip


def test_every_option_does_something(digits):
    tested_apart = {"rule", "n_jobs", "patience", "validation_size"}
    tested_apart |= {"architecture", "backend", "device", "dropout_between", "flip"}
    tested_apart |= {"temporal", "trace", "recurrent"}
    assert CHANGES.keys() | tested_apart == options_of(SpikingClassifier).keys()

    def answers(**change):
        model = SpikingClassifier(epochs=2, random_state=0).set_params(**change)
        return model.fit(*digits[:2]).predict_proba(digits[2])

    usual = answers()
    for name, value in CHANGES.items():
        assert not np.array_equal(answers(**{name: value}), usual), name


@pytest.mark.parametrize(
    ("init", "size"), [("zeros", 0), ("random", 10), ("lecun", 0.125), ("he", 0.125 * 2**0.5)]
)
def test_initial_weights_come_from_the_seed_unscaled(init, size, digits):
    model = NeuralClassifier(hidden=5, init=init, epochs=1, learning_rate=1e-30, random_state=3)
    expected = np.random.RandomState(3).randn(5, 64).T * size
    assert_allclose(model.fit(*digits[:2]).coefs_[0], expected, rtol=1e-6, atol=1e-20)


@pytest.mark.parametrize("spikes", ["graded", "binary"])
def test_auto_makes_every_layer_of_a_deep_network_fire(spikes, digits):
    model = SpikingClassifier(hidden=[64] * 8, spikes=spikes, spike_threshold=5, epochs=1)
    model.set_params(learning_rate=1e-30, random_state=0).fit(*digits[:2])
    assert all(0.1 < layer.firing_share < 0.5 for layer in model.score_layers(*digits[2:]))


def test_the_loss_curve_is_taken_before_the_update_and_includes_l2():
    X, y = make_moons(50, random_state=0)

    def after(epochs):
        model = NeuralClassifier(hidden=9, optimizer="sgd", schedule="constant", l2=3, **EXACT)
        return model.set_params(epochs=epochs, random_state=0).fit(X, y)

    network = after(4).network_
    loss, _ = reference.cross_entropy(reference.run(network, X)[-1][1], y, np.ones(50))
    penalty = 3 / (2 * 50) * sum(np.sum(layer.weights**2) for layer in network.layers)
    assert after(5).loss_curve_[4] == pytest.approx(loss + penalty, 1e-12)
    assert network.outputs == 1


def test_schedules():
    done = np.array([0, 0.05, 0.1, 0.55, 1])
    assert rate_shares("one-cycle", done) == pytest.approx([0, 0.5, 1, 0.5, 0])
    assert rate_shares("cosine", np.array([0, 0.5, 1])) == pytest.approx([1, 0.5, 0])


@BOTH
def test_a_weight_counts_as_repeats(kind):
    X, y = make_moons(40, random_state=0)
    repeats = np.random.default_rng(0).integers(4, size=40)
    model = kind(hidden=(9, 9), epochs=20, random_state=0, **EXACT)
    weighted = clone(model).fit(X, y, sample_weight=repeats)
    model.fit(X.repeat(repeats, axis=0), y.repeat(repeats))
    assert_allclose(weights(weighted), weights(model), atol=1e-9)


@BOTH
def test_partial_fits_add_up_to_a_fit_at_a_constant_rate(kind, digits):
    model = kind(schedule="constant", epochs=4, random_state=0, **EXACT | {"dropout": 0.2})
    stepped = clone(model)
    for _ in range(4):
        stepped.partial_fit(*digits[:2])
    assert_array_equal(weights(stepped), weights(model.fit(*digits[:2])))
    assert stepped.loss_curve_ == model.loss_curve_


def test_partial_fit_needs_all_classes_at_first(digits):
    X, y = digits[:2]
    with pytest.raises(InputError, match="not among the classes"):
        SpikingClassifier().partial_fit(X[y < 2], y[y < 2]).partial_fit(X, y)
    model = SpikingClassifier().partial_fit(X[y < 1], y[y < 1], classes=range(10)).partial_fit(X, y)
    assert model.predict_proba(X).shape == (len(X), 10)


def test_early_stopping_stops_and_keeps_the_best_epoch(digits):
    model = SpikingClassifier(early_stopping=True, patience=3, validation_size=0.25, epochs=500)
    model.set_params(schedule="constant", random_state=0).fit(*digits[:2])
    curve = np.array(model.history_.accuracy["validation"])
    assert model.n_iter_ < 100
    assert curve[-4] == curve.max()
    held = len(hold_out(digits[1], 0.25, 0)[1])
    assert_allclose(curve * held, np.round(curve * held))
    shorter = clone(model).set_params(epochs=model.n_iter_ - 3).fit(*digits[:2])
    assert_array_equal(weights(shorter), weights(model))


@pytest.mark.parametrize("seed", range(3))
def test_early_stopping_on_few_rows_outlasts_the_warm_up(seed, digits):
    X, y = digits[0][digits[1] < 3][:60], digits[1][digits[1] < 3][:60]
    model = SpikingClassifier(hidden=32, early_stopping=True, random_state=seed).fit(X, y)
    assert model.n_iter_ > 400
    assert model.score(digits[2][digits[3] < 3], digits[3][digits[3] < 3]) > 0.9


def test_fits_leave_no_memory_and_no_threads_behind(digits):
    def held_after(fits):
        for _ in range(fits):
            SpikingClassifier(epochs=1).fit(*digits[:2]).predict(digits[2])
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    held_after(1)
    threads = threading.active_count()
    tracemalloc.start()
    growth = -held_after(2) + held_after(20)
    tracemalloc.stop()
    assert growth < 100_000  # One model is 130,000 bytes.
    assert threading.active_count() == threads


def spoiled(value):
    X = np.ones((4, 3))
    X[2, 1] = value
    return X


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        (spoiled(np.nan), [0, 1, 0, 1], "NaN in row 2, feature 1"),
        (spoiled(-np.inf), [0, 1, 0, 1], "infinite value in row 2, feature 1"),
        (np.eye(3), ["a"] * 3, r"only one class \(a\)"),
        (np.empty((0, 3)), [], "no rows"),
        (np.eye(3), [0, 1], "3 rows but y has 2"),
        (np.eye(3), [0.5, 1.2, 3], "continuous"),
        (np.eye(3), [0, 1, np.nan], "NaN"),
        (np.eye(3), np.array(["a", None, "b"]), "missing"),
        (np.eye(3), np.array([1, None, 0]), "missing"),
        ([["a"], ["b"]], [0, 1], "strings"),
    ],
)
def test_bad_data_is_named_and_leaves_the_model_as_it_was(X, y, cause, digits):
    model = SpikingClassifier(epochs=1).fit(*digits[:2])
    before = model.predict_proba(digits[2])
    with pytest.raises(InputError, match=cause):
        model.fit(X, y)
    assert_array_equal(model.predict_proba(digits[2]), before)


def test_bad_rows_to_predict_are_named():
    model = SpikingClassifier(epochs=1).fit(np.eye(6).reshape(6, 2, 3), [0, 1] * 3)
    assert len(model.predict(np.eye(6))) == 6
    for X, cause in [
        (np.eye(5), "5 features, but SpikingClassifier is expecting 6"),
        (np.ones((1, 3, 2)), "axes in the same order"),
        (spoiled(np.nan).reshape(2, 6), "NaN in row 1, feature 1"),
        (spoiled(1e300).reshape(2, 6), "too large"),
    ]:
        with pytest.raises(InputError, match=cause):
            model.predict(X)


def test_columns_must_keep_their_order():
    frame = pd.DataFrame(np.eye(2), columns=["a", "b"])
    with pytest.raises(InputError, match="same order"):
        NeuralClassifier(epochs=1).fit(frame, [0, 1]).predict(frame[["b", "a"]])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("hidden", ()), ("hidden", (8, 0)), ("steps", 0), ("steps", 2.5), ("leak", 1.1),
        ("dropout", 1), ("learning_rate", np.nan), ("rule", "hebb"), ("scale", "no"),
        ("n_jobs", 0), ("random_state", -1), ("shift", 8), ("hidden", (60_000, 60_000)),
    ],
)  # fmt: skip
def test_an_option_out_of_range_is_named(name, value, digits):
    with pytest.raises(InputError, match=f"`{name}`"):
        SpikingClassifier(**{name: value}).fit(*digits[:2])


@BOTH
@pytest.mark.parametrize(("optimizer", "rate"), [("sgd", 1e3), ("sgd", 1e30), ("adamw", 100)])
def test_divergence_is_reported_with_its_fix(kind, optimizer, rate, digits):
    with pytest.raises(DivergenceError, match=r"diverged.*Lower `learning_rate`"):
        kind(optimizer=optimizer, learning_rate=rate, epochs=5, random_state=0).fit(*digits[:2])
