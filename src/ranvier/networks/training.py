"""The one training loop: shuffling, the schedule, curves, early stopping and progress."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from ranvier.arrays import Floats, Integers
from ranvier.errors import DivergenceError
from ranvier.networks.backend import Examples, OptimizerState, Recipe, Tally, steps_of
from ranvier.networks.backends import Backend
from ranvier.networks.checkpoints import Checkpoint, Snapshot
from ranvier.networks.network import AnyNetwork
from ranvier.networks.schedule import Batcher, Plan
from ranvier.networks.teaching import ROWS_A_PASS, Teacher, Teaching
from ranvier.readout import choices, log_probabilities

# A slice is the work between two looks at the loss and the progress bar: a fraction of a second.
_PRODUCTS_A_SLICE = 2**36
_ROWS_A_SLICE = 2**18
_MOST_CURVE_POINTS = 100
_BLOW_UP = 10


class Progress(NamedTuple):
    """How far training has come, with the latest loss."""

    epochs_done: float
    epochs: int
    loss: float


@dataclass
class History:
    """What training recorded."""

    loss: list[float] = field(default_factory=list)
    """For each epoch, the output layer's mean loss before each update, L2 included."""
    watched_epochs: list[int] = field(default_factory=list)
    accuracy: dict[str, list[float]] = field(default_factory=dict)
    """For each watched set of rows, its accuracy after each of `watched_epochs`."""


class Start(NamedTuple):
    """All that a run of training begins with."""

    network: AnyNetwork
    examples: Examples
    recipe: Recipe
    plan: Plan
    backend: Backend
    teaching: Teaching = Teaching()


class Outcome(NamedTuple):
    network: AnyNetwork
    state: OptimizerState
    history: History


class Score(NamedTuple):
    """Ordered so that more is better; the likelihood settles ties."""

    accuracy: float
    log_likelihood: float


def score(network: AnyNetwork, examples: Examples, backend: Backend) -> Score:
    """A label of -1 stands for a class that the network does not know."""
    [logits] = backend.respond(network, examples.X).logits
    own = log_probabilities(logits)[np.arange(len(logits)), examples.labels]
    right = choices(logits) == examples.labels
    return Score(*(float(np.average(values, weights=examples.weights)) for values in (right, own)))


def train(
    start: Start,
    state: OptimizerState,
    *,
    watch: Mapping[str, Examples] = MappingProxyType({}),
    progress: Callable[[Progress], None] | None = None,
    checkpoint: Checkpoint | None = None,
) -> Outcome:
    """Train for the plan's epochs, or until its patience ends and then return the best network."""
    course = (*start[1:4], start.backend.name, start.teaching, list(watch.items()))
    run = _Run(start, state, watch, checkpoint.open(start.network, course) if checkpoint else None)
    while not run.is_over:
        run.learn(progress)
        if checkpoint and checkpoint.is_due(at_end=run.is_over):
            checkpoint.write(run.snapshot())
    return run.outcome()


class _Best(NamedTuple):
    score: Score
    epoch: int
    network: AnyNetwork


