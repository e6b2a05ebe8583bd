"""ONNX Runtime's `InferenceSession`, on marline."""

import enum
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from . import _native
from ._arrays import Array, to_tensor
from ._errors import Error, error, warn
from ._program import Runner, backend, check_names
from ._types import Path

_PROVIDER = "CPUExecutionProvider"
# ONNX's names for its dtypes by their numbers, with marline's.
_DTYPES = {
    1: ("float", "f32"),
    2: ("uint8", "u8"),
    3: ("int8", "i8"),
    4: ("uint16", "u16"),
    5: ("int16", "i16"),
    6: ("int32", "i32"),
    7: ("int64", "i64"),
    9: ("bool", "bool"),
    10: ("float16", "f16"),
    11: ("double", "f64"),
    12: ("uint32", "u32"),
    13: ("uint64", "u64"),
    14: ("complex64", "c64"),
    16: ("bfloat16", "bf16"),
}
# Each holds its own packed weights.
_MOST_SPECIAL_PROGRAMS = 4


class GraphOptimizationLevel(enum.Enum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.Enum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass
class SessionOptions:
    """`intra_op_num_threads` counts, and 0 means every core. Whatever else is set here is passed over."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    log_severity_level: int = -1

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Passed over: these tune ONNX Runtime's own threads and kernels."""


@dataclass(frozen=True)
class NodeArg:
    """An input or an output, as the file declares it."""

    name: str
    type: str
    shape: list[int | str | None]


def _node(port: Mapping[str, Any]) -> NodeArg:
    dtype, _ = _DTYPES.get(port["dtype"], ("undefined", None))
    return NodeArg(port["name"], f"tensor({dtype})", port["shape"])


def _read(source: str | bytes) -> _native.Onnx:
    if isinstance(source, str):
        return _native.Onnx(source, [])
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "model.onnx")
        with open(path, "wb") as file:
            file.write(source)
        return _native.Onnx(path, [])


@dataclass(frozen=True)
class _Special:
    """A program for inputs of these types, with these values built in."""

    types: dict[str, tuple[str, list[int]]]
    values: dict[str, _native.Tensor]
    runner: Runner


class InferenceSession:
    """Runs an ONNX model, from a file or its bytes, with the methods of ONNX Runtime's class of this name."""

    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        for provider in providers or []:
            name = provider if isinstance(provider, str) else provider[0]
            if name != _PROVIDER:
                warn(f"marline has no {name}, and runs on the CPU")
        self._source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.path.abspath(path_or_bytes)
        self._threads = sess_options.intra_op_num_threads if sess_options else 0
        self._pool = backend(self._threads or None)
        model = _read(self._source)
        self._declared = json.loads(model.declared())
        self._dtypes = {port["name"]: _DTYPES.get(port["dtype"], ("", None))[1] for port in self._declared["inputs"]}
        self._special: list[_Special] = []
        self._engine: Runner | _native.Onnx
        try:
            diagram, weights = model.diagram([])
        except Error:
            if not model.knows_every_op():
                raise
            # It may need its inputs' ranks, shapes or values, which only a run brings.
            self._engine = model
        else:
            self._engine = Runner(diagram, dict(weights), self._pool)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, ArrayLike], run_options: object = None
    ) -> list[Array]:
        """These outputs or, with `None`, all of them."""
        names = [port["name"] for port in self._declared["outputs"]]
        if unknown := [name for name in output_names or [] if name not in names]:
            raise error("input", f"there is no output `{unknown[0]}`; the outputs are {', '.join(names)}")
        check_names(input_feed, list(self._dtypes))
        runner = self._engine if isinstance(self._engine, Runner) else self._runner_for(self._engine, input_feed)
        outputs = runner._run([input_feed[port.name] for port in runner.inputs], {}, {})
        return [outputs[names.index(name)] for name in output_names] if output_names else outputs

    def _runner_for(self, model: _native.Onnx, feed: Mapping[str, ArrayLike]) -> Runner:
        tensors = {name: to_tensor(value, self._dtypes[name]) for name, value in feed.items()}
        types = {name: tensor.type() for name, tensor in tensors.items()}
        for special in self._special:
            if special.types == types and all(value.equals(tensors[name]) for name, value in special.values.items()):
                return special.runner
        diagram, weights = model.diagram(list(tensors.items()))
        runner = Runner(diagram, dict(weights), self._pool)
        kept = {port.name for port in runner.inputs}
        built_in = {name: tensor for name, tensor in tensors.items() if name not in kept}
        self._special = [_Special(types, built_in, runner), *self._special][:_MOST_SPECIAL_PROGRAMS]
        return runner

    def get_inputs(self) -> list[NodeArg]:
        return [_node(port) for port in self._declared["inputs"]]

    def get_outputs(self) -> list[NodeArg]:
        return [_node(port) for port in self._declared["outputs"]]

    def get_providers(self) -> list[str]:
        return [_PROVIDER]

    def get_session_options(self) -> SessionOptions:
        return SessionOptions(self._threads)

    def __reduce__(self) -> tuple[Any, ...]:
        return InferenceSession, (self._source, self.get_session_options())
