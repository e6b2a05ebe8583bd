"""Options, as the JSON that the engine reads."""

import json
from collections.abc import Mapping

import numpy as np

from ._errors import error


def options_text(options: Mapping[str, object]) -> str:
    entries = (f"{json.dumps(name)}: {value_text(name, value)}" for name, value in options.items())
    return f"{{{', '.join(entries)}}}"


def value_text(name: str, value: object) -> str:
    try:
        return json.dumps(value, allow_nan=False, default=_plain)
    except (TypeError, ValueError) as cause:
        raise error("attribute", f"cannot use `{name}`: {cause}") from None


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")
