"""The options of the models for tables, and their defaults."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from ranvier.options import (
    N_JOBS,
    NAME,
    NAMES,
    POSITIVE,
    RANDOM_STATE,
    SHARE,
    Kind,
    Option,
    choice,
    optional,
    several,
    whole,
)

TOLERANCE = 1e-6
STRENGTHS = several(POSITIVE, 10_000)

_FOLDS = Option(whole(2, 100), "Folds for cross-validation.")
_SOME_SHARE, _COST = optional(SHARE, "none"), optional(POSITIVE, "none")
_LABEL = Kind("a label", "LABEL", lambda _: True, str)
_SETTINGS = Kind("a mapping", "", lambda value: isinstance(value, Mapping), str)


@dataclass(kw_only=True, eq=False, repr=False)
class LogisticOptions:
    C: Annotated[
        float | Sequence[float],
        Option(STRENGTHS, "The loss's weight; of several, the best by cross-validated log loss."),
    ] = 1.0
    folds: Annotated[int, _FOLDS] = 5
    tol: Annotated[
        float, Option(POSITIVE, "The share of the objective within which it must be proven.")
    ] = TOLERANCE
    n_jobs: Annotated[int | None, N_JOBS] = None
    random_state: Annotated[Any, RANDOM_STATE] = 0


@dataclass(kw_only=True, eq=False, repr=False)
class TableOptions:
    model: Annotated[
        str,
        Option(
            choice("auto", "spiking", "neural", "logistic", "trees"),
            "auto is the better of logistic and trees by cross-validation.",
        ),
    ] = "auto"
    positive: Annotated[
        Any, Option(optional(_LABEL, "rarer"), "Of two classes, the one of interest.")
    ] = None
    time: Annotated[
        str | None,
        Option(
            optional(NAME, "auto"), "Split by this column. auto takes one that orders the file."
        ),
    ] = None
    group: Annotated[
        str | None,
        Option(optional(NAME, "none"), "Keep rows that share this column on one side of a split."),
    ] = None
    split: Annotated[
        str,
        Option(
            choice("auto", "random"), "random splits at random even if a clock or groups are found."
        ),
    ] = "auto"
    keep: Annotated[
        Sequence[str], Option(NAMES, "Columns to use although the audit would set them aside.")
    ] = ()
    drop: Annotated[Sequence[str], Option(NAMES, "Columns to leave out.")] = ()
    categorical: Annotated[
        Sequence[str], Option(NAMES, "Columns of numbers that are codes, not amounts.")
    ] = ()
    folds: Annotated[int, _FOLDS] = 5
    resample: Annotated[
        str | None,
        Option(
            optional(choice("under", "smote", "weights"), "none"),
            "Balance the classes, inside the folds only. Probabilities are corrected for it.",
        ),
    ] = None
    min_precision: Annotated[
        float | None,
        Option(_SOME_SHARE, "Set the threshold so that this share of alerts is right."),
    ] = None
    min_recall: Annotated[
        float | None, Option(_SOME_SHARE, "Set the threshold to find this share of the positives.")
    ] = None
    alert_budget: Annotated[
        float | None,
        Option(_SOME_SHARE, "Set the threshold to alert on about this share of rows."),
    ] = None
    miss_cost: Annotated[
        float | None, Option(_COST, "Set the threshold by cost: what a missed positive costs.")
    ] = None
    false_alarm_cost: Annotated[
        float | None,
        Option(_COST, "What a false alarm costs. If only one is given, the other is 1."),
    ] = None
    decimal: Annotated[
        str | None,
        Option(optional(choice("point", "comma"), "auto"), "How numbers in text mark decimals."),
    ] = None
    dates: Annotated[
        str | None,
        Option(optional(choice("dmy", "mdy", "ymd"), "auto"), "The order in dates like 01/02/03."),
    ] = None
    network: Annotated[
        Mapping[str, Any] | None,
        Option(optional(_SETTINGS, "none"), "The network's parameters, if the model is one."),
    ] = None
    n_jobs: Annotated[int | None, N_JOBS] = None
    random_state: Annotated[Any, RANDOM_STATE] = 0
