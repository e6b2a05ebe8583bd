"""One piece of work, as marline and as PyTorch take it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
Precision = Literal["f32", "bf16", "8-bit"]


@dataclass(frozen=True)
class Job:
    # Without one, marline opens the same ONNX file as the peers.
    graph: Path | None
    output: str
    inputs: dict[str, Array]
    # Takes the inputs in order, and gives the output.
    module: Any
    precision: Precision = "f32"
    # Quantizes the peers' ONNX file in place.
    convert: Callable[[Path, dict[str, Array]], None] | None = None
    # PyTorch is then the only peer.
    is_gradient: bool = False


Workload = Callable[[Path], Job]


def save_arrays(path: Path, arrays: dict[str, Array]) -> None:
    np.savez(path, allow_pickle=False, **arrays)


def as_module(function: Callable[..., Any], owner: Any = None) -> Any:
    """The ONNX exporter takes only a module, and finds weights only among its children."""
    module: Any = torch.nn.Module()
    module.forward, module.owner = function, owner
    return module.eval()


def exported(make: Callable[[], Any], shape: Shape, **settings: Any) -> Workload:
    """A network with seeded weights, as PyTorch exports it to ONNX."""

    def prepare(_folder: Path) -> Job:
        torch.manual_seed(0)
        net = make()
        # Batch norms that have seen one batch keep the values in a realistic range.
        for layer in net.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
        net(torch.randn(2, *shape[1:]))
        net.eval().requires_grad_(False)

        def main_output(x: Any) -> Any:
            y = net(x)
            return y["out"] if isinstance(y, dict) else y[0] if isinstance(y, tuple) else y

        return Job(None, "y", {"x": torch.randn(shape).numpy()}, as_module(main_output, net), **settings)

    return prepare
