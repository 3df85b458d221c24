"""Reports, as headless Chromium shows them."""

import re
from pathlib import Path

import numpy as np
import pytest
from samples import payments

from ranvier.report import plots
from ranvier.report.page import Page, Section, Table

pytestmark = pytest.mark.slow


@pytest.fixture
def show(browser):
    def open_report(path, width=1200):
        page, trouble = browser.new_page(viewport={"width": width, "height": 800}), []
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or trouble.append(r.url))
        page.on("console", lambda message: trouble.append(message.text))
        page.goto(Path(path).resolve().as_uri())
        assert not trouble
        assert page.evaluate("[...document.images].every(i => i.naturalWidth > 0 && i.alt)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    return open_report


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


@pytest.mark.parametrize("width", [1200, 360])
def test_a_spiking_report_shows_what_was_measured(width, ranvier, show):
    fitted = ranvier("fit", "digits", "--epochs", 3, "--json").json
    page = show("digits.html", width)
    assert f"{fitted['test']['accuracy']:.2%}" in page.locator("#verdict p").first.inner_text()
    for layer in fitted["layers"]:
        row = f"{layer['firing_share']:.1%}\t{layer['accuracy']:.1%}"
        assert row in section(page, "Layers").inner_text()
    cells = section(page, "Confusion matrix").locator("td.good, td.bad").all_inner_texts()
    assert [int(cell.replace("·", "0")) for cell in cells] == np.ravel(
        fitted["test"]["confusion"]
    ).tolist()
    pictures = {"Learning curves": 2, "Most confident mistakes": 16, "Spikes": 2}
    assert {title: section(page, title).locator("img").count() for title in pictures} == pictures


def test_labels_stay_text_and_rows_that_are_no_pictures_are_listed(ranvier, show):
    rng, hostile = np.random.default_rng(0), "<img src=x>\x1b[2J$\\frac$"
    np.savez(
        "<b>.npz", X=rng.normal(size=(200, 3)), y=np.where(rng.random(200) < 0.3, hostile, "b")
    )
    assert "\x1b" not in ranvier("fit", "<b>.npz", "--model", "neural", "--epochs", 200).out
    page = show("<b>.html")
    assert "<b>.npz" in page.locator("h1").inner_text()
    assert "<img src=x>" in section(page, "Most confident mistakes").locator("table").inner_text()


def test_many_classes_are_drawn_as_a_picture(ranvier, show):
    np.savez("many", X=np.random.default_rng(0).random((500, 6, 6, 3)), y=np.arange(500) % 100)
    ranvier("fit", "many.npz", "--epochs", 1, "--steps", 1)
    assert section(show("many.html"), "Confusion matrix").locator("img").count() == 1


@pytest.mark.parametrize("width", [1200, 360])
def test_a_table_report_shows_what_was_measured(width, ranvier, show):
    payments().rename({"amount": "<i>amount"}).with_row_index("<b>id").write_csv("t.csv")
    fitted = ranvier("fit", "t.csv", "--target", "fraud", "--json").json
    page = show("t.html", width)
    verdict = page.locator("#verdict").inner_text()
    assert f"{fitted['test']['average_precision']:.3f}" in verdict
    lesser = fitted["without_strongest"]["without_it"]
    assert f'"<i>amount": without it, average precision is {lesser:.3f}' in verdict
    assert "<b>id" in section(page, "Columns set aside").inner_text()
    assert section(page, "Models compared").locator("tbody tr").count() == 2
    assert section(page, "Precision, recall and calibration").locator("img").count() == 2


@pytest.mark.parametrize("width", [1280, 700, 390, 320])
def test_nothing_is_cut_off_or_broken_in_two(width, show, tmp_path):
    row = ["init=he learning-rate=0.01", *["0.925 ± 0.013"] * 3, "try `learning_rate` <b>"]
    tables = [Table(["model", "training", "validation", "test", "outcome"], [row], 1)]
    sections = [Section("Wide", "", tables), Section("Empty", "", [Table(["a", "b"], [])])]
    Page("A", ["Lower `learning_rate`, or " * 20], sections).save(tmp_path / "a.html")
    page = show(tmp_path / "a.html", width)
    assert page.locator("table").count() == 1
    assert page.locator(".table").evaluate("box => box.scrollWidth <= box.clientWidth")
    assert page.locator("td").last.inner_text() == "try --learning-rate <b>"
    lines = """parts => parts.map(part => {
        const range = new Range();
        range.selectNodeContents(part);
        return range.getClientRects().length;
    })"""
    assert page.locator(".option, td:not(.words)").evaluate_all(lines) == [1] * 25


def test_a_plain_network_is_told_nothing_of_heads(ranvier, show):
    ranvier("fit", "digits", "--model", "neural", "--epochs", 1)
    layers = section(show("digits.html"), "Layers")
    assert layers.locator("thead th").all_inner_texts() == ["layer", "neurons", "active"]
    assert "head" not in layers.inner_text()


def test_plots_say_what_they_show():
    def words(picture):
        return re.findall(r">([^<]+)</text>", picture.content.decode())

    ticks = [word for word in words(plots.by_step("", np.eye(2) / 8, "", 0.125)) if "%" in word]
    assert ticks == ["0%", "5%", "10%"]
    assert "0.7" in words(plots.curves("", {"flat": ([1, 2], [0.693, 0.693])}, "loss"))
    tie = plots.boundary("", np.eye(2), np.arange(2), "xy", lambda X: np.full(X.shape, 0.5))
    assert "a tie everywhere: no class is likelier" in words(tie)
