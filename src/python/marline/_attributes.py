"""An op's attributes, from Python's arguments to a graph file's spelling."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._errors import error
from ._ops import ATTRIBUTES
from ._types import Dim, dtype_name

_LISTS = ("axes", "perm", "shape")


def named(op: str, positional: Sequence[object], by_name: Mapping[str, object]) -> dict[str, object]:
    """Positional attributes come in the table's order. As in NumPy, `sum(axis=0)` and `reshape(2, -1)` are good too."""
    keys = ATTRIBUTES.get(op, [])
    if len(keys) == 1 and keys[0] in _LISTS and len(positional) > 1:
        positional = [positional]
    if len(positional) > len(keys):
        raise error("attribute", f"{op} has too many arguments; after its operands come {', '.join(keys)}", op)
    attributes = dict(zip(keys, positional, strict=False))
    for key, value in by_name.items():
        key = "axes" if key == "axis" and "axes" in keys else key
        if key in attributes:
            raise error("attribute", f"{op} is given `{key}` twice; an operand must be a wire or an array", op)
        attributes[key] = value
    for key, value in attributes.items():
        if key in _LISTS and isinstance(value, int | np.integer | str | Dim):
            attributes[key] = [value]
        elif key == "dtype":
            attributes[key] = dtype_name(value)  # type: ignore[arg-type]
    return attributes


def spelled(value: object) -> Any:
    """What JSON can hold."""
    match value:
        case np.ndarray() | np.generic():
            return spelled(value.tolist())
        case Dim():
            return value.text
        case float() if not math.isfinite(value):
            return str(value)
        case complex():
            return [spelled(value.real), spelled(value.imag)]
        case None | bool() | int() | float() | str():
            return value
        case list() | tuple() | range():
            return [spelled(item) for item in value]
    raise error("attribute", f"an attribute cannot be a {type(value).__name__}")
