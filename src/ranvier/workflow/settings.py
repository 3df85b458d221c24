"""What `fit` is told, apart from a model's own options."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from ranvier.errors import InputError
from ranvier.networks.options import NetworkOptions, SpikingOptions
from ranvier.options import SHARE_OR_ZERO, Option, choice, options_of

MODEL_OPTIONS: dict[str, type] = {"spiking": SpikingOptions, "neural": NetworkOptions}
DEFAULT_SEED = 0


@dataclass(kw_only=True)
class FitOptions:
    model: Annotated[
        str, Option(choice("auto", *MODEL_OPTIONS), "The kind of model. auto is spiking.")
    ] = "auto"
    test_size: Annotated[
        float,
        Option(
            SHARE_OR_ZERO, "The share of rows to test on, if there is no test part; 0 for none."
        ),
    ] = 0.2


def parse_options(kind: type, texts: Mapping[str, str], owner: str) -> dict[str, Any]:
    """Turn options as typed into values, for the dataclass `kind` that `owner` describes."""
    known = options_of(kind)
    for name in texts.keys() - known.keys():
        raise InputError(f"`{name}` does not apply to {owner}.")
    return {name: known[name].parse(name, text) for name, text in texts.items()}
