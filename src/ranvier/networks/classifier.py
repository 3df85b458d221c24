"""A network as a scikit-learn classifier."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ranvier import inputs, store
from ranvier.arrays import Array, Floats
from ranvier.cores import count_threads
from ranvier.errors import InputError
from ranvier.files import PathLike
from ranvier.networks import cpu, initialisers, records
from ranvier.networks.backend import Examples, OptimizerState, Recipe, Response
from ranvier.networks.network import Dynamics, Network
from ranvier.networks.options import (
    FEWEST_EPOCHS,
    FEWEST_UPDATES,
    LEARNING_RATES,
    WEIGHT_DECAY,
    NetworkOptions,
)
from ranvier.networks.rows import as_rows, column_extremes, unusable_value
from ranvier.networks.scaling import Scaling, fit_scaling
from ranvier.networks.schedule import Plan
from ranvier.networks.training import History, Progress, Start, train
from ranvier.options import check_options, listed
from ranvier.readout import choices, log_probabilities
from ranvier.splits import as_seed, hold_out

MOST_WEIGHTS = 10**9


class LayerScore(NamedTuple):
    """A hidden layer on some rows. `accuracy` is its head's; under backpropagation it has none."""

    width: int
    firing_share: float
    accuracy: float | None


class NetworkClassifier(NetworkOptions, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """What the spiking and the plain classifier share."""

    classes_: Array
    positive_: int | None
    """Of two classes, the rarer one's place in `classes_`."""
    input_shape_: tuple[int, ...]
    network_: Network
    history_: History

    def _dynamics(self) -> Dynamics:
        raise NotImplementedError

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        watch: Mapping[str, tuple[ArrayLike, ArrayLike]] | None = None,
        progress: Callable[[Progress], None] | None = None,
    ) -> Self:
        """Train from the start on X[n, ...].

        `watch` names sets (X, y) whose accuracy goes to `history_`; they change nothing in the
        model. `progress` is called a few times a second. A fit that fails leaves the model as
        it was.
        """
        fresh = type(self)(**self.get_params())
        examples = fresh._begin(X, y, sample_weight, classes=None)
        watched = {name: fresh._examples(*rows) for name, rows in (watch or {}).items()}
        if self.early_stopping:
            kept, held = hold_out(examples.labels, self.validation_size, fresh._seed)
            watched["validation"], examples = examples.take(held), examples.take(kept)
        fresh._start_network(examples)
        outcome = train(
            fresh._start(examples),
            fresh._state,
            threads=self._threads(),
            watch=watched,
            progress=progress,
        )
        fresh.network_, fresh.history_ = outcome.network, outcome.history
        fresh._state = OptimizerState(rows_seen=outcome.state.rows_seen)
        return self._become(fresh)

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Make one pass over these rows, at a constant rate, from where the model stands.

        The first call sets the input's scaling and the `classes`, by default those in y.
        """
        if self.early_stopping:
            raise InputError("partial_fit makes one pass, so `early_stopping` must be off.")
        if hasattr(self, "network_"):
            model = self
            check_options(self)
            if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
                raise InputError(f"classes must stay the same as at first: {self.classes_}.")
            examples = self._training_examples(self._rows(X), y, sample_weight)
            column_extremes(examples.X, self._threads())
        else:
            model = type(self)(**self.get_params())
            examples = model._begin(X, y, sample_weight, classes)
            model._start_network(examples)
        start = model._start(examples)
        start = start._replace(plan=start.plan._replace(epochs=1, schedule="constant"))
        outcome = train(start, model._state, threads=self._threads())
        model.network_, model._state = outcome.network, outcome.state
        model.history_.loss += outcome.history.loss
        return self._become(model)

    def start(self, X: ArrayLike, y: ArrayLike, *, fitted: bool = False) -> Start:
        """Return what `fit` would begin with or, if `fitted`, any weights that the model has."""
        if fitted and hasattr(self, "network_"):
            return self._start(self._training_examples(self._rows(X), y, None))
        fresh = type(self)(**self.get_params())
        examples = fresh._begin(X, y, None, classes=None)
        fresh._start_network(examples)
        return fresh._start(examples)

    def _become(self, model: Self) -> Self:
        if not hasattr(model, "feature_names_in_"):
            self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(vars(model))
        return self

    def _begin(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, classes: ArrayLike | None
    ) -> Examples:
        """Learn the input's shape and the classes, and settle the seed."""
        check_options(self)
        rows = as_rows(self, X, first=True)
        labels = inputs.as_labels(y, len(rows))
        self.classes_ = inputs.as_classes(labels if classes is None else classes)
        self._seed = as_seed(self.random_state)
        self._state, self.history_ = OptimizerState(), History()
        examples = self._training_examples(rows, labels, sample_weight)
        self.positive_ = int(examples.labels.mean() <= 0.5) if len(self.classes_) == 2 else None
        return examples

    def _training_examples(self, rows: Array, y: ArrayLike, weight: ArrayLike | None) -> Examples:
        if self.shift and (rows.ndim not in (3, 4) or self.shift >= min(rows.shape[1:3])):
            raise InputError(
                f"`shift` {self.shift} needs images larger than that, as X[n, height, width] or "
                f"X[n, height, width, channels]; X has the shape {rows.shape}."
            )
        labels, weights = inputs.as_labels(y, len(rows)), inputs.as_weights(weight, len(rows))
        examples = Examples(rows, inputs.class_indices(labels, self.classes_), weights)
        if examples.labels.min() < 0:
            raise InputError(
                f"y has the label {labels[examples.labels.argmin()]}, which is not among the "
                "classes. Pass all of them to the first partial_fit."
            )
        return examples if weights.all() else examples.take(np.flatnonzero(weights))

    def _threads(self) -> int:
        return count_threads(self.n_jobs)

    def _rows(self, X: ArrayLike) -> Array:
        return as_rows(self, X, first=False)

    def _examples(self, X: ArrayLike, y: ArrayLike) -> Examples:
        rows = self._rows(X)
        labels = inputs.class_indices(inputs.as_labels(y, len(rows)), self.classes_)
        return Examples(rows, labels, np.ones(len(rows)))

    def _widths(self) -> tuple[int, ...]:
        outputs = 1 if len(self.classes_) == 2 else len(self.classes_)
        return (math.prod(self.input_shape_), *map(int, listed(self.hidden)), outputs)

    def _start_network(self, examples: Examples) -> None:
        widths, extremes = self._widths(), column_extremes(examples.X, self._threads())
        shapes = initialisers.layer_shapes(widths)
        if (weights := sum(map(math.prod, shapes))) > MOST_WEIGHTS:
            raise InputError(
                f"the network would have {weights:,} weights; the limit is {MOST_WEIGHTS:,}. "
                "Make `hidden` narrower."
            )
        random = np.random.RandomState(self._seed)
        head_shapes = [(width, widths[-1]) for width in widths[1:-1] if self.rule == "local"]
        self.network_ = Network(
            fit_scaling(examples.X, *extremes) if self.scale else Scaling.uniform(widths[0]),
            initialisers.draw_layers(self.init, shapes, self.dtype, random),
            initialisers.draw_layers(self.init, head_shapes, self.dtype, random),
            self._dynamics(),
        )
        if self.init == "auto":
            self.network_ = initialisers.calibrate(self.network_, examples.X)

    def _start(self, examples: Examples) -> Start:
        """Settle the options that are left to `auto`."""
        rows, rate = len(examples.X), LEARNING_RATES[self.optimizer]
        if self.optimizer == "adamw":
            # Adam moves each weight by about the rate, so a wide layer's sums move further.
            rate *= min(1, math.sqrt(128 / max(listed(self.hidden))))
        # A high threshold needs large weights, and the usual decay would silence the layers.
        usual_decay = WEIGHT_DECAY / max(1, self.network_.dynamics.neuron.threshold)
        recipe = Recipe(
            adam=self.optimizer == "adamw",
            weight_decay=usual_decay if self.weight_decay is None else self.weight_decay,
            l2=self.l2 / rows,
            dropout=self.dropout,
            batch_size=int(min(self.batch_size or rows, rows)),
            seed=self._seed,
        )
        batches = math.ceil(rows / recipe.batch_size)
        plan = Plan(
            epochs=int(self.epochs or max(FEWEST_EPOCHS, math.ceil(FEWEST_UPDATES / batches))),
            learning_rate=float(self.learning_rate or rate),
            schedule=self.schedule,
            shift=int(self.shift),
            patience=self.patience if self.early_stopping else None,
        )
        examples = examples._replace(weights=examples.weights / examples.weights.mean())
        return Start(self.network_, examples, recipe, plan)

    def _network(self) -> Network:
        """Return the fitted network with the present `readout`, which training does not use."""
        check_is_fitted(self)
        dynamics = self.network_.dynamics._replace(readout=self._dynamics().readout)
        return replace(self.network_, dynamics=dynamics)

    def _respond(self, X: ArrayLike, *, heads: bool = False) -> Response:
        network, rows = self._network(), self._rows(X)
        response = cpu.respond(network, rows, threads=self._threads(), heads=heads)
        if not np.isfinite(response.logits).all():
            raise unusable_value(rows)
        return response

    def predict(self, X: ArrayLike) -> Array:
        [logits] = self._respond(X).logits
        return self.classes_[choices(logits)]

    def predict_log_proba(self, X: ArrayLike) -> Floats:
        return log_probabilities(self._respond(X).logits[0])

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return [n, classes], in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def score_layers(self, X: ArrayLike, y: ArrayLike) -> list[LayerScore]:
        """Return each hidden layer's firing share on these rows, and its head's accuracy."""
        check_is_fitted(self)
        labels = self._examples(X, y).labels
        logits, firing = self._respond(X, heads=True)
        accuracy = np.mean(choices(logits[:-1]) == labels, axis=1).tolist() or [None] * len(firing)
        return list(
            map(LayerScore, self.network_.widths[1:], firing.tolist(), accuracy, strict=True)
        )

    def potentials(self, X: ArrayLike) -> list[Floats]:
        """Return each hidden layer's potentials before reset, as [n, steps, width]."""
        check_is_fitted(self)
        rows = self._rows(X)
        column_extremes(rows, self._threads())
        return cpu.potentials(self.network_, rows)

    @property
    def loss_curve_(self) -> list[float]:
        """Each epoch's mean loss, taken before each update, with the L2 term."""
        return self.history_.loss

    @property
    def n_iter_(self) -> int:
        return len(self.history_.loss)

    @property
    def coefs_(self) -> list[Floats]:
        """Each layer's weights as [inputs, outputs]. The first acts on the scaled input."""
        return [layer.weights for layer in self.network_.layers]

    @property
    def intercepts_(self) -> list[Floats]:
        return [layer.bias for layer in self.network_.layers]

    def save(self, path: PathLike) -> None:
        """Write the model to a file that `ranvier.load` reads."""
        store.write(path, self.to_record())

    def to_record(self) -> store.Record:
        options, (description, arrays) = self.get_params(), records.to_record(self._network())
        header = {
            "model": type(self).__name__,
            "options": options | {"random_state": self._seed},
            "classes": store.pack_labels(self.classes_),
            "positive": self.positive_,
            "columns": getattr(self, "feature_names_in_", None),
            "input_shape": self.input_shape_,
            "network": description,
            "history": asdict(self.history_),
            "rows_seen": self._state.rows_seen,
        }
        return store.Record(header, arrays)

    @classmethod
    def from_record(cls, record: store.Record) -> Self:
        header = record.header
        model = cls(**header["options"] | {"hidden": tuple(listed(header["options"]["hidden"]))})
        check_options(model)
        model.classes_ = store.unpack_labels(header["classes"])
        model.positive_ = (0, 1)[header["positive"]] if len(model.classes_) == 2 else None
        model.input_shape_ = tuple(header["input_shape"])
        model.n_features_in_, *_, outputs = model._widths()
        if header["columns"]:
            model.feature_names_in_ = np.array(header["columns"], object)
        network = store.Record(header["network"], record.arrays)
        model.network_ = records.from_record(network, model.n_features_in_, outputs)
        model.history_ = History(**header["history"])
        model._seed, model._state = model.random_state, OptimizerState(None, 0, header["rows_seen"])
        return model
