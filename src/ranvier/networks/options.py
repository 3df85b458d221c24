"""The networks' options and their defaults."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from ranvier.options import (
    FLAG,
    N_JOBS,
    NOT_NEGATIVE,
    POSITIVE,
    RANDOM_STATE,
    SHARE,
    SHARE_OR_ZERO,
    Kind,
    Option,
    choice,
    number,
    optional,
    several,
    whole,
)

LEARNING_RATES = {"adamw": 0.01, "sgd": 0.1, "muon": 0.008}
WEIGHT_DECAY = 0.1
FORWARD_FORWARD = ("forward-forward", "forward-forward-unsupervised")


class Defaults(NamedTuple):
    """What the options that are left at None mean."""

    hidden: tuple[int, ...] = (128, 128, 64)
    steps: int = 7
    optimizer: str = "adamw"
    dropout: float = 0.0
    leak: float = 0.5
    shift: int = 0
    flip: bool = False
    early_steps: int | None = None
    fewest_epochs: int = 20
    fewest_updates: int = 2_000


def defaults_for(architecture: str, rule: str, *, spiking: bool, temporal: bool) -> Defaults:
    if temporal:
        return Defaults(hidden=(128, 128), dropout=0.15, leak=0.8)
    if architecture == "resnet":
        return Defaults(
            hidden=(32, 64, 64, 128, 128, 256, 256),
            steps=5,
            optimizer="muon",
            shift=2,
            flip=True,
            early_steps=1,
            fewest_epochs=8,
            fewest_updates=300,
        )
    if rule in FORWARD_FORWARD:
        return Defaults(hidden=(512, 512))
    return Defaults(dropout=0.15 * spiking)


_STEPS, _AUTO_FLAG = optional(whole(1, 100_000), "auto"), optional(FLAG, "auto")
_ANY_SHARE = number("a share from 0 to 1", lambda x: 0 <= x <= 1)
_RULE = Option(
    choice("local", "backprop", *FORWARD_FORWARD),
    "Where a layer's error comes from: its own head (local), the next layer and step (backprop), "
    "or real against false rows.",
)
_DEVICE = Kind(
    "auto, cpu or a GPU such as cuda, cuda:1 or mps",
    "NAME",
    lambda value: isinstance(value, str) and bool(re.fullmatch(r"[a-z]+(:\d{1,3})?", value)),
    str,
)
_INIT = Option(
    choice("auto", "he", "lecun", "random", "zeros"),
    "The first weights. auto scales He weights until every layer fires; random is normal x 10.",
)


@dataclass(kw_only=True, eq=False, repr=False)
class NetworkOptions:
    """The defaults are the plain network's."""

    architecture: Annotated[
        str, Option(choice("dense", "resnet"), "resnet is for images, and needs PyTorch.")
    ] = "dense"
    hidden: Annotated[
        Sequence[int] | int | None,
        Option(
            optional(several(whole(1, 65_536), 100), "auto"),
            "The layers' widths or channels. auto is 128,128,64, or 32,64,64,128,128,256,256 in a "
            "ResNet.",
        ),
    ] = None
    rule: Annotated[str, _RULE] = "backprop"
    init: Annotated[str, _INIT] = "he"
    epochs: Annotated[
        int | None,
        Option(
            optional(whole(1, 10**7), "auto"),
            "Passes over the rows. auto is 20 (8 in a ResNet), and more if the rows are few.",
        ),
    ] = None
    batch_size: Annotated[
        int | None, Option(optional(whole(1, 10**9), "full"), "Rows for each update.")
    ] = 128
    optimizer: Annotated[
        str | None,
        Option(
            optional(choice(*LEARNING_RATES), "auto"),
            "sgd is plain gradient descent. auto is adamw, or muon in a ResNet.",
        ),
    ] = None
    learning_rate: Annotated[
        float | None,
        Option(
            optional(POSITIVE, "auto"),
            "The peak rate. auto is {adamw} for adamw, less for layers wider than 128, {sgd} "
            "for sgd and {muon} for muon.".format(**LEARNING_RATES),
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
    dropout: Annotated[
        float | None,
        Option(
            optional(SHARE_OR_ZERO, "auto"),
            "The share of a layer's output dropped on its way to whatever trains it. auto is 0.15 "
            "in a dense spiking network, and otherwise 0.",
        ),
    ] = None
    feedback: Annotated[
        float, Option(SHARE_OR_ZERO, "The share of each head's target that is the output's answer.")
    ] = 0.0
    dropout_between: Annotated[
        bool, Option(FLAG, "In a ResNet that learns locally, apply dropout between layers too.")
    ] = False
    shift: Annotated[
        int | None,
        Option(
            optional(whole(0, 1_000), "auto"),
            "Move each training image by up to this many pixels each way. auto is 0, or in a "
            "ResNet 2 for each 32 of the image.",
        ),
    ] = None
    flip: Annotated[
        bool | None,
        Option(
            _AUTO_FLAG,
            "Mirror half the training images. auto does so for colour images in a ResNet; turn it "
            "off where left and right matter.",
        ),
    ] = None
    early_stopping: Annotated[
        bool, Option(FLAG, "Hold rows out, stop when they stop improving, and keep the best epoch.")
    ] = False
    validation_size: Annotated[
        float, Option(SHARE, "The share of rows that early stopping holds out.")
    ] = 0.1
    patience: Annotated[
        int | None,
        Option(
            optional(whole(1, 10**7), "auto"),
            "Epochs without improvement before early stopping. auto is 10, and more if the rows "
            "are few.",
        ),
    ] = None
    scale: Annotated[
        bool, Option(FLAG, "Scale the input: pixels and counts by one number, the rest by column.")
    ] = True
    dtype: Annotated[str, Option(choice("float32", "float64"), "The weights' precision.")] = (
        "float32"
    )
    backend: Annotated[
        str, Option(choice("auto", "numba", "torch"), "auto is numba wherever that can do the job.")
    ] = "auto"
    device: Annotated[
        str, Option(_DEVICE, "Where PyTorch runs. auto is a GPU if there is one.")
    ] = "auto"
    n_jobs: Annotated[int | None, N_JOBS] = None
    random_state: Annotated[Any, RANDOM_STATE] = None


@dataclass(kw_only=True, eq=False, repr=False)
class SpikingOptions(NetworkOptions):
    rule: Annotated[str, _RULE] = "local"
    init: Annotated[str, _INIT] = "auto"
    steps: Annotated[
        int | None, Option(_STEPS, "Time steps for each row. auto is 7, or 5 in a ResNet.")
    ] = None
    early_steps: Annotated[
        int | None,
        Option(
            _STEPS,
            "Time steps before the last tenth of the epochs. auto is `steps`, or 1 in a ResNet.",
        ),
    ] = None
    spikes: Annotated[
        str, Option(choice("graded", "binary"), "A neuron sends its potential (graded) or 1.")
    ] = "graded"
    leak: Annotated[
        float | None,
        Option(
            optional(_ANY_SHARE, "auto"),
            "The share of its potential that a neuron keeps from one step to the next. auto is "
            "0.5, or 0.8 for time series.",
        ),
    ] = None
    spike_threshold: Annotated[
        float, Option(NOT_NEGATIVE, "The potential above which a neuron fires.")
    ] = 1.0
    readout: Annotated[
        str,
        Option(choice("mean", "last"), "Predict from the output's mean over steps, or its last."),
    ] = "mean"
    temporal: Annotated[
        bool, Option(FLAG, "Axis 1 of the rows is time. Sound and event files always have it so.")
    ] = False
    trace: Annotated[
        bool | None,
        Option(
            _AUTO_FLAG,
            "In time series, learn from a leaking trace of each input. auto does so if the input "
            "is dense; on sparse input it is much slower.",
        ),
    ] = None
    recurrent: Annotated[
        bool,
        Option(FLAG, "In time series, each layer also hears its own spikes of the step before."),
    ] = False
