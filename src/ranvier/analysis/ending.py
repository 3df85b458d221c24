"""What is wrong with a whole run: it ends as a guess, or far below its best."""

from collections.abc import Iterator

import numpy as np

from ranvier.analysis.symptoms import HIGH_RATE, LEARNS, SILENT, Change, Symptom, slower_than
from ranvier.errors import DivergenceError
from ranvier.networks.backend import Examples
from ranvier.networks.classifier import NetworkClassifier
from ranvier.networks.schedule import Plan
from ranvier.networks.training import Start
from ranvier.readout import choices, log_probabilities
from ranvier.wording import counted

_JUDGED_ROWS = 512
_GUESSES_LOSS, _GUESSES_ACCURACY, _KEPT, _BEHIND = 0.02, 0.25, 2 / 3, 0.25


def _by_class(examples: Examples) -> Examples:
    """Sample each class alike, so that a rare one is seen, with weights that undo this."""
    random, labels = np.random.default_rng(0), examples.labels
    classes = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    most = max(2, _JUDGED_ROWS // len(classes))
    few = examples.take(np.sort(np.concatenate([random.permutation(c)[:most] for c in classes])))
    shares = np.bincount(labels)[few.labels] / len(labels)
    return few._replace(weights=shares / np.bincount(few.labels)[few.labels])


def diverged(start: Start, usual: Plan, error: DivergenceError) -> Symptom:
    rate, output = start.plan.learning_rate, len(start.network.widths) - 1
    evidence, slower = f"at {rate:g}, {error.symptom}", slower_than(rate, usual.learning_rate)
    return Symptom(output, "diverging learning rate", evidence, slower, is_late=True)


def at_the_end(
    fitted: NetworkClassifier, start: Start, usual: Plan, freed: Change
) -> Iterator[Symptom]:
    """Judge it on training rows. `usual` is the default plan, and `freed` undoes regularisation."""
    rows, plan, curve = _by_class(start.examples), start.plan, np.array(fitted.loss_curve_)
    shares = np.bincount(rows.labels, rows.weights)
    guess, commonest = -rows.weights @ np.log(shares[rows.labels]), shares.max()
    logits, firing = start.backend.respond(fitted.network(), rows.X, heads=True)
    *heads, accuracy = (choices(logits) == rows.labels) @ rows.weights
    loss = -rows.weights @ log_probabilities(logits[-1])[np.arange(len(rows.X)), rows.labels]

    # Either measure alone misleads: accuracy where a class is rare, loss where it is unsure.
    is_guessing = loss > (1 - _GUESSES_LOSS) * guess and (
        accuracy - commonest < _GUESSES_ACCURACY * (1 - commonest)
    )
    # Early stopping may have kept a better network than the curve's last.
    gain, kept = guess - curve.min(), guess - min(loss, curve[-1])
    has_fallen = gain > LEARNS * guess and kept < _KEPT * gain
    is_behind = max(heads, default=0) - max(accuracy, commonest) > _BEHIND
    silent = next((n for n, share in enumerate(firing, 1) if share < SILENT), None)

    if has_fallen:
        evidence = (
            f"the loss fell to {curve.min():.3g} by epoch {curve.argmin() + 1:,}, and rose again "
            f"to {curve[-1]:.3g}"
        )
    elif is_behind:
        evidence = (
            f"layer {np.argmax(heads) + 1}'s head scores {max(heads):.0%} on training rows, but "
            f"the output only {accuracy:.0%}"
        )
    elif is_guessing or silent:
        evidence = f"the loss on training rows ends at {loss:.3g}, and a guess's is {guess:.3g}"
    else:
        return
    if silent:
        evidence += f"; {firing[silent - 1]:.1%} of layer {silent}'s neurons still fire"

    rate, slower = plan.learning_rate, slower_than(plan.learning_rate, usual.learning_rate)
    remedies: list[Change]
    if has_fallen or rate > HIGH_RATE * usual.learning_rate:
        cause, remedies = "too high a learning rate", slower
        evidence = f"at {rate:g}, {evidence}"
    elif silent:
        cause, remedies = "silent layer", [freed, *slower, {"weight_decay": 0.0}]
    elif len(curve) * rate < usual.epochs * usual.learning_rate or is_behind:
        cause = "too little training"
        evidence = f"after {counted(len(curve), 'epoch')} at {rate:g}, {evidence}"
        lacking = {
            "epochs": plan.epochs < usual.epochs,
            "learning_rate": rate < usual.learning_rate,
        }
        more: Change = {name: None for name, lacks in lacking.items() if lacks}
        remedies = [more, {"epochs": 10 * plan.epochs}]
        if len(curve) < plan.epochs:
            remedies.insert(1, {"early_stopping": False})
    else:
        cause = "nothing learnt"
        evidence += "; the features may say little about the labels"
        remedies = [freed, {"hidden": None}, {"epochs": 10 * plan.epochs}]
    yield Symptom(silent or len(firing) + 1, cause, evidence, remedies, is_late=True)
