"""The networks' options and their defaults."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from ranvier.options import (
    FLAG,
    N_JOBS,
    NOT_NEGATIVE,
    POSITIVE,
    RANDOM_STATE,
    SHARE,
    SHARE_OR_ZERO,
    Option,
    choice,
    number,
    optional,
    several,
    whole,
)

LEARNING_RATES = {"adamw": 0.01, "sgd": 0.1}
WEIGHT_DECAY = 0.1
FEWEST_EPOCHS, FEWEST_UPDATES = 20, 2_000

_RULE_HELP = "Where a layer's error comes from: its own head (local) or the next layer (backprop)."
_INIT = Option(
    choice("auto", "he", "lecun", "random", "zeros"),
    "The first weights. auto scales He weights until every layer fires; random is normal x 10.",
)
_DROPOUT = Option(
    SHARE_OR_ZERO, "The share of a layer's output dropped on its way to whatever trains it."
)


@dataclass(kw_only=True, eq=False, repr=False)
class NetworkOptions:
    """The defaults are the plain network's."""

    hidden: Annotated[
        Sequence[int] | int, Option(several(whole(1, 65_536), 100), "The hidden layers' widths.")
    ] = (128, 128, 64)
    rule: Annotated[str, Option(choice("local", "backprop"), _RULE_HELP)] = "backprop"
    init: Annotated[str, _INIT] = "he"
    epochs: Annotated[
        int | None,
        Option(
            optional(whole(1, 10**7), "auto"),
            f"Passes over the rows. auto is {FEWEST_EPOCHS}, or enough for {FEWEST_UPDATES:,} "
            "updates.",
        ),
    ] = None
    batch_size: Annotated[
        int | None, Option(optional(whole(1, 10**9), "full"), "Rows for each update.")
    ] = 128
    optimizer: Annotated[
        str, Option(choice(*LEARNING_RATES), "AdamW, or plain gradient descent.")
    ] = "adamw"
    learning_rate: Annotated[
        float | None,
        Option(
            optional(POSITIVE, "auto"),
            "The peak rate. auto is {adamw} for adamw, less for layers wider than 128, and {sgd} "
            "for sgd.".format(**LEARNING_RATES),
        ),
    ] = None
    schedule: Annotated[
        str,
        Option(
            choice("one-cycle", "cosine", "constant"),
            "How the rate changes. one-cycle rises for a tenth of training and falls to zero.",
        ),
    ] = "one-cycle"
    weight_decay: Annotated[
        float | None,
        Option(
            optional(NOT_NEGATIVE, "auto"),
            f"AdamW's decay of the weights; sgd has none. auto is {WEIGHT_DECAY}, divided by a "
            "spike threshold above 1.",
        ),
    ] = None
    l2: Annotated[
        float, Option(NOT_NEGATIVE, "Adds l2 / (2 rows) times the squared weights to the loss.")
    ] = 0.0
    dropout: Annotated[float, _DROPOUT] = 0.0
    shift: Annotated[
        int,
        Option(whole(0, 1_000), "Move each training image by up to this many pixels each way."),
    ] = 0
    early_stopping: Annotated[
        bool, Option(FLAG, "Hold rows out, stop when they stop improving, and keep the best epoch.")
    ] = False
    validation_size: Annotated[
        float, Option(SHARE, "The share of rows that early stopping holds out.")
    ] = 0.1
    patience: Annotated[
        int, Option(whole(1, 10**7), "Epochs without improvement before early stopping.")
    ] = 10
    scale: Annotated[
        bool, Option(FLAG, "Scale the input: pixels and counts by one number, the rest by column.")
    ] = True
    dtype: Annotated[str, Option(choice("float32", "float64"), "The weights' precision.")] = (
        "float32"
    )
    n_jobs: Annotated[int | None, N_JOBS] = None
    random_state: Annotated[Any, RANDOM_STATE] = None


@dataclass(kw_only=True, eq=False, repr=False)
class SpikingOptions(NetworkOptions):
    rule: Annotated[str, Option(choice("local"), _RULE_HELP)] = "local"
    init: Annotated[str, _INIT] = "auto"
    dropout: Annotated[float, _DROPOUT] = 0.15
    steps: Annotated[int, Option(whole(1, 100_000), "Time steps for each row.")] = 7
    spikes: Annotated[
        str, Option(choice("graded", "binary"), "A neuron sends its potential (graded) or 1.")
    ] = "graded"
    leak: Annotated[
        float,
        Option(
            number("a share from 0 to 1", lambda x: 0 <= x <= 1),
            "The share of its potential that a neuron keeps from one step to the next.",
        ),
    ] = 0.5
    spike_threshold: Annotated[
        float, Option(NOT_NEGATIVE, "The potential above which a neuron fires.")
    ] = 1.0
    readout: Annotated[
        str,
        Option(choice("mean", "last"), "Predict from the output's mean over steps, or its last."),
    ] = "mean"
