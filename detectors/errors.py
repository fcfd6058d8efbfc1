"""The exceptions that commands show without a traceback."""

from collections.abc import Mapping
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class UserError(Exception):
    """A mistake in a file or a setting. The message names it, and the way out, in a line or two."""


class Stopped(Exception):
    """The user asked a run to stop, and it has saved."""


def choose(setting: str, value: Key, choices: Mapping[Key, Value]) -> Value:
    if value not in list(choices):
        raise UserError(f"{setting}={value} is unknown. Choose from {', '.join(map(str, choices))}.")
    return choices[value]


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)
