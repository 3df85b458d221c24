"""The figures hold on new rows, whatever is planted in the table."""

import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from samples import payments
from sklearn.metrics import average_precision_score, precision_score, recall_score

from ranvier import InputError, TableClassifier
from ranvier.tables import selection
from ranvier.tables.decisions import decide
from ranvier.tables.options import TableOptions

RESAMPLINGS = [None, "under", "smote", "weights"]
NEW = payments(20_000, seed=1)


def quick(model="logistic", **options):
    network = (
        {"hidden": 16, "epochs": 15, "batch_size": 32} if model in ("neural", "spiking") else None
    )
    return TableClassifier(model=model, network=network, folds=3, **options)


@pytest.mark.parametrize("resample", RESAMPLINGS)
@pytest.mark.parametrize("model", ["logistic", "trees", "neural", "spiking"])
def test_shuffled_labels_score_chance(model, resample):
    table = payments(3_000).with_columns(pl.col("fraud").shuffle(0))
    fitted = quick(model, resample=resample).fit(table, "fraud")
    chance = table["fraud"].mean()
    assert fitted.cross_validation_["models"][model]["mean"] < chance + 0.04


@pytest.mark.parametrize("resample", RESAMPLINGS)
@pytest.mark.parametrize("model", ["logistic", "trees", "neural", "spiking"])
def test_it_learns_and_its_probabilities_are_not_shifted(model, resample):
    fitted = quick(model, resample=resample).fit(payments(3_000), "fraud")
    probability = fitted.predict_proba(NEW)[:, 1]
    assert average_precision_score(NEW["fraud"], probability) > 3 * NEW["fraud"].mean()
    assert probability.mean() == pytest.approx(NEW["fraud"].mean(), rel=0.25)


@pytest.mark.parametrize("resample", RESAMPLINGS)
def test_each_real_row_is_scored_once_and_no_other(resample, monkeypatch):
    scored, answer = [], selection.Linear.answer

    def spy(learners, matrix, threads):
        scored.extend(matrix[:, 0] if len(learners) > 1 else [])
        return answer(learners, matrix, threads)

    monkeypatch.setattr(selection.Linear, "answer", staticmethod(spy))
    quick(resample=resample).fit(table := payments(), "fraud")
    assert sorted(scored) == sorted(table["amount"])


def test_test_rows_change_nothing_in_the_model(ranvier):
    payments().write_csv("train.csv")
    for name, scale in [("a", 1), ("b", 50)]:
        payments(seed=scale + 99).with_columns(pl.col("amount") * abs(scale) / 9).write_csv(
            "test.csv"
        )
        ranvier("fit", "train.csv", "--target", "fraud", "--test", "test.csv", "--out", name)
    assert Path("a").read_bytes() == Path("b").read_bytes()


def test_held_out_rows_change_nothing_in_the_model(ranvier):
    table = payments()
    _, held = TableClassifier().split_rows(table, "fraud")
    for name, amounts in [("a", table["amount"]), ("b", table["amount"].scatter(held, -held))]:
        table.with_columns(amounts).write_csv("t.csv")
        ranvier("fit", "t.csv", "--target", "fraud", "--model", "logistic", "--out", name)
    assert Path("a").read_bytes() == Path("b").read_bytes()


