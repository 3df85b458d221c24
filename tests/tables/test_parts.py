"""Trees, SMOTE and figures against the libraries that define them."""

import lightgbm
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import average_precision_score

from ranvier.metrics import average_precision, share_interval
from ranvier.tables import trees
from ranvier.tables.resampling import Sample, resample


@pytest.mark.parametrize("classes", [2, 4])
def test_the_walk_gives_lightgbms_own_scores(classes, monkeypatch):
    rng, boosters, train = np.random.default_rng(0), [], lightgbm.train
    X = rng.normal(size=(1_003, 5)).round(1)
    y = np.digitize(X[:, 0] * X[:, 1] + X[:, 2], np.linspace(-1, 1, classes - 1))
    X[:, :2][rng.random((len(X), 2)) < 0.2] = np.nan

    def spy(*arguments, **options):
        boosters.append(train(*arguments, **options))
        return boosters[-1]

    monkeypatch.setattr(lightgbm, "train", spy)
    sample = Sample(X, y, np.ones(len(y)), np.zeros(5, int))
    forests = trees.Forest.learn(sample, [{"rounds": 5}, {"rounds": 20}], seed=0, threads=1)
    new = np.where(rng.random(X.shape) < 0.1, np.nan, X)
    for rounds, logits in zip([5, 20], trees.Forest.answer(forests, new, 2), strict=True):
        expected = boosters[0].predict(new, raw_score=True, num_iteration=rounds)
        assert_allclose(logits.squeeze(), expected, atol=1e-12)


def test_smote_blends_numbers_and_copies_categories_and_blanks():
    rare = [[0, 0, 1], [10, 2, np.nan], [20, 2, 3]]
    matrix, labels = np.array([[99, 1, 5]] * 200 + rare), np.arange(203) // 200
    balanced = resample(Sample(matrix, labels, np.ones(203), np.array([0, 3, 0])), "smote", 0)
    made = balanced.matrix[203:]
    assert np.bincount(balanced.labels).tolist() == [200, 200]
    assert len(set(made[:, 0])) == 197
    assert 0 < made[:, 0].min() < made[:, 0].max() < 20
    assert set(made[:, 1]) == {0, 2}
    assert 0 < np.isnan(made[:, 2]).mean() < 1


@pytest.mark.parametrize("seed", range(5))
def test_average_precision_with_ties(seed):
    rng = np.random.default_rng(seed)
    score, positive = rng.integers(0, 2 + 20 * seed, 200) / 7, rng.random(200) < 0.2
    assert average_precision(positive, score) == pytest.approx(
        average_precision_score(positive, score)
    )


@pytest.mark.parametrize(("hits", "trials"), [(0, 5), (3, 10), (990, 1_000)])
def test_wilsons_interval(hits, trials):
    expected = stats.binomtest(hits, trials).proportion_ci(method="wilson")
    assert_allclose(share_interval(hits, trials), expected, atol=1e-6)
