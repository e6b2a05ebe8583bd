"""The networks whose training is timed, each as PyTorch and as a graph file describes it.

Run as a script, it trains one in PyTorch and prints a line for each step, as `marline train` does.
"""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
import torchvision
from torch import nn
from torch.nn import functional

BATCH = 16
LEARNING_RATE = 1e-4
LAYERS, WIDTH, HEADS, LENGTH, LETTERS = 6, 384, 6, 256, 65


@dataclass
class Graph:
    """A graph file as it is being written. Every param of the network has its name from PyTorch."""

    inputs: dict[str, str]
    ops: list[dict[str, Any]] = field(default_factory=list)

    def op(self, name: str, *operands: str, **attributes: Any) -> str:
        result = f"wire{len(self.ops)}"
        self.ops.append({"op": name, **attributes, "in": operands, "out": [result]})
        return result

    def linear(self, scope: str, x: str) -> str:
        return self.op("add", self.op("matmul", x, self.op("transpose", f"{scope}.weight", perm=[1, 0])), f"{scope}.bias")

    def text(self, weights: dict[str, Any], logits: str) -> str:
        loss = self.op("mean", self.op("cross_entropy", logits, "label"))
        main = {
            "inputs": [{"name": name, "type": kind} for name, kind in self.inputs.items()],
            "params": [{"name": name, "type": f"f32{list(value.shape)}"} for name, value in weights.items()],
            "ops": self.ops,
            "outputs": [{"name": "loss", "wire": loss}],
        }
        return json.dumps({"format": "marline", "version": 1, "main": main})


@dataclass(frozen=True)
class Network:
    module: Any
    forward: Callable[[Any], Any]
    x: Any
    label: Any
    graph: Graph
    logits: str
    is_random: bool = False

    def weights(self) -> dict[str, Any]:
        return {name: value for name, value in self.module.state_dict().items() if value.is_floating_point()}


def gpt(dropout: float) -> Network:
    def block() -> Any:
        norms = {name: nn.LayerNorm(WIDTH) for name in ("norm1", "norm2")}
        sizes = {"qkv": (1, 3), "out": (1, 1), "up": (1, 4), "down": (4, 1)}
        return nn.ModuleDict(norms | {name: nn.Linear(a * WIDTH, b * WIDTH) for name, (a, b) in sizes.items()})

    tables = {"letters": nn.Embedding(LETTERS, WIDTH), "places": nn.Embedding(LENGTH, WIDTH)}
    blocks = nn.ModuleList(block() for _ in range(LAYERS))
    net = nn.ModuleDict({**tables, "blocks": blocks, "norm": nn.LayerNorm(WIDTH), "head": nn.Linear(WIDTH, LETTERS)})

    def forward(ids: Any) -> Any:
        x = functional.dropout(net.letters(ids) + net.places.weight, dropout)
        for layer in blocks:
            q, k, v = layer.qkv(layer.norm1(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
            seen = functional.scaled_dot_product_attention(q, k, v, is_causal=True, dropout_p=dropout)
            x = x + functional.dropout(layer.out(seen.transpose(1, 2).flatten(2)), dropout)
            x = x + functional.dropout(layer.down(functional.gelu(layer.up(layer.norm2(x)))), dropout)
        return net.head(net.norm(x))

    g = Graph({"x": f"i64[batch, {LENGTH}]", "label": f"i64[batch, {LENGTH}]"})

    def normed(scope: str, x: str) -> str:
        return g.op("layer_norm", x, f"{scope}.weight", f"{scope}.bias")

    def by_head(x: str) -> str:
        return g.op("transpose", g.op("reshape", x, shape=["batch", LENGTH, HEADS, WIDTH // HEADS]), perm=[0, 2, 1, 3])

    x = g.op("dropout", g.op("add", g.op("gather", "letters.weight", "x", axis=0), "places.weight"), rate=dropout)
    for p in (f"blocks.{index}" for index in range(LAYERS)):
        parts, joined = [f"{p}.{name}" for name in "qkv"], g.linear(f"{p}.qkv", normed(f"{p}.norm1", x))
        g.ops.append({"op": "split", "axis": -1, "sizes": [WIDTH] * 3, "in": [joined], "out": parts})
        seen = g.op("attention", *map(by_head, parts), causal=True, dropout=dropout)
        seen = g.op("reshape", g.op("transpose", seen, perm=[0, 2, 1, 3]), shape=["batch", LENGTH, WIDTH])
        x = g.op("add", x, g.op("dropout", g.linear(f"{p}.out", seen), rate=dropout))
        hidden = g.op("gelu", g.linear(f"{p}.up", normed(f"{p}.norm2", x)))
        x = g.op("add", x, g.op("dropout", g.linear(f"{p}.down", hidden), rate=dropout))
    ids, label = torch.randint(LETTERS, (2, BATCH, LENGTH))
    return Network(net, forward, ids, label, g, g.linear("head", normed("norm", x)), is_random=dropout > 0)


def resnet() -> Network:
    net, g = torchvision.models.resnet18(), Graph({"x": "f32[batch, 3, 224, 224]", "label": "i64[batch]"})

    def convolved(conv: str, norm: str, x: str) -> str:
        layer = net.get_submodule(conv)
        y = g.op("conv", x, f"{conv}.weight", strides=layer.stride, padding=[[side, side] for side in layer.padding])
        return g.op("batch_norm", y, *(f"{norm}.{name}" for name in ("weight", "bias", "running_mean", "running_var")))

    pool = {"window": [1, 1, 3, 3], "strides": [1, 1, 2, 2], "padding": [[0, 0], [0, 0], [1, 1], [1, 1]]}
    x = g.op("reduce_window", g.op("relu", convolved("conv1", "bn1", "x")), kind="max", **pool)
    for p in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        y = convolved(f"{p}.conv2", f"{p}.bn2", g.op("relu", convolved(f"{p}.conv1", f"{p}.bn1", x)))
        shortcut = convolved(f"{p}.downsample.0", f"{p}.downsample.1", x) if net.get_submodule(p).downsample else x
        x = g.op("relu", g.op("add", y, shortcut))
    # Channels-last is PyTorch's faster layout on a CPU.
    pictures = torch.randn(BATCH, 3, 224, 224).contiguous(memory_format=torch.channels_last)
    net = net.to(memory_format=torch.channels_last)
    return Network(net, net, pictures, torch.randint(1000, (BATCH,)), g, g.linear("fc", g.op("mean", x, axes=[2, 3])))


NETWORKS: dict[str, Callable[[], Network]] = {
    "train-gpt": lambda: gpt(0.0),
    "train-gpt-dropout": lambda: gpt(0.1),
    "train-resnet-18": resnet,
}


def seeded(name: str) -> Network:
    torch.manual_seed(0)
    return NETWORKS[name]()


def train(name: str, threads: int, steps: int) -> None:
    torch.set_num_threads(threads)
    network = seeded(name)
    optimizer = torch.optim.AdamW(network.module.parameters(), LEARNING_RATE, fused=True)
    for step in range(1, steps + 1):
        start = time.perf_counter()
        loss = functional.cross_entropy(network.forward(network.x).flatten(0, -2), network.label.flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print(json.dumps({"step": step, "loss": loss.item(), "seconds": time.perf_counter() - start}), flush=True)


if __name__ == "__main__":
    train(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
