"""Real tables, saved as people save them, give the predictions of the clean file."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_allclose
from polars import selectors

from ranvier import load

TABLES = {"adult": ("income", ","), "bank_semicolon": ("y", ";"), "stroke": ("stroke", ",")}
FIT = ["--model", "logistic", "--test-size", 0, "--force", "--out", "m"]


def spelt(frame, spell):
    numbers = selectors.numeric() - selectors.last() - selectors.first()
    return frame.with_columns(numbers.map_elements(spell, pl.String))


def german(number):
    return f"{number:,.4f} €".translate(str.maketrans(",.", ".,"))


def workbook(frame, path):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Read me").write("A1", "Exported for review")
        book.add_worksheet("Rows").write("A1", "Customers")
        frame.write_excel(book, "Rows", position="B3")


def shouting(frame):
    label = pl.col(frame.columns[-1]).cast(pl.String)
    is_odd = pl.int_range(pl.len()) % 2 == 1
    return frame.with_columns(pl.when(is_odd).then(label.str.to_uppercase() + " ").otherwise(label))


def gappy(frame):
    lines = [f",{line},\n" for line in frame.write_csv().splitlines()]
    return (
        "Report\n\n" + "".join(lines[:50]) + "," * (frame.width + 1) + "\n\n" + "".join(lines[50:])
    )


FORMS = {
    "tabs.txt": lambda f, path: path.write_text(f.write_csv(separator="\t"), "utf-16"),
    "dollars.csv": lambda f, path: spelt(f, "${:,.4f}".format).write_csv(path, include_bom=True),
    "euros.csv": lambda f, path: path.write_text(
        "sep=;\n" + spelt(f, german).write_csv(separator=";"), "cp1252", newline="\r\n"
    ),
    "percent.csv": lambda f, path: spelt(f, lambda x: f"{100 * x:.2f}%").write_csv(path),
    "labels.csv": lambda f, path: shouting(f).write_csv(path),
    "gaps.csv": lambda f, path: path.write_text(gappy(f)),
    "sheets.xlsx": workbook,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TABLES)
def test_every_form_gives_the_same_predictions(name, real_data, ranvier):
    target, separator = TABLES[name]
    text = (real_data / "tables" / f"{name}.csv").read_bytes().replace(b", ", b",")
    frame = pl.read_csv(
        text, separator=separator, null_values=["?", "N/A"], infer_schema_length=None
    )
    frame = frame.sample(1_000, shuffle=True, seed=0)
    frame.write_csv("clean.csv")
    ranvier("fit", "clean.csv", "--target", target, *FIT)
    expected = load("m").predict_proba(frame)
    for file, save in FORMS.items():
        save(frame, Path(file))
        fitted = ranvier("fit", file, "--target", target, *FIT, "--json").json
        assert fitted["training"]["rows"] == frame.height, file
        assert_allclose(load("m").predict_proba(frame), expected, atol=1e-6, err_msg=file)
        scored = ranvier("predict", "m", file, "--json").json["columns"]["probability"]
        assert_allclose(np.array(scored), expected[:, 1], atol=1e-6, err_msg=file)
