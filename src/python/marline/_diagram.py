"""Diagrams as values: composed, transformed, saved, drawn and run."""

from __future__ import annotations

import functools
import pathlib
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from numpy.typing import ArrayLike

from . import _native
from ._arrays import Array, Tensors, merged, scoped, to_array, to_tensor
from ._errors import error
from ._program import Program, Runner, backend
from ._types import Path, Port, Size, ports, type_text

if TYPE_CHECKING:
    from ._rules import Rule

Quantization: TypeAlias = Literal["q8", "bf16", "q4"]
Names: TypeAlias = str | Iterable[str]


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _flattened(groups: Iterable[Names]) -> list[str]:
    return [name for names in groups for name in _listed(names)]


def _floats(candidates: list[Port]) -> list[str]:
    return [port.name for port in candidates if port.dtype in ("f16", "bf16", "f32", "f64")]


def _check_shape(param: Port, tensor: _native.Tensor) -> None:
    dtype, shape = tensor.type()
    sizes_fit = all(not isinstance(own, int) or own == size for own, size in zip(param.shape, shape, strict=False))
    if len(shape) != len(param.shape) or not sizes_fit:
        raise error("weights", f"the param `{param.name}` is {param.type}, but is given {type_text(dtype, shape)}")


class Diagram:
    """A typed program with the weights of its params. It never changes: each method gives a new one.

    `f >> g` feeds the outputs of `f` to `g`, and `f @ g` puts the two side by side.
    """

    def __init__(self, native: _native.Diagram, weights: Tensors | Iterable[tuple[str, _native.Tensor]] = ()) -> None:
        """Not for users: see `Builder`, `trace`, `load` and the static methods."""
        if not isinstance(native, _native.Diagram):
            raise error("input", "`Diagram` has no constructor; `marline.load` reads a file, and a `Builder` makes one")
        self._native = native
        self._weights: Tensors = dict(weights)

    @staticmethod
    def from_json(text: str) -> Diagram:
        """Reads the text of a graph file, without its weights."""
        return Diagram(_native.Diagram.from_json(text))

    @staticmethod
    def from_onnx(path: Path, *, sizes: Mapping[str, int] | None = None) -> Diagram:
        """Imports an ONNX file. Its named sizes become symbols, but for those in `sizes`."""
        return Diagram(*_native.Onnx(path, list((sizes or {}).items())).diagram([]))

    @staticmethod
    def from_pretrained(model: Path, *, revision: str | None = None, quantize: Quantization | None = None) -> Diagram:
        """A published model, with Transformers' names for its ports."""
        return Diagram(*_native.Model(model, revision, quantize).diagram())

    @staticmethod
    def wiring(types: Sequence[str], outputs: Iterable[int]) -> Diagram:
        """A diagram with no ops, whose output `i` is input `outputs[i]`."""
        return Diagram(_native.Diagram.wiring(types, list(outputs)))

    @staticmethod
    def id(*types: str) -> Diagram:
        return Diagram.wiring(types, range(len(types)))

    @staticmethod
    def swap(left: Names, right: Names) -> Diagram:
        """Crosses two types, or two lists of them."""
        first = _listed(left)
        types = first + _listed(right)
        return Diagram.wiring(types, [*range(len(first), len(types)), *range(len(first))])

    @staticmethod
    def copy(*types: str) -> Diagram:
        return Diagram.wiring(types, 2 * list(range(len(types))))

    @staticmethod
    def discard(*types: str) -> Diagram:
        return Diagram.wiring(types, [])

    @property
    def inputs(self) -> list[Port]:
        return ports(self._native.inputs())

    @property
    def outputs(self) -> list[Port]:
        return ports(self._native.outputs())

    @property
    def params(self) -> list[Port]:
        return ports(self._native.params())

    @property
    def wires(self) -> list[Port]:
        """Those with names, which `expose`, `cut` and `grad` can reach."""
        return ports(self._native.wires())

    @property
    def ops(self) -> list[str]:
        """Each box's op, in running order."""
        return self._native.ops()

    @property
    def weights(self) -> dict[str, Array]:
        """A copy of each param's value."""
        return {name: to_array(tensor) for name, tensor in self._used_weights()}

    def with_weights(self, weights: Mapping[str, ArrayLike] | Path) -> Diagram:
        """With copies of these values for some params, or with those that a file or a checkpoint's folder has."""
        params = {param.name: param for param in self.params}
        if not isinstance(weights, Mapping):
            tensors = dict(_native.load_tensors(weights))
        elif unknown := [name for name in weights if name not in params]:
            raise error("weights", f"the diagram has no param {', '.join(map(repr, unknown))}")
        else:
            tensors = {name: to_tensor(value, params[name].dtype) for name, value in weights.items()}
        for name, param in params.items():
            if name in tensors:
                _check_shape(param, tensors[name])
        return Diagram(self._native, self._weights | tensors)

    def __rshift__(self, other: Diagram) -> Diagram:
        if not isinstance(other, Diagram):
            return NotImplemented
        return Diagram(self._native.then(other._native), merged(self._weights, other._weights))

    def __lshift__(self, other: Diagram) -> Diagram:
        return other >> self if isinstance(other, Diagram) else NotImplemented

    def __matmul__(self, other: Diagram | str) -> Diagram:
        """A type stands for its identity."""
        other = Diagram.id(other) if isinstance(other, str) else other
        if not isinstance(other, Diagram):
            return NotImplemented
        return Diagram(self._native.tensor(other._native), merged(self._weights, other._weights))

    def __rmatmul__(self, other: str) -> Diagram:
        return Diagram.id(other) @ self if isinstance(other, str) else NotImplemented

    def equivalent(self, other: Diagram) -> bool:
        """Whether the two are one morphism by the laws of the category, whatever their weights."""
        return self._native.equivalent(other._native)

    def define(self, name: str) -> Definition:
        """Names it, so that a builder can call it or loop over it."""
        return Definition(self, name)

    def grad(self, of: str, wrt: Names | None = None) -> Diagram:
        """Gives the scalar output `of`, then its gradient `grad.NAME` for each input, param or wire in `wrt`.

        By default those are the float params or, if there are none, the float inputs.
        """
        names = (_floats(self.params) or _floats(self.inputs)) if wrt is None else _listed(wrt)
        return self._keeping_weights(self._native.grad(of, names))

    def reverse_derivative(self) -> Diagram:
        """Takes the inputs and a gradient for each float output, and gives a gradient for each float input."""
        return self._keeping_weights(self._native.reverse_derivative())

    def jvp(self, wrt: Names) -> Diagram:
        """Also takes a direction `tangent.NAME` for each input or param in `wrt`, and gives one for each output."""
        return self._keeping_weights(self._native.jvp(_listed(wrt)))

    def vmap(self, inputs: Names | None = None, batch: Size | str = "batch") -> Diagram:
        """With a first axis of size `batch` on these inputs, by default all of them, and on every output."""
        names = [port.name for port in self.inputs] if inputs is None else _listed(inputs)
        return self._keeping_weights(self._native.vmap(names, str(batch)))

    def checkpoint(self, *definitions: Names) -> Diagram:
        """The same program, whose gradient computes the calls of these definitions again instead of keeping them."""
        return self._keeping_weights(self._native.checkpoint(_flattened(definitions)))

    def rewrite(self, *rules: Rule | Path) -> Diagram:
        """Applies rules, or those that graph files state, until none matches. With none it applies the standard ones."""
        files = [rule._native if hasattr(rule, "_native") else _checked_rules(rule) for rule in rules]
        return self._keeping_weights(self._native.rewrite(files))

    def quantize(self, to: Quantization) -> Diagram:
        """With its matrices in fewer bits."""
        return Diagram(*self._native.quantize(self._used_weights(), to))

    def substitute(self, /, **sizes: Size | str) -> Diagram:
        """With numbers or expressions in place of symbols."""
        return self._keeping_weights(self._native.substitute([(name, str(dim)) for name, dim in sizes.items()]))

    def scoped(self, scope: str) -> Diagram:
        """With `scope` and a dot before each param's name, so that another diagram's are not shared with it."""
        return Diagram(self._native.scoped(scope), scoped(self._weights, scope))

    def inline(self) -> Diagram:
        """With each call replaced by its definition's ops."""
        return self._keeping_weights(self._native.inline())

    def select_outputs(self, *names: Names) -> Diagram:
        """These outputs alone, with only the ops and inputs that they need."""
        return self._keeping_weights(self._native.select_outputs(_flattened(names)))

    def expose(self, *wires: Names) -> Diagram:
        """With these named wires as further outputs."""
        return self._keeping_weights(self._native.expose(_flattened(wires)))

    def cut(self, *wires: Names) -> Diagram:
        """With these named wires as further inputs."""
        return self._keeping_weights(self._native.cut(_flattened(wires)))

    def params_as_inputs(self, *names: Names) -> Diagram:
        """With these params as further inputs, so that one program serves while they change."""
        return self._keeping_weights(self._native.params_as_inputs(_flattened(names)))

    def prepare(self, *, threads: int | None = None, max_turns: int | None = None) -> Program:
        """Folds constants, chooses kernels and packs weights. `max_turns` limits the `while` loops of each run."""
        return Program(self, threads=threads, max_turns=max_turns)

    def run(self, inputs: Mapping[str, ArrayLike], *, sizes: Mapping[str, int] | None = None) -> dict[str, Array]:
        """Each output by its name. `sizes` has those of symbols that no input's axis gives."""
        return self._runner.run(inputs, sizes=sizes)

    def __call__(self, /, *inputs: ArrayLike, **named: ArrayLike) -> Any:
        """The only output, or a tuple of them. The first run prepares it."""
        return self._runner(*inputs, **named)

    def to_json(self) -> str:
        """The text of its graph file."""
        return self._native.to_json()

    def save(self, path: Path) -> None:
        """Writes `NAME.onnx`, or the graph file `NAME.json` with `NAME.weights.safetensors` beside it."""
        path = pathlib.Path(path)
        weights = self._used_weights()
        if path.suffix.lower() == ".onnx":
            self._native.export_onnx(path, weights)
        elif path.suffix.lower() != ".json":
            raise error("format", f"cannot tell the format of {path}: a diagram is saved as .json or .onnx")
        elif weights:
            self._native.save_with_weights(path, f"{path.stem}.weights.safetensors", weights)
        else:
            self._native.save(path)

    def draw(self, path: Path, *, depth: int = 0, direction: Literal["right", "down"] | None = None) -> None:
        """Writes its picture as `.svg`, `.html`, `.tex` or `.dot`, with calls opened so many levels down."""
        if direction not in (None, "right", "down"):
            raise error("attribute", f"the direction is `right` or `down`, not {direction!r}")
        self._native.draw(path, depth, None if direction is None else direction == "down")

    def _repr_svg_(self) -> str:
        return self._native.draw(None, 0, None)

    def __str__(self) -> str:
        """A typed listing."""
        return self._native.listing()

    def __repr__(self) -> str:
        return f"<Diagram {self.inputs} -> {self.outputs}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.to_json(), self._used_weights())

    @functools.cached_property
    def _runner(self) -> Runner:
        return Runner(self._native, self._weights, backend(None))

    def _keeping_weights(self, native: _native.Diagram) -> Diagram:
        return Diagram(native, self._weights)

    def _used_weights(self) -> list[tuple[str, _native.Tensor]]:
        return [(name, self._weights[name]) for name, _, _ in self._native.params() if name in self._weights]


class Definition:
    """A diagram with a name. It is saved and drawn once, however often it is called."""

    def __init__(self, diagram: Diagram, name: str) -> None:
        self.diagram = diagram
        self.name = name
        self._native = diagram._native.define(name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Definition, (self.diagram, self.name)


def load(path: Path) -> Diagram:
    """Reads a graph file with the weights that it names, or imports a `.onnx` file."""
    if pathlib.Path(path).suffix.lower() == ".onnx":
        return Diagram.from_onnx(path)
    return Diagram(*_native.Diagram.load(path))


def _checked_rules(path: Path) -> _native.Diagram:
    file, _ = _native.Diagram.load(path)
    if file.check_rules() == 0:
        raise error("rule", f"{path} states no `rules`")
    return file


def _unpickled(text: str, weights: list[tuple[str, _native.Tensor]]) -> Diagram:
    return Diagram(_native.Diagram.from_json(text), weights)
