"""Real tables, saved as people save them, give the predictions of the clean file."""

import gzip
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from numpy.testing import assert_allclose
from polars import selectors
from samples import payments

from ranvier import InputError, TableClassifier, load
from ranvier.data.tables import read_table
from ranvier.tables.spellings import parse_numbers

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
    expected = load("m").explain(frame)["probability"]
    for file, save in FORMS.items():
        save(frame, Path(file))
        fitted = ranvier("fit", file, "--target", target, *FIT, "--json").json
        assert fitted["training"]["rows"] == frame.height, file
        assert_allclose(load("m").explain(frame)["probability"], expected, atol=1e-6, err_msg=file)
        scored = ranvier("predict", "m", file, "--json").json["columns"]["probability"]
        assert_allclose(scored, expected, atol=1e-6, err_msg=file)


@pytest.mark.parametrize("strays", [[10], [48], [10, 30]])
def test_a_stray_quote_swallows_no_rows(strays, tmp_path):
    lines = ["a,b,note", *(f"{n},{n % 2},big" for n in range(50))]
    for row in strays:
        lines[row + 1] = lines[row + 1].replace("big", '"big')
    (tmp_path / "t.csv").write_text("\n".join(lines) + "\n")
    with pytest.raises(InputError, match=r"quote before 'big' .* is not closed"):
        read_table(tmp_path / "t.csv")


def test_text_of_several_lines_in_a_packed_file(tmp_path):
    frame = pl.DataFrame({"y": ["0", "1"], "note": ["Dear Sir,\nwell, no.\nYours,\nAl", "a\nb"]})
    (path := tmp_path / "T.CSV.GZ").write_bytes(gzip.compress(frame.write_csv().encode()))
    assert read_table(path).equals(frame)
    path.write_bytes(path.read_bytes()[:-15])
    with pytest.raises(InputError, match=r"T\.CSV\.GZ"):
        read_table(path)


def test_other_currencies_are_read_and_other_units_are_named():
    spelt = pl.Series(["HK$1,234.50", "1,234.50 NOK", "\N{EN DASH}2.5"])
    assert parse_numbers(spelt, "point").to_list() == [1234.5, 1234.5, -2.5]
    frame = payments().with_columns(weight=pl.format("{}.5 kg", pl.int_range(pl.len())))
    assert "5 kg" in TableClassifier(model="logistic").fit(frame, "fraud").excluded_["weight"]
