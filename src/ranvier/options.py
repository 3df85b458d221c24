"""Options, described once for Python and the command line.

A model's options are the fields of a dataclass, each annotated with an `Option`. Nothing heavy is
imported here or by those dataclasses, so that `ranvier --help` is quick.
"""

import dataclasses
import math
import re
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

from ranvier.errors import InputError


class Kind(NamedTuple):
    """The values that an option takes."""

    wording: str
    metavar: str
    accepts: Callable[[Any], bool]
    parse: Callable[[str], Any]


class Option(NamedTuple):
    kind: Kind
    help: str

    def check(self, name: str, value: Any) -> None:
        if not self.kind.accepts(value):
            raise InputError(f"`{name}` must be {self.kind.wording}, not {value!r}.")

    def parse(self, name: str, text: str) -> Any:
        try:
            value = self.kind.parse(text.strip())
        except ValueError, KeyError:
            raise InputError(f"`{name}` must be {self.kind.wording}, not {text!r}.") from None
        self.check(name, value)
        return value


def whole(low: int, high: int) -> Kind:
    def accepts(value: Any) -> bool:
        is_whole = isinstance(value, Integral) and not isinstance(value, bool)
        return is_whole and low <= value <= high

    return Kind(f"a whole number from {low:,} to {high:,}", "N", accepts, int)


def number(wording: str, holds: Callable[[float], bool]) -> Kind:
    def accepts(value: Any) -> bool:
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        return is_number and math.isfinite(value) and holds(value)

    return Kind(wording, "X", accepts, float)


def choice(*words: str) -> Kind:
    wording = " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
    return Kind(wording, "|".join(words), lambda v: isinstance(v, str) and v in words, str)


def several(kind: Kind, most: int) -> Kind:
    """One value of `kind`, or a list of them; written with commas or, like 128x64, with x."""

    def accepts(value: Any) -> bool:
        values = listed(value)
        return 0 < len(values) <= most and all(map(kind.accepts, values))

    return Kind(
        f"1 to {most:,} values, each {kind.wording}",
        f"{kind.metavar},{kind.metavar},...",
        accepts,
        lambda text: tuple(kind.parse(part.strip()) for part in re.split("[,x]", text)),
    )


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def optional(kind: Kind, word: str) -> Kind:
    """`kind` or None, which is written as `word`."""
    return Kind(
        f"{kind.wording}, or {word} (None in Python)",
        f"{kind.metavar}|{word}",
        lambda value: value is None or kind.accepts(value),
        lambda text: None if text.lower() in (word, "none") else kind.parse(text),
    )


FLAG = Kind(
    "true or false",
    "",
    lambda value: type(value).__name__ == "bool",  # NumPy's has the same name.
    lambda text: {"true": True, "false": False}[text.lower()],
)
NAME = Kind("a column's name", "COL", lambda value: isinstance(value, str), str)
NAMES = Kind(
    "a list of columns", "COL,...", lambda v: all(map(NAME.accepts, listed(v))), str.splitlines
)
POSITIVE = number("a number above 0", lambda x: x > 0)
NOT_NEGATIVE = number("a number that is 0 or more", lambda x: x >= 0)
SHARE = number("a share above 0 and below 1", lambda x: 0 < x < 1)
SHARE_OR_ZERO = number("a share that is at least 0 and below 1", lambda x: 0 <= x < 1)

_SEED = optional(whole(0, 2**32 - 1), "fresh")
RANDOM_STATE = Option(
    _SEED._replace(accepts=lambda value: _SEED.accepts(value) or hasattr(value, "randint")),
    "The seed of every random choice. One seed gives one model.",
)
_JOBS = whole(-1024, 1024)
N_JOBS = Option(
    optional(
        Kind("a number of cores, with -1 for all", "N", lambda v: _JOBS.accepts(v) and v != 0, int),
        "all",
    ),
    "Cores to use. The result does not depend on it.",
)


def options_of(model: Any) -> dict[str, Option]:
    """Return the options of a dataclass, or of an instance of one."""
    annotations: dict[str, Any] = {field.name: field.type for field in dataclasses.fields(model)}
    return {name: annotation.__metadata__[0] for name, annotation in annotations.items()}


def check_options(model: Any) -> None:
    for name, option in options_of(model).items():
        option.check(name, getattr(model, name))


def documented[Model](model: type[Model]) -> type[Model]:
    """List a class's options in its docstring."""
    entries = [
        f"{name} : {option.kind.wording}, default={getattr(model, name)!r}\n    {option.help}"
        for name, option in options_of(model).items()
    ]
    model.__doc__ = "\n".join([model.__doc__ or "", "Parameters", "----------", *entries])
    return model


def flag(name: str) -> str:
    return "--seed" if name == "random_state" else "--" + name.replace("_", "-")


def as_arguments(parameters: Mapping[str, Any]) -> str:
    """Write parameters as they are typed on the command line."""

    def typed(name: str, value: Any) -> str:
        if isinstance(value, bool):
            return flag(name) if value else f"--no-{flag(name)[2:]}"
        return f"{flag(name)} {'auto' if value is None else ','.join(map(str, listed(value)))}"

    return " ".join(typed(name, value) for name, value in parameters.items())


def with_flags(message: str) -> str:
    """Write the `option_names` in a message as they are typed on the command line."""
    message = message.replace(" (None in Python)", "")
    return re.sub(r"`([a-z][a-z0-9_]*)`", lambda found: flag(found[1]), message)
