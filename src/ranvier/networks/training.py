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
) -> Outcome:
    """Train for the plan's epochs, or until its patience ends and then return the best network."""
    network, examples, recipe, plan, backend, teaching = start
    rows, history = len(examples.X), History(accuracy={name: [] for name in watch})
    trainer = backend.trainer(network, examples, recipe, state)
    batcher = Batcher(plan, rows, recipe.batch_size, (recipe.seed, state.rows_seen))
    usual_steps = int(steps_of(network.dynamics.steps, examples.X).mean())
    rows_a_slice = min(_ROWS_A_SLICE, _PRODUCTS_A_SLICE // (network.size * usual_steps))
    teacher = None
    if teaching.feedback or teaching.unlabelled is not None:
        teacher = Teacher(teaching, examples, max(2, network.outputs), recipe.seed)
        rows_a_slice = min(rows_a_slice, ROWS_A_PASS)
    stride = 1 if plan.patience else math.ceil(plan.epochs / _MOST_CURVE_POINTS)
    guard = _DivergenceGuard(max(2, network.outputs), plan)
    best: tuple[Score, int, AnyNetwork] | None = None
    while (done := len(history.loss)) < plan.epochs:
        to_next_look = stride - done % stride if watch else plan.epochs
        # A teacher's targets must not depend on when the watched rows are looked at.
        epochs = min(
            1 if teacher else max(1, rows_a_slice // rows), to_next_look, plan.epochs - done
        )
        steps = plan.early_steps if done < plan.early_epochs else None
        epochs = min(epochs, plan.early_epochs - done) if steps else epochs
        losses, seen = [], done * rows
        for batches in batcher.deal(epochs, rows_a_slice):
            taught = batches._replace(steps=steps)
            if teacher:
                taught = teacher.teach(taught, _with_steps(trainer.network, steps), backend, seen)
            summed = _summed_losses(trainer.learn(taught), taught.sizes, recipe)
            losses.append(summed * (batches.sizes / taught.sizes))
            seen += len(batches.rows)
            guard.note(losses[-1] / batches.sizes, epoch=math.ceil(seen / rows))
            if progress:
                progress(
                    Progress(seen / rows, plan.epochs, float(losses[-1].sum()) / len(batches.rows))
                )
        history.loss += (np.concatenate(losses).reshape(epochs, -1).sum(axis=1) / rows).tolist()
        done += epochs
        if watch and (done % stride == 0 or done == plan.epochs):
            network = trainer.network
            network = network if plan.patience else _with_steps(network, steps)
            scores = {name: score(network, watched, backend) for name, watched in watch.items()}
            history.watched_epochs.append(done)
            for name, (accuracy, _) in scores.items():
                history.accuracy[name].append(accuracy)
            if plan.patience:
                if best is None or scores["validation"] > best[0]:
                    best = (scores["validation"], done, network)
                elif done - best[1] >= plan.patience:
                    break
    network = best[2] if best else trainer.network
    guard.approve(network, history.loss[best[1] - 1 if best else -1], epoch=done)
    return Outcome(network, trainer.state, history)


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
        self._first: float | None = None
        self._peak = 0.0

    def note(self, batch_losses: Floats, epoch: int) -> None:
        if not np.isfinite(batch_losses).all():
            raise self._error(f"the loss overflowed by epoch {epoch}")
        self._first = self._first or max(self._chance, float(batch_losses[0]))
        self._peak = max(self._peak, float(batch_losses.max()))

    def approve(self, network: AnyNetwork, final_loss: float, epoch: int) -> None:
        if not all(np.isfinite(array).all() for array in network.matrices):
            raise self._error(f"the weights overflowed by epoch {epoch}")
        if self._first and self._peak > _BLOW_UP * self._first and final_loss > 0.95 * self._chance:
            raise self._error(f"the loss rose to {self._peak:.3g} and ended no better than a guess")

    def _error(self, what: str) -> DivergenceError:
        error = DivergenceError(
            f"training diverged: {what}. Lower `learning_rate` (it is "
            f"{self._plan.learning_rate:g}), and leave `scale` on and `init` at its default."
        )
        error.symptom = what
        return error
