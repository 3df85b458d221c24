"""Command-line flags, made from the dataclasses that describe options."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer

from ranvier.options import FLAG, Option, listed, options_of
from ranvier.workflow.settings import DEFAULT_SEED, MODEL_OPTIONS, FitOptions

_OTHER_FLAGS = ("data", "force", "out", "test")
_OWNERS: dict[str, type] = {"fit": FitOptions, **MODEL_OPTIONS}


def flag(name: str) -> str:
    return "--seed" if name == "random_state" else "--" + name.replace("_", "-")


def with_flags(message: str) -> str:
    """Write the `option_names` in a message as they are typed here."""
    names = "|".join(
        [*_OTHER_FLAGS, *(name for kind in _OWNERS.values() for name in options_of(kind))]
    )
    message = message.replace(" (None in Python)", "")
    return re.sub(f"`({names})`", lambda found: flag(found[1]), message)


def _shown_default(name: str, option: Option, owners: Mapping[str, type]) -> str:
    def shown(value: Any) -> str:
        if value is None:
            return (
                str(DEFAULT_SEED) if name == "random_state" else option.kind.metavar.split("|")[-1]
            )
        return ",".join(map(str, listed(value))).lower()

    defaults = {owner: shown(getattr(kind, name)) for owner, kind in owners.items()}
    if len(set(defaults.values())) == 1:
        return next(iter(defaults.values()))
    return ", ".join(f"{owner}: {default}" for owner, default in defaults.items())


def _parameter(name: str, owners: Mapping[str, type]) -> inspect.Parameter:
    """Values stay text, or None if not given, until the model that reads them is known."""
    option = options_of([*owners.values()][-1])[name]
    only = f" Only for {' and '.join(owners)}." * (len(owners) == 1 and "fit" not in owners)
    default = _shown_default(name, option, owners)
    is_flag = option.kind is FLAG
    details = typer.Option(
        f"{flag(name)}/--no-{flag(name)[2:]}" if is_flag else flag(name),
        metavar=option.kind.metavar,
        help=f"{with_flags(option.help)}{only}  [default: {default}]",
    )
    annotation = Annotated[bool | None, details] if is_flag else Annotated[str | None, details]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def takes_fit_options[Command: Callable[..., None]](command: Command) -> Command:
    """Give a command, in place of its `**options`, a flag for each option of `fit`."""
    owners: dict[str, dict[str, type]] = {}
    for owner, kind in _OWNERS.items():
        for name in options_of(kind):
            owners.setdefault(name, {})[owner] = kind
    signature = inspect.signature(command)
    *own, _ = signature.parameters.values()
    flags = [_parameter(name, own_owners) for name, own_owners in owners.items()]
    command.__signature__ = signature.replace(parameters=[*own, *flags])  # type: ignore[attr-defined]
    return command


def given(options: Mapping[str, Any]) -> dict[str, str]:
    return {name: str(value) for name, value in options.items() if value is not None}
