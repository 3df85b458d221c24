"""The solver against the optimality conditions and against scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import parametrize_with_checks

from ranvier import InputError, SparseLogistic, l1_logistic_path, load


def problem(rows, features, seed=0, density=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features)) * (rng.random((rows, features)) < density)
    score = X[:, :5] @ rng.normal(size=min(5, features)) * 2 - 1
    y = (score > rng.logistic(size=rows)).astype(int)
    y[:2] = 0, 1
    return (X if density == 1 else sparse.csr_array(X)), y, rng.uniform(0, 2, rows)


def objective(X, y, C, coef, intercept, weights=1):
    losses = np.logaddexp(0, (1 - 2 * y) * (X @ coef + intercept))
    return np.abs(coef).sum() + C * np.sum(weights * losses)


@pytest.mark.parametrize(
    ("rows", "features", "density"),
    [
        (7, 1, 1),
        (500, 16, 1),
        (333, 17, 1),
        (70_001, 9, 1),
        (60, 700, 1),
        (900, 300, 1),
        (801, 40, 0.1),
        (2_000, 3_000, 0.1),
    ],
)
def test_the_optimality_conditions_hold(rows, features, density):
    X, y, weights = problem(rows, features, density=density)
    Cs = [3, 0.02, 0.3]
    path = l1_logistic_path(X, y, Cs, sample_weight=weights, tol=1e-9)
    for C, coef, intercept in zip(Cs, *path, strict=True):
        error = C * weights * (expit(X @ coef + intercept) - y)
        assert abs(error.sum()) < 1e-3
        assert np.abs(error @ X).max() <= 1 + 1e-3
        assert_allclose((error @ X)[coef != 0], -np.sign(coef[coef != 0]), atol=1e-3)
    alone = l1_logistic_path(X, y, Cs, sample_weight=weights, tol=1e-9, n_jobs=1)
    assert_array_equal(alone[0], path[0])


@pytest.mark.parametrize("tol", [1e-2, 1e-6])
def test_it_agrees_with_scikit_learn_within_the_certified_share(tol):
    X, y, _ = problem(300, 12)
    peer = LogisticRegression(alpha=5, l1_ratio=1, solver="saga", tol=1e-10, max_iter=10_000)
    best = objective(X, y, 0.2, peer.fit(X, y).coef_[0], peer.intercept_[0])
    [coef], [intercept] = l1_logistic_path(X, y, [0.2], tol=tol)
    assert best * (1 - 1e-9) <= objective(X, y, 0.2, coef, intercept) <= best * (1 + tol)


AWKWARD = {
    "copied columns": lambda X, y: np.hstack([X, X, -X]),
    "constant columns": lambda X, y: np.hstack([X, np.ones_like(X), np.zeros_like(X)]),
    "far from zero": lambda X, y: X + 1e5,
    "mixed units": lambda X, y: X * np.logspace(-4, 5, X.shape[1]),
    "separable": lambda X, y: np.column_stack([X, y]),
    "an outlier": lambda X, y: np.vstack([X[:1] * 1e6, X[1:]]),
    "column order": lambda X, y: np.asfortranarray(X, np.float32),
}


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_columns_are_certified(kind, form):
    X, y, _ = problem(400, 6)
    X = AWKWARD[kind](X, y)
    coefs, intercepts = l1_logistic_path(form(X), y, [0.01, 1, 100])  # A warning would fail.
    assert np.mean((X @ coefs[-1] + intercepts[-1] > 0) == y) > 0.7


def test_a_weight_is_a_number_of_copies():
    X, y, _ = problem(200, 5)
    copies = np.arange(200) % 3
    weighted = SparseLogistic(tol=1e-10).fit(X, y, copies)
    repeated = SparseLogistic(tol=1e-10).fit(X.repeat(copies, axis=0), y.repeat(copies))
    assert_allclose(weighted.coef_, repeated.coef_, atol=1e-5)


def test_cross_validation_picks_a_strong_penalty_for_noise_and_not_for_signal():
    X, y, _ = problem(400, 30)
    model = SparseLogistic(C=[1e-3, 0.3, 1e3])
    assert model.fit(X, y).C_ == 0.3
    assert model.fit(X, np.roll(y, 1)).C_ == 1e-3


def test_many_classes_and_the_model_file(digits, tmp_path):
    X, y, X_test, y_test = (part.reshape(len(part), -1).squeeze() for part in digits)
    SparseLogistic(C=0.1).fit(X, y).save(tmp_path / "m")
    assert load(tmp_path / "m").score(X_test, y_test) > 0.94


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("rows", "value"), [(50, np.nan), (50, np.inf), (70_000, np.nan)])
def test_values_that_are_not_finite_are_refused(rows, value, form):
    X, y, _ = problem(rows, 40)
    X[-2, -1] = value
    with pytest.raises(InputError, match="NaN or infinite"):
        l1_logistic_path(form(X), y, [1e-4])


@parametrize_with_checks([SparseLogistic(tol=1e-12)])
def test_scikit_learn_contract(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)
