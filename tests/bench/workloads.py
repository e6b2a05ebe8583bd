"""The kernels and models that are timed, each as a marline graph and as a PyTorch module."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch.nn import functional

from binary import marline

Array = NDArray[Any]
Shape = tuple[int, ...]
# Applies an op, by its name and attributes in graph files, to wires or to tensors.
Apply = Callable[..., Any]


@dataclass(frozen=True)
class Job:
    graph: Path
    output: str
    inputs: dict[str, Array]
    # Takes the inputs in order, and gives the output.
    module: Any


@dataclass
class GraphFile:
    """Collects ops as a graph file lists them. Wires are their names."""

    ops: list[dict[str, object]] = field(default_factory=list)

    def apply(self, op: str, *operands: str, **attributes: object) -> str:
        result = f"{op}_{len(self.ops)}"
        self.ops.append({"op": op, **attributes, "in": operands, "out": [result]})
        return result

    def save(self, path: Path, inputs: dict[str, Array], params: dict[str, Array], result: str) -> None:
        def ports(arrays: dict[str, Array]) -> list[dict[str, str]]:
            return [{"name": name, "type": f"f32{list(array.shape)}"} for name, array in arrays.items()]

        main = {"inputs": ports(inputs), "params": ports(params), "ops": self.ops, "outputs": [{"name": result}]}
        save_arrays(path.with_name("weights.npz"), params)
        path.write_text(json.dumps({"format": "marline", "version": 1, "weights": "weights.npz", "main": main}))


def save_arrays(path: Path, arrays: dict[str, Array]) -> None:
    np.savez(path, allow_pickle=False, **arrays)


def as_module(function: Callable[..., Any], owner: Any = None) -> Any:
    """The ONNX exporter takes only a module, and finds weights only among its children."""
    module: Any = torch.nn.Module()
    module.forward, module.owner = function, owner
    return module.eval()


def kernel(
    diagram: Callable[..., str],
    function: Callable[..., Any],
    input_shapes: Sequence[Shape],
    param_shapes: Sequence[Shape] = (),
) -> Callable[[Path], Job]:
    """`diagram` takes an `Apply` and then the wires; `function` takes the same inputs and params as tensors."""

    def prepare(folder: Path) -> Job:
        random = np.random.default_rng(0)

        def normal(shape: Shape) -> Array:
            return random.standard_normal(shape, np.float32)

        inputs = {f"x{index}": normal(shape) for index, shape in enumerate(input_shapes)}
        params = {f"w{index}": normal(shape) * shape[0] ** -0.5 for index, shape in enumerate(param_shapes)}
        file, path = GraphFile(), folder / "graph.json"
        result = diagram(file.apply, *inputs, *params)
        file.save(path, inputs, params, result)
        weights = [torch.from_numpy(param) for param in params.values()]
        return Job(path, result, inputs, as_module(lambda *tensors: function(*tensors, *weights)))

    return prepare


def single(op: str, function: Callable[..., Any], *shapes: Shape, **attributes: object) -> Callable[[Path], Job]:
    return kernel(lambda apply, *wires: apply(op, *wires, **attributes), function, shapes)


def elementwise(formula: Callable[[Apply, Any, Any], Any], shape: Shape) -> Callable[[Path], Job]:
    """A formula of two inputs, in ops that have the same names in PyTorch."""
    return kernel(formula, partial(formula, lambda op, *tensors: getattr(torch, op)(*tensors)), [shape, shape])


def gated(apply: Apply, a: Any, b: Any) -> Any:
    return apply("mul", apply("tanh", apply("add", apply("mul", a, b), a)), apply("sigmoid", b))


def thousand_ops(apply: Apply, x: Any, y: Any) -> Any:
    for _ in range(250):
        x = apply("tanh", apply("add", apply("mul", apply("sin", x), y), y))
    return x


def checkpoint(model: str, loader: str, output: str, inputs: dict[str, Array], folder: Path) -> Job:
    transformers.logging.set_verbosity(transformers.logging.ERROR)
    net = getattr(transformers, loader).from_pretrained(model, dtype=torch.float32).requires_grad_(False)
    marline("export", model, "-o", folder / "graph.json")
    module = as_module(lambda *tensors: net(**dict(zip(inputs, tensors, strict=True)))[output], net)
    return Job(folder / "graph.json", output, inputs, module)


def encoder(shape: Shape, folder: Path) -> Job:
    ids = np.random.default_rng(0).integers(1000, 9000, shape)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    return checkpoint("sentence-transformers/all-MiniLM-L6-v2", "AutoModel", "last_hidden_state", inputs, folder)


def classifier(model: str, folder: Path) -> Job:
    pixels = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    return checkpoint(model, "AutoModelForImageClassification", "logits", {"pixel_values": pixels}, folder)


SQUARE = (4096, 4096)
HEADS = (1, 12, 1024, 64)

WORKLOADS: dict[str, Callable[[Path], Job]] = {
    "matmul-1024": single("matmul", torch.matmul, (1024, 1024), (1024, 1024)),
    "linear-gelu": kernel(
        lambda apply, x, weight, bias: apply("gelu", apply("add", apply("matmul", x, weight), bias)),
        lambda x, weight, bias: functional.gelu(x @ weight + bias),
        [(128, 768)],
        [(768, 3072), (3072,)],
    ),
    "add-1m": single("add", torch.add, (1_000_000,), (1_000_000,)),
    "fused-map": elementwise(gated, (2048, 2048)),
    "sum-rows": single("sum", lambda x: x.sum(1), SQUARE, axes=[1]),
    "sum-columns": single("sum", lambda x: x.sum(0), SQUARE, axes=[0]),
    "var-rows": single("var", lambda x: x.var(1, correction=0), SQUARE, axes=[1]),
    "argmax-rows": single("argmax", lambda x: x.argmax(1), SQUARE, axis=1),
    "softmax": single("softmax", lambda x: x.softmax(-1), (4096, 1024)),
    "max-pool": single(
        "reduce_window",
        lambda x: functional.max_pool2d(x, kernel_size=3, stride=2, padding=1),
        (8, 64, 112, 112),
        kind="max",
        window=[1, 1, 3, 3],
        strides=[1, 1, 2, 2],
        padding=[[0, 0], [0, 0], [1, 1], [1, 1]],
    ),
    "attention-1024": single(
        "attention", partial(functional.scaled_dot_product_attention, is_causal=True), HEADS, HEADS, HEADS, causal=True
    ),
    "1000-small-ops": elementwise(thousand_ops, (16,)),
    "minilm-1x16": partial(encoder, (1, 16)),
    "minilm-8x128": partial(encoder, (8, 128)),
    "resnet-50": partial(classifier, "microsoft/resnet-50"),
    "vit-base": partial(classifier, "google/vit-base-patch16-224"),
}
