"""A method for each op in the engine's own table. Their stubs are generated from the same table."""

import keyword
from collections.abc import Callable
from typing import Any

from . import _native

ATTRIBUTES = dict(_native.ops())
# With no operand to be a method of, these are the builder's.
SOURCES = {"arange", "cosine_window", "dim", "full"}
# These take a definition first, so the builder spells them its own way.
CONTROL = {"call", "if", "scan", "while"}
# `Builder.constant` writes the first; transformations, importers and the engine the rest. `Builder.op` reaches them.
INTERNAL = {
    "const",
    "after",
    "check_index",
    "attention_gradient",
    "conv_filter_gradient",
    "extreme_window_gradient",
    "layer_norm_gradient",
    "rms_norm_gradient",
    "block_matmul",
    "integer_conv",
    "integer_matmul",
    "unpack_blocks",
    "paged_attention",
    "recurrent_attention",
    "recurrent_conv",
    "write_pages",
    "surviving_boxes",
}


class WireOps:
    builder: Any


class SourceOps:
    op: Any


def method_name(op: str) -> str:
    return f"{op}_" if keyword.iskeyword(op) else op


def _method(op: str) -> Callable[..., Any]:
    def of_wire(self: WireOps, /, *arguments: object, **attributes: object) -> Any:
        return self.builder.op(op, self, *arguments, **attributes)

    def of_builder(self: SourceOps, /, *arguments: object, **attributes: object) -> Any:
        return self.op(op, *arguments, **attributes)

    method = of_builder if op in SOURCES else of_wire
    method.__name__ = method.__qualname__ = method_name(op)
    method.__doc__ = f"The op `{op}`. After its operands come its attributes: {', '.join(ATTRIBUTES[op]) or 'none'}."
    return method


for _op in ATTRIBUTES.keys() - CONTROL - INTERNAL:
    setattr(SourceOps if _op in SOURCES else WireOps, method_name(_op), _method(_op))
