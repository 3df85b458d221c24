"""Feedback, unlabelled rows and soft labels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import rel_entr

from ranvier import InputError, NeuralClassifier, SpikingClassifier, load
from ranvier.data.soft_labels import read_soft_labels
from ranvier.networks.backend import Batches
from ranvier.networks.teaching import Teacher, Teaching


def test_feedback_mixes_the_outputs_answer_into_the_heads_target(digits):
    X, y = digits[0][:50], digits[1][:50]
    model = SpikingClassifier(epochs=3, random_state=0).fit(X, y)
    start = model.start(X, y, fitted=True)
    teacher = Teacher(Teaching(0.25), start.examples, 10, 0)
    targets = teacher.teach(Batches.single(50), start.network, start.backend, 0).examples.targets
    assert_allclose(targets[:, 0], 0.75 * np.eye(10)[y] + 0.25 * model.predict_proba(X))
    assert_allclose(targets[:, 1], np.eye(10)[y])


def test_unlabelled_rows_help(digits):
    X, y, X_test, y_test = digits
    model = SpikingClassifier(random_state=0)
    alone = model.fit(X[:100], y[:100]).score(X_test, y_test)
    assert model.fit(X[:100], y[:100], X_unlabelled=X[100:]).score(X_test, y_test) > alone + 0.02


@pytest.mark.parametrize("kind", [SpikingClassifier, NeuralClassifier])
@pytest.mark.parametrize("shares", [[[0.7, 0.3], [0.2, 0.8]], [[0.6, 0.3, 0.1], [0.1, 0.2, 0.7]]])
def test_soft_labels_are_what_it_learns(kind, shares):
    X, soft = np.tile(np.eye(2), (30, 1)), np.tile(shares, (30, 1))
    model = kind(hidden=16, epochs=400, dropout=0, random_state=0)
    model.fit(X, np.arange(60) % soft.shape[1], soft_labels=soft * 10)
    assert_allclose(model.predict_proba(X[:2]), shares, atol=0.03)


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ({"soft_labels": np.ones((20, 3))}, "a column for each of 2 classes"),
        ({"soft_labels": -np.ones((20, 2))}, "negative"),
        ({"X_unlabelled": np.ones((5, 3))}, "3 features"),
        ({"X_unlabelled": np.full((5, 4), np.nan)}, "NaN"),
    ],
)
def test_bad_input(extra, cause):
    with pytest.raises(InputError, match=cause):
        SpikingClassifier().fit(np.ones((20, 4)), np.arange(20) % 2, **extra)


def test_from_the_command_line(ranvier, digits):
    X, y, soft = digits[0][:200], digits[1][:200], 0.9 * np.eye(10)[digits[1][:200]] + 0.01
    np.savez("few", X=X, y=y)
    np.savez("rest", X=digits[0][200:])
    np.savetxt("votes.csv", soft, delimiter=",", header=",".join("abcdefghij"), comments="")
    extras = ["--unlabelled", "rest.npz", "--soft-labels", "votes.csv", "--feedback", 0.2]
    ranvier("fit", "few.npz", *extras, "--epochs", 20, "--test-size", 0)
    model = SpikingClassifier(feedback=0.2, epochs=20, random_state=0)
    model.fit(X, y, X_unlabelled=digits[0][200:], soft_labels=soft)
    assert_allclose(load("few.ranvier").predict_proba(X), model.predict_proba(X), atol=1e-6)
    test = ranvier("evaluate", "few.ranvier", "few.npz", *extras[2:4], "--json").json["test"]
    divergence = rel_entr(soft, model.predict_proba(X)).sum(axis=1).mean()
    assert test["behavioural_difference"] == pytest.approx(divergence, 1e-4)


def test_a_header_names_the_columns_of_soft_labels(tmp_path):
    path, classes = tmp_path / "votes.csv", np.arange(3)
    path.write_text("2,0,1\n1,0,3\n0,1,0\n")
    assert read_soft_labels(path, 2, classes).tolist() == [[0, 0.75, 0.25], [1, 0, 0]]
    with pytest.raises(InputError, match="each of 3 samples"):
        read_soft_labels(path, 3, classes)
    path.write_text("1,0\n0,1\n")
    assert read_soft_labels(path, 2, classes[:2]).tolist() == [[1, 0], [0, 1]]
    (tmp_path / "empty.npy").touch()
    with pytest.raises(InputError, match="not a table of numbers"):
        read_soft_labels(tmp_path / "empty.npy", 2, classes)
