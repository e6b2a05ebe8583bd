"""Dtypes, symbolic sizes and ports."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._errors import error

Path: TypeAlias = str | os.PathLike[str]

NUMPY_NAMES = {
    "bool": "bool",
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "c64": "complex64",
}
_OWN_NAMES = {theirs: own for own, theirs in NUMPY_NAMES.items()}


def dtype_name(dtype: DTypeLike) -> str:
    """marline's name for one of its own dtypes or NumPy's. As a string, `i8` is marline's: eight bits."""
    name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    if name not in NUMPY_NAMES and name not in _OWN_NAMES:
        raise error("dtype", f"marline has no dtype {name}; it has {', '.join(NUMPY_NAMES)}")
    return _OWN_NAMES.get(name, name)


@dataclass(frozen=True, repr=False)
class Dim:
    """A size that depends on symbols, as `Wire.shape` gives it. Arithmetic gives another, or an `int`."""

    text: str

    def __repr__(self) -> str:
        return self.text

    def __add__(self, other: Size) -> Size:
        return _combined(self, "+", other)

    def __radd__(self, other: int) -> Size:
        return _combined(other, "+", self)

    def __sub__(self, other: Size) -> Size:
        return _combined(self, "-", other)

    def __rsub__(self, other: int) -> Size:
        return _combined(other, "-", self)

    def __mul__(self, other: Size) -> Size:
        return _combined(self, "*", other)

    def __rmul__(self, other: int) -> Size:
        return _combined(other, "*", self)

    def __floordiv__(self, other: Size) -> Size:
        return _combined(self, "//", other)

    def __rfloordiv__(self, other: int) -> Size:
        return _combined(other, "//", self)


Size: TypeAlias = int | Dim


def _combined(left: Size, operator: str, right: Size) -> Size:
    if not isinstance(right, int | np.integer | Dim):
        return NotImplemented
    return size(_native.normal_dim(f"({left}) {operator} ({right})"))


def size(text: str) -> Size:
    return int(text) if text.removeprefix("-").isdecimal() else Dim(text)


def type_text(dtype: str, shape: Iterable[Size]) -> str:
    return f"{dtype}[{', '.join(map(str, shape))}]"


@dataclass(frozen=True, repr=False)
class Port:
    """An input, an output, a param or a named wire."""

    name: str
    dtype: str
    shape: tuple[Size, ...]

    @property
    def type(self) -> str:
        """Such as `f32[batch, 64]`."""
        return type_text(self.dtype, self.shape)

    def __repr__(self) -> str:
        return f"{self.name}: {self.type}"


def ports(native: Iterable[tuple[str, str, list[str]]]) -> list[Port]:
    return [Port(name, dtype, tuple(map(size, dims))) for name, dtype, dims in native]
