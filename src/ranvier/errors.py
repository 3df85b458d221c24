"""Errors that the user can mend. Each message names the cause and, where it can, the way out."""


class RanvierError(Exception):
    """The command prints one of these as a single line and exits with status 2."""


class InputError(RanvierError, ValueError):
    """Data, a file or an option cannot be used."""


class DivergenceError(RanvierError, ArithmeticError):
    """Training blew up instead of learning."""

    symptom = ""
