from pathlib import Path

import numpy as np
import pytest
from samples import write_idx_folder
from scipy import stats

from ranvier.studies.mnist import epochs_to_reach, judge_claim


def test_a_claim_is_judged_by_welchs_interval():
    high, low = np.array([5, 6, 7.5]), np.array([1, 1.2, 2])
    interval = stats.ttest_ind(high, low, equal_var=False).confidence_interval()
    claim = judge_claim(high, low)
    assert claim["difference"] - claim["margin"] == pytest.approx(interval.low)
    outcomes = [
        judge_claim(*pair)["outcome"] for pair in [(high, low), (low, high), (low + 0.1, low)]
    ]
    assert outcomes == ["holds", "fails", "is not shown"]


def test_epochs_are_interpolated():
    assert epochs_to_reach(np.array([0.5, 0.7, 0.9]), 0.75) == pytest.approx(2.25)


def test_the_mnist_study_runs_on_any_idx_folder(ranvier, digits, tmp_path):
    folder = write_idx_folder(tmp_path / "idx", digits)
    result = ranvier("reproduce", "mnist", "--data", folder, "--seeds", 2, "--json").json
    assert result["models"]["spiking"]["published"] == {"train": 0.97, "test": 0.972}
    assert all(model["test"] > 0.9 for model in result["models"].values())
    assert result["claims"].keys() == {"more_accurate", "converges_sooner"}
    assert Path(result["report"]).read_text().count("<img") == 2


@pytest.mark.slow
def test_the_fraud_tutorial_gives_its_published_figures(ranvier, real_data):
    result = ranvier("reproduce", "fraud", "--data", real_data / "creditcard.csv", "--json").json
    tutorial, ours = result["models"]["SMOTE"], result["models"]["ranvier fit"]
    assert (tutorial["precision"], tutorial["recall"]) == pytest.approx((0.0604, 0.9184), abs=0.005)
    assert ours["average_precision"] > 0.83


def assert_as_published(model):
    published = model["published"]
    assert (round(model["train"], 4), model["test"]) == (published["train"], published["test"])
    for ours, theirs in zip(model["losses"], published["losses"], strict=True):
        assert np.isfinite(ours) if theirs is None else ours == pytest.approx(theirs, abs=1e-5)


def test_initialization_gives_the_courses_figures(ranvier):
    result = ranvier("reproduce", "initialization", "--json").json
    for init in ("zeros", "random", "he"):
        assert_as_published(result["models"][init])
    assert Path(result["report"]).read_text().count("<img") == 4


def test_regularization_gives_the_courses_figures(ranvier, real_data):
    result = ranvier("reproduce", "regularization", "--data", real_data / "football", "--json").json
    assert_as_published(result["models"]["plain"])
    assert_as_published(result["models"]["l2"])
    assert result["models"]["dropout"]["test"] > result["models"]["plain"]["test"]


def test_regularization_says_when_its_rows_are_generated(ranvier):
    out = ranvier("reproduce", "regularization").out
    assert "These rows are generated" in out
    assert "passes on our network. With a fault planted in b1, it names b1." in out
