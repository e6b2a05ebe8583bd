"""Writing a diagram as ordinary Python."""

from __future__ import annotations

import inspect
import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _attributes, _native
from ._arrays import Tensors, merged, scoped, to_tensor
from ._diagram import Definition, Diagram
from ._errors import caller, error
from ._ops import ATTRIBUTES, SourceOps, WireOps
from ._types import Dim, Size, size, type_text

Operand: TypeAlias = "Wire | Dim | ArrayLike"


def _operator(op: str, *, reflected: bool = False) -> Callable[[Wire, Operand], Wire]:
    def apply(self: Wire, other: Operand) -> Wire:
        result: Wire = self.builder.op(op, other, self) if reflected else self.builder.op(op, self, other)
        return result

    return apply


def _operators(op: str) -> tuple[Callable[[Wire, Operand], Wire], Callable[[Wire, Operand], Wire]]:
    return _operator(op), _operator(op, reflected=True)


class Wire(WireOps):
    """A typed value in a diagram that is being built. Each op is a method, and operators are NumPy's."""

    # Has `array + wire` come here, and not to NumPy.
    __array_ufunc__ = None

    def __init__(self, builder: Builder, number: int, dtype: str, dims: Sequence[str]) -> None:
        self.builder: Builder = builder
        self.dtype = dtype
        self.shape: tuple[Size, ...] = tuple(map(size, dims))
        self._number = number

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def type(self) -> str:
        """Such as `f32[batch, 64]`."""
        return type_text(self.dtype, self.shape)

    @property
    def T(self) -> Wire:
        """The axes in reverse order."""
        return self.transpose(range(self.ndim)[::-1])

    def named(self, name: str) -> Wire:
        """Gives the wire a name for files, errors and drawings."""
        self.builder._native.name(self._number, name)
        return self

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("sub")
    __mul__, __rmul__ = _operators("mul")
    __truediv__, __rtruediv__ = _operators("div")
    __floordiv__, __rfloordiv__ = _operators("floor_div")
    __mod__, __rmod__ = _operators("mod")
    __pow__, __rpow__ = _operators("pow")
    __matmul__, __rmatmul__ = _operators("matmul")
    __and__, __rand__ = _operators("and")
    __or__, __ror__ = _operators("or")
    __xor__, __rxor__ = _operators("xor")
    __lt__ = _operator("lt")
    __le__ = _operator("le")
    __gt__ = _operator("gt")
    __ge__ = _operator("ge")
    __eq__ = _operator("eq")  # type: ignore[assignment]
    __ne__ = _operator("ne")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> Wire:
        return self.neg()

    def __invert__(self) -> Wire:
        return self.not_()

    def __abs__(self) -> Wire:
        return self.abs()

    def __getitem__(self, index: object) -> Wire:
        """NumPy's indexing, with at most one mask or array of positions, whose axes stay in its place."""
        items = [self.builder._wire(item) if isinstance(item, list | np.ndarray) else item for item in _tuple(index)]
        spans = [_axes_taken(item) for item in items]
        if sum(isinstance(item, Wire) for item in items) > 1 or sum(item is ... for item in items) > 1:
            raise error("attribute", "an index may have only one array, and one `...`")
        if sum(spans) > self.ndim:
            raise error("axis", f"{sum(spans)} indices are too many for {self.type}")
        spans = [self.ndim - sum(spans) if item is ... else span for item, span in zip(items, spans, strict=True)]
        result = self
        # Last first, so that an axis that comes or goes does not move the others.
        for axis, item in reversed(list(zip(itertools.accumulate([0, *spans]), items, strict=False))):
            result = result._indexed(axis, item)
        return result

    def _indexed(self, axis: int, item: object) -> Wire:
        if item is None:
            return self.unsqueeze(axis)
        if isinstance(item, Wire):
            return self.compress(item, axis) if item.dtype == "bool" else self.gather(item, axis)
        if item is ... or item == slice(None):
            return self
        if isinstance(item, slice):
            return self.slice(axis, item.start, item.stop, 1 if item.step is None else item.step)
        if isinstance(item, int | np.integer) and item < 0:
            item = self.shape[axis] + int(item)
        return self.narrow(axis, item, 1).squeeze(axis)

    def __bool__(self) -> NoReturn:
        raise error("dtype", "a wire has no value until it runs; choose with `where`, or `Builder.branch`")

    def __iter__(self) -> NoReturn:
        raise error("dtype", "a wire cannot be iterated; use `split`, or `Builder.scan`")

    def __repr__(self) -> str:
        return f"Wire({self.type})"


def _tuple(value: object) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _axes_taken(index: object) -> int:
    if isinstance(index, Wire) and index.dtype == "bool":
        return index.ndim
    return 0 if index is None or index is ... else 1


def _place() -> tuple[str, int]:
    return caller()[:2]


