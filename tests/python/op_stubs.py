"""Writes the stubs of the ops' methods from the engine's table:  python tests/python/op_stubs.py"""

import json

from manual import ROOT
from marline import _ops

PATH = ROOT / "src/python/marline/_ops.pyi"
HEAD = """\
# Written by tests/python/op_stubs.py. Do not edit.
# fmt: off

from typing import Any

from ._builder import Operand, Wire

ATTRIBUTES: dict[str, list[str]]
"""


def ops_with_several_results():
    """The pinned graph files use every op."""
    files = (ROOT / "tests/version1").glob("*.json")
    return {op["op"] for file in files for op in json.loads(file.read_text())["main"]["ops"] if len(op["out"]) > 1}


def text():
    several = ops_with_several_results()

    def stub(op):
        keys = _ops.ATTRIBUTES[op]
        parameters = ["*arguments: Any", *(f"{key}: Any = ..." for key in keys)] if keys else ["*operands: Operand"]
        result = "tuple[Wire, ...]" if op in several else "Wire"
        return f"    def {_ops.method_name(op)}(self, {', '.join(parameters)}) -> {result}: ...\n"

    of_wires = _ops.ATTRIBUTES.keys() - _ops.SOURCES - _ops.CONTROL - _ops.INTERNAL
    classes = {"SourceOps": _ops.SOURCES, "WireOps": of_wires}
    return HEAD + "".join(f"\nclass {name}:\n{''.join(map(stub, sorted(ops)))}" for name, ops in classes.items())


if __name__ == "__main__":
    PATH.write_text(text())
