"""Tables as people have them: each works, or gets a message that names the cause."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import payments
from sklearn import metrics
from sklearn.model_selection import cross_val_score

from ranvier import TableClassifier, load

TABLE = payments()
FIT = ["--target", "fraud", "--model", "logistic", "--force"]
FRAUD, ROW = pl.col("fraud"), pl.int_range(pl.len())


def rows_of(finished):
    assert finished.status == 0, finished.err
    return list(csv.DictReader(io.StringIO(finished.out)))


@pytest.fixture(scope="module")
def clean():
    return TableClassifier(model="logistic").fit(TABLE, "fraud")


@pytest.mark.parametrize("model", ["auto", "trees", "neural", "spiking"])
def test_fit_evaluate_and_predict_agree(model, ranvier):
    new = payments(seed=1).with_row_index("id")
    new.write_parquet("new.parquet")
    TABLE.with_row_index("id").write_csv("t.csv")
    network = ["--epochs", 10] * (model in ("neural", "spiking"))
    options = ["--target", "fraud", "--test", "new.parquet", "--model", model, *network]
    fitted = ranvier("fit", "t.csv", *options, "--json").json
    assert ranvier("evaluate", "t.ranvier", "new.parquet", "--json").json["test"] == fitted["test"]
    rows = rows_of(ranvier("predict", "t.ranvier", "new.parquet"))
    assert [int(row["id"]) for row in rows] == new["id"].to_list()
    score, alert = ([float(row[name]) for row in rows] for name in ("probability", "prediction"))
    expected = metrics.average_precision_score(new["fraud"], score)
    assert fitted["test"]["average_precision"] == pytest.approx(expected)
    assert fitted["test"]["confusion"] == metrics.confusion_matrix(new["fraud"], alert).tolist()
    assert [bool(row["reasons"]) for row in rows] == alert


def as_text(**settings):
    return TABLE.write_csv(**settings)


SAVED = {
    "t.tsv": lambda path: path.write_text(as_text(separator="\t", null_value="NA")),
    "bom.csv": lambda path: path.write_text(as_text(null_value="N/A"), "utf-8-sig"),
    "spaces.csv": lambda path: path.write_text(as_text(null_value="?").replace(",", " , ")),
    "quoted.csv": lambda path: path.write_text(as_text(quote_style="always", quote_char="'")),
    "european.csv": lambda path: path.write_text(
        "sep=;\r\n" + as_text(separator=";", decimal_comma=True, line_terminator="\r\n"), "utf-16"
    ),
    "titled.csv": lambda path: path.write_text(f"Payments,,,,\n,,,,\n{as_text()},,,,\n\n"),
    "t.parquet": TABLE.write_parquet,
    "t.xlsx": TABLE.write_excel,
}


@pytest.mark.parametrize("name", SAVED)
def test_every_saved_form_gives_the_same_model(name, clean, ranvier):
    SAVED[name](Path(name))
    assert ranvier("fit", name, *FIT, "--test-size", 0, "--out", "m").status == 0
    assert_allclose(load("m").predict_proba(TABLE), clean.predict_proba(TABLE))
    scored = [float(row["probability"]) for row in rows_of(ranvier("predict", "m", name))]
    assert_allclose(scored, clean.predict_proba(TABLE)[:, 1])


def test_pandas_gives_the_same_model_and_works_in_scikit_learn(clean):
    X = TABLE.to_pandas().astype({"shop": "category", "age": "Int64"}).set_axis(range(9, 1_509))
    y = X.pop("fraud")
    model = TableClassifier(model="logistic").fit(X, y)
    assert_allclose(model.predict_proba(X), clean.predict_proba(TABLE))
    assert cross_val_score(model, X, y, cv=2, scoring="roc_auc").min() > 0.8


@pytest.mark.parametrize(
    ("honest", "fraud"), [("no", "yes"), (False, True), (-1, 1), ("'0'", "'1'"), ("z", "a"), (2, 1)]
)
def test_labels_of_any_kind(honest, fraud, clean, ranvier):
    TABLE.with_columns(FRAUD.replace_strict({0: honest, 1: fraud})).write_csv("t.csv")
    ranvier("fit", "t.csv", *FIT, "--test-size", 0)
    rows = rows_of(ranvier("predict", "t.ranvier", "t.csv"))
    assert_allclose([float(r["probability"]) for r in rows], clean.predict_proba(TABLE)[:, 1], 0.01)
    assert {row["prediction"] for row in rows} == {
        str(x).strip("'").lower() for x in (honest, fraud)
    }


WORKS = {
    "labels missing": TABLE.with_columns(pl.when(ROW % 7 > 0).then(FRAUD)),
    "thousands of levels": payments(8_000).with_columns(town=pl.format("t{}", ROW % 3_000)),
    "infinite values": TABLE.with_columns(ratio=(pl.col("amount") - 50) / pl.col("hour")),
    "three classes": TABLE.with_columns(FRAUD + (pl.col("hour") > 20) * (2 - FRAUD)),
    "dates": TABLE.with_columns(opened=pl.from_epoch(ROW * 7919 % 999, "d")),
    "one feature": TABLE.select("shop", "fraud"),
    "fewer positives than neighbours": TABLE.filter((FRAUD == 0) | (FRAUD.cum_sum() < 8)),
}


@pytest.mark.parametrize("name", WORKS)
def test_it_works(name, ranvier):
    WORKS[name].write_csv("t.csv")
    options = ["--target", "fraud", "--resample", "smote", "--folds", 2, "--json"]
    fitted = ranvier("fit", "t.csv", *options).json
    assert fitted["training"]["rows"] + fitted["test"]["rows"] == WORKS[name]["fraud"].count()
    assert len(rows_of(ranvier("predict", "t.ranvier", "t.csv"))) == WORKS[name].height


def test_odd_column_names(clean, ranvier):
    header = '"a [b] {c}",^hour$,"сумма ""x""","a [b] {c}",Is Fraud?\n'
    Path("t.csv").write_text(header + as_text(include_header=False), "utf-8")
    ranvier("fit", "t.csv", "--target", "is fraud?", "--model", "logistic", "--test-size", 0)
    rows = rows_of(ranvier("predict", "t.ranvier", "t.csv"))
    assert_allclose([float(row["probability"]) for row in rows], clean.predict_proba(TABLE)[:, 1])
    assert any(row["reasons"].startswith("a [b] {c} is") for row in rows)


