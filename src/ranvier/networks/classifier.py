"""A network as a scikit-learn classifier."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from numbers import Integral
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from ranvier import inputs, store
from ranvier.arrays import Array, Floats
from ranvier.cores import count_threads
from ranvier.data.preparation import (
    Preparation,
    describe,
    event_pairs,
    from_description,
    prepare,
    prepared,
    raw_items,
)
from ranvier.data.recordings import Recordings
from ranvier.errors import InputError
from ranvier.files import PathLike
from ranvier.networks import records
from ranvier.networks.backend import Examples, OptimizerState, Response, Rows
from ranvier.networks.backends import Backend, is_distributed, open_backend, training_backend
from ranvier.networks.checkpoints import Checkpoint
from ranvier.networks.network import AnyNetwork, Dynamics, TorchNetwork
from ranvier.networks.options import (
    FORWARD_FORWARD,
    Defaults,
    NetworkOptions,
    SpikingOptions,
    defaults_for,
)
from ranvier.networks.rows import as_rows, as_series, check_finite, unusable_value
from ranvier.networks.starting import check_images, first_network, settle
from ranvier.networks.teaching import Teaching
from ranvier.networks.training import History, Progress, Start, train
from ranvier.options import check_options, listed
from ranvier.readout import choices, log_probabilities
from ranvier.splits import as_seed, hold_out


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
    network_: AnyNetwork
    history_: History
    preparation_: Preparation | None
    """How files or events become rows, if it was fitted on those."""

    def _dynamics(self) -> Dynamics:
        raise NotImplementedError

    def fit(
        self,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        X_unlabelled: Any = None,
        soft_labels: ArrayLike | None = None,
        *,
        watch: Mapping[str, tuple[ArrayLike, ArrayLike]] | None = None,
        progress: Callable[[Progress], None] | None = None,
        checkpoint: PathLike | Checkpoint | None = None,
    ) -> Self:
        """Train from the start on X[n, ...], on time series, on event arrays or on files.

        The network labels `X_unlabelled` itself. `soft_labels[n, classes]` replace y as targets.
        `watch` names sets (X, y) whose accuracy goes to `history_`; they change nothing in the
        model. `progress` is called a few times a second. Long training keeps its state in the
        file `checkpoint`, and goes on from that. A fit that fails leaves the model as it was.
        """
        if checkpoint and not isinstance(self.random_state, Integral):
            raise InputError("a checkpoint needs a whole number as `random_state`.")
        if checkpoint is not None and not isinstance(checkpoint, Checkpoint):
            checkpoint = Checkpoint(checkpoint)
        if y is None and (pairs := event_pairs(X)):
            X, y = map(list, zip(*pairs, strict=True))
        fresh = type(self)(**self.get_params())
        examples = fresh._begin(X, y, sample_weight, None, soft_labels)
        unlabelled = None if X_unlabelled is None else fresh.check_rows(X_unlabelled)
        watched = {name: fresh._examples(*rows) for name, rows in (watch or {}).items()}
        if self.early_stopping:
            kept, held = hold_out(examples.labels, self.validation_size, fresh._seed)
            watched["validation"], examples = examples.take(held), examples.take(kept)
        fresh._start_network(examples)
        outcome = train(
            fresh._start(examples, unlabelled),
            fresh._state,
            watch=watched,
            progress=progress,
            checkpoint=checkpoint,
        )
        fresh.network_, fresh.history_ = outcome.network, outcome.history
        fresh._state = OptimizerState(rows_seen=outcome.state.rows_seen)
        return self._become(fresh)

    def partial_fit(
        self,
        X: Any,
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
            now, network = self._settled(), self.network_
            fitted = (list(network.widths[1:]), network.rule, network.dynamics.neuron)
            if (listed(now.hidden), now.rule, self._dynamics().neuron) != fitted:
                raise InputError("`hidden`, `rule` or the neuron has changed, so call fit anew.")
            if classes is not None and not np.array_equal(np.unique(classes), self.classes_):
                raise InputError(f"classes must stay the same as at first: {self.classes_}.")
            examples = self._training_examples(self.check_rows(X), y, sample_weight)
        else:
            model = type(self)(**self.get_params())
            examples = model._begin(X, y, sample_weight, classes)
            model._start_network(examples)
        start = model._start(examples)
        start = start._replace(
            plan=start.plan._replace(epochs=1, schedule="constant", early_steps=None)
        )
        outcome = train(start, model._state)
        model.network_, model._state = outcome.network, outcome.state
        model.history_.loss += outcome.history.loss
        return self._become(model)

    def start(self, X: Any, y: ArrayLike, *, fitted: bool = False) -> Start:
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
        self,
        X: Any,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None,
        classes: ArrayLike | None,
        soft_labels: ArrayLike | None = None,
    ) -> Examples:
        """Learn the input's shape and the classes, and settle the seed."""
        check_options(self)
        X, self.preparation_ = prepared(X, None)
        self._is_temporal = isinstance(X, Recordings) or getattr(self, "temporal", False)
        if self._is_temporal and not isinstance(self, SpikingOptions):
            raise InputError("recordings need a spiking network: use `model` spiking.")
        rows = self._rows(X, first=True)
        labels = inputs.as_labels(y, len(rows))
        self.classes_ = inputs.as_classes(labels if classes is None else classes)
        training_backend(self._settled(), spiking=isinstance(self, SpikingOptions))
        # Processes that train together must draw the same numbers.
        self._seed = as_seed(self.random_state or 0 if is_distributed() else self.random_state)
        self._state, self.history_ = OptimizerState(), History()
        examples = self._training_examples(rows, labels, sample_weight, soft_labels)
        self.positive_ = int(examples.labels.mean() <= 0.5) if len(self.classes_) == 2 else None
        return examples

    def _training_examples(
        self,
        rows: Rows,
        y: ArrayLike,
        weight: ArrayLike | None,
        soft_labels: ArrayLike | None = None,
    ) -> Examples:
        check_images(self._settled(), rows.shape)
        labels, weights = inputs.as_labels(y, len(rows)), inputs.as_weights(weight, len(rows))
        examples = Examples(rows, inputs.class_indices(labels, self.classes_), weights)
        if soft_labels is not None:
            shares = inputs.as_soft_labels(soft_labels, len(rows), len(self.classes_))
            examples = examples._replace(targets=np.stack([shares, shares], axis=1))
        if examples.labels.min() < 0:
            raise InputError(
                f"y has the label {labels[examples.labels.argmin()]}, which is not among the "
                "classes. Pass all of them to the first partial_fit."
            )
        return examples if weights.all() else examples.take(np.flatnonzero(weights))

    def _threads(self) -> int:
        return count_threads(self.n_jobs)

    def _rows(self, X: Any, *, first: bool = False) -> Rows:
        if items := raw_items(X):
            if not self.preparation_:
                raise InputError(
                    "this model was fitted on arrays, so it cannot read files or events."
                )
            X, _ = prepare(items, self.preparation_)
        return (as_series if self._is_temporal else as_rows)(self, X, first=first)

    def check_rows(self, X: Any) -> Rows:
        """Return X checked and prepared, as an array or as recordings."""
        check_finite(rows := self._rows(X), self._threads())
        return rows

    def _examples(self, X: Any, y: ArrayLike) -> Examples:
        rows = self._rows(X)
        labels = inputs.class_indices(inputs.as_labels(y, len(rows)), self.classes_)
        return Examples(rows, labels, np.ones(len(rows)))

    def _defaults(self) -> Defaults:
        spiking = isinstance(self, SpikingOptions)
        usual = defaults_for(
            self.architecture, self.rule, spiking=spiking, temporal=self._is_temporal
        )
        # Grey images are mostly writing, which must not be mirrored.
        shape = (*getattr(self, "input_shape_", ()), 1, 1, 1)
        return usual._replace(
            flip=usual.flip and shape[2] == 3, shift=usual.shift * min(shape[:2]) // 32
        )

    def _settled(self) -> Any:
        """Return the options, with the defaults that follow the architecture filled in."""
        given = {name: value for name, value in self.get_params().items() if value is not None}
        every = {"trace": False, "recurrent": False} | self.get_params()
        own = self._defaults()._asdict() | given | {"temporal": self._is_temporal}
        return SimpleNamespace(**every | own)

    def _backend(self, *, training: bool) -> Backend:
        """A dense network answers on Numba, however it was trained, unless told otherwise."""
        if training:
            name = training_backend(self._settled(), spiking=isinstance(self, SpikingOptions))
        else:
            is_asked = self.backend == "torch" or self.device not in ("auto", "cpu")
            name = "torch" if is_asked or isinstance(self.network_, TorchNetwork) else "numba"
        return open_backend(name, self.device, self._threads())

    def _outputs(self) -> int:
        return 1 if len(self.classes_) == 2 else len(self.classes_)

    def _start_network(self, examples: Examples) -> None:
        self.network_ = first_network(
            self._settled(),
            self._dynamics(),
            examples.X,
            self._threads(),
            self._outputs(),
            self._seed,
        )

    def _start(self, examples: Examples, unlabelled: Rows | None = None) -> Start:
        counts = len(examples.X), 0 if unlabelled is None else len(unlabelled)
        if self.rule in FORWARD_FORWARD and (counts[1] or examples.targets is not None):
            raise InputError(f"`rule` {self.rule} takes neither unlabelled rows nor soft labels.")
        recipe, plan = settle(self._settled(), self.network_, *counts, self._seed)
        teaching = Teaching(self.feedback, unlabelled)
        examples = examples._replace(weights=examples.weights / examples.weights.mean())
        return Start(self.network_, examples, recipe, plan, self._backend(training=True), teaching)

    def network(self) -> AnyNetwork:
        """Return the fitted network with the present `readout`, which training does not use."""
        check_is_fitted(self)
        dynamics = self.network_.dynamics._replace(readout=self._dynamics().readout)
        return replace(self.network_, dynamics=dynamics)

    def _respond(self, X: Any, *, heads: bool = False) -> Response:
        network, rows = self.network(), self._rows(X)
        response = self._backend(training=False).respond(network, rows, heads=heads)
        if not np.isfinite(response.logits).all():
            raise unusable_value(rows)
        return response

    def predict(self, X: Any) -> Array:
        [logits] = self._respond(X).logits
        return self.classes_[choices(logits)]

    def predict_log_proba(self, X: Any) -> Floats:
        return log_probabilities(self._respond(X).logits[0])

    def predict_proba(self, X: Any) -> Floats:
        """Return [n, classes], in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def score_layers(self, X: Any, y: ArrayLike) -> list[LayerScore]:
        """Return each hidden layer's firing share on these rows, and its head's accuracy."""
        check_is_fitted(self)
        rows, labels, *_ = self._examples(X, y)
        logits, firing = self._respond(rows, heads=True)
        accuracy = np.mean(choices(logits[:-1]) == labels, axis=1).tolist() or [None] * len(firing)
        return list(
            map(LayerScore, self.network_.widths[1:], firing.tolist(), accuracy, strict=True)
        )

    def potentials(self, X: Any) -> list[Floats]:
        """Return each hidden layer's potentials before reset, as [n, steps, width].

        A ResNet's are [n, steps, height, width, channels].
        """
        check_is_fitted(self)
        rows = self.check_rows(X)
        return self._backend(training=False).potentials(self.network_, rows)

    @property
    def options_(self) -> dict[str, Any]:
        """The parameters, with the defaults that follow the architecture filled in."""
        check_is_fitted(self)
        return {name: getattr(self._settled(), name) for name in self.get_params()}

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
        return self.network_.matrices

    @property
    def intercepts_(self) -> list[Floats]:
        if isinstance(self.network_, TorchNetwork):
            raise AttributeError("this network keeps its biases in network_.arrays")
        return [layer.bias for layer in self.network_.layers]

    def save(self, path: PathLike) -> None:
        """Write the model to a file that `ranvier.load` reads."""
        store.write(path, self.to_record())

    def to_record(self) -> store.Record:
        options, (description, arrays) = self.get_params(), records.to_record(self.network())
        header = {
            "model": type(self).__name__,
            "options": options | {"random_state": self._seed},
            "classes": store.pack_labels(self.classes_),
            "positive": self.positive_,
            "columns": getattr(self, "feature_names_in_", None),
            "input_shape": self.input_shape_,
            "preparation": self.preparation_ and describe(self.preparation_),
            "network": description,
            "history": asdict(self.history_),
            "rows_seen": self._state.rows_seen,
        }
        return store.Record(header, arrays)

    @classmethod
    def from_record(cls, record: store.Record) -> Self:
        header = record.header
        # The file may be opened where the device that trained it is not.
        model = cls(**header["options"] | {"backend": "auto", "device": "auto"})
        model.hidden = None if model.hidden is None else tuple(listed(model.hidden))
        check_options(model)
        model.classes_ = store.unpack_labels(header["classes"])
        model.positive_ = (0, 1)[header["positive"]] if len(model.classes_) == 2 else None
        model.input_shape_ = tuple(header["input_shape"])
        model.n_features_in_ = math.prod(model.input_shape_)
        if header["columns"]:
            model.feature_names_in_ = np.array(header["columns"], object)
        network = store.Record(header["network"], record.arrays)
        model.network_ = records.from_record(network, model.input_shape_, model._outputs())
        model._is_temporal, described = model.network_.dynamics.temporal, header.get("preparation")
        model.preparation_ = described and from_description(described)
        model.history_ = History(**header["history"])
        model._seed, model._state = (
            model.random_state,
            OptimizerState(rows_seen=header["rows_seen"]),
        )
        return model
