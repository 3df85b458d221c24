"""What `fit` is told, and how options as typed are shared among those that read them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from ranvier.errors import InputError
from ranvier.networks.options import NetworkOptions, SpikingOptions
from ranvier.options import NAME, SHARE_OR_ZERO, Option, optional, options_of
from ranvier.tables.options import TableOptions

NETWORK_OPTIONS: dict[str, type] = {"spiking": SpikingOptions, "neural": NetworkOptions}
DEFAULT_SEED = 0

_MODEL = Option(
    options_of(TableOptions)["model"].kind,
    "auto is spiking, except for tables: there it is the better of logistic and trees, or a "
    "network if one's options are given.",
)
_DATA = optional(NAME._replace(metavar="FILE"), "none")
_SHEET = optional(NAME._replace(metavar="NAME"), "auto")


@dataclass(kw_only=True)
class FitOptions:
    target: Annotated[str | None, Option(optional(NAME, "none"), "A table's column of labels.")] = (
        None
    )
    model: Annotated[str, _MODEL] = "auto"
    test_size: Annotated[
        float,
        Option(
            SHARE_OR_ZERO, "The share of rows to test on, if there is no test part; 0 for none."
        ),
    ] = 0.2
    unlabelled: Annotated[
        str | None, Option(_DATA, "Rows without labels, for a network to learn from too.")
    ] = None
    soft_labels: Annotated[
        str | None,
        Option(_DATA, "An .npy or CSV file with each row's shares of the classes, in order."),
    ] = None
    sheet: Annotated[str | None, Option(_SHEET, "The sheet to read in a workbook.")] = None


class Settings(NamedTuple):
    fit: FitOptions
    table: dict[str, Any] | None
    """`TableClassifier`'s parameters, or None if a network reads the rows as they are."""
    network: dict[str, Any]

    def estimator(self) -> Any:
        import ranvier

        if self.table is not None:
            return ranvier.TableClassifier(**self.table)
        return getattr(ranvier, f"{self.fit.model.capitalize()}Classifier")(**self.network)


def take_options(kind: type, typed: dict[str, str]) -> dict[str, Any]:
    """Remove the options of the dataclass `kind` from `typed`, and return their values."""
    known = options_of(kind)
    return {name: known[name].parse(name, typed.pop(name)) for name in list(typed) if name in known}


def resolve(typed: Mapping[str, str], *, table: bool, network: bool = False) -> Settings:
    """Check every option, and settle what `auto` means for data that is or is not a `table`.

    `network` makes it mean a network in any case.
    """
    rest = {"random_state": str(DEFAULT_SEED)} | dict(typed)
    fit, parameters = FitOptions(**take_options(FitOptions, rest)), None
    if not table and (fit.target or fit.sheet):
        raise InputError(f"`{'target' if fit.target else 'sheet'}` applies to tables only.")
    if table or fit.model in ("logistic", "trees"):
        parameters = take_options(TableOptions, rest)
    if parameters is not None and (fit.unlabelled or fit.soft_labels):
        raise InputError("`unlabelled` and `soft_labels` apply to networks on arrays or files.")
    if fit.model == "auto" and (rest or network or not table):
        fit.model = (
            "neural" if table and rest.keys() <= options_of(NetworkOptions).keys() else "spiking"
        )
    own = take_options(NETWORK_OPTIONS[fit.model], rest) if fit.model in NETWORK_OPTIONS else {}
    for name in rest:
        where = (
            "data that is not a table"
            if name in options_of(TableOptions)
            else f"`model` {fit.model}"
        )
        raise InputError(f"`{name}` does not apply to {where}.")
    if parameters is not None:
        parameters |= {"model": fit.model, "network": own or None}
    return Settings(fit, parameters, own)


def leave_unless_first() -> None:
    """Under torchrun, only the first process reports and writes files."""
    if "WORLD_SIZE" in os.environ and int(os.environ.get("RANK", 0)):
        raise SystemExit(0)