def test_too_few_positives_are_the_first_thing_said(ranvier):
    payments(400).write_csv("t.csv")
    assert "too few" in ranvier("fit", "t.csv", *FIT).out.splitlines()[0]


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (TABLE, "--target fraudd", 'Did you mean "fraud"'),
        (TABLE, "--target amount", "continuous"),
        (TABLE, "--positive 7", '"0", "1"'),
        (TABLE, "--time shop", "neither dates nor numbers"),
        (TABLE, "--drop amount,hour,shop,age", "no column is left"),
        (TABLE, "--keep nowhere", 'no column "nowhere"'),
        (TABLE, "--epochs 3", "--epochs does not apply"),
        (TABLE.with_columns(FRAUD * 0), "", "only one value"),
        (TABLE.with_columns(fraud=ROW < 4), "", "5 folds need"),
        (TABLE.with_columns(card=FRAUD), "--group card --test-size 0", "too few groups"),
        (TABLE.with_columns(time=ROW, fraud=ROW > 1_400), "", 'by time ("time") leaves no row'),
        (TABLE.clear(), "", "no rows"),
        (WORKS["three classes"], "--min-recall 0.5", "two classes"),
        (TABLE.with_columns(day=pl.format("0{}/02/03", ROW % 9 + 1)), "", "--dates"),
    ],
)
def test_it_is_refused(table, options, cause, ranvier):
    table.write_csv("t.csv")
    ranvier("fit", "t.csv", *FIT, *options.split()).assert_refused(cause)
    assert [*Path().iterdir()] == [Path("t.csv")]


@pytest.mark.parametrize(
    "table",
    [
        TABLE.select(reversed(TABLE.columns)),
        TABLE.with_columns(extra=pl.lit("x")),
        TABLE.drop("fraud"),
        TABLE.with_columns(pl.col("hour").cast(float), pl.col("shop").str.to_uppercase()),
        TABLE.head(1),
        TABLE.clear(),
    ],
)
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_scoring_finds_its_columns(table, form, clean, ranvier):
    clean.save("m")
    getattr(table, f"write_{form}")(f"new.{form}")
    scored = [float(row["probability"]) for row in rows_of(ranvier("predict", "m", f"new.{form}"))]
    assert_allclose(scored, clean.predict_proba(TABLE)[: table.height, 1])


def test_scoring_new_categories_and_blank_columns(clean, ranvier):
    TABLE.with_columns(shop=pl.lit("new"), age=None).write_csv("new.csv")
    with pytest.warns(UserWarning, match='most values in column "(shop|age)"') as caught:
        assert clean.score(pl.read_csv("new.csv"), "fraud") > 0.85
    assert len(caught) == 2


