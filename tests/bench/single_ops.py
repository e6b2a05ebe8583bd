"""The single kernels and gradients that are timed, each as a marline graph and as a PyTorch function."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from binary import marline
from job import Array, Job, Shape, Workload, as_module, exported, save_arrays

# Applies an op, by its name and attributes in graph files, to wires or to tensors.
Apply = Callable[..., Any]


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


def kernel(
    diagram: Callable[..., str],
    function: Callable[..., Any],
    input_shapes: Sequence[Shape],
    param_shapes: Sequence[Shape] = (),
) -> Workload:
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


def single(op: str, function: Callable[..., Any], *shapes: Shape, **attributes: object) -> Workload:
    return kernel(lambda apply, *wires: apply(op, *wires, **attributes), function, shapes)


def elementwise(formula: Callable[[Apply, Any, Any], Any], shape: Shape) -> Workload:
    """A formula of two inputs, in ops that have the same names in PyTorch."""
    return kernel(formula, partial(formula, lambda op, *tensors: getattr(torch, op)(*tensors)), [shape, shape])


def gated(apply: Apply, a: Any, b: Any) -> Any:
    return apply("mul", apply("tanh", apply("add", apply("mul", a, b), a)), apply("sigmoid", b))


def thousand_ops(apply: Apply, x: Any, y: Any) -> Any:
    for _ in range(250):
        x = apply("tanh", apply("add", apply("mul", apply("sin", x), y), y))
    return x


def gradient(op: str, function: Callable[..., Any], *shapes: Shape, **attributes: object) -> Workload:
    """Of the sum of the result's squares, for every input. The first input's is compared."""

    def loss(apply: Apply, *wires: str) -> str:
        y = apply(op, *wires, **attributes)
        return str(apply("sum", apply("mul", y, y)))

    def backward(*tensors: Any) -> Any:
        with torch.enable_grad():
            leaves = [tensor.detach().requires_grad_() for tensor in tensors]
            return torch.autograd.grad(function(*leaves).square().sum(), leaves)[0]

    def prepare(folder: Path) -> Job:
        forward = kernel(loss, backward, shapes)(folder)
        marline("grad", forward.graph, "--of", forward.output, "-o", folder / "gradient.json")
        return Job(folder / "gradient.json", "grad.x0", forward.inputs, forward.module, is_gradient=True)

    return prepare


SQUARE = (4096, 4096)
HEADS = (1, 12, 1024, 64)
causal_attention = partial(functional.scaled_dot_product_attention, is_causal=True)

WORKLOADS: dict[str, Workload] = {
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
    "attention-1024": single("attention", causal_attention, HEADS, HEADS, HEADS, causal=True),
    "1000-small-ops": elementwise(thousand_ops, (16,)),
    "depthwise": exported(partial(nn.Conv2d, 72, 72, 5, groups=72), (2, 72, 101, 93)),
    "transposed-conv": exported(partial(nn.ConvTranspose2d, 40, 20, 3, 2), (1, 40, 187, 203)),
    "average-pool": exported(partial(nn.AvgPool2d, 3, 2), (2, 24, 199, 173)),
    "bilinear": exported(partial(nn.Upsample, scale_factor=2, mode="bilinear"), (1, 24, 251, 283)),
    "group-norm": exported(partial(nn.GroupNorm, 4, 40), (2, 40, 149, 131)),
    "attention-2048-gradient": gradient("attention", causal_attention, *[(1, 8, 2048, 64)] * 3, causal=True),
    "conv-gradient": gradient(
        "conv", partial(functional.conv2d, padding=1), (16, 64, 56, 56), (64, 64, 3, 3), padding=[[1, 1]] * 2
    ),
    "depthwise-gradient": gradient(
        "conv",
        partial(functional.conv2d, padding=3, groups=96),
        (8, 96, 56, 56),
        (96, 1, 7, 7),
        padding=[[3, 3]] * 2,
        groups=96,
    ),
}
