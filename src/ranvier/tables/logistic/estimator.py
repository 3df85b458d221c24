"""L1 logistic regression as a scikit-learn classifier."""

from typing import Any, Self, final

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit, log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ranvier import inputs, store
from ranvier.arrays import Array, Floats, Integers
from ranvier.cores import count_threads
from ranvier.errors import InputError
from ranvier.files import PathLike
from ranvier.options import check_options, documented, listed
from ranvier.readout import choices, log_probabilities
from ranvier.splits import as_seed, check_folds, spread_rows
from ranvier.tables.logistic.loss import Matrix
from ranvier.tables.logistic.path import solve_path
from ranvier.tables.options import LogisticOptions


def class_paths(
    X: Matrix, labels: Integers, weights: Floats, Cs: list[float], tol: float, threads: int
) -> tuple[Floats, Floats]:
    """Return coefs[Cs, outputs, features] and intercepts[Cs, outputs]: each class against the rest.

    Two classes share one output.
    """
    outputs = range(labels.max() + 1) if labels.max() > 1 else [1]
    paths = [solve_path(X, labels == label, weights, Cs, tol, threads) for label in outputs]
    coefs, intercepts = (np.stack(parts, axis=1) for parts in zip(*paths, strict=True))
    return coefs, intercepts


def class_log_probabilities(scores: Floats) -> Floats:
    """Turn scores[rows, outputs] into [rows, classes], whose probabilities sum to one."""
    return log_probabilities(scores) if scores.shape[1] == 1 else log_softmax(log_expit(scores), 1)


@final
@documented
class SparseLogistic(LogisticOptions, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Logistic regression that minimises |w|_1 + C * the sum of log losses, with a free intercept.

    X is dense or sparse, and is not scaled. With more than two classes, each is fitted against
    the rest.
    """

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        check_options(self)
        matrix = inputs.as_matrix(X)
        labels = inputs.as_labels(y, matrix.shape[0])
        classes, weights = inputs.as_classes(labels), inputs.as_weights(sample_weight, len(labels))
        indices, Cs = inputs.class_indices(labels, classes), sorted(map(float, listed(self.C)))
        if len(Cs) > 1:
            check_folds(indices, classes.tolist(), self.folds, "y")
            Cs = Cs[: 1 + int(self._held_out_losses(matrix, indices, weights, Cs).argmin())]
        coefs, intercepts = self._paths(matrix, indices, weights, Cs)
        validate_data(self, X if hasattr(X, "columns") else matrix, skip_check_array=True)
        self.classes_, self.C_, self.coef_, self.intercept_ = (
            classes,
            Cs[-1],
            coefs[-1],
            intercepts[-1],
        )
        return self

    def _paths(
        self, X: Matrix, labels: Integers, weights: Floats, Cs: list[float]
    ) -> tuple[Floats, Floats]:
        return class_paths(X, labels, weights, Cs, self.tol, count_threads(self.n_jobs))

    def _held_out_losses(
        self, X: Matrix, labels: Integers, weights: Floats, Cs: list[float]
    ) -> Floats:
        folds = (spread_rows(labels, as_seed(self.random_state)) * self.folds).astype(int)
        losses = np.zeros(len(Cs))
        for held in folds == np.arange(self.folds)[:, None]:
            path, X_held = self._paths(X[~held], labels[~held], weights[~held], Cs), X[held]
            for index, (coef, intercept) in enumerate(zip(*path, strict=True)):
                logs = class_log_probabilities(X_held @ coef.T + intercept)
                losses[index] -= weights[held] @ logs[np.arange(len(logs)), labels[held]]
        return losses

    def _scores(self, X: Any) -> Floats:
        check_is_fitted(self)
        matrix = inputs.as_matrix(X)
        with inputs.as_input_errors():
            named = X if hasattr(X, "columns") else matrix
            validate_data(self, named, reset=False, skip_check_array=True)
        with np.errstate(invalid="ignore", over="ignore"):
            scores: Floats = matrix @ self.coef_.T + self.intercept_
        if not np.isfinite(scores).all():
            raise InputError("X has NaN or infinite values. Fill in or remove them.")
        return scores

    def decision_function(self, X: Any) -> Floats:
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        chosen = choices(self._scores(X))
        return self.classes_[chosen]

    def predict_log_proba(self, X: Any) -> Floats:
        return class_log_probabilities(self._scores(X))

    def predict_proba(self, X: Any) -> Floats:
        return np.exp(self.predict_log_proba(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def save(self, path: PathLike) -> None:
        """Write the model to a file that `ranvier.load` reads."""
        check_is_fitted(self)
        header = {
            "model": "SparseLogistic",
            "options": self.get_params() | {"random_state": as_seed(self.random_state)},
            "classes": store.pack_labels(self.classes_),
            "columns": getattr(self, "feature_names_in_", None),
            "C": self.C_,
        }
        store.write(path, store.Record(header, {"coef": self.coef_, "intercept": self.intercept_}))

    @classmethod
    def from_record(cls, record: store.Record) -> Self:
        model = cls(**record.header["options"])
        model.classes_, model.C_ = store.unpack_labels(record.header["classes"]), record.header["C"]
        outputs = 1 if len(model.classes_) == 2 else len(model.classes_)
        model.n_features_in_ = record.arrays["coef"].shape[-1]
        model.coef_ = record.take("coef", (outputs, model.n_features_in_))
        model.intercept_ = record.take("intercept", (outputs,))
        if record.header["columns"]:
            model.feature_names_in_ = np.array(record.header["columns"], object)
        return model