class _Run:
    def __init__(
        self,
        start: Start,
        state: OptimizerState,
        watch: Mapping[str, Examples],
        snapshot: Snapshot | None,
    ) -> None:
        network, examples, self._recipe, plan, self._backend, teaching = start
        self._plan, self._watch, self._rows = plan, watch, len(examples.X)
        classes, seed = max(2, network.outputs), self._recipe.seed
        self._history = History(accuracy={name: [] for name in watch})
        self._batcher = Batcher(plan, self._rows, self._recipe.batch_size, (seed, state.rows_seen))
        self._guard = _DivergenceGuard(classes, plan)
        self._best: _Best | None = None
        if snapshot:
            (network, *best), state, notes = snapshot
            self._history, self._batcher.state = History(**notes["history"]), notes["batcher"]
            self._guard.first, self._guard.peak = notes["losses"]
            if best:
                self._best = _Best(Score(*notes["best"][0]), notes["best"][1], *best)
        self._trainer = self._backend.trainer(network, examples, self._recipe, state)
        products = network.size * int(steps_of(network.dynamics.steps, examples.X).mean())
        self._rows_a_slice = min(_ROWS_A_SLICE, _PRODUCTS_A_SLICE // products)
        self._teacher = None
        if teaching.feedback or teaching.unlabelled is not None:
            self._teacher = Teacher(teaching, examples, classes, seed)
            self._rows_a_slice = min(self._rows_a_slice, ROWS_A_PASS)
        self._stride = 1 if plan.patience else math.ceil(plan.epochs / _MOST_CURVE_POINTS)

    @property
    def _done(self) -> int:
        return len(self._history.loss)

    @property
    def is_over(self) -> bool:
        is_stale = self._best and self._done - self._best.epoch == self._plan.patience
        return bool(is_stale) or self._done == self._plan.epochs

    def learn(self, progress: Callable[[Progress], None] | None) -> None:
        """Run one epoch, or as many as make a slice, and look at the watched rows if it is time."""
        plan, rows, done = self._plan, self._rows, self._done
        steps = plan.early_steps if done < plan.early_epochs else None
        epochs = min(
            # A teacher's targets must not depend on when the watched rows are looked at.
            1 if self._teacher else max(1, self._rows_a_slice // rows),
            self._stride - done % self._stride if self._watch else plan.epochs,
            (plan.early_epochs if steps else plan.epochs) - done,
        )
        losses, seen = [], done * rows
        for batches in self._batcher.deal(epochs, self._rows_a_slice):
            taught = batches._replace(steps=steps)
            if self._teacher:
                network = _with_steps(self._trainer.network, steps)
                taught = self._teacher.teach(taught, network, self._backend, seen)
            summed = _summed_losses(self._trainer.learn(taught), taught.sizes, self._recipe)
            losses.append(summed * (batches.sizes / taught.sizes))
            seen += len(batches.rows)
            self._guard.note(losses[-1] / batches.sizes, epoch=math.ceil(seen / rows))
            if progress:
                latest = float(losses[-1].sum()) / len(batches.rows)
                progress(Progress(seen / rows, plan.epochs, latest))
        by_epoch = np.concatenate(losses).reshape(epochs, -1).sum(axis=1)
        self._history.loss += (by_epoch / rows).tolist()
        if self._watch and (self._done % self._stride == 0 or self._done == plan.epochs):
            self._look(_with_steps(self._trainer.network, None if plan.patience else steps))

    def _look(self, network: AnyNetwork) -> None:
        scores = {name: score(network, rows, self._backend) for name, rows in self._watch.items()}
        self._history.watched_epochs.append(self._done)
        for name, (accuracy, _) in scores.items():
            self._history.accuracy[name].append(accuracy)
        if self._plan.patience and (not self._best or scores["validation"] > self._best.score):
            self._best = _Best(scores["validation"], self._done, network)

    def snapshot(self) -> Snapshot:
        notes = {
            "history": vars(self._history),
            "batcher": self._batcher.state,
            "losses": [self._guard.first, self._guard.peak],
            "best": self._best and self._best[:2],
        }
        best = [self._best.network] if self._best else []
        return Snapshot([self._trainer.network, *best], self._trainer.state, notes)

    def outcome(self) -> Outcome:
        epoch, network = self._best[1:] if self._best else (self._done, self._trainer.network)
        self._guard.approve(network, self._history.loss[epoch - 1], epoch=self._done)
        return Outcome(network, self._trainer.state, self._history)


def _with_steps(network: AnyNetwork, steps: int | None) -> AnyNetwork:
    return replace(network, dynamics=network.dynamics._replace(steps=steps)) if steps else network


def _summed_losses(tally: Tally, sizes: Integers, recipe: Recipe) -> Floats:
    """Return each batch's loss, summed over its rows; NaN if a head's is not finite."""
    with np.errstate(invalid="ignore", over="ignore"):
        penalty = recipe.l2 / 2 * tally.squares * sizes
        return np.where(np.isfinite(tally.loss).all(axis=1), tally.loss[:, -1] + penalty, np.nan)


class _DivergenceGuard:
    """Refuses a run whose numbers overflow, or whose loss explodes and never recovers."""

    def __init__(self, classes: int, plan: Plan) -> None:
        self._chance, self._plan = math.log(classes), plan
        self.first: float | None = None
        self.peak = 0.0

    def note(self, batch_losses: Floats, epoch: int) -> None:
        if not np.isfinite(batch_losses).all():
            raise self._error(f"the loss overflowed by epoch {epoch}")
        self.first = self.first or max(self._chance, float(batch_losses[0]))
        self.peak = max(self.peak, float(batch_losses.max()))

    def approve(self, network: AnyNetwork, final_loss: float, epoch: int) -> None:
        if not all(np.isfinite(array).all() for array in network.matrices):
            raise self._error(f"the weights overflowed by epoch {epoch}")
        if self.first and self.peak > _BLOW_UP * self.first and final_loss > 0.95 * self._chance:
            raise self._error(f"the loss rose to {self.peak:.3g} and ended no better than a guess")

    def _error(self, what: str) -> DivergenceError:
        error = DivergenceError(
            f"training diverged: {what}. Lower `learning_rate` (it is "
            f"{self._plan.learning_rate:g}), and leave `scale` on and `init` at its default."
        )
        error.symptom = what
        return error
