from pathlib import Path

import numpy as np
import polars as pl
import pytest
from samples import payments
from sklearn.metrics import average_precision_score

from ranvier import InputError, NeuralClassifier, TableClassifier, compare

QUICK = ["--model", "neural", "--hidden", 16, "--epochs", 10, "--force", "--json"]


def test_models_are_ranked_and_drawn(ranvier):
    result = ranvier(
        "compare", "circles", "--hidden", "10,5", "--vary", "init=zeros,he", "--json"
    ).json
    he, zeros = result["models"]
    assert (result["best"], zeros["within_chance"]) == ("init=he", False)
    assert he["validation"]["mean"] > 0.9
    assert zeros["validation"]["runs"] == [0.5] * 3
    assert Path(result["report"]).read_text().count("<img") == 3


def test_test_rows_change_no_ranking(ranvier, digits):
    X, y, X_test, y_test = digits
    results = []
    for labels in (y_test, (y_test + 1) % 10):
        np.savez("a", x_train=X, y_train=y, x_test=X_test, y_test=labels)
        results.append(
            ranvier("compare", "a.npz", "--vary", "init=zeros,he", *QUICK).json["models"]
        )
    assert results[1][0]["test"]["mean"] < results[1][1]["test"]["mean"]
    assert [each | {"test": 0} for each in results[0]] == [
        each | {"test": 0} for each in results[1]
    ]


def test_a_diverged_run_does_not_end_it(ranvier):
    options = ["--optimizer", "sgd", "--vary", "learning_rate=1e9,0.1", "--vary", "hidden=8,8x4"]
    models = ranvier("compare", "digits", *options, *QUICK).json["models"]
    assert [model["diverged"] for model in models] == [0, 0, 3, 3]
    assert {model["name"] for model in models[:2]} == {
        f"learning-rate=0.1 hidden={h}" for h in ("8", "8x4")
    }


def test_models_that_differ_only_by_seed_are_seldom_told_apart(digits):
    models = {str(n): NeuralClassifier(hidden=16, epochs=5, random_state=10 * n) for n in range(8)}
    _, entries = compare(models, *digits[:2])
    assert sum(entry.within_chance for entry in entries[1:]) >= 5


def test_a_rare_class_is_judged_by_average_precision(ranvier):
    payments().write_csv("t.csv")
    options = [
        "--target",
        "fraud",
        "--vary",
        "drop=age;amount,hour",
        "--model",
        "logistic",
        "--json",
    ]
    result = ranvier("compare", "t.csv", *options).json
    assert (result["measure"], result["best"]) == ("average_precision", "drop=age")


def test_a_tie_has_no_winner(ranvier):
    payments(600).write_csv("t.csv")
    options = ["compare", "t.csv", "--target", "fraud", "--model", "logistic", "--seeds", 2]
    options += ["--folds", 2, "--vary", "dates=dmy,mdy", "--force"]
    assert ranvier(*options, "--json").json["best"] is None
    out = ranvier(*options).out
    assert "None is best: dates=dmy and dates=mdy tie" in out
    assert "  best" not in out


def test_the_target_may_be_a_column_name():
    spelt = pl.col("fraud").replace_strict({0: "no", 1: "yes"})
    train = payments(600).with_columns(pl.when(pl.col("hour") != 12).then(spelt)).to_pandas()
    test = payments(seed=1)
    shouted = test.with_columns(spelt.str.to_uppercase())
    models = {"l1": TableClassifier(model="logistic", folds=2)}
    measure, [entry] = compare(models, train, "fraud", seeds=2, test=(shouted, "fraud"))
    model = entry.runs[0].model
    assert (measure, model.classes_.tolist()) == ("average_precision", ["no", "yes"])
    expected = average_precision_score(test["fraud"], model.predict_proba(test)[:, 1])
    assert entry.runs[0].scores["test"] == pytest.approx(expected)


def test_a_model_that_cannot_fit_itself_is_refused(digits):
    class Module:
        def forward(self, x):
            return x

    with pytest.raises(InputError, match='model "own" is a Module'):
        compare({"own": Module()}, *digits[:2])


@pytest.mark.parametrize(
    ("vary", "cause"),
    [
        ("int=he", "Did you mean init?"),
        ("epochs=1,many", "--epochs must be a whole number"),
        ("init", "needs values"),
        ("test-size=0.1,0.2", "same rows"),
        ("alert-budget=0.01,0.05", "only the threshold"),
        ("resample=smote", "--resample does not apply"),
    ],
)
def test_bad_input(vary, cause, ranvier):
    ranvier("compare", "digits", "--vary", vary).assert_refused(cause)


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_result(ranvier):
    from distributed import LocalCluster

    options = ["compare", "digits", "--vary", "dropout=0,0.5", *QUICK]
    with LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None) as cluster:
        shared = ranvier(*options, "--cluster", cluster.scheduler_address).json
        assert cluster.scheduler.n_tasks >= 1
    assert shared == ranvier(*options).json
