import csv
import io
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from samples import write_idx_folder
from sklearn import metrics

from ranvier import SpikingClassifier, load


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_fit_evaluate_and_predict_agree(ranvier, digits, tmp_path):
    folder = write_idx_folder(tmp_path / "idx", digits)
    fitted = ranvier("fit", folder, "--json", "--epochs", 5, "--hidden", "40, 30", "--seed", 3).json
    assert ranvier("evaluate", "idx.ranvier", folder, "--json").json["test"] == fitted["test"]
    same = SpikingClassifier(epochs=5, hidden=(40, 30), random_state=3).fit(*digits[:2])
    expected = same.predict(digits[2])
    assert fitted["test"]["accuracy"] == np.mean(expected == digits[3])
    assert fitted["test"]["confusion"] == metrics.confusion_matrix(digits[3], expected).tolist()
    printed = ranvier("predict", "idx.ranvier", folder).out
    assert [int(row["prediction"]) for row in rows_of(printed)] == expected.tolist()
    sure = [float(row["probability"]) for row in rows_of(printed)]
    assert sure == pytest.approx(same.predict_proba(digits[2]).max(axis=1))
    ranvier("predict", "idx.ranvier", folder, "--out", "p.csv")
    assert Path("p.csv").read_text() == printed
    assert sorted(map(str, Path().iterdir())) == ["idx", "idx.html", "idx.ranvier", "p.csv"]


def test_digits_with_defaults(ranvier):
    assert ranvier("fit", "digits", "--json").json["test"]["accuracy"] >= 0.96


@pytest.mark.parametrize("rare", ["=a", "z"])
def test_two_classes_are_scored_by_the_rarer(rare, ranvier, digits):
    X, y, X_test, y_test = digits
    y, y_test = (np.where(labels == 8, rare, "m") for labels in (y, y_test))
    np.savez("train.npz", X=X, y=y)
    np.savez("test.npz", X=X_test, y=y_test)
    options = ["--test", "test.npz", "--model", "neural", "--epochs", 6, "--json"]
    test = ranvier("fit", "train.npz", *options).json["test"]
    rows = rows_of(ranvier("predict", "train.ranvier", "test.npz").out)
    score, truth = np.array([float(row["probability"]) for row in rows]), y_test == rare
    assert test["average_precision"] == pytest.approx(metrics.average_precision_score(truth, score))
    assert test["precision"] == metrics.precision_score(truth, score > 0.5)
    assert test["recall"] == metrics.recall_score(truth, score > 0.5) > 0.5
    assert {row["prediction"] for row in rows} == {"m", rare.replace("=", "'=")}


def test_test_rows_change_nothing_in_the_model(ranvier, digits):
    for name, X_test in [("a", digits[2]), ("b", 200 - digits[2])]:
        np.savez(name, x_train=digits[0], y_train=digits[1], x_test=X_test, y_test=digits[3])
        ranvier("fit", f"{name}.npz", "--epochs", 4, "--early-stopping")
    assert np.array_equal(load("a.ranvier").coefs_[-1], load("b.ranvier").coefs_[-1])


def test_without_test_rows_it_claims_nothing(ranvier):
    options = ["digits", "--test-size", 0, "--epochs", 1, "--force", "--batch-size", "full"]
    assert ranvier("fit", *options).out.startswith("No rows were held out")
    fitted = ranvier("fit", *options, "--json").json
    assert (fitted["test"], fitted["training"]["rows"]) == (None, 1797)


def test_a_model_that_learnt_nothing_says_so_first(ranvier):
    assert (
        "than a guess"
        in ranvier("fit", "digits", "--init", "zeros", "--epochs", 1).out.split("\n")[0]
    )


def test_an_unseen_label_counts_as_a_mistake(ranvier, digits):
    X, y = digits[:2]
    np.savez("a", x_train=X[y < 9], y_train=y[y < 9], x_test=X, y_test=y)
    test = ranvier("fit", "a.npz", "--epochs", 1, "--json").json["test"]
    assert sum(test["confusion"][9]) == sum(y == 9)
    assert test["confusion"][9][9] == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fit nowhere", "nowhere does not exist"),
        ("fit .", "no IDX files"),
        ("fit nan.npz", "NaN"),
        ("fit one.npz", "only one class"),
        ("fit empty.npz", "no rows"),
        ("fit uneven.npz", "10 rows but y has 9"),
        ("fit unlabelled.npz", "no labels"),
        ("fit digits --test narrow.npz", "10 features"),
        ("fit digits --dropout 1", "--dropout must be"),
        ("fit digits --seed -1", "--seed must be"),
        ("fit digits --hidden 8,x", "--hidden must be"),
        ("fit digits --test-size 1", "--test-size must be"),
        ("fit digits --model neural --leak 0.5", "--leak does not apply"),
        ("fit digits --optimizer sgd --learning-rate 1e9", "Lower --learning-rate"),
        ("fit digits --out m.ranvier", "m.ranvier exists. Pass --force"),
        ("fit digits --out m.other", "m.html exists"),
        ("fit digits --out a.html", "--out names the model file"),
        ("fit digits --out m.html/a", "cannot write"),
        ("fit nan.npz --out m.ranvier --force", "NaN"),
        ("predict m.ranvier narrow.npz --out p.csv", "expecting 64 features"),
        ("predict m.ranvier digits --out m.html", "exists"),
        ("predict nowhere digits", "no model file"),
        ("evaluate m.html digits", "not a Ranvier model"),
        ("evaluate m.ranvier words.npz", "no test label, such as 'a'"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_no_file(arguments, cause, ranvier, digits):
    y = np.arange(10) % 2
    for name, X, labels in [
        ("nan", np.full((10, 2), np.nan), y),
        ("one", np.eye(10), y * 0),
        ("empty", np.empty((0, 2)), y[:0]),
        ("uneven", np.eye(10), y[:9]),
        ("narrow", np.eye(10), y),
        ("words", digits[0][:2], ["a", "b"]),
    ]:
        np.savez(name, X=X, y=labels)
    np.savez("unlabelled", X=np.eye(10))
    SpikingClassifier(epochs=1).fit(*digits[2:]).save("m.ranvier")
    Path("m.html").write_text("earlier work")
    before = {file: file.read_bytes() for file in Path().iterdir()}
    ranvier(*arguments.split()).assert_refused(cause)
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "ranvier", "fit", "--help"]
    finished = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--spike-threshold" in finished.stdout
    assert "numpy" not in finished.stderr


def test_ctrl_c_ends_training_and_leaves_no_file(tmp_path):
    command = [sys.executable, "-m", "ranvier", "fit", "digits", "--epochs", "1000000"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        env=os.environ | {"TTY_COMPATIBLE": "1", "TERM": "xterm"},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        while b"epoch" not in process.stderr.read1():
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == 130
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_mnist_with_defaults(ranvier, real_data):
    assert ranvier("fit", real_data / "mnist", "--json").json["test"]["accuracy"] >= 0.982
