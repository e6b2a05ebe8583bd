"""Running diagrams."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from . import _native
from ._arrays import Array, Tensors, to_array, to_tensor
from ._errors import error
from ._types import ports

if TYPE_CHECKING:
    from ._diagram import Diagram


@functools.cache
def _shared_backend() -> _native.Backend:
    return _native.Backend(None)


def backend(threads: int | None) -> _native.Backend:
    """A pool of so many threads or, by default, the one pool that has a thread for each core."""
    if threads is None:
        return _shared_backend()
    if operator.index(threads) < 1:
        raise error("attribute", f"`threads` must be at least 1, not {threads}")
    return _native.Backend(threads)


def check_names(given: Mapping[str, object], wanted: Sequence[str]) -> None:
    faults = [f"there is no input `{name}`" for name in given if name not in wanted]
    faults += [f"the input `{name}` is not given" for name in wanted if name not in given]
    if faults:
        raise error("input", f"{', and '.join(faults)}; the inputs are {', '.join(wanted) or 'none'}")


class Runner:
    """A prepared diagram, which has let go of the weights that it has packed."""

    def __init__(
        self, diagram: _native.Diagram, weights: Tensors, pool: _native.Backend, max_turns: int | None = None
    ) -> None:
        self.inputs = ports(diagram.inputs())
        self.outputs = ports(diagram.outputs())
        self._native = _native.Program(diagram, list(weights.items()), pool, max_turns)

    def run(self, inputs: Mapping[str, ArrayLike], *, sizes: Mapping[str, int] | None = None) -> dict[str, Array]:
        """Each output by its name. `sizes` has those of symbols that no input's axis gives."""
        if not isinstance(inputs, Mapping):
            given = type(inputs).__name__
            raise error("input", f"`run` takes a dict of inputs by name, not a {given}; a call takes them in order")
        outputs = self._run((), inputs, sizes or {})
        return {port.name: output for port, output in zip(self.outputs, outputs, strict=True)}

    def __call__(self, /, *inputs: ArrayLike, **named: ArrayLike) -> Any:
        """The only output, or a tuple of them."""
        outputs = self._run(inputs, named, {})
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _run(self, first: Sequence[ArrayLike], named: Mapping[str, ArrayLike], sizes: Mapping[str, int]) -> list[Array]:
        if len(first) > len(self.inputs):
            raise error("input", f"{len(first)} inputs are given, but the diagram takes {self.inputs}")
        rest = [port.name for port in self.inputs[len(first) :]]
        check_names(named, rest)
        values = zip([*first, *(named[name] for name in rest)], self.inputs, strict=True)
        tensors = [to_tensor(value, port.dtype, share=True) for value, port in values]
        return [to_array(output) for output in self._native.run(tensors, list(sizes.items()))]

    def __str__(self) -> str:
        """The plan that it runs."""
        return self._native.listing()


class Program(Runner):
    """A diagram made ready to run, for every size of its symbols and any number of threads at once."""

    def __init__(self, diagram: Diagram, *, threads: int | None = None, max_turns: int | None = None) -> None:
        super().__init__(diagram._native, diagram._weights, backend(threads), max_turns)
        self._arguments = (diagram, threads, max_turns)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, self._arguments


def _unpickled(diagram: Diagram, threads: int | None, max_turns: int | None) -> Program:
    return Program(diagram, threads=threads, max_turns=max_turns)
