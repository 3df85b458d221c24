"""A detector at work on later rows, and what it says of them."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from samples import payments

from ranvier import InputError, TableClassifier, load
from ranvier.metrics import Predictions, figures
from ranvier.report.scores import confusion_section, verdict
from ranvier.report.table import Ablation, findings

TABLE = payments()
FIT = ["--target", "fraud", "--model", "logistic", "--folds", 2, "--force"]
ROW = pl.int_range(pl.len())


@pytest.fixture(scope="module")
def model():
    return TableClassifier(model="logistic", folds=2).fit(TABLE, "fraud")


def claims(rows=900):
    """Young policies are risky."""
    rng = np.random.default_rng(0)
    day, age = 19_000 + np.arange(rows), rng.integers(1, 200, rows)
    return pl.DataFrame({
        "made": pl.Series(day).cast(pl.Date),
        "start": pl.Series(day - age).cast(pl.Date),
        "age": age,
        "fraud": rng.random(rows) < np.where(age < 40, 0.7, 0.02),
    })  # fmt: skip


@pytest.mark.parametrize("keep", [[], ["made"]])
def test_other_dates_are_measured_from_the_clock(keep, tmp_path):
    table = claims()
    fitted = TableClassifier(model="logistic", folds=2, drop=["age"], keep=keep)
    fitted.fit(table, "fraud").save(tmp_path / "m")
    model = load(tmp_path / "m")
    later = table.with_columns(pl.col("made", "start") + dt.timedelta(days=3_000))
    assert_allclose(model.encode(later.rename({"made": "MADE"}))[:, -4], -table["age"])
    assert keep or np.mean(model.predict(later) == (table["age"] < 40).to_numpy()) > 0.85
    assert not keep or model.encode(later)[0, 0] == 22_000
    with pytest.raises(InputError, match='lacks "made"'):
        model.predict(table.drop("made"))


@pytest.mark.parametrize("drop", ["made", "start"])
def test_the_clock_is_needed_only_where_a_date_is_measured_from_it(drop):
    model = TableClassifier(model="logistic", folds=2, drop=[drop]).fit(claims(), "fraud")
    assert len(model.predict(claims().drop("made"))) == 900


def test_a_gap_that_gives_the_label_away_is_a_leak():
    table = claims().with_columns(closed=pl.col("made") + pl.duration(days=pl.col("fraud") * 9))
    model = TableClassifier(model="logistic", folds=2, time="made").fit(table, "fraud")
    assert model.excluded_["closed"].startswith("a leak")


def test_the_verdict_counts_alerts_and_their_cost(ranvier):
    TABLE.write_csv("t.csv")
    new = payments(400, seed=1).with_columns(pl.col("amount") * 2)
    new.write_csv("new.csv")
    options = ["--alert-budget", 0.05, "--miss-cost", 200, "--false-alarm-cost", 5]
    fitted = ranvier("fit", "t.csv", *FIT, *options, "--test", "new.csv").out
    alert, fraud = load("t.ranvier").predict(new) == 1, new["fraud"].to_numpy() == 1
    cost = 200 * np.sum(fraud & ~alert) + 5 * np.sum(alert & ~fraud)
    evaluated = ranvier("evaluate", "t.ranvier", "new.csv").out
    for out, rows in [(fitted, "test rows"), (evaluated, "rows")]:
        share = f"{alert.sum() / 4:.3g}%"
        assert f"{alert.sum()} alerts, on {share} of the {rows}, above the budget of 5%" in out
        assert f"cost {cost:,}; raising no alert would cost {200 * fraud.sum():,}." in out
    assert "test rows" not in evaluated


def test_a_third_label_gets_a_remedy(ranvier):
    labels = TABLE["fraud"].replace_strict({0: "N", 1: "Y"}).scatter(range(0, 1_500, 50), "Pending")
    TABLE.with_columns(labels.scatter(1, None)).write_csv("t.csv")
    for option in (["--positive", "Y"], ["--alert-budget", 0.1]):
        ranvier("fit", "t.csv", *FIT, *option).assert_refused('"Pending"', "blank any label")
    out = ranvier("fit", "t.csv", *FIT).out
    assert "blank any label" in out
    assert "1 row without a label" in out


def test_alerts_come_ranked_with_their_row_numbers(model, ranvier, monkeypatch):
    model.save("m")
    TABLE.write_parquet("t.parquet")
    monkeypatch.setattr("ranvier.data.tables._CELLS_A_BATCH", 1_000)
    probability = model.predict_proba(TABLE)[:, 1]
    count = np.sum(probability >= model.threshold_)
    out = ranvier("predict", "m", "t.parquet", "--alerts", "--out", "a.csv").out
    assert out == f"Wrote {count} alerts to a.csv.\n"
    alerts = pl.read_csv("a.csv")
    assert_allclose(alerts["probability"], np.sort(probability)[::-1][:count])
    assert_allclose(alerts["probability"], probability[alerts["row"] - 1])
    out = ranvier("predict", "m", "t.parquet", "--out", "all.csv").out
    assert out == f"Wrote 1,500 predictions ({count} alerts) to all.csv.\n"
    TABLE.filter(probability < 0.01).head(5).write_csv("calm.csv")
    calm = ranvier("predict", "m", "calm.csv", "--alerts")
    assert calm[1:] == ("row,prediction,probability,reasons\n", "Wrote 0 alerts.\n")


def test_values_from_a_workbook_read_as_typed(ranvier):
    table = claims().with_columns(pl.col("made", "start").cast(pl.Datetime), id=ROW + 500)
    table.write_excel("t.xlsx")
    ranvier("fit", "t.xlsx", *FIT, "--drop", "age")
    first = ranvier("predict", "t.ranvier", "t.xlsx", "--alerts").out.splitlines()[1].split(",")
    row = int(first[0]) - 1
    assert (first[1], first[-1]) == (str(row + 500), f"start is {claims()['start'][row]}")


def test_whole_floats_in_reasons_lose_their_point(model):
    row = {"amount": [900.0], "hour": 3.0, "shop": "food", "age": 40.0}
    assert model.explain(pl.DataFrame(row))["reasons"][0].startswith("amount is 900; hour is 3")


def test_a_renamed_category_is_warned_of(model):
    renamed = TABLE.with_columns(pl.col("shop").replace({"games": "Video games"}))
    with pytest.warns(UserWarning, match='column "shop" .* not know: "Video games"'):
        model.predict(renamed)
    model.predict(TABLE.with_columns(TABLE["shop"].scatter(range(5), "toys")))


def test_new_levels_at_the_usual_rate_are_not_warned_of():
    towns = np.random.default_rng(0).zipf(1.3, (2, 1_500)).astype(str)
    first, second = (TABLE.with_columns(town="t" + pl.Series(names)) for names in towns)
    TableClassifier(model="logistic", folds=2).fit(first, "fraud").predict(second)


def answers(confusion):
    truth, predicted = np.divmod(np.repeat(np.arange(4), np.ravel(confusion)), 2)
    return Predictions([0, 1], truth, predicted, np.eye(2)[predicted], 1)


def test_a_network_talks_of_alerts_only_where_a_class_is_rare():
    assert "alert" not in " ".join(verdict(figures(answers([[90, 10], [10, 90]])), detects=False))
    failed = " ".join(verdict(figures(answers([[450, 450], [50, 50]])), detects=False))
    assert "500 alerts" in failed
    assert failed.count("do not show") == 1


def test_mistakes_are_shaded_by_their_share_of_the_class():
    [table] = confusion_section(answers([[900, 100], [5, 5]])).blocks
    assert (table.rows[0][2].strength, table.rows[1][1].strength) == (0.2, 1)


def test_an_unchanged_score_is_not_given_twice(model):
    assert "is still 0.965." in findings(model, Ablation("age", "accuracy", 0.9651, 0.9649))[0]
