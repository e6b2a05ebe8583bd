"""PyTorch modules, by way of its ONNX exporter."""

import importlib
import importlib.util
import inspect
import os
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

from ._diagram import Diagram


def from_torch(
    module: Any,
    example: Any,
    *,
    dynamic_axes: Mapping[str, Mapping[int, str]] | None = None,
    output_names: Sequence[str] | None = None,
    **export_options: Any,
) -> Diagram:
    """The diagram of a module in evaluation mode, with its weights.

    `example` is a tensor, a tuple of them, or a dict by the names of `forward`'s parameters, which name the inputs.
    Sizes are the example's, but for the symbols in `dynamic_axes`, such as `{"x": {0: "batch"}}`.
    Other options go to `torch.onnx.export`.
    """
    torch = importlib.import_module("torch")
    named = dict(example) if isinstance(example, Mapping) else {}
    positional = () if named else example if isinstance(example, tuple) else (example,)
    options = {
        "input_names": _input_names(module, positional, named, torch.is_tensor),
        # The newer exporter needs this package, which PyTorch does not install.
        "dynamo": importlib.util.find_spec("onnxscript") is not None,
        "verbose": False,
    }
    modes = [(part, part.training) for part in module.modules()]
    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "module.onnx")
        try:
            torch.onnx.export(
                module.eval(),
                positional,
                path,
                kwargs=named,
                dynamic_axes=dynamic_axes,
                output_names=output_names,
                **options | export_options,
            )
        finally:
            for part, was_training in modes:
                part.training = was_training
        return Diagram.from_onnx(path)


def _input_names(module: Any, positional: Sequence[Any], named: Mapping[str, Any], is_tensor: Any) -> list[str]:
    """A name for each tensor, in the order in which the exporter flattens them."""

    def names(name: str, value: Any) -> list[str]:
        if isinstance(value, Mapping | list | tuple):
            items = value.items() if isinstance(value, Mapping) else enumerate(value)
            return [own for key, item in items for own in names(f"{name}_{key}", item)]
        return [name] if is_tensor(value) else []

    bound = inspect.signature(module.forward).bind(*positional, **named)
    return [own for name, value in bound.arguments.items() for own in names(name, value)]
