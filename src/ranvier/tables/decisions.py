"""The threshold, from out-of-fold probabilities."""

from typing import NamedTuple

import numpy as np

from ranvier.arrays import Array, Floats
from ranvier.errors import InputError
from ranvier.metrics import ranked_counts, share_bounds
from ranvier.tables.options import TableOptions

# One-sided 95%. The threshold is the most daring of many that pass, so precision needs more.
_MARGIN, _PRECISION_MARGIN = 1.645, 1.96
DECISION_OPTIONS = ("min_precision", "min_recall", "alert_budget", "miss_cost", "false_alarm_cost")


class Decision(NamedTuple):
    threshold: float
    """Rows whose probability is at least this raise an alert."""
    aim: str


def costs(options: TableOptions) -> tuple[float, float] | None:
    """Return what a miss and a false alarm cost, if either is given."""
    miss, alarm = options.miss_cost, options.false_alarm_cost
    return (float(miss or 1), float(alarm or 1)) if miss or alarm else None


def decide(probability: Floats, positive: Array, options: TableOptions) -> Decision:
    """Among the thresholds that meet every limit, take the one that serves the aim best.

    Tied rows alert together or not at all, so row order cannot change the result.
    """
    scores, alerts, hits = ranked_counts(positive, probability)
    # Halfway to the next score down; the first raises no alert.
    thresholds = np.append(np.nextafter(1, 2), (scores + np.append(scores[1:], 0)) / 2)
    thresholds[1:-1] = np.maximum(thresholds[1:-1], np.nextafter(scores[1:], 1))
    alerts, hits, positives = np.append(0, alerts), np.append(0, hits), hits[-1]
    allowed, limits = np.ones(len(alerts), bool), []
    if budget := options.alert_budget:
        allowed &= alerts <= budget * len(probability)
        limits.append(f"alerts on at most {100 * budget:g}% of rows")
        if not allowed[1]:
            raise InputError(
                f"`alert_budget` {budget:g} is below the {alerts[1] / alerts[-1]:.2g} of rows that "
                "share the highest score. Raise it."
            )
    for name, trials, margin in [
        ("precision", alerts, _PRECISION_MARGIN),
        ("recall", positives, _MARGIN),
    ]:
        if minimum := getattr(options, f"min_{name}"):
            assured, _ = share_bounds(hits, trials, margin)
            if (highest := assured[allowed].max()) < minimum:
                raise InputError(
                    f"`min_{name}` {minimum:g} cannot be reached{' with ' * bool(limits)}"
                    f"{' and '.join(limits)}: on {positives:,} positive rows, the most that can be "
                    f"assured with a margin for chance is {np.floor(100 * highest) / 100:.2f}."
                )
            allowed &= assured >= minimum
            limits.append(f"{name} of at least {100 * minimum:g}%")
    if given := costs(options):
        miss, alarm = given
        aim = f"the lowest cost, at {miss:g} a miss and {alarm:g} a false alarm"
        worth = miss * hits - alarm * (alerts - hits)
    elif options.min_recall:
        aim, worth = "the highest precision", hits / np.maximum(alerts, 1)
    elif limits:
        aim, worth = "the highest recall", hits if options.min_precision else alerts
    else:
        aim, worth = "the best F1", hits / (alerts + positives)
    chosen = np.where(allowed, worth, -np.inf).argmax()
    return Decision(
        float(thresholds[chosen]), " with ".join(filter(None, [aim, " and ".join(limits)]))
    )