class Builder(SourceOps):
    """Collects ops as they are applied to its wires. A mistake is raised at once, and it can go on."""

    def __init__(self) -> None:
        self._native = _native.Builder()
        self._weights: Tensors = {}

    def input(self, name: str, type: str) -> Wire:
        """Adds an input of a type such as `f32[batch, 64]`."""
        return Wire(self, *self._native.input(name, type)[0])

    def param(self, name: str, type_or_value: str | ArrayLike) -> Wire:
        """A wire whose value comes from the weights. Given that value, the diagram carries a copy of it."""
        if isinstance(type_or_value, str):
            return Wire(self, *self._native.param(name, type_or_value, _place())[0])
        tensor = to_tensor(type_or_value)
        weights = merged(self._weights, {name: tensor})
        wire = self.param(name, type_text(*tensor.type()))
        self._weights = weights
        return wire

    def constant(self, value: ArrayLike) -> Wire:
        """A literal, which the graph file holds. Python's floats become `f32`, and its integers `i64`."""
        return Wire(self, *self._native.constant(to_tensor(value), _place())[0])

    def op(self, name: str, /, *arguments: Any, **attributes: object) -> Any:
        """Any op by its name, with its operands and then its attributes. Several results come as a tuple."""
        operands = list(arguments)
        if ATTRIBUTES.get(name):
            operands = list(itertools.takewhile(lambda value: isinstance(value, Wire | np.ndarray), arguments))
        results = self._add(name, operands, _attributes.named(name, arguments[len(operands) :], attributes))
        return results[0] if len(results) == 1 and name != "split" else results

    def einsum(self, equation: str, *operands: Operand) -> Wire:
        """As NumPy's: `g.einsum("bhid,bhjd->bhij", q, k)`."""
        numbers = [self._wire(operand)._number for operand in operands]
        return Wire(self, *self._native.einsum(equation, numbers, _place())[0])

    def call(self, definition: Definition, *operands: Operand, scope: str = "") -> tuple[Wire, ...]:
        """Runs a definition, whose params are found under `scope`."""
        return self._add("call", operands, {"definition": definition}, scope)

    def branch(
        self, condition: Wire, then: Definition, otherwise: Definition, *operands: Operand, scope: str = ""
    ) -> tuple[Wire, ...]:
        """Runs only the definition that a `bool[]` chooses."""
        return self._add("if", [condition, *operands], {"then": then, "else": otherwise}, scope)

    def scan(
        self, body: Definition, carries: Sequence[Operand], sequences: Sequence[Operand], *, scope: str = ""
    ) -> tuple[Wire, ...]:
        """Steps along axis 0 of the sequences. Gives the last carries, then the body's other outputs, stacked."""
        return self._add("scan", [*carries, *sequences], {"body": body, "carries": len(carries)}, scope)

    def repeat_while(self, body: Definition, *carries: Operand, scope: str = "") -> tuple[Wire, ...]:
        """Replaces the carries by the body's outputs for as long as the last, a `bool[]`, is true."""
        return self._add("while", carries, {"body": body}, scope)

    def finish(self, outputs: Mapping[str, Wire] | None = None, /, **named: Wire) -> Diagram:
        """The diagram with these outputs. The builder is spent afterwards."""
        numbers = [(name, self._wire(wire)._number) for name, wire in [*(outputs or {}).items(), *named.items()]]
        return Diagram(self._native.finish(numbers), self._weights)

    def _add(
        self, op: str, operands: Sequence[Operand], attributes: dict[str, object], scope: str = ""
    ) -> tuple[Wire, ...]:
        # The last, so that a number beside the values of `where` follows those and not the condition.
        neighbour = next((operand for operand in reversed(operands) if isinstance(operand, Wire)), None)
        numbers = [self._wire(operand, neighbour)._number for operand in operands]
        spelled: dict[str, object] = {"scope": scope} if scope else {}
        definitions = {}
        weights = self._weights
        for key, value in attributes.items():
            if isinstance(value, Definition):
                definitions[key] = value._native
                weights = merged(weights, scoped(value.diagram._weights, scope))
            spelled[key] = key if key in definitions else _attributes.spelled(value)
        results = self._native.op(op, json.dumps(spelled), definitions, numbers, _place())
        self._weights = weights
        return tuple(Wire(self, *result) for result in results)

    def _wire(self, operand: Operand, neighbour: Wire | None = None) -> Wire:
        if isinstance(operand, Wire):
            if operand.builder is not self:
                raise error("graph", "a wire of another builder is used here; pass it as an input")
            return operand
        if isinstance(operand, Dim):
            return self.dim(operand)
        if neighbour is not None and isinstance(operand, int | float | complex):
            dtype = _native.dtype_beside(json.dumps(_attributes.spelled(operand)), neighbour.dtype)
            return self.full(type_text(dtype, ()), operand)
        return self.constant(operand)


Traced: TypeAlias = Callable[..., Wire | Sequence[Wire] | Mapping[str, Wire]]


def trace(function: Traced, /, *types: str, **named_types: str) -> Diagram:
    """The diagram of a function of wires, whose parameters name the inputs: `trace(lambda x: x * x, "f32[n]")`.

    One result is named `y`, several `y0`, `y1` and so on, and those of a dict by their keys.
    """
    g = Builder()
    bound = inspect.signature(function).bind(*types, **named_types)
    for name, value in bound.arguments.items():
        if isinstance(value, tuple):
            bound.arguments[name] = tuple(g.input(f"{name}{index}", own) for index, own in enumerate(value))
        elif isinstance(value, dict):
            bound.arguments[name] = {key: g.input(key, own) for key, own in value.items()}
        else:
            bound.arguments[name] = g.input(name, value)
    results = function(*bound.args, **bound.kwargs)
    if isinstance(results, Mapping):
        return g.finish(results)
    if isinstance(results, Sequence):
        return g.finish({f"y{index}": wire for index, wire in enumerate(results)})
    return g.finish(y=results)