def test_planted_ids_and_leaks_are_set_aside():
    table, rng = payments().sort("fraud"), np.random.default_rng(0)
    fraud, rows = table["fraud"].to_numpy(), table.height
    planted = {
        "row": ("ID", np.arange(rows)),
        "ticket": ("ID", rng.permutation(rows) + 5_000),
        "code": ("ID", [f"T{number:x}" for number in rng.integers(2**40, size=rows)]),
        "customerId": ("ID", rng.integers(rows // 2, size=rows)),
        "Invoice": ("ID", 10**6 + rng.integers(1, 400, rows).cumsum()),
        "refund": ("leak", fraud * 50 + rng.normal(size=rows)),
        "status": ("leak", np.where(fraud & (rng.random(rows) < 0.3), "charged back", "open")),
        "case": ("leak", np.where(fraud, rng.normal(size=rows), np.nan)),
        "same": ("constant", np.ones(rows)),
        "nothing": ("empty", np.full(rows, np.nan)),
        "note": ("free text", [f"the caller said {number} times no" for number in range(rows)]),
    }
    table = table.with_columns(pl.Series(name, cells) for name, (_, cells) in planted.items())
    excluded = quick().fit(table, "fraud").excluded_
    assert excluded.keys() == planted.keys()
    assert all(kind in excluded[name] for name, (kind, _) in planted.items())
    overruled = quick(keep=["refund"], drop=["age"]).fit(table, "fraud").excluded_
    assert overruled.keys() == planted.keys() - {"refund"} | {"age"}


def test_a_small_easy_problem_keeps_its_strong_column_and_says_so():
    table = payments(200).with_columns(size=pl.col("fraud") * 9 + pl.col("hour") / 24)
    assert [*quick().fit(table, "fraud").suspects_] == ["size"]


@pytest.mark.parametrize("newest_first", [False, True])
def test_drift_is_not_mistaken_for_skill(newest_first, ranvier):
    rng, day = np.random.default_rng(0), np.arange(3_000) // 10
    pl.DataFrame({
        "when": [datetime.date(2020, 1, 1) + datetime.timedelta(int(days)) for days in day],
        "level": day + rng.normal(size=len(day)),
        "y": rng.random(len(day)) < np.where(day // 10 % 6 == 1, 0.6, 0.03),
    }).sort("when", descending=newest_first).write_csv("t.csv")  # fmt: skip
    options = ["fit", "t.csv", "--target", "y", "--model", "trees", "--json", "--force"]
    honest, misled = ranvier(*options).json, ranvier(*options, "--split", "random").json
    assert "clock" in honest["excluded"]["when"]
    assert honest["test"]["average_precision"] < 0.25 < misled["test"]["average_precision"]


DAYS = pl.from_epoch(19_000 + pl.int_range(1_500) // 3, "d").cast(pl.Datetime)


@pytest.mark.parametrize(
    "clock",
    [
        DAYS.dt.to_string("%Y%m%d"),
        DAYS.dt.epoch("s"),
        DAYS.dt.epoch("ms"),
        DAYS.dt.to_string("%Y-%m"),
        DAYS.dt.to_string("%Y-%m-%d %T CET"),
        DAYS.dt.to_string("%d%b%Y:%T"),
        pl.when(pl.int_range(1_500) % 5 > 0).then(DAYS),
    ],
)
@pytest.mark.parametrize("keep", [[], ["booked"]])
def test_a_clock_is_found_however_it_is_written(clock, keep):
    table = payments().with_columns(booked=clock).sort("fraud", maintain_order=True)
    assert quick(keep=keep).fit(table, "fraud").split_ == 'by time ("booked")'


def test_dates_out_of_order_are_pointed_out():
    [note] = quick().fit(payments().with_columns(day=DAYS.shuffle(0)), "fraud").notes_
    assert 'ignores the dates in "day"' in note


def noise(rows, seed=0):
    """Labels that nothing predicts, and values to know each row by."""
    return payments(rows, seed).with_columns(pl.col("fraud").shuffle(0))


ROW = pl.int_range(pl.len())
CUSTOMERS = pl.concat([noise(300).with_row_index("customer_id")] * 10).with_columns(hour=ROW % 23)
EXPORTS = pl.concat([noise(1_000).with_row_index("txn_id")] * 3).with_columns(
    day=pl.from_epoch(pl.col("txn_id") // 9 + ROW // 1_000 * 20, "d")
)
OVERSAMPLED = pl.concat([noise(2_000), *[noise(2_000).filter(fraud=1).head(15)] * 30])


@pytest.mark.parametrize(
    ("table", "rows_each"), [(CUSTOMERS, 10), (EXPORTS.sort("day"), 1), (OVERSAMPLED, 1)]
)
def test_rows_learnt_by_heart_earn_nothing(table, rows_each, ranvier):
    table.write_csv("t.csv")
    finished = ranvier("fit", "t.csv", "--target", "fraud", "--model", "trees", "--json")
    test = finished.json["test"]
    assert test["average_precision"] < test["positives"] / test["rows"] + 0.15
    low, high = test["recall_interval"]
    assert rows_each == 1 or high - low > 0.35


def test_a_copy_of_the_target_is_set_aside_in_a_small_table():
    table = payments(200).with_columns(flag=pl.col("fraud") == 0)
    assert quick().fit(table, "fraud").excluded_ == {"flag": "a leak: it repeats the labels"}


def test_a_file_sorted_by_amount_keeps_that_column():
    model = quick().fit(payments().sort("amount"), "fraud")
    assert (model.excluded_, next(iter(model.strengths_))) == ({}, "amount")


def test_groups_and_copies_stay_on_one_side():
    table = payments().with_columns(card=pl.int_range(1_500).shuffle(0) // 10)
    train, test = TableClassifier(group="card").split_rows(table, "fraud")
    assert not set(table["card"][train]) & set(table["card"][test])
    doubled = pl.concat([payments()] * 2)
    train, test = TableClassifier().split_rows(doubled, "fraud")
    assert not set(train % 1_500) & set(test % 1_500)


def test_a_row_with_very_many_copies_splits_as_usual():
    table = pl.concat([payments(), payments()[[0] * 1_000]])
    _, test = TableClassifier().split_rows(table, "fraud")
    assert len(test) == pytest.approx(500, abs=2)
    assert np.sum(test >= 1_500) == pytest.approx(200, abs=40)


@pytest.mark.parametrize(
    ("options", "alerts"),
    [
        ({}, 4),
        ({"alert_budget": 0.25}, 2),
        ({"miss_cost": 10}, 8),
        ({"false_alarm_cost": 10}, 2),
    ],
)
def test_thresholds_against_a_ranking_worked_by_hand(options, alerts):
    positive, probability = np.array([1, 1, 0, 1, 0, 0, 0, 1, 0, 0], bool), np.linspace(1, 0.1, 10)
    threshold, _ = decide(probability, positive, TableOptions(**options))
    assert np.sum(probability >= threshold) == alerts


@pytest.mark.parametrize(
    ("option", "measure"), [("min_precision", precision_score), ("min_recall", recall_score)]
)
def test_a_minimum_holds_on_new_rows(option, measure):
    models = [quick(**{option: 0.5}).fit(payments(3_000, seed), "fraud") for seed in range(2, 14)]
    reached = np.array([measure(NEW["fraud"], model.predict(NEW)) for model in models])
    assert np.sum(reached < 0.5) <= 1
    assert reached.mean() < 0.7


def test_a_minimum_out_of_reach_is_refused():
    with pytest.raises(InputError, match="cannot be reached"):
        quick(min_precision=0.99).fit(payments(), "fraud")


@pytest.mark.parametrize("model", ["logistic", "trees"])
def test_an_alert_names_what_is_unusual_about_it(model):
    rows = pl.DataFrame({"amount": [9e3, 5], "hour": 2, "shop": "games", "age": 40})
    reasons = quick(model).fit(payments(6_000), "fraud").explain(rows)["reasons"]
    first, *others = reasons[0].split("; ")
    assert (first, set(others)) == ("amount is 9000", {"shop is games", "hour is 2"})
    assert reasons[1] is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "target", "set_aside", "at_least"),
    [
        ("adult", "income", [], 0.78),
        ("ai4i2020", "Machine failure", ["UDI", "Product ID", "TWF", "HDF", "PWF", "OSF"], 0.65),
        ("bank_semicolon", "y", [], 0.45),
        ("mammography", "class", [], 0.6),
        ("sick", "Class", ["TBG measured", "TBG"], 0.85),
        ("stroke", "stroke", ["id"], 0.14),
    ],
)
def test_real_tables(file, target, set_aside, at_least, ranvier, real_data):
    path = real_data / "tables" / f"{file}.csv"
    fitted = ranvier("fit", path, "--target", target, "--folds", 2, "--json").json
    assert [*fitted["excluded"]] == set_aside
    assert fitted["test"]["average_precision"] > at_least
