"""From logits[..., outputs] to classes. A lone output is the logit of the second of two."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ranvier.arrays import Floats, Integers

if TYPE_CHECKING:
    import polars as pl


def choices(logits: Floats) -> Integers:
    if logits.shape[-1] == 1:
        return (logits[..., 0] > 0).astype(np.intp)
    chosen: Integers = logits.argmax(axis=-1)
    return chosen


def log_probabilities(logits: Floats) -> Floats:
    """Return [..., classes] in float64, where confident rows keep their order."""
    if logits.shape[-1] == 1:
        logits = np.concatenate([np.zeros_like(logits), logits], axis=-1)
    below_best = logits.astype(float) - logits.max(axis=-1, keepdims=True)
    result: Floats = below_best - np.log(np.exp(below_best).sum(axis=-1, keepdims=True))
    return result


def answer_columns(
    classes: list[Any], positive: int | None, probability: Floats, chosen: Integers
) -> list[pl.Series]:
    """Return `prediction`, and the `probability` of the positive class or else of the predicted."""
    import polars as pl

    shown = probability[np.arange(len(chosen)), chosen if positive is None else positive]
    return [
        pl.Series("prediction", classes, strict=False).gather(chosen),
        pl.Series("probability", shown),
    ]
