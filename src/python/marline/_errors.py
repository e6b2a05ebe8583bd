"""Exceptions and warnings, which name the user's own line."""

import inspect
import warnings
from typing import NamedTuple


class Error(Exception):
    """Any failure in marline."""

    kind: str = ""
    """The cause, such as `shape`, `model` or `unsupported`. Later releases may add others."""
    op: str | None = None
    """The op at fault."""
    location: str | None = None
    """Where that op was written, or else the call that failed."""


class ShapeError(Error, ValueError):
    """Ranks, sizes or axes do not fit an op."""


class DTypeError(Error, TypeError):
    """An op or a tensor cannot have this dtype."""


class InputError(Error, ValueError):
    """An input, a weight or an option is absent or has an impossible value."""


class FileError(Error, OSError):
    """A file could not be read, written or downloaded."""


class PanicError(Error, RuntimeError):
    """A bug in marline."""


class ModelWarning(UserWarning):
    """Results may not be what was meant: a text was cut short, say, or a setting is not known."""


_CLASSES: dict[str, type[Error]] = {
    **dict.fromkeys(["shape", "axis", "condition"], ShapeError),
    **dict.fromkeys(["input", "value", "attribute", "arity", "weights"], InputError),
    **dict.fromkeys(["io", "network"], FileError),
    "dtype": DTypeError,
    "panic": PanicError,
}


class Caller(NamedTuple):
    file: str
    line: int
    depth: int


def caller() -> Caller:
    """The nearest frame outside this package. A thread of the package's own has none, and gives line 0."""
    frame = inspect.currentframe()
    depth = 0
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("marline", "threading"):
        frame = frame.f_back
        depth += 1
    return Caller(frame.f_code.co_filename, frame.f_lineno, depth) if frame else Caller("", 0, 1)


def error(kind: str, message: str, op: str | None = None, location: str | None = None) -> Error:
    """The exception for a kind of cause. Without a location of its own it takes the caller's."""
    if location is None and (location := _here()):
        message += f"\n  at {location}"
    exception = _CLASSES.get(kind, Error)(message)
    exception.kind = kind
    exception.op = op
    exception.location = location
    return exception


def from_native(
    kind: str, message: str, op: str | None = None, location: str | None = None, is_in_rust: bool = False
) -> Error:
    if location and is_in_rust and (here := _here()):
        message = message.replace(location, here)
        location = here
    return error(kind.lower(), message, op, location)


def warn(message: str) -> None:
    warnings.warn(message, ModelWarning, stacklevel=caller().depth)


def _here() -> str | None:
    file, line, _ = caller()
    return f"{file}, line {line}" if line else None
