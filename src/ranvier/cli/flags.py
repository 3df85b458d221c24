"""Command-line flags, made from the dataclasses that describe options."""

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any

import typer

from ranvier.options import FLAG, NAMES, Option, flag, listed, options_of, with_flags
from ranvier.tables.options import TableOptions
from ranvier.workflow.settings import DEFAULT_SEED, NETWORK_OPTIONS, FitOptions

_OWNERS: dict[str, type] = {"fit": FitOptions, **NETWORK_OPTIONS, "table": TableOptions}
_AUDIENCES = {
    ("spiking",): "Spiking: ",
    ("spiking", "neural"): "Networks: ",
    ("table",): "Tables: ",
}


def _shown_default(name: str, option: Option, owners: Mapping[str, type]) -> str:
    def shown(value: Any) -> str:
        if value is None:
            return (
                str(DEFAULT_SEED) if name == "random_state" else option.kind.metavar.split("|")[-1]
            )
        return ",".join(map(str, listed(value))).lower() or "none"

    defaults = {owner: shown(getattr(kind, name)) for owner, kind in owners.items()}
    if len(set(defaults.values())) == 1:
        return next(iter(defaults.values()))
    return ", ".join(f"{owner}: {default}" for owner, default in defaults.items())


def _parameter(name: str, owners: Mapping[str, type]) -> inspect.Parameter:
    """Values stay text, or None if not given, until the model that reads them is known."""
    option = options_of(owners.get("neural") or next(iter(owners.values())))[name]
    only = _AUDIENCES.get(tuple(owners), "")
    default = _shown_default(name, option, owners)
    is_flag = option.kind.wording.startswith(FLAG.wording)
    details = typer.Option(
        f"{flag(name)}/--no-{flag(name)[2:]}" if is_flag else flag(name),
        metavar="" if is_flag else option.kind.metavar,
        help=f"{only}{with_flags(option.help)}  [default: {default}]",
    )
    kind = bool if is_flag else list[str] if option.kind is NAMES else str
    annotation: Any = Annotated[kind | None, details]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _taking[Command: Callable[..., None]](
    command: Command, names: Collection[str] | None
) -> Command:
    """Give a command flags in place of its `**options`."""
    owners: dict[str, dict[str, type]] = {}
    for owner, kind in _OWNERS.items():
        for name in options_of(kind):
            owners.setdefault(name, {})[owner] = kind
    del owners["network"], owners["model"]["table"]
    signature = inspect.signature(command)
    *own, _ = signature.parameters.values()
    flags = [_parameter(name, owners[name]) for name in names or owners]
    command.__signature__ = signature.replace(parameters=[*own, *flags])  # type: ignore[attr-defined]
    return command


def takes_fit_options[Command: Callable[..., None]](command: Command) -> Command:
    return _taking(command, None)


def takes_reading_options[Command: Callable[..., None]](command: Command) -> Command:
    return _taking(command, ("target", "sheet", "decimal", "dates"))


def takes_judging_options[Command: Callable[..., None]](command: Command) -> Command:
    return _taking(command, ("target", "sheet", "decimal", "dates", "soft_labels"))


def given(options: Mapping[str, Any]) -> dict[str, str]:
    """Return the options that were given as text, with a line for each use of a repeated flag."""
    present = {name: value for name, value in options.items() if value not in (None, [])}
    return {name: "\n".join(map(str, listed(value))) for name, value in present.items()}
