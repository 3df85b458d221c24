import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.model_selection import cross_val_score

from ranvier import NeuralClassifier, SpikingClassifier
from ranvier.networks.scaling import fit_scaling


def scaling_of(X):
    flat = X.reshape(len(X), -1)
    return fit_scaling(X, flat.min(axis=0), flat.max(axis=0))


@pytest.mark.parametrize(
    "form",
    [lambda X: X, lambda X: X.reshape(-1, 64), lambda X: X.reshape(-1, 64) / 16, lambda X: X * 1e3],
)
def test_pixels_are_divided_by_one_number(form, digits):
    X = form(digits[0])
    offset, gain = scaling_of(X)
    assert not offset.any()
    assert_allclose(gain, 1 / X.max())


def test_ink_on_paper_is_measured_from_the_paper():
    ink = np.random.default_rng(0).choice([0, 50, 200], (100, 20, 20), p=[0.8, 0.1, 0.1])
    offset, gain = scaling_of((250 - ink).astype(np.uint8))
    assert_allclose((250 - ink.reshape(100, -1) - offset) * gain, -ink.reshape(100, -1) / 200)


@pytest.mark.parametrize("kind", [SpikingClassifier, NeuralClassifier])
def test_large_pale_pictures_train_well(kind, digits):
    X, X_test = (250 - 5 * X.repeat(5, 1).repeat(5, 2) for X in digits[::2])
    assert kind(epochs=10, random_state=0).fit(X, digits[1]).score(X_test, digits[3]) > 0.93


def test_counts_are_divided_by_one_number():
    counts = np.random.default_rng(0).poisson(np.linspace(0.01, 3, 200), (500, 200))
    offset, gain = scaling_of(counts.astype(float))
    assert not offset.any()
    assert np.ptp(gain) == 0


def test_columns_are_standardised_but_rare_ones_keep_their_zeros():
    rng = np.random.default_rng(0)
    rare = 500.0 * (rng.random(1000) < 0.02)
    X = np.column_stack([rng.normal(1e9, 3, 1000), rng.random(1000) / 1e6, rare, np.full(1000, 7)])
    offset, gain = scaling_of(X)
    scaled = (X - offset) * gain
    assert_allclose(scaled[:, :2].mean(axis=0), 0, atol=1e-6)
    assert_allclose(scaled[:, :2].std(axis=0), 1)
    assert_allclose(scaled[:, 2:], np.column_stack([rare > 0, np.zeros(1000)]))


@pytest.mark.parametrize("load", [load_breast_cancer, load_iris, load_wine])
def test_features_in_differing_units_train_well(load):
    model = SpikingClassifier(hidden=32, random_state=0)
    assert cross_val_score(model, *load(return_X_y=True), cv=3).mean() > 0.94


@pytest.mark.parametrize(
    "form",
    [
        lambda X: (X - 4.9) / 6,
        lambda X: X + 2000,
        lambda X: X * np.geomspace(1e-4, 1e4, 64),
        lambda X: np.column_stack([X, np.arange(len(X)) % 7 * 1e5]),
    ],
)
def test_pixels_in_disguise_train_well(form, digits):
    X, X_test = (form(X.reshape(-1, 64).astype(float)) for X in digits[::2])
    model = SpikingClassifier(epochs=40, random_state=0).fit(X, digits[1])
    assert model.score(X_test, digits[3]) > 0.95