def test_scoring_in_other_units_is_warned_of(clean):
    with pytest.warns(UserWarning, match='most values in column "hour"'):
        clean.predict(TABLE.with_columns(pl.col("hour") * 60))


@pytest.mark.parametrize("trained", [(False, True), (0, 1), ("N", "Y")])
@pytest.mark.parametrize("scored", [(False, True), (0, 1), ("no", "Yes")])
def test_yes_and_no_may_be_written_another_way(trained, scored):
    first, second = (
        TABLE.with_columns((pl.col("hour") < 5).replace_strict([False, True], list(words)))
        for words in (trained, scored)
    )
    model = TableClassifier(model="logistic").fit(first, "fraud")
    assert_array_equal(model.predict_proba(second), model.predict_proba(first))


def test_a_time_zone_does_not_move_the_hour():
    naive = TABLE.with_columns(hour=pl.format("2024-01-{} {}:00:00", ROW % 9 + 10, "hour"))
    model = TableClassifier(model="logistic").fit(naive, "fraud")
    zoned = naive.with_columns(pl.col("hour") + "+09:00")
    assert_array_equal(model.predict_proba(zoned), model.predict_proba(naive))


def test_the_rarer_types_of_pandas(ranvier):
    X = TABLE.to_pandas()
    X["wait"] = pd.to_timedelta(X.pop("amount"), "s")
    X["band"] = pd.cut(X.pop("hour"), 4)
    X["month"] = pd.to_datetime(X["age"] * 40, unit="D").dt.to_period("M")
    X["code"] = X["shop"].factorize()[0]
    X.drop(columns="band").to_parquet("t.parquet")
    X = pd.get_dummies(X, columns=["shop"], sparse=True).astype(
        {"code": "category", "fraud": "category"}
    )
    model = TableClassifier(model="logistic").fit(X, "fraud")
    kinds = {field.name: field.kind for field in model.detector_.fields}
    assert [kinds[name] for name in ("wait", "band", "month", "code")] == [
        "number",
        "category",
        "date",
        "category",
    ]
    assert model.classes_.tolist() == [0, 1]
    assert model.explain(X)["reasons"].str.contains("wait is").any()
    ranvier("fit", "t.parquet", *FIT, "--categorical", "code")
    assert len(rows_of(ranvier("predict", "t.ranvier", "t.parquet"))) == len(X)


def test_score_reads_labels_as_fit_does(clean):
    labels = TABLE["fraud"].replace_strict({0: " no", 1: " yes"})
    model = TableClassifier(model="logistic").fit(TABLE.drop("fraud"), labels)
    assert model.score(TABLE, labels) == np.mean(clean.predict(TABLE) == TABLE["fraud"].to_numpy())


def test_words_among_numbers_are_blanks():
    words = pl.Series(["none", "unknown", "-", "n.a.", "tbd"] * 30)
    table = TABLE.with_columns(TABLE["amount"].cast(str).scatter(range(150), words))
    model = TableClassifier(model="logistic").fit(table, "fraud")
    assert next(iter(model.strengths_)) == "amount"


@pytest.mark.parametrize(
    ("command", "table", "cause"),
    [
        ("predict", TABLE.drop("hour"), 'lacks "hour"'),
        ("predict", TABLE.with_columns(amount=pl.col("shop")), '"amount" held numbers'),
        ("evaluate", TABLE.drop("fraud"), 'no column "fraud"'),
        ("evaluate", TABLE.with_columns(FRAUD + 1), "in place of one of the model's classes"),
        ("evaluate", TABLE.clear(), "no labelled rows"),
    ],
)
def test_scoring_is_refused(command, table, cause, clean, ranvier):
    clean.save("m")
    table.write_csv("new.csv")
    ranvier(command, "m", "new.csv").assert_refused(cause)


def test_batches_change_no_answer(clean, ranvier, monkeypatch):
    clean.save("m")
    TABLE.write_parquet("t.parquet")
    whole = ranvier("predict", "m", "t.parquet").out
    monkeypatch.setattr("ranvier.data.tables._CELLS_A_BATCH", 1_000)
    batched = pl.read_csv(ranvier("predict", "m", "t.parquet").out.encode())
    assert_array_equal(batched["reasons"], pl.read_csv(whole.encode())["reasons"])
    assert np.allclose(batched["probability"], pl.read_csv(whole.encode())["probability"])
